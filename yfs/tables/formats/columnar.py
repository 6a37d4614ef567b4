"""Parquet and Arrow IPC files. They carry their own types, so reading is checking and casting."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from yfs.errors import InvalidRow, InvalidSchema
from yfs.tables.schema import check_columns, conform, table_schema

BATCH_BYTES = 4 * 2**20
ROW_GROUP_BYTES = 32 * 2**20


def read_parquet(
    source: BinaryIO, schema: pa.Schema | None
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    with _reading("Parquet"):
        file = pq.ParquetFile(
            source, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
        )
        for column in file.schema:
            # Arrow would hand these over as bare bytes.
            if (kind := column.logical_type.type) in ("UUID", "INTERVAL"):
                raise InvalidSchema(f"column {column.path!r} is of type {kind}; cast it to text")
        return _conformed("Parquet", file.schema_arrow, _parquet_batches(file), schema)


def read_arrow(
    source: BinaryIO, schema: pa.Schema | None
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    is_file = source.read(6) == b"ARROW1"
    source.seek(0)
    with _reading("Arrow"):
        if is_file:
            reader = pa.ipc.open_file(source)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = reader = pa.ipc.open_stream(source)
        return _conformed("Arrow", reader.schema, batches, schema)


def write_parquet(sink: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    output = _Output(sink)
    writer = pq.ParquetWriter(output, schema, compression="zstd", write_page_checksum=True)
    with writer, output.discarding_after_error():
        for group in _grouped(batches, ROW_GROUP_BYTES):
            writer.write_table(pa.Table.from_batches(group, schema))


def write_arrow(sink: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    output = _Output(sink)
    with pa.ipc.new_file(output, schema) as writer, output.discarding_after_error():
        for batch in batches:
            writer.write_batch(batch)


class _Output:
    """A sink that Arrow's writers can neither close, nor finish off after a failure."""

    closed = False

    def __init__(self, sink: BinaryIO) -> None:
        self._sink: BinaryIO | None = sink

    def write(self, data: bytes) -> None:
        if self._sink is not None:
            self._sink.write(data)

    def close(self) -> None:
        pass

    @contextmanager
    def discarding_after_error(self) -> Iterator[None]:
        """Otherwise a footer would make a partial export look whole."""
        try:
            yield
        except BaseException:
            self._sink = None
            raise


@contextmanager
def _reading(format_name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        # Arrow reports damage as an OSError too, but only the system gives one a number.
        if isinstance(error, OSError) and error.errno:
            raise
        raise InvalidRow(
            f"the file is not {format_name}, or is damaged or cut short: {str(error).strip()}"
        ) from None


def _conformed(
    format_name: str, given: pa.Schema, batches: Iterable[pa.RecordBatch], schema: pa.Schema | None
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    if schema is None:
        schema = table_schema(given)
    check_columns(given.names, schema)

    def convert() -> Iterator[pa.RecordBatch]:
        first_row = 1
        with _reading(format_name):
            for group in _grouped(_checked_pieces(batches), BATCH_BYTES // 4):
                batch = pa.concat_batches(group)
                yield conform(batch, schema, first_row=first_row)
                first_row += len(batch)

    return schema, convert()


def _parquet_batches(file: pq.ParquetFile) -> Iterator[pa.RecordBatch]:
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        rows = _rows_per_batch(group.num_rows, group.total_byte_size)
        # The size is that of the encoded pages, which a dictionary can make far smaller.
        yield from file.iter_batches(min(rows, 16_384), [index], use_threads=False)


def _checked_pieces(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        # Arrow's readers trust a file's offsets, and its word that strings are UTF-8.
        batch.validate(full=True)
        step = _rows_per_batch(len(batch), batch.nbytes)
        for start in range(0, len(batch), step):
            yield batch.slice(start, step)


def _rows_per_batch(row_count: int, size_bytes: int) -> int:
    return max(1, row_count * BATCH_BYTES // max(size_bytes, 1))


def _grouped(batches: Iterable[pa.RecordBatch], least_bytes: int) -> Iterator[list[pa.RecordBatch]]:
    group, size_bytes = [], 0
    for batch in batches:
        group.append(batch)
        size_bytes += batch.nbytes
        if size_bytes >= least_bytes:
            yield group
            group, size_bytes = [], 0
    if group:
        yield group
