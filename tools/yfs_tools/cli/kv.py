"""Commands on dynamic tables. Keys and values are taken as the bytes that were typed."""

import os
import sys

import kv
from yfs_tools.cli.console import Arguments, Commands, command, emit, flag, group


def register(commands: Commands) -> None:
    subcommands = group(commands, "kv", "create, write, read and scan dynamic tables")
    parser = command(subcommands, "create", create, "path")
    flag(parser, "--recursive -r", "make missing parent directories")
    flag(parser, "--ignore-existing -i", "succeed if a dynamic table is already there")
    command(subcommands, "put", put, "path", "key", "value")
    command(subcommands, "get", get, "path", "key")
    command(subcommands, "delete", delete, "path", "key")
    add = command(subcommands, "scan", scan, "path").add_argument
    add("--prefix", metavar="P", type=os.fsencode, default=b"", help="only keys that start so")
    add("--start", metavar="KEY", type=os.fsencode, default=b"", help="the least key wanted")
    add("--stop", metavar="KEY", type=os.fsencode, help="the least key not wanted")
    add("--limit", metavar="N", type=int, help="the most rows wanted")


def create(arguments: Arguments) -> None:
    """Make a sorted table of byte keys and byte values."""
    with kv.connect() as client:
        client.create(
            arguments.path, recursive=arguments.recursive, ignore_existing=arguments.ignore_existing
        )


def put(arguments: Arguments) -> None:
    """Set a key. It is durable when the command returns."""
    with kv.connect() as client:
        client.table(arguments.path).put(os.fsencode(arguments.key), os.fsencode(arguments.value))


def get(arguments: Arguments) -> int:
    """Print a key's value and a newline. Exits 1 if there is no such key."""
    with kv.connect() as client:
        value = client.table(arguments.path).get(os.fsencode(arguments.key))
    if value is None:
        return 1
    emit(value)
    return 0


def delete(arguments: Arguments) -> None:
    """Delete a key, which need not exist."""
    with kv.connect() as client:
        client.table(arguments.path).delete(os.fsencode(arguments.key))


def scan(arguments: Arguments) -> None:
    """Print rows in key order, as the table's text, from one snapshot."""
    from kv.table_kind import as_batches
    from yfs.tables.formats.text import render

    with kv.connect() as client:
        pages = client.table(arguments.path).pages(
            arguments.prefix, start=arguments.start, stop=arguments.stop, limit=arguments.limit
        )
        sys.stdout.buffer.writelines(map(render, as_batches(pages)))
