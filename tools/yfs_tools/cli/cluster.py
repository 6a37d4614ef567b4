"""Commands that start, stop, mount and inspect a cluster."""

import argparse
import os
import shlex
from typing import Any

import yfs
from yfs.errors import Unavailable
from yfs.home import Home
from yfs_tools.cli.console import (
    Arguments,
    Commands,
    command,
    emit,
    emit_json,
    flag,
    json_flag,
    tell,
)

# It reads every byte, and says nothing while all is well.
_FSCK_DEADLINE_S = 24 * 3600
_FSTAB_FLAGS = {"allow_other": "--allow-other", "ro": "--read-only"}


def register(commands: Commands) -> None:
    parser = _with_mount_flags(command(commands, "up", up))
    parser.add_argument("--mount", metavar="DIR", help="also mount it on this directory")
    command(commands, "down", down)
    json_flag(command(commands, "status", status))
    command(commands, "env", env)
    _with_mount_flags(command(commands, "mount", mount, "dir"))
    flag(command(commands, "unmount", unmount, "dir"), "--force -f", "even if it is in use")
    json_flag(command(commands, "fsck", fsck))


def from_fstab(argv: list[str]) -> list[str]:
    """Translate what `mount` runs for a line of fstab: `yfs HOME DIR -o OPTIONS`."""
    match argv:
        case [home, directory, "-o", options] if os.path.isabs(home):
            os.environ["YFS_HOME"] = home
            os.environ.setdefault("PATH", os.defpath)
            flags = [_FSTAB_FLAGS[each] for each in options.split(",") if each in _FSTAB_FLAGS]
            return ["up", "--mount", directory, *flags]
    return argv


def up(arguments: Arguments) -> None:
    """Start the embedded cluster in $YFS_HOME, and return when it is ready."""
    from yfs_tools.server import control, mounts

    mount_point = arguments.mount and mounts.canonical(arguments.mount)
    for news in control.up(Home.current(), mount_point, **_mount_options(arguments)):
        tell(f"yfs: {news}")


def down(_: Arguments) -> None:
    """Unmount this home's mounts and stop its cluster. The data stays."""
    from yfs_tools.server import control

    os.chdir("/")
    for news in control.down(Home.current()):
        tell(f"yfs: {news}")


def mount(arguments: Arguments) -> None:
    """Mount the cluster on an empty or a new directory."""
    from yfs_tools.server import mounts

    mount_point = mounts.canonical(arguments.dir)
    tell(f"yfs: {mounts.mount(Home.current(), mount_point, **_mount_options(arguments))}")


def unmount(arguments: Arguments) -> None:
    """Unmount a directory, or clear a dead mount from it."""
    from yfs_tools.server import mounts

    mount_point = mounts.canonical(arguments.dir)
    os.chdir("/")
    mounts.unmount(Home.current(), mount_point, force=arguments.force)


def env(_: Arguments) -> None:
    """Print the export lines that a client needs to reach this cluster."""
    with yfs.connect() as client:
        link = client.cypress.connection.link
        emit(f"export YFS_ADDRESS={shlex.quote(link.address)}")
        emit(f"export YFS_TOKEN={shlex.quote(link.token)}")


def status(arguments: Arguments) -> int:
    """Show the cluster's processes and mounts. Exits 1 if it is not running."""
    report = _report(Home.current())
    if arguments.json:
        emit_json(report)
    else:
        for line in _describe(report):
            emit(line)
    return 0 if report["running"] else 1


def fsck(arguments: Arguments) -> int:
    """Check the namespace, the rows and every chunk's checksums. Exits 1 on a fault."""
    from yfs.master.protocol import CHECK

    with yfs.connect() as client:
        link = client.cypress.connection.link
        link.deadline_s = _FSCK_DEADLINE_S
        faults = [os.fsdecode(reply) for reply in link.stream(CHECK, b"")]
    if arguments.json:
        emit_json({"faults": faults})
    else:
        emit("\n".join(faults) or "no faults found")
    return 1 if faults else 0


def _with_mount_flags(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    flag(parser, "--allow-other", "admit other local accounts to the mount")
    flag(parser, "--read-only", "refuse every change through the mount")
    return parser


def _mount_options(arguments: Arguments) -> dict[str, bool]:
    return {"allow_other": arguments.allow_other, "read_only": arguments.read_only}


def _report(home: Home) -> dict[str, Any]:
    import msgspec

    from yfs.master import protocol as p
    from yfs_tools.server import mounts

    report: dict[str, Any] = {"home": str(home.path), "running": False, "processes": []}
    report["mounts"] = [
        {
            "path": (point := options["mount_point"]),
            "pid": mounts.lock_of(home, point).holder(),
            "log": str(mounts.log_of(home, point)),
            "last_warning": mounts.last_warning(home, point),
        }
        for options in mounts.of_home(home)
    ]
    try:
        with yfs.connect() as client:
            connection = client.cypress.connection
            processes = connection.ask(p.ListProcesses())
            return report | {
                "running": True,
                "address": connection.link.address,
                "processes": [{"pid": each.pid, "roles": each.roles} for each in processes],
                "open_transactions": len(connection.ask(p.ListTransactions())),
                "user": connection.link.hello.user,
                **msgspec.structs.asdict(connection.ask(p.GetSpace())),
            }
    except Unavailable as error:
        live = [
            {"pid": each["pid"], "roles": ["mount"]} for each in report["mounts"] if each["pid"]
        ]
        return report | {"error": str(error), "processes": live}


def _describe(report: dict[str, Any]) -> list[str]:
    if report["running"]:
        lines = [
            f"running at {report['address']}, in {report['home']}",
            f"{report['free_bytes'] / 2**30:.1f} GiB free; "
            f"{report['history_bytes'] / 2**30:.1f} GiB kept for undelete; "
            f"nodes: {report['nodes']}; "
            f"open transactions: {report['open_transactions']}",
        ]
    else:
        lines = [report["error"]]
    lines += [f"pid {each['pid']}: {', '.join(each['roles'])}" for each in report["processes"]]
    for each in report["mounts"]:
        if each["pid"]:
            lines.append(f"mounted on {each['path']} (log: {each['log']})")
        else:
            lines.append(f"the mount on {each['path']} is dead; `yfs up` mounts it again")
        if each["last_warning"]:
            lines.append(f"  last refusal: {each['last_warning']}")
    return lines
