"""Rows as bytes: the files that tables import and export. A table's own text is in `text`.

Every interface converts through here. An import keeps each value exactly or fails, naming the
place; an export read back under the same schema gives the same rows.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from yfs.errors import InvalidRequest
from yfs.tables.formats import columnar, delimited, jsonl

__all__ = ["FORMATS", "read_rows", "write_rows"]


class _Format(NamedTuple):
    read: Callable[[BinaryIO, pa.Schema | None], tuple[pa.Schema, Iterator[pa.RecordBatch]]]
    write: Callable[[BinaryIO, pa.Schema, Iterable[pa.RecordBatch]], None]


_FORMATS = {
    "csv": _Format(partial(delimited.read_delimited, quoted=True), delimited.write_csv),
    "tsv": _Format(partial(delimited.read_delimited, quoted=False), delimited.write_tsv),
    "jsonl": _Format(jsonl.read_jsonl, jsonl.write_jsonl),
    "parquet": _Format(columnar.read_parquet, columnar.write_parquet),
    "arrow": _Format(columnar.read_arrow, columnar.write_arrow),
}
FORMATS = tuple(_FORMATS)


def read_rows(
    source: BinaryIO, format: str, schema: pa.Schema | None = None
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """The schema, inferred over the whole file unless it is given, and the rows.

    `source` must be seekable, and stay open until the rows are read. Bad input can raise from the
    iterator too, so publish nothing before it ends.
    """
    return _lookup(format).read(source, schema)


def write_rows(
    sink: BinaryIO, format: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> None:
    """The same batches always give the same bytes. `sink` may be a pipe, and is left open."""
    _lookup(format).write(sink, schema, filter(len, batches))


def _lookup(format: str) -> _Format:
    if format.lower() not in _FORMATS:
        raise InvalidRequest(f"unknown format {format!r}; use one of {', '.join(FORMATS)}")
    return _FORMATS[format.lower()]
