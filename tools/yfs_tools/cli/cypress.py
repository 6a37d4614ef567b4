"""Commands on nodes, attributes, and the contents of files and tables."""

import json
import re
import sys
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING

import yfs
from yfs.errors import InvalidRequest
from yfs_tools.cli.console import (
    Arguments,
    Commands,
    command,
    emit,
    emit_json,
    emit_rows,
    flag,
    json_flag,
    tell,
)

if TYPE_CHECKING:
    from yfs.api.client import Client

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_FORMATS = ["text", "csv", "tsv", "jsonl", "parquet", "arrow"]
_MAKE_PARENTS = "make missing parent directories"
_SCHEMA = "a table's columns, such as 'name:string,n:int64'"


def register(commands: Commands) -> None:
    parser = command(commands, "list", list_directory)
    parser.add_argument("path", metavar="PATH", nargs="?", help="default: here, or else //")
    flag(parser, "--long -l", "also show each entry's type and time")
    json_flag(parser)
    json_flag(command(commands, "get", get, "path"))
    parser = command(commands, "set", set_value, "path", "value")
    flag(parser, "--text", "never read VALUE as JSON")
    flag(parser, "--recursive -r", _MAKE_PARENTS)
    parser.add_argument("--if-revision", type=int, metavar="N", help="only if the node is at it")

    parser = command(commands, "create", create, "type", "path")
    parser.add_argument("--schema", help=_SCHEMA)
    flag(parser, "--recursive -r", _MAKE_PARENTS)
    flag(parser, "--ignore-existing -i", "succeed if such a node is already there")

    parser = command(commands, "remove", remove, "path")
    flag(parser, "--recursive -r", "remove a directory with all that is in it")
    flag(parser, "--force -f", "succeed if it does not exist")

    for name, run in ("copy", copy), ("move", move):
        parser = command(commands, name, run, "source", "destination")
        flag(parser, "--recursive -r", _MAKE_PARENTS)
        flag(parser, "--force -f", "replace the destination")
        if run is copy:
            flag(parser, "--preserve -p", "keep times, owners and ACLs")
    flag(command(commands, "link", link, "target", "path"), "--recursive -r", _MAKE_PARENTS)

    parser = command(commands, "concatenate", concatenate)
    parser.add_argument("--src", metavar="PATH", action="append", required=True, help="repeatable")
    parser.add_argument("--dst", metavar="PATH", required=True)
    flag(parser, "--append -a", "add to what is there")

    parser = command(commands, "undelete", undelete, "path")
    parser.add_argument("--at", metavar="TIME", help="such as 2030-01-31T18:30, 14:05 or '10m ago'")
    parser.add_argument("--to", metavar="PATH", help="restore it there instead")
    json_flag(command(commands, "watch", watch, "path"))

    parser = command(commands, "read", read, "path")
    parser.add_argument("--format", choices=_FORMATS, help="for a table (default: text)")

    parser = command(commands, "write", write, "path")
    parser.add_argument("--format", choices=[*_FORMATS, "raw"], help="for a table (default: text)")
    parser.add_argument("--schema", help=_SCHEMA)
    flag(parser, "--append -a", "add to what is there")
    flag(parser, "--recursive -r", _MAKE_PARENTS)


def list_directory(arguments: Arguments) -> None:
    """List a directory."""
    from yfs.cypress.attributes import format_time

    with yfs.connect() as client:
        rows = (
            {
                "type": node.type.value,
                "modification_time": format_time(node.modified_ns),
                "name": name,
            }
            for name, node in client.entries(arguments.path or _here(client))
        )
        if arguments.json and not arguments.long:
            emit_json([row["name"] for row in rows])
        else:
            shown = rows if arguments.long else ({"name": row["name"]} for row in rows)
            emit_rows(shown, as_json=arguments.json)


def get(arguments: Arguments) -> None:
    """Print an attribute (PATH/@NAME), all of them (PATH/@), or a document."""
    with yfs.connect() as client:
        value = client.get(arguments.path)
    if isinstance(value, str | bytes) and not arguments.json:
        emit(value)
    else:
        emit_json(value)


def set_value(arguments: Arguments) -> None:
    """Set an attribute (PATH/@NAME) or a document.

    VALUE is JSON if it reads as JSON, and otherwise text.
    """
    value = arguments.value
    if not arguments.text:
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    with yfs.connect() as client:
        node = str(client.locate(arguments.path, may_be_attribute=True)[1].node)
        revisions = {} if arguments.if_revision is None else {node: arguments.if_revision}
        client.requiring(revisions=revisions).set(
            arguments.path, value, recursive=arguments.recursive
        )


def create(arguments: Arguments) -> None:
    """Make an empty directory (or map_node), file, table or document, and print its id."""
    with yfs.connect() as client:
        node_id = client.create(
            arguments.type,
            arguments.path,
            schema=arguments.schema,
            recursive=arguments.recursive,
            ignore_existing=arguments.ignore_existing,
        )
    emit(node_id)


def remove(arguments: Arguments) -> None:
    """Remove a node or an attribute, in one step."""
    with yfs.connect() as client:
        client.remove(arguments.path, recursive=arguments.recursive, force=arguments.force)


def copy(arguments: Arguments) -> None:
    """Copy a node and all below it in one step, sharing its chunks."""
    with yfs.connect() as client:
        client.copy(
            arguments.source,
            arguments.destination,
            recursive=arguments.recursive,
            force=arguments.force,
            preserve=arguments.preserve,
        )


def move(arguments: Arguments) -> None:
    """Move or rename a node."""
    with yfs.connect() as client:
        client.move(
            arguments.source,
            arguments.destination,
            recursive=arguments.recursive,
            force=arguments.force,
        )


def link(arguments: Arguments) -> None:
    """Make PATH a link to TARGET."""
    with yfs.connect() as client:
        client.link(arguments.target, arguments.path, recursive=arguments.recursive)


def concatenate(arguments: Arguments) -> None:
    """Join files, or static tables of one schema, sharing their chunks."""
    with yfs.connect() as client:
        client.concatenate(arguments.src, arguments.dst, append=arguments.append)


def undelete(arguments: Arguments) -> None:
    """Bring back what was last removed or overwritten at PATH, or what was there at a time.

    A directory that still exists gets back what was last removed from it.
    """
    at = arguments.at and _moment(arguments.at)
    with yfs.connect() as client:
        count = client.undelete(arguments.path, at=at, to=arguments.to)
    tell(f"yfs: restored {count} node{'s' * (count != 1)} at {arguments.to or arguments.path}")


def watch(arguments: Arguments) -> None:
    """Print each change at or below PATH as it is committed, until interrupted."""
    with yfs.connect() as client:
        events = client.watch(arguments.path)
        tell(f"yfs: watching {arguments.path}")
        for event in events:
            emit(json.dumps(event._asdict()) if arguments.json else "\t".join(event))
            sys.stdout.buffer.flush()


def read(arguments: Arguments) -> None:
    """Print a file, or a table's rows. PATH may choose some: '//t{a,b}[#0:#10]'."""
    from yfs.api import rich

    with yfs.connect() as client:
        cypress, where = client.locate(rich.parse(arguments.path).path)
        if arguments.format or cypress.node_at(where).kind:
            client.export_table(arguments.path, sys.stdout.buffer, arguments.format or "text")
        else:
            sys.stdout.buffer.writelines(client.stream_file(arguments.path))


def write(arguments: Arguments) -> None:
    """Write stdin to a file or a table, all or nothing.

    A new PATH becomes a table if --format or --schema is given, and otherwise a file.
    """
    from yfs.api import rich

    options = {"append": arguments.append, "recursive": arguments.recursive}
    with yfs.connect() as client:
        cypress, where = client.locate(rich.parse(arguments.path).path)
        node = cypress.resolve(where).node
        if arguments.format or arguments.schema or (node and node.kind):
            format = arguments.format or "text"
            client.import_table(
                arguments.path, sys.stdin.buffer, format, schema=arguments.schema, **options
            )
        else:
            client.write_file(arguments.path, sys.stdin.buffer, **options)


def _here(client: "Client") -> str:
    with suppress(InvalidRequest):
        client.locate(".")
        return "."
    return "//"


def _moment(text: str) -> datetime:
    """Read an ISO 8601 time, a time of day, seconds since 1970, or a span such as `10m ago`."""
    if span := re.fullmatch(r"(\d{1,6}) ?([smhd])[a-z]* ago", text):
        return datetime.now(UTC) - timedelta(seconds=int(span[1]) * _SECONDS[span[2]])
    if re.fullmatch(r"@?\d{9,10}(\.\d+)?", text):
        return datetime.fromtimestamp(float(text.lstrip("@")), UTC)
    today = f"{date.today()}T" if re.match(r"\d\d:", text) else ""
    try:
        moment = datetime.fromisoformat(today + text).astimezone()
    except (ValueError, OverflowError):
        raise InvalidRequest(
            f"{text!r} is not a time such as 2030-01-31T18:30:00, 14:05 or '10m ago'"
        ) from None
    return moment - timedelta(days=bool(today) and moment > datetime.now(UTC))
