"""What a table can do, whatever keeps its rows.

A table's node names its kind. Static tables are built in. Packages above plug other kinds in
through the `yfs.table_kinds` entry points, which is how the mount and jobs reach their rows.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING, NamedTuple, Protocol

import msgspec

from yfs.client.cypress import Cypress
from yfs.cypress.nodes import STATIC, Node, NodeType
from yfs.errors import InvalidRequest, UnknownFormat

if TYPE_CHECKING:
    import pyarrow as pa

_GROUP = "yfs.table_kinds"
_STATIC = EntryPoint(STATIC, "yfs.tables.static:StaticKind", _GROUP)


class Summary(NamedTuple):
    row_count: int
    size_bytes: int
    """The exact length of the table's text."""
    version: int
    """Changes whenever the rows do."""


class Part(msgspec.Struct, frozen=True, array_like=True):
    """A run of a snapshot's rows, which another process can read while the snapshot is open."""

    size_bytes: int
    bounds: bytes
    """Only the kind knows what this means."""


class Range(NamedTuple):
    """From `lower` up to, and without, `upper`. Each is an index, a key, or None for no limit."""

    lower: int | bytes | None
    upper: int | bytes | None

    def indexes(self, count: int, why_no_keys: str) -> tuple[int, int]:
        lower, upper = self
        if isinstance(lower, bytes) or isinstance(upper, bytes):
            raise InvalidRequest(f"{why_no_keys}, so a range is of indexes, such as [#0:#10]")
        start = min(lower or 0, count)
        return start, count if upper is None else max(start, min(upper, count))


class Snapshot(Protocol):
    summary: Summary

    def seek(self, offset: int) -> "tuple[int, Iterator[pa.RecordBatch]]":
        """Return the rows from some point at or before this text offset, and that point."""

    def between(self, wanted: Range) -> "Iterator[pa.RecordBatch]": ...

    def split(self, count: int) -> list[Part]:
        """Cut the rows, in order, into at most `count` parts of about one size."""


class Writer(Protocol):
    def add(self, batch: "pa.RecordBatch") -> None: ...

    def publish(self) -> None:
        """Make the rows added so far visible. Later ones are appended to them."""

    def abandon(self) -> None:
        """Drop what has not been published."""


class TableKind(Protocol):
    def measure(self, cypress: Cypress, node: Node) -> Summary: ...

    def open(self, snapshot: Cypress, node: Node) -> AbstractContextManager[Snapshot]:
        """`node` must have been read from `snapshot`."""

    def read(self, snapshot: Cypress, node: Node, part: Part) -> "Iterator[pa.RecordBatch]": ...

    def writer(self, cypress: Cypress, node: Node, *, replace: bool) -> Writer:
        """Raise `NotPermitted` now if the table cannot be written in this way."""


def kind_of(node: Node) -> TableKind:
    if node.type is not NodeType.TABLE:
        raise InvalidRequest(f"{node.label} is a {node.type}, not a table")
    return _load(node.kind)


def measure(cypress: Cypress, node: Node) -> Summary:
    """Like the kind's `measure`, but a static table's record is enough, so Arrow stays unloaded."""
    return static_summary(node) if node.kind == STATIC else kind_of(node).measure(cypress, node)


def static_summary(node: Node) -> Summary:
    return Summary(node.row_count, node.size, node.revision)


@cache
def _load(name: str) -> TableKind:
    for entry_point in [_STATIC] if name == STATIC else entry_points(group=_GROUP, name=name):
        kind: TableKind = entry_point.load()()
        return kind
    raise UnknownFormat(f"no installed package can read tables of the kind {name!r}")


def sliced(
    batches: "Iterator[pa.RecordBatch]", skip: int, count: int
) -> "Iterator[pa.RecordBatch]":
    """Yield `count` rows, after the first `skip`."""
    while count and (batch := next(batches, None)) is not None:
        wanted = batch.slice(min(skip, batch.num_rows), count)
        skip, count = max(0, skip - batch.num_rows), count - wanted.num_rows
        yield wanted
