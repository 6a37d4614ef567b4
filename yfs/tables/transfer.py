"""Whole tables in and out, in any format. The mount, the command line and Python share this."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

import pyarrow as pa

from yfs.client.cypress import Cypress
from yfs.cypress import mutations as m
from yfs.cypress.nodes import STATIC, Node
from yfs.cypress.paths import Path
from yfs.disk import Bytes
from yfs.errors import InvalidRequest, InvalidRow, InvalidSchema
from yfs.tables.formats import read_rows, write_rows
from yfs.tables.formats.text import TextParser, render
from yfs.tables.kinds import Range, kind_of
from yfs.tables.schema import conform, format_schema, parse_schema
from yfs.tables.static import StaticWriter

TEXT = "text"
RAW = "raw"
_TEXT_BLOCK_BYTES = 4 << 20


def select(
    cypress: Cypress,
    path: Path,
    columns: list[str] | None = None,
    ranges: list[Range] | None = None,
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """Return the schema and rows of one snapshot of a table, or of its chosen parts."""
    with ExitStack() as stack:
        snapshot = stack.enter_context(cypress.snapshot())
        node = snapshot.node_at(path)
        rows = stack.enter_context(kind_of(node).open(snapshot, node))
        schema = parse_schema(node.schema)
        names = list(dict.fromkeys(schema.names if columns is None else columns))
        if unknown := [name for name in names if name not in schema.names]:
            raise InvalidRequest(
                f"{path} has no column {unknown[0]!r}; its schema is {node.schema}"
            )
        held = stack.pop_all()

    def batches() -> Iterator[pa.RecordBatch]:
        with held:
            for each in ranges or [Range(None, None)]:
                yield from (batch.select(names) for batch in rows.between(each))

    return pa.schema(map(schema.field, names)), batches()


def copy_rows(snapshot: Cypress, source: Node, cypress: Cypress, destination: Node) -> None:
    store(cypress, destination, *select(snapshot, Path((), start=source.id)), append=True)


def export(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], sink: BinaryIO, format: str
) -> None:
    if format == TEXT:
        sink.writelines(map(render, batches))
    else:
        write_rows(sink, format, schema, batches)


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
    cypress: Cypress,
    node: Node,
    source: BinaryIO,
    format: str,
    preferred: str,
    first: Iterable[m.Mutation] = (),
) -> None:
    """Make a table hold a seekable file's rows, whatever its columns.

    If they are those of the `preferred` schema and fit its types, it gets those types.
    """
    source.seek(0)
    schema, batches = read_rows(source, format)
    own_schema = parse_schema(preferred) if preferred else schema
    if own_schema != schema and own_schema.names == schema.names:
        try:
            source.seek(0)
            return store(cypress, node, *read_rows(source, format, own_schema), first=first)
        except InvalidRow:
            if node.kind != STATIC:
                raise
            source.seek(0)
            schema, batches = read_rows(source, format)
    return store(cypress, node, schema, batches, first=first)
