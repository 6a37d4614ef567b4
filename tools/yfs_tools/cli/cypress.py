"""Commands on nodes, attributes, and the contents of files and tables."""

import json
import sys
from contextlib import suppress

import yfs
from yfs_tools.cli.console import Arguments, Commands, command, emit, emit_json, flag, json_flag

_FORMATS = ["text", "csv", "tsv", "jsonl", "parquet", "arrow"]
_MAKE_PARENTS = "make missing parent directories"
_SCHEMA = "a table's columns, such as 'name:string,n:int64'"


def register(commands: Commands) -> None:
    parser = command(commands, "list", list_directory)
    parser.add_argument("path", metavar="PATH", nargs="?", default="//")
    flag(parser, "--long -l", "also show each entry's type and time")
    json_flag(parser)
    json_flag(command(commands, "get", get, "path"))
    flag(
        command(commands, "set", set_attribute, "path", "value"),
        "--text",
        "never read VALUE as JSON",
    )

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
    flag(command(commands, "link", link, "target", "path"), "--recursive -r", _MAKE_PARENTS)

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
            for name, node in client.entries(arguments.path)
        )
        if arguments.json:
            emit_json([row if arguments.long else row["name"] for row in rows])
        else:
            for row in rows:
                emit("\t".join(row.values()) if arguments.long else row["name"])


def get(arguments: Arguments) -> None:
    """Print an attribute (PATH/@NAME), or all of a node's attributes."""
    with yfs.connect() as client:
        value = client.get(arguments.path)
    if isinstance(value, str | bytes) and not arguments.json:
        emit(value)
    else:
        emit_json(value)


def set_attribute(arguments: Arguments) -> None:
    """Set an attribute (PATH/@NAME). VALUE is JSON if it reads as JSON, and otherwise text."""
    value = arguments.value
    if not arguments.text:
        with suppress(ValueError):
            value = json.loads(value)
    with yfs.connect() as client:
        client.set(arguments.path, value)


def create(arguments: Arguments) -> None:
    """Make an empty directory (or map_node), file or table, and print its id."""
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


def read(arguments: Arguments) -> None:
    """Print a file, or a table's rows."""
    with yfs.connect() as client:
        cypress, where = client.locate(arguments.path)
        if arguments.format or cypress.node_at(where).kind:
            client.export_table(arguments.path, sys.stdout.buffer, arguments.format or "text")
        else:
            sys.stdout.buffer.writelines(client.stream_file(arguments.path))


def write(arguments: Arguments) -> None:
    """Write stdin to a file or a table, all or nothing.

    A new PATH becomes a table if --format or --schema is given, and otherwise a file.
    """
    options = {"append": arguments.append, "recursive": arguments.recursive}
    with yfs.connect() as client:
        cypress, where = client.locate(arguments.path)
        node = cypress.resolve(where).node
        if arguments.format or arguments.schema or (node and node.kind):
            format = arguments.format or "text"
            client.import_table(
                arguments.path, sys.stdin.buffer, format, schema=arguments.schema, **options
            )
        else:
            client.write_file(arguments.path, sys.stdin.buffer, **options)
