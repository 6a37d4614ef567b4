"""Commands that run a program: `atomic` inside a transaction, and `lock` under a lock."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import yfs
from yfs.errors import InvalidRequest, NotADirectory, YfsError
from yfs.home import Home
from yfs.ids import format_id
from yfs_tools.cli.console import Arguments, Commands, command, flag, printable, tell

_CHECK_INTERVAL_S = 0.05


def register(commands: Commands) -> None:
    parser = command(commands, "atomic", atomic, "dir")
    parser.add_argument("program", metavar="CMD", nargs="+", help="write -- before it")
    parser = command(commands, "lock", lock, "path")
    flag(parser, "--shared", "let other shared holders in")
    parser.add_argument(
        "--wait", type=float, default=float("inf"), metavar="SECONDS", help="default: for ever"
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=10,
        metavar="SECONDS",
        help="lose the lock after this long out of touch (default: %(default)s)",
    )
    parser.add_argument("program", metavar="CMD", nargs="+", help="write -- before it")


def split_off_program(argv: list[str]) -> tuple[list[str], list[str]]:
    """Keep all that follows `--` away from argparse, which would drop a later `--` from it."""
    if argv[:1] in (["atomic"], ["lock"]) and "--" in argv[:-1]:
        return [*argv[: argv.index("--")], "CMD"], argv[argv.index("--") + 1 :]
    return argv, []


def atomic(arguments: Arguments) -> int:
    """Run CMD in a transaction's view of DIR. Only exit 0 commits.

    CMD starts in that view, with YFS_TXN set. Absolute paths into the mount lead outside it.
    """
    from yfs.disk import sync_directory
    from yfs.master.protocol import GetPath

    name, *rest = arguments.program
    try:
        with yfs.connect() as client:
            cypress, where = client.locate(arguments.dir)
            directory = _mounted(arguments.dir, cypress.ask(GetPath(cypress.node_at(where).id)))
            with cypress.transaction(printable(f"atomic {name}")) as inside:
                transaction = format_id(inside.scope.transaction)
                view = os.path.join(directory, ".txn", transaction)
                if "/" in name and not os.path.exists(os.path.join(view, name)):
                    name = os.path.abspath(name)  # It lives where the user is, not in DIR.
                if status := _run([name, *rest], {"YFS_TXN": transaction, "PWD": view}, cwd=view):
                    raise _Unsuccessful(status)
                sync_directory(os.fsencode(view))  # Whatever the mount still holds of its writes.
    except _Unsuccessful as failure:
        tell(f"yfs: the command exited with status {failure.status}; nothing was committed")
        return failure.status
    return 0


def lock(arguments: Arguments) -> int:
    """Run CMD while holding the lock on PATH, which spans machines. Exits as CMD does.

    PATH is made if it is missing. CMD gets YFS_FENCING_TOKEN, a number above that of every earlier
    holder. If the lock is lost CMD is killed, and the yfs commands that it ran can write no more.
    """
    from yfs.processes import process_group

    options = {"shared": arguments.shared, "wait_s": arguments.wait, "timeout_s": arguments.timeout}
    with yfs.connect() as client, client.lease(arguments.path, **options) as lease:

        def check() -> None:
            if not lease.is_held():
                client.cypress.connection.link.is_answering = False  # Not worth waiting for.
                raise YfsError(f"the lock on {arguments.path} was lost, so the command was killed")

        environment = {
            "YFS_FENCING_TOKEN": str(lease.token),
            "YFS_LOCKS": " ".join(map(format_id, lease.client.cypress.scope.prerequisites)),
        }
        with process_group() as group, _terminal_given_to(group):
            return _run(arguments.program, environment, group=group, check=check)


class _Unsuccessful(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


def _mounted(typed: str, cypress_path: bytes) -> str:
    """Return a directory's path in a mount, looking for one if it was given as a Cypress path."""
    from yfs.cypress.paths import is_cypress_path
    from yfs_tools.server import mounts

    if is_cypress_path(typed):
        if not (known := mounts.of_home(Home.current())):
            raise InvalidRequest("`atomic` needs a mount; make one with `yfs mount DIR`")
        typed = known[0]["mount_point"] + os.fsdecode(cypress_path[1:])
    if not os.path.isdir(typed):
        raise NotADirectory(f"{typed} is not a directory")
    return os.path.realpath(typed)


def _run(
    program: list[str],
    environment: dict[str, str],
    *,
    cwd: str | None = None,
    group: int | None = None,
    check: Callable[[], None] = lambda: None,
) -> int:
    """Run a program to its end, passing signals on. Return its status as a shell would."""
    import subprocess

    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))
    child = subprocess.Popen(program, cwd=cwd, env=os.environ | environment, process_group=group)
    passed_on = 0
    while True:
        with suppress(subprocess.TimeoutExpired):
            status = child.wait(_CHECK_INTERVAL_S)
            break
        check()
        while passed_on < len(signals):
            child.send_signal(signals[passed_on])
            passed_on += 1
    # A command that was told to stop has not finished, whatever its status says.
    return (128 - status if status < 0 else status) or (128 + signals[0] if signals else 0)


@contextmanager
def _terminal_given_to(group: int) -> Iterator[None]:
    """A process group of its own could not otherwise read the terminal, nor get its Ctrl-C."""
    if not (sys.stdin and sys.stdin.isatty() and os.tcgetpgrp(0) == os.getpgrp()):
        yield
        return
    os.tcsetpgrp(0, group)
    try:
        yield
    finally:
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        os.tcsetpgrp(0, os.getpgrp())
