"""Parses the command line, and turns failures into a message and an exit status.

The status is 0 for success, 1 for an answer of "no" (a missing key, a fault found), 2 for an error.
"""

import argparse
import os
import signal
import sys

from yfs.errors import YfsError
from yfs_tools.cli import admin, cluster, cypress, kv, operations, programs, transactions
from yfs_tools.cli.console import tell

_ERROR = 2


def main() -> int:
    argv, program = programs.split_off_program(cluster.from_fstab(sys.argv[1:]))
    arguments = _parser().parse_args(argv)
    if program:
        arguments.program = program
    try:
        status: int | None = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Otherwise Python would try to flush again on its way out, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        tell("yfs: interrupted")
        return 128 + signal.SIGINT
    except YfsError as error:
        tell(f"yfs: {error}")
        return _ERROR
    except OSError as error:
        name = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        tell(f"yfs: {name}{error.strerror or error}")
        return _ERROR
    return status or 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="yfs",
        description="A data cluster you can cd into. Start with `yfs up --mount DIR`.",
        epilog="A PATH is a Cypress path (//shop/orders) or a path inside a mount.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the release")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for area in (cluster, cypress, transactions, programs, operations, kv, admin):
        area.register(commands)
    return parser


class _Version(argparse.Action):
    """Unlike argparse's own, this looks the version up only when it is asked for."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"yfs {version('yfs-cluster')}")
        parser.exit()
