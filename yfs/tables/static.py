"""Static tables: a schema, and Parquet chunks that are the node's extents.

Each extent is as long as its chunk's text, so the table's size is exact without reading it, and a
read at any offset decodes only one chunk.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from yfs.client.cypress import Cypress
from yfs.client.files import CHUNK_BYTES, Upload
from yfs.cypress import mutations as m
from yfs.cypress.extents import Extent
from yfs.cypress.nodes import Node
from yfs.tables.formats.text import render
from yfs.tables.kinds import Part, Range, Summary, sliced, static_summary
from yfs.tables.schema import parse_schema

_MAX_BUFFERED_BATCHES = 4096


class StaticKind:
    def measure(self, cypress: Cypress, node: Node) -> Summary:
        return static_summary(node)

    def open(self, snapshot: Cypress, node: Node) -> AbstractContextManager["StaticSnapshot"]:
        return nullcontext(StaticSnapshot(snapshot, node))

    def read(self, snapshot: Cypress, node: Node, part: Part) -> Iterator[pa.RecordBatch]:
        offset, skip, count = msgspec.msgpack.decode(part.bounds, type=tuple[int, int, int])
        return sliced(_batches(snapshot, node, offset), skip, count)

    def writer(self, cypress: Cypress, node: Node, *, replace: bool) -> "StaticWriter":
        return StaticWriter(cypress, node.id, node.schema, replace=replace)


class StaticSnapshot:
    def __init__(self, snapshot: Cypress, node: Node) -> None:
        self._snapshot = snapshot
        self._node = node
        self.summary = static_summary(node)

    def seek(self, offset: int) -> tuple[int, Iterator[pa.RecordBatch]]:
        first = next(self._snapshot.extents(self._node, offset), None)
        start = first.offset if first else self._node.size
        return start, _batches(self._snapshot, self._node, start)

    def between(self, wanted: Range) -> Iterator[pa.RecordBatch]:
        start, stop = wanted.indexes(self._node.row_count, f"{self._node.label} has no key")
        for part in self._parts([start, stop] if start < stop else []):
            yield from StaticKind().read(self._snapshot, self._node, part)

    def split(self, count: int) -> list[Part]:
        rows = self._node.row_count
        return list(self._parts(sorted({rows * number // count for number in range(count + 1)})))

    def _parts(self, cuts: list[int]) -> Iterator[Part]:
        extents = self._snapshot.extents(self._node)
        extent, first_row = Extent(0, 0), 0
        for start, stop in pairwise(cuts):
            while first_row + extent.row_count <= start:
                first_row += extent.row_count
                extent = next(extents)
            bounds = msgspec.msgpack.encode((extent.offset, start - first_row, stop - start))
            yield Part(self._node.size * (stop - start) // self._node.row_count, bounds)


class StaticWriter:
    def __init__(self, cypress: Cypress, node_id: int, schema: str, *, replace: bool) -> None:
        self._node_id = node_id
        self._schema = schema
        self._replace = replace
        self._upload = Upload(cypress)
        self._extents: list[Extent] = []
        self._buffered: list[pa.RecordBatch] = []
        self._buffered_bytes = 0

    def add(self, batch: pa.RecordBatch) -> None:
        if not batch.num_rows:
            return
        row_bytes = 1 + batch.nbytes // batch.num_rows
        rows_per_chunk = 1 + CHUNK_BYTES // row_bytes
        for start in range(0, batch.num_rows, rows_per_chunk):
            self._buffered.append(batch.slice(start, rows_per_chunk))
            self._buffered_bytes += row_bytes * self._buffered[-1].num_rows
            if self._buffered_bytes >= CHUNK_BYTES * 3 // 4:
                self._store_chunk()
        if len(self._buffered) >= _MAX_BUFFERED_BATCHES:
            self._buffered = [pa.concat_batches(self._buffered)]

    def publish(self, *first: m.Mutation) -> None:
        """`first` are applied in the same change, such as the table's creation."""
        self._store_chunk()
        extents, self._extents = self._extents, []
        rows = m.WriteRows(self._node_id, self._schema, extents, append=not self._replace)
        self._upload.attach(*first, rows)
        self._replace = False

    def abandon(self) -> None:
        self._extents, self._buffered, self._buffered_bytes = [], [], 0
        self._upload.abandon()

    def _store_chunk(self) -> None:
        if not self._buffered:
            return
        batch = pa.concat_batches(self._buffered)
        self._buffered, self._buffered_bytes = [], 0
        parquet = pa.BufferOutputStream()
        pq.write_table(pa.table(batch), parquet, compression="zstd", compression_level=1)
        chunk = self._upload.store_chunk(memoryview(parquet.getvalue()), compress=False)
        self._extents.append(Extent(0, len(render(batch)), chunk, row_count=batch.num_rows))


def _batches(snapshot: Cypress, node: Node, offset: int) -> Iterator[pa.RecordBatch]:
    schema = parse_schema(node.schema)
    for extent in snapshot.extents(node, offset):
        parquet = pa.py_buffer(snapshot.read_chunk(node.id, extent, whole=True))
        # Parquet has its own name for a list's items.
        yield from pq.ParquetFile(pa.BufferReader(parquet)).read().cast(schema).to_batches()
