"""Whole tables in and out, in any format. The mount, the command line and Python share this."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import pyarrow as pa

from yfs.client.cypress import Cypress
from yfs.cypress import mutations as m
from yfs.cypress.nodes import STATIC, Node
from yfs.disk import Bytes
from yfs.errors import InvalidRow, InvalidSchema
from yfs.tables.formats import read_rows, write_rows
from yfs.tables.formats.text import TextParser, render
from yfs.tables.kinds import kind_of
from yfs.tables.schema import conform, format_schema, parse_schema
from yfs.tables.static import StaticWriter

TEXT = "text"
RAW = "raw"
_TEXT_BLOCK_BYTES = 4 << 20


def read_batches(snapshot: Cypress, node: Node) -> Iterator[pa.RecordBatch]:
    with kind_of(node).open(snapshot, node) as rows:
        yield from rows.seek(0)[1]


def export(snapshot: Cypress, node: Node, sink: BinaryIO, format: str) -> None:
    batches = read_batches(snapshot, node)
    if format == TEXT:
        sink.writelines(map(render, batches))
    else:
        write_rows(sink, format, parse_schema(node.schema), batches)


@contextmanager
def parse(
    source: BinaryIO, format: str, schema: pa.Schema | None
) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    """Yield the schema and rows of a stream, which may be a pipe."""
    if format in (TEXT, RAW):
        if schema is None:
            raise InvalidSchema(f"a new table in the {format} format needs a schema")
        blocks = iter(lambda: source.read(_TEXT_BLOCK_BYTES), b"")
        yield schema, parse_text(blocks, schema, raw=format == RAW)
    else:
        # Types are inferred from every row before the first is stored, which takes two passes.
        with tempfile.TemporaryFile() as spool:
            shutil.copyfileobj(source, spool, _TEXT_BLOCK_BYTES)
            spool.seek(0)
            yield read_rows(spool, format, schema)


def parse_text(
    blocks: Iterable[Bytes], schema: pa.Schema, *, raw: bool = False
) -> Iterator[pa.RecordBatch]:
    parser = TextParser(schema, raw=raw)
    for block in blocks:
        yield parser.feed(bytes(block))
    yield parser.finish()


def store(
    cypress: Cypress,
    node: Node,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    *,
    append: bool = False,
    first: Iterable[m.Mutation] = (),
) -> None:
    """Write rows to a table. A static one that they replace also takes their schema.

    For a static table it is all or nothing, and the `first` mutations go in the same change.
    """
    if node.kind == STATIC:
        static = StaticWriter(cypress, node.id, format_schema(schema), replace=not append)
        try:
            for batch in batches:
                static.add(conform(batch, schema))
            static.publish(*first)
        finally:
            static.abandon()
        return
    writer = kind_of(node).writer(cypress, node, replace=not append)
    own_schema = parse_schema(node.schema)
    for batch in batches:
        writer.add(conform(batch, own_schema))
    writer.publish()


def replace_from_file(
    cypress: Cypress, node: Node, source: BinaryIO, format: str, first: Iterable[m.Mutation] = ()
) -> None:
    """Make a table hold a seekable file's rows, whatever its columns.

    If they are the table's own columns and fit its types, it keeps those types.
    """
    source.seek(0)
    schema, batches = read_rows(source, format)
    own_schema = parse_schema(node.schema) if node.schema else schema
    if own_schema != schema and own_schema.names == schema.names:
        try:
            source.seek(0)
            return store(cypress, node, *read_rows(source, format, own_schema))
        except InvalidRow:
            if node.kind != STATIC:
                raise
            source.seek(0)
            schema, batches = read_rows(source, format)
    return store(cypress, node, schema, batches, first=first)
