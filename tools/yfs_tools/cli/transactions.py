"""Commands that begin and end transactions, and take locks in them."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import yfs
from yfs.errors import InvalidRequest
from yfs.ids import TRUNK, format_id, parse_id
from yfs_tools.cli.console import (
    Arguments,
    Commands,
    command,
    emit,
    emit_rows,
    group,
    json_flag,
    printable,
)

if TYPE_CHECKING:
    from yfs.master.protocol import Request

_SHELL_TIMEOUT_S = 3600


def register(commands: Commands) -> None:
    subcommands = group(commands, "txn", "begin, commit, abort and list transactions")
    parser = command(subcommands, "begin", begin)
    parser.add_argument(
        "--prerequisite", metavar="ID", action="append", default=[], help="abort when that one ends"
    )
    parser.add_argument("--title", default="", help="shown in lists and in lock conflicts")
    parser.add_argument(
        "--timeout",
        type=float,
        default=_SHELL_TIMEOUT_S,
        metavar="SECONDS",
        help="abort after this long without a change (default: %(default)s)",
    )
    for name, run in ("commit", commit), ("abort", abort), ("ping", ping):
        parser = command(subcommands, name, run)
        parser.add_argument("id", metavar="ID", nargs="?", help="default: $YFS_TXN")
    json_flag(command(subcommands, "list", list_transactions))
    add = command(subcommands, "lock", lock, "path").add_argument
    add("--mode", choices=["exclusive", "shared", "snapshot"], default="exclusive")
    add("--child-key", metavar="NAME", help="a shared lock on this one name")
    add("--attribute-key", metavar="NAME", help="a shared lock on this one attribute")
    add("--wait", type=float, default=0, metavar="SECONDS", help="queue for it this long")
    command(subcommands, "unlock", unlock, "path")


def begin(arguments: Arguments) -> None:
    """Begin a transaction, inside $YFS_TXN if that is set, and print its id.

    Commands join it when YFS_TXN holds that id.
    """
    with yfs.connect() as client:
        cypress = client.requiring(transactions=arguments.prerequisite).cypress
        begun = cypress.begin(title=printable(arguments.title), timeout_s=arguments.timeout)
    emit(format_id(begun.id))


def commit(arguments: Arguments) -> None:
    """Commit a transaction."""
    from yfs.master.protocol import End

    _ask_about(arguments.id, lambda transaction: End(transaction, commit=True))


def abort(arguments: Arguments) -> None:
    """Abort a transaction."""
    from yfs.master.protocol import End

    _ask_about(arguments.id, lambda transaction: End(transaction, commit=False))


def ping(arguments: Arguments) -> None:
    """Start a transaction's timeout afresh."""
    from yfs.master.protocol import PingTransaction

    _ask_about(arguments.id, PingTransaction)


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
    emit_rows(rows, as_json=arguments.json)


def lock(arguments: Arguments) -> None:
    """Lock a node until $YFS_TXN ends, and print its path by id."""
    keys = {"child_key": arguments.child_key, "attribute_key": arguments.attribute_key}
    with yfs.connect() as client:
        emit(client.lock(arguments.path, arguments.mode, wait_s=arguments.wait, **keys))


def unlock(arguments: Arguments) -> None:
    """Drop the locks of $YFS_TXN on a node that it has not changed."""
    with yfs.connect() as client:
        client.unlock(arguments.path)


def _ask_about(text: str | None, request: Callable[[int], "Request[None]"]) -> None:
    with yfs.connect() as client:
        transaction = parse_id(text) if text else client.cypress.scope.transaction
        if not transaction:
            raise InvalidRequest("give a transaction's id, or set YFS_TXN")
        client.cypress.within(TRUNK).ask(request(transaction))
