"""A CSV or TSV file as blocks of cells, still untyped.

Blocks end where rows end, so each is parsed alone and memory stays bounded. Arrow splits the
cells. It does not know line numbers, so an error finds its line by walking the block again.
"""

import codecs
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from yfs.errors import InvalidRow, TooLarge
from yfs.tables.formats.layout import Record, find_layout, line_count
from yfs.tables.formats.text import MAX_ROW_BYTES, unescape
from yfs.tables.schema import convert_column

BLOCK_BYTES = 4 * 2**20

_THREADS = min(os.cpu_count() or 1, 4)
_T = TypeVar("_T")


@dataclass(frozen=True)
class Block:
    data: bytes
    """Whole rows, the last with its line end."""
    offset: int


class DelimitedFile:
    """The cells of a file, as binary arrays. It can be scanned any number of times."""

    def __init__(self, source: BinaryIO, *, quoted: bool) -> None:
        self._source = source
        self._source_lock = threading.Lock()
        head = self._read(0, BLOCK_BYTES)
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise InvalidRow("line 1 is not UTF-8; save the file as UTF-8")
        self.layout = find_layout(head + b"\n", quoted=quoted)
        self._dialect = self.layout.dialect
        self.names = [self._name(cell, i) for i, cell in enumerate(self.layout.names, 1)]

    def scan(self, work: Callable[[Block], _T]) -> Iterator[_T]:
        """`work` of each block, in order. Arrow releases the GIL, so a few run ahead in threads."""
        with ThreadPoolExecutor(_THREADS) as pool:
            pending: deque[Future[_T]] = deque()
            for block in self._blocks():
                pending.append(pool.submit(work, block))
                if len(pending) > _THREADS:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def cells(self, block: Block) -> list[pa.Array]:
        """One array for each name."""
        columns = self._split(block)
        if not self.layout.plain and self.layout.width > 1 and all(c.null_count for c in columns):
            filled = pc.coalesce(*columns).is_valid()
            columns = [column.filter(filled) for column in columns]
        if any(column.null_count < len(column) for column in columns[len(self.names) :]):
            self._check_widths(block)
        columns = columns[: len(self.names)]
        if self._dialect.quoted:
            return columns
        return [
            convert_column(
                lambda fields, _: unescape(fields),
                column.fill_null(b""),
                pa.field(name, pa.string()),
                partial(self.place, block),
            )
            for name, column in zip(self.names, columns, strict=True)
        ]

    def place(self, block: Block, index: int) -> str:
        """The line on which a row of `cells(block)` starts."""
        record = next(itertools.islice(self._rows(block), index, None))
        return self._line(block.offset + record.start)

    def _blocks(self) -> Iterator[Block]:
        offset, size = self.layout.header.end, BLOCK_BYTES
        while data := self._read(offset, size):
            at_end = len(data) < size
            if at_end and not data.endswith(b"\n"):
                data += b"\n"
            if end := self._dialect.whole_records(data):
                yield Block(data[:end], offset)
                offset, size = offset + end, BLOCK_BYTES
            elif at_end or (size > MAX_ROW_BYTES and line_count(data)):
                raise InvalidRow(
                    f"{self._line(offset)}: a quoted value does not end at a separator; "
                    'close the quote, and write a quote inside quotes as ""'
                )
            elif size > MAX_ROW_BYTES:
                raise TooLarge(f"{self._line(offset)} is over {MAX_ROW_BYTES >> 20} MiB; split it")
            else:
                size = min(4 * size, MAX_ROW_BYTES + 1)

    def _split(self, block: Block) -> list[pa.Array]:
        names = [str(i) for i in range(self.layout.width)]
        # Arrow drops one byte order mark, which must not be the U+FEFF that starts a value.
        data = (
            codecs.BOM_UTF8 + block.data if block.data.startswith(codecs.BOM_UTF8) else block.data
        )
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data), column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._dialect.separator.decode(),
                    quote_char=self._dialect.quoted and '"',
                    newlines_in_values=self._dialect.quoted,
                    ignore_empty_lines=len(names) > 1,
                ),
                pyarrow.csv.ConvertOptions(
                    default_column_type=pa.binary(),
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid as error:
            # Perhaps the only rows of another length are blank ones, which Arrow cannot skip.
            self._check_widths(block)
            rows = b"".join(block.data[row.start : row.end] for row in self._rows(block))
            if rows == block.data:
                raise InvalidRow(f"from {self._line(block.offset)} on: {error}") from None
            return self._split(Block(rows or b"\n", block.offset))
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]

    def _rows(self, block: Block) -> Iterator[Record]:
        """The records that `cells` keeps."""
        width = self.layout.width
        for record in self._dialect.records(block.data):
            if len(record.cells) == width:
                if any(record.cells) or self.layout.plain or width == 1:
                    yield record
            elif record.filled:
                yield record

    def _check_widths(self, block: Block) -> None:
        for record in self._rows(block):
            if len(record.cells) != self.layout.width or any(record.cells[len(self.names) :]):
                count = len(record.cells)
                separator = self._dialect.separator.decode()
                fix = "quote" if self._dialect.quoted else "escape"
                raise InvalidRow(
                    f"{self._line(block.offset + record.start)}: expected {len(self.names)} fields "
                    f"as in the header, found {count}; give every row the same fields, "
                    f"and {fix} any {separator!r} inside a value"
                )

    def _line(self, offset: int) -> str:
        """Lines are counted only when an error needs one."""
        count, last = 1, b""
        for start in range(0, offset, BLOCK_BYTES):
            data = self._read(start, min(BLOCK_BYTES, offset - start))
            count += line_count(last + data) - line_count(last)
            last = data[-1:]
        return f"line {count}"

    def _read(self, offset: int, size: int) -> bytes:
        with self._source_lock:
            self._source.seek(offset)
            return self._source.read(size)

    def _name(self, cell: bytes, number: int) -> str:
        cell = cell.strip()
        try:
            if not self._dialect.quoted:
                cell = unescape(pa.array([cell]))[0].as_py() or b""
            elif len(cell) > 1 and cell.startswith(b'"') and cell.endswith(b'"'):
                cell = cell[1:-1].replace(b'""', b'"')
            return cell.decode() or f"column{number}"
        except ValueError as error:
            fix = "save the file as UTF-8" if isinstance(error, UnicodeError) else error
            line = self._line(self.layout.header.start)
            raise InvalidRow(f"{line}: cannot read the name of column {number}; {fix}") from None
