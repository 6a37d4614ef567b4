"""What every command shares: results go to stdout, and everything else to stderr."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

Arguments: TypeAlias = argparse.Namespace
Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def command(
    commands: Commands, name: str, run: Callable[[Arguments], int | None], *positionals: str
) -> argparse.ArgumentParser:
    """Add a command, whose help is its handler's docstring."""
    text = run.__doc__ or ""
    summary = text.partition("\n")[0].rstrip(".")
    parser = commands.add_parser(name, help=summary[:1].lower() + summary[1:], description=text)
    parser.set_defaults(run=run)
    for positional in positionals:
        parser.add_argument(positional, metavar=positional.upper())
    return parser


def group(commands: Commands, name: str, summary: str) -> Commands:
    parser = commands.add_parser(name, help=summary, description=summary)
    return parser.add_subparsers(title="commands", metavar="COMMAND", required=True)


def flag(parser: argparse.ArgumentParser, names: str, help: str) -> None:
    parser.add_argument(*names.split(), action="store_true", help=help)


def json_flag(parser: argparse.ArgumentParser) -> None:
    flag(parser, "--json", "print JSON, for scripts")


def emit(line: str | bytes) -> None:
    """Print a result. Names that are not UTF-8 come out as the bytes they are."""
    sys.stdout.buffer.write(os.fsencode(line) + b"\n")


def emit_json(value: object) -> None:
    emit(json.dumps(value, indent=2, default=os.fsdecode))


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def emit_rows(rows: Iterable[Mapping[str, object]], *, as_json: bool) -> None:
    """Print records: as JSON, or a line each with tabs between the fields."""
    if as_json:
        emit_json(list(rows))
        return
    for number, row in enumerate(rows):
        if number == 0 and len(row) > 1 and sys.stdout.isatty():
            emit("\t".join(row))
        cells = (",".join(cell) if isinstance(cell, list) else cell for cell in row.values())
        emit("\t".join("-" if cell in (None, "") else str(cell) for cell in cells))


def printable(text: str) -> str:
    """Make an argument that need not be UTF-8 fit to be stored as a title."""
    return os.fsencode(text).decode(errors="backslashreplace")
