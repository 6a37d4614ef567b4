"""Commands that begin and end transactions, and `atomic`, which runs a program inside one."""

import argparse
import os
import signal
import sys

import yfs
from yfs.errors import InvalidRequest, NotADirectory
from yfs.home import Home
from yfs.ids import format_id, parse_id
from yfs_tools.cli.console import (
    Arguments,
    Commands,
    command,
    emit,
    emit_json,
    group,
    json_flag,
    tell,
)

_SHELL_TIMEOUT_S = 3600


def register(commands: Commands) -> None:
    subcommands = group(commands, "txn", "begin, commit, abort and list transactions")
    parser = command(subcommands, "begin", begin)
    parser.add_argument("--title", default="", help="shown in lists and in lock conflicts")
    parser.add_argument(
        "--timeout",
        type=float,
        default=_SHELL_TIMEOUT_S,
        metavar="SECONDS",
        help="abort after this long without a change (default: %(default)s)",
    )
    for name, run in ("commit", commit), ("abort", abort):
        command(subcommands, name, run).add_argument(
            "id", metavar="ID", nargs="?", help="default: $YFS_TXN"
        )
    json_flag(command(subcommands, "list", list_transactions))
    command(commands, "atomic", atomic, "dir").add_argument(
        "program", metavar="-- CMD", nargs=argparse.REMAINDER
    )


def begin(arguments: Arguments) -> None:
    """Begin a transaction, inside $YFS_TXN if that is set, and print its id.

    Commands join it when YFS_TXN holds that id.
    """
    with yfs.connect() as client:
        begun = client.cypress.begin(title=_title(arguments.title), timeout_s=arguments.timeout)
    emit(format_id(begun.id))


def commit(arguments: Arguments) -> None:
    """Commit a transaction."""
    _end(arguments.id, commit=True)


def abort(arguments: Arguments) -> None:
    """Abort a transaction."""
    _end(arguments.id, commit=False)


def list_transactions(arguments: Arguments) -> None:
    """List the open transactions."""
    from yfs.cypress.attributes import format_time
    from yfs.master.protocol import ListTransactions

    with yfs.connect() as client:
        transactions = client.cypress.ask(ListTransactions())
    rows = [
        {
            "id": format_id(each.id),
            "parent": format_id(each.parent) if each.parent else None,
            "start_time": format_time(each.started_ns),
            "title": each.title,
        }
        for each in transactions
    ]
    if arguments.json:
        emit_json(rows)
    else:
        for row in rows:
            emit("\t".join(value or "-" for value in row.values()))


def atomic(arguments: Arguments) -> int:
    """Run CMD in a transaction's view of DIR. Only exit 0 commits.

    CMD starts in that view, with YFS_TXN set. Absolute paths into the mount lead outside it.
    """
    from yfs.disk import sync_directory

    if not arguments.program:
        raise InvalidRequest("there is no command to run; write `yfs atomic DIR -- CMD`")
    try:
        with yfs.connect() as client:
            cypress, where = client.locate(arguments.dir)
            cypress.node_at(where)
            directory = _mounted(arguments.dir, where.names)
            with cypress.transaction(_title(f"atomic {arguments.program[0]}")) as inside:
                transaction = format_id(inside.scope.transaction)
                view = os.path.join(directory, ".txn", transaction)
                if status := _run(arguments.program, view, transaction):
                    raise _Unsuccessful(status)
                sync_directory(os.fsencode(view))  # Whatever the mount still holds of its writes.
    except _Unsuccessful as failure:
        tell(f"yfs: the command exited with status {failure.status}; nothing was committed")
        return failure.status
    return 0


class _Unsuccessful(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


def _end(text: str | None, *, commit: bool) -> None:
    from yfs.master.protocol import End

    with yfs.connect() as client:
        transaction = parse_id(text) if text else client.cypress.scope.transaction
        if not transaction:
            raise InvalidRequest("give a transaction's id, or set YFS_TXN")
        client.cypress.ask(End(transaction, commit))


def _title(text: str) -> str:
    return os.fsencode(text).decode(errors="backslashreplace")


def _mounted(typed: str, names: tuple[bytes, ...]) -> str:
    """Return a directory's path in a mount, looking for one if it was given as a Cypress path."""
    from yfs_tools.server import mounts

    if typed == "/" or typed.startswith("//"):
        if not (known := mounts.of_home(Home.current())):
            raise InvalidRequest("`atomic` needs a mount; make one with `yfs mount DIR`")
        typed = os.path.join(known[0]["mount_point"], *map(os.fsdecode, names))
    if not os.path.isdir(typed):
        raise NotADirectory(f"{typed} is not a directory")
    return os.path.realpath(typed)


def _run(program: list[str], view: str, transaction: str) -> int:
    import subprocess

    name = program[0]
    if "/" in name and not os.path.exists(os.path.join(view, name)):
        name = os.path.abspath(name)  # It lives where the user is, not in DIR.
    environment = os.environ | {"YFS_TXN": transaction, "PWD": view}
    sys.stdout.flush()
    with subprocess.Popen([name, *program[1:]], cwd=view, env=environment) as child:
        interrupted = []

        def pass_on(number: int, _: object) -> None:
            interrupted.append(128 + number)
            child.send_signal(number)

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, pass_on)
        status = child.wait()
    # A command that was told to stop has not finished, whatever its status says.
    return (128 - status if status < 0 else status) or next(iter(interrupted), 0)
