"""Dynamic tables as a kind of table, so that mounts and jobs can read and write them."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from weakref import WeakKeyDictionary, finalize

import msgspec
import pyarrow as pa

from kv import kv_pb2 as pb
from kv.client import Table
from kv.names import SCHEMA, scoped_name
from kv.rows import MAX_KEY_BYTES, MAX_VALUE_BYTES
from kv.stub import Stub
from yfs.client.connection import Connection
from yfs.client.cypress import Cypress
from yfs.cypress.nodes import Node
from yfs.cypress.paths import Path
from yfs.errors import InvalidRow, NotPermitted
from yfs.tables.kinds import Part, Range, Summary, sliced
from yfs.tables.schema import parse_schema

_WRITE_BYTES = 4 << 20
_ROWS_PER_CALL = 1 << 16
_Bounds = tuple[int, bytes, bytes | None]


class DynamicKind:
    def __init__(self) -> None:
        self._stubs: WeakKeyDictionary[Connection, Stub] = WeakKeyDictionary()

    def measure(self, cypress: Cypress, node: Node) -> Summary:
        return DynamicSnapshot(self._table(cypress, node)).summary

    def open(self, snapshot: Cypress, node: Node) -> AbstractContextManager["DynamicSnapshot"]:
        return nullcontext(DynamicSnapshot(self._table(snapshot, node)))

    def read(self, snapshot: Cypress, node: Node, part: Part) -> Iterator[pa.RecordBatch]:
        timestamp, start, stop = msgspec.msgpack.decode(part.bounds, type=_Bounds)
        pages = self._table(snapshot, node).pages(start=start, stop=stop, timestamp=timestamp)
        return as_batches(pages)

    def writer(self, cypress: Cypress, node: Node, *, replace: bool) -> "DynamicWriter":
        table = self._table(cypress, node)
        table.write()  # Nothing, so that a refusal comes now.
        if replace and table.describe().row_count:
            raise NotPermitted(f"{node.label} is a dynamic table with rows; append to upsert")
        return DynamicWriter(table)

    def _table(self, cypress: Cypress, node: Node) -> Table:
        connection = cypress.connection
        if (stub := self._stubs.get(connection)) is None:
            stub = self._stubs[connection] = Stub(connection.link)
            finalize(connection, stub.close)
        return Table(stub, scoped_name(cypress.scope, Path((), start=node.id)))


class DynamicSnapshot:
    def __init__(self, table: Table) -> None:
        self._table = table
        figures = table.describe()
        self._timestamp = figures.timestamp
        self.summary = Summary(figures.row_count, figures.text_bytes, figures.modified)

    def seek(self, offset: int) -> tuple[int, Iterator[pa.RecordBatch]]:
        return 0, as_batches(self._pages())

    def between(self, wanted: Range) -> Iterator[pa.RecordBatch]:
        lower, upper = wanted
        if not isinstance(lower, int) and not isinstance(upper, int):
            return as_batches(self._pages(lower or b"", upper))
        start, stop = wanted.indexes(self.summary.row_count, "one end is an index")
        return sliced(as_batches(self._pages()), start, stop - start)

    def split(self, count: int) -> list[Part]:
        rows, size_bytes, _ = self.summary
        cuts = sorted({rows * number // count for number in range(count + 1)})
        keys = (key for page in self._pages() for key in page.keys)
        wanted = set(cuts[1:-1])
        inner = [key for number, key in enumerate(keys) if number in wanted] if wanted else []
        return [
            Part(
                size_bytes * (last - first) // rows,
                msgspec.msgpack.encode((self._timestamp, start, stop)),
            )
            for (first, last), start, stop in zip(
                pairwise(cuts), [b"", *inner], [*inner, None], strict=False
            )
        ]

    def _pages(self, start: bytes = b"", stop: bytes | None = None) -> Iterable[pb.ScanResponse]:
        if not self.summary.row_count:
            return ()  # A store that nobody has written has no timestamp to go back to.
        return self._table.pages(start=start, stop=stop, timestamp=self._timestamp)


class DynamicWriter:
    """Upserts rows. Each few MiB of them is a write of its own, so memory stays bounded."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._rows: list[tuple[bytes, bytes]] = []
        self._size_bytes = 0
        self._row_count = 0

    def add(self, batch: pa.RecordBatch) -> None:
        keys, values = batch["key"].to_pylist(), batch["value"].to_pylist()
        for name, column, limit in ("key", keys, MAX_KEY_BYTES), ("value", values, MAX_VALUE_BYTES):
            for number, cell in enumerate(column, self._row_count + 1):
                if cell is None or len(cell) > limit:
                    fault = "null" if cell is None else f"over {limit} bytes"
                    raise InvalidRow(f"row {number}, column {name!r}: it cannot be {fault}")
        self._rows += zip(keys, values, strict=True)
        self._row_count += batch.num_rows
        self._size_bytes += batch.nbytes
        if self._size_bytes >= _WRITE_BYTES:
            self.publish()

    def publish(self) -> None:
        rows = self._rows
        self.abandon()
        for start in range(0, len(rows), _ROWS_PER_CALL):
            self._table.write(rows[start : start + _ROWS_PER_CALL])

    def abandon(self) -> None:
        self._rows, self._size_bytes = [], 0


def as_batches(pages: Iterable[pb.ScanResponse]) -> Iterator[pa.RecordBatch]:
    schema = parse_schema(SCHEMA)
    for page in pages:
        yield pa.record_batch([list(page.keys), list(page.values)], schema=schema)
