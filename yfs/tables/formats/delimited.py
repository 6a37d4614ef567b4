"""CSV, and TSV, which is a table's text under a header.

A file is read twice, in blocks of whole rows: once to choose each column's spelling, and once to
convert it. Arrow only splits the cells. Its own inference looks at one block, and would turn 00123
into 123. What `write_csv` and `write_tsv` write reads back unchanged under the same schema.
"""

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from yfs.errors import InvalidRow, TooLarge
from yfs.tables.formats.layout import SEPARATORS, Record, find_layout, line_count
from yfs.tables.formats.scalars import concat, found, is_text, join_lines
from yfs.tables.formats.spellings import DOUBTFUL_POINT, SPELLINGS, choose, spellings_of
from yfs.tables.formats.text import MAX_ROW_BYTES, render, unescape
from yfs.tables.formats.values import to_cells
from yfs.tables.schema import check_columns, conform, convert_column, table_schema

BLOCK_BYTES = 4 * 2**20

_MISLEADING_NAME = re.compile(rb'[%s"\r\n]|^\s|\s$|^sep=|^\xef\xbb\xbf' % SEPARATORS)


def read_delimited(
    source: BinaryIO, schema: pa.Schema | None, *, quoted: bool
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """CSV if `quoted`, and otherwise TSV."""
    file = _File(source, quoted=quoted)
    known = list(SPELLINGS)
    if not quoted or file.layout.dialect.separator == b",":
        known.remove(DOUBTFUL_POINT)
    if schema is None:
        if not quoted:
            _refuse_csv(file.names)
        candidates = [known] * len(file.names)
    else:
        check_columns(file.names, schema)
        candidates = [spellings_of(schema.field(name).type, known) for name in file.names]
    spellings = choose(candidates, lambda: map(file.cells, file.blocks()))
    columns = list(zip(file.names, spellings, strict=True))
    if schema is None:
        schema = table_schema(pa.schema([(name, s.inferred_type) for name, s in columns]))

    def convert(block: _Block) -> pa.RecordBatch:
        place = partial(file.place, block)
        arrays = [
            convert_column(spelling.read, cells, schema.field(name), place)
            for (name, spelling), cells in zip(columns, file.cells(block), strict=True)
        ]
        return conform(pa.record_batch(arrays, names=file.names), schema)

    return schema, filter(len, map(convert, file.blocks()))


def write_csv(sink: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    names = [name.encode() for name in schema.names]
    if any(map(_MISLEADING_NAME.search, names)):
        names = [b'"%s"' % name.replace(b'"', b'""') for name in names]
    sink.write(b",".join(names) + b"\n")
    # With no comma on the line, a reader could take another separator for the file's own.
    separators = b"," if len(schema) > 1 else SEPARATORS
    for batch in batches:
        columns = [
            _quote(to_cells(column), separators)
            if is_text(column.type) or pa.types.is_nested(column.type)
            else to_cells(column)
            for column in batch.columns
        ]
        sink.write(join_lines(columns, b",", null=""))


def write_tsv(sink: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    header = pa.record_batch({name: [name] for name in schema.names})
    for batch in itertools.chain([header], batches):
        sink.write(render(batch))


def _refuse_csv(names: list[str]) -> None:
    """Read as TSV, these files would give one column, or keep all their quotes."""
    unsplit = len(names) == 1 and re.search("[,;]", names[0])
    if unsplit or all(re.fullmatch('".*"', name) for name in names):
        raise InvalidRow("the header is CSV, since TSV has tabs and no quotes; import it as csv")


def _quote(cells: pa.Array, separators: bytes) -> pa.Array:
    """An empty cell needs quotes too, since without them it is null."""
    needed = pc.invert(pc.binary_length(cells).cast(pa.bool_()))
    if specials := found(cells, separators + b'"\r\n'):
        needed = pc.or_(needed, pc.match_substring_regex(cells, f"[{specials.decode()}]"))
    if not needed.true_count:
        return cells
    doubled = pc.replace_substring(cells, '"', '""') if b'"' in specials else cells
    return pc.if_else(needed, concat(b'"', doubled, b'"'), cells)


@dataclass(frozen=True)
class _Block:
    data: bytes
    """Whole rows, the last with its line end."""
    offset: int


class _File:
    """The cells of a file, as binary arrays. It can be scanned any number of times."""

    def __init__(self, source: BinaryIO, *, quoted: bool) -> None:
        self._source = source
        head = source.read(BLOCK_BYTES)
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise InvalidRow("line 1 is not UTF-8; save the file as UTF-8")
        self.layout = find_layout(head + b"\n", quoted=quoted)
        self._dialect = self.layout.dialect
        self.names = [self._name(cell, i) for i, cell in enumerate(self.layout.names, 1)]

    def blocks(self) -> Iterator[_Block]:
        offset, size = self.layout.header.end, BLOCK_BYTES
        while True:
            self._source.seek(offset)
            if not (data := self._source.read(size)):
                return
            at_end = len(data) < size
            if at_end and not data.endswith(b"\n"):
                data += b"\n"
            if end := self._whole_rows(data):
                yield _Block(data[:end], offset)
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

    def cells(self, block: _Block) -> list[pa.Array]:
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

    def place(self, block: _Block, index: int) -> str:
        """The line on which a row of `cells(block)` starts."""
        record = next(itertools.islice(self._rows(block), index, None))
        return self._line(block.offset + record.start)

    def _whole_rows(self, data: bytes) -> int:
        """How many bytes are well-formed rows. Arrow would let a stray quote swallow lines."""
        # A carriage return at the very end may be half of a line end.
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        if not self._dialect.quoted or b'"' not in data:
            return end
        cell, separator = self._dialect.cell_pattern.decode(), ord(self._dialect.separator)
        rows = rf"^(?:{cell}(?:\x{separator:02x}{cell})*[\r\n])*"
        return end - len(pc.replace_substring_regex(pa.array([data[:end]]), rows, "")[0].as_py())

    def _split(self, block: _Block) -> list[pa.Array]:
        names = [str(i) for i in range(self.layout.width)]
        # The extra first line keeps Arrow from dropping a leading U+FEFF as a byte order mark.
        data = self._dialect.separator * (len(names) - 1) + b"\n" + block.data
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
            return self._split(_Block(rows, block.offset))
        return [
            (c.chunk(0) if c.num_chunks == 1 else c.combine_chunks())[1:] for c in table.columns
        ]

    def _rows(self, block: _Block) -> Iterator[Record]:
        """The records that `cells` keeps."""
        width = self.layout.width
        for record in self._dialect.records(block.data):
            if len(record.cells) == width:
                if any(record.cells) or self.layout.plain or width == 1:
                    yield record
            elif record.filled:
                yield record

    def _check_widths(self, block: _Block) -> None:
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
        self._source.seek(0)
        count, last = 1, b""
        while data := self._source.read(min(BLOCK_BYTES, offset - self._source.tell())):
            count += line_count(last + data) - line_count(last)
            last = data[-1:]
        return f"line {count}"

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
