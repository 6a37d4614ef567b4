"""Where the table is in a CSV or TSV file: its separator, its header and its first row.

Only the start of the file is examined. Lines are skipped as a title only when they cannot be the
header of what follows, so a row of the wrong length stays an error and never changes the layout.
"""

import codecs
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yfs.errors import InvalidRow

SEPARATORS = b",;\t|"

_SAMPLE_RECORDS = 50
_MAX_TITLE_RECORDS = 20


@dataclass(frozen=True)
class Record:
    cells: list[bytes]
    """As written, with any quotes."""
    start: int
    end: int

    @property
    def filled(self) -> list[bytes]:
        return [cell for cell in self.cells if cell.strip()]


@dataclass(frozen=True)
class Dialect:
    separator: bytes
    quoted: bool

    @property
    def cell_pattern(self) -> bytes:
        """For both `re` and Arrow. A quote is special only at the start of a cell."""
        stops = rb"\x%02x\r\n" % ord(self.separator)
        if self.quoted:
            return rb'(?:"[^"]*(?:""[^"]*)*" *|[^"%s][^%s]*|)' % (stops, stops)
        return rb"[^%s]*" % stops

    def records(self, data: bytes, start: int = 0) -> Iterator[Record]:
        """Stops at the first malformed one. Too slow for all but samples and error messages."""
        separator = re.escape(self.separator)
        pattern = re.compile(rb"(%s)(%s|\r\n|\r|\n)" % (self.cell_pattern, separator))
        cells, position = [], start
        while match := pattern.match(data, position):
            cells.append(match[1])
            position = match.end()
            if match[2] != self.separator:
                yield Record(cells, start, position)
                cells, start = [], position

    def whole_records(self, data: bytes) -> int:
        """How many bytes are well-formed records. Arrow would let a stray quote swallow lines."""
        # A carriage return at the very end may be half of a line end.
        newline = data.rfind(b"\n")
        end = max(newline, data.rfind(b"\r", newline + 1, -1)) + 1
        if not self.quoted or b'"' not in data or self._quotes_pair_up(memoryview(data)[:end]):
            return end
        cell = self.cell_pattern.decode()
        records = rf"^(?:{cell}(?:\x{ord(self.separator):02x}{cell})*[\r\n])*"
        return end - len(pc.replace_substring_regex(pa.array([data[:end]]), records, "")[0].as_py())

    def _quotes_pair_up(self, lines: memoryview) -> bool:
        """The usual case, and far cheaper to check than the whole grammar."""
        data = np.frombuffer(lines, np.uint8)
        quotes = np.flatnonzero(data == ord('"'))
        outside = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]]).tobytes()
        return len(quotes) % 2 == 0 and not outside.translate(None, self.separator + b'"\r\n')


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    header: Record
    names: list[bytes]
    """As written, with any quotes."""
    width: int
    """Cells in each row. Trailing separators make it more than there are names."""
    plain: bool
    """Whether yfs could have written the file. If so, a row of empty cells is data."""


def find_layout(head: bytes, *, quoted: bool) -> Layout:
    """`head` is the start of the file, ending with a line end."""
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    separators = SEPARATORS if quoted else b"\t"
    if quoted and (hint := re.compile(rb'"?sep=([\t -~])"?[,;]*\r?\n').match(head, start)):
        separators, start = hint[1], hint.end()
    dialects = [Dialect(bytes([separator]), quoted) for separator in separators]
    samples = {d: list(itertools.islice(d.records(head, start), _SAMPLE_RECORDS)) for d in dialects}
    tables = {d: rows for d, sample in samples.items() if (rows := _below_title(sample))}
    dialect = _best(tables, head) if tables else dialects[0]
    rows = tables.get(dialect) or list(
        itertools.dropwhile(lambda r: not r.filled, samples[dialect])
    )
    if not rows:
        if head[start:].strip(SEPARATORS + b" \r\n"):
            raise InvalidRow("the header has a stray quote; close it, or double it inside quotes")
        raise InvalidRow("the file is empty; it needs at least a header line")

    header, *body = rows
    names = list(header.cells)
    while not names[-1].strip():
        names.pop()
    widths = Counter(
        len(row.cells)
        for row in body
        if row.filled and len(row.cells) >= len(names) and not any(row.cells[len(header.cells) :])
    )
    width = max([len(header.cells), *widths], key=widths.__getitem__)
    plain = (
        header.start == 0
        and dialect.separator == (b"," if quoted else b"\t")
        and width == len(names)
        and b"\r" not in head[header.end - 2 : header.end]
    )
    return Layout(dialect, header, names, width, plain)


def line_count(data: bytes) -> int:
    count = data.count(b"\n")
    return count + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else count


def _below_title(sample: list[Record]) -> list[Record]:
    """The header and the rows under it, or nothing if the sample has just one column."""
    rows = list(itertools.dropwhile(lambda record: not record.filled, sample))
    for index, record in enumerate(rows[1:_MAX_TITLE_RECORDS], 1):
        widest = max(len(line.filled) for line in rows[:index])
        # A title is one cell wide, or else a blank line sets it apart.
        set_apart = widest <= 1 or not rows[index - 1].filled
        if set_apart and len(record.filled) > max(widest, 1) and _is_header(rows[index:]):
            return rows[index:]
    return rows if rows and len(rows[0].cells) > 1 else []


def _is_header(rows: list[Record]) -> bool:
    header, *body = rows
    split = [len(row.cells) > 1 for row in body if row.filled]
    numeric = any(re.fullmatch(rb"[-+\d.,/: ]+", cell) for cell in header.filled)
    return not numeric and 2 * sum(split) > len(split)


def _best(tables: dict[Dialect, list[Record]], head: bytes) -> Dialect:
    def merit(dialect: Dialect) -> tuple[bool, int, int, int]:
        header, *body = (row for row in tables[dialect] if row.filled)
        splits_rows = 2 * sum(len(row.cells) > 1 for row in body) >= len(body)
        agreeing = sum(len(row.cells) == len(header.cells) for row in body)
        return splits_rows, -header.start, agreeing, len(header.cells)

    best, *others = sorted(tables, key=merit, reverse=True)
    if others and merit(others[0]) == merit(best):
        one, other = best.separator.decode(), others[0].separator.decode()
        raise InvalidRow(
            f"line {line_count(head[: tables[best][0].start]) + 1}: the separator could be "
            f"{one!r} or {other!r}; name it in a first line, such as sep={one}"
        )
    return best
