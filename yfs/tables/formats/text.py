r"""A table's text: one row per line, tab-separated, with no header and no quoting.

The escapes are \t, \n, \r and \\, and a field of just \N is null. Parsing what `render` wrote gives
the same rows. Tables store the length of their text, so a change to what `render` writes is a
change of stored format.
"""

import re

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from yfs.errors import InvalidRow, TooLarge
from yfs.tables.formats.scalars import contents, found, is_text, join_lines
from yfs.tables.formats.values import from_cells, to_cells
from yfs.tables.schema import convert_column, with_items

MAX_ROW_BYTES = 64 * 2**20

# Arrow's offsets have 32 bits, and text can be many times the size of its values.
_STEP_BYTES = 16 * 2**20
_NULL = r"\N"
_CONTROLS = {"\t": r"\t", "\n": r"\n", "\r": r"\r"}


def render(batch: pa.RecordBatch) -> memoryview:
    """The rows as text, each ending in a newline."""
    if len(batch) > 1 and batch.nbytes > _STEP_BYTES:
        half = len(batch) // 2
        return memoryview(b"".join([render(batch[:half]), render(batch[half:])]))
    return join_lines([_fields(column) for column in batch.columns], b"\t", _NULL)


class TextParser:
    """Turns text into rows, wherever it is cut. A call that raises has consumed nothing.

    With `raw`, fields are taken literally, so there are no escapes and no nulls.
    """

    def __init__(self, schema: pa.Schema, *, raw: bool = False) -> None:
        self._schema = schema
        self._raw = raw
        self._no_rows = pa.RecordBatch.from_pylist([], schema)
        self._rest = bytearray()
        self._row_count = 0

    def feed(self, data: bytes) -> pa.RecordBatch:
        """The rows whose lines are now whole. The rest waits for the next call."""
        end = data.rfind(b"\n") + 1
        if len(data) - end + (0 if end else len(self._rest)) > MAX_ROW_BYTES:
            raise self._too_large(data.count(b"\n"))
        if not end:
            self._rest += data
            return self._no_rows
        batch = self._parse(b"".join([self._rest, memoryview(data)[:end]]))
        self._rest = bytearray(data[end:])
        self._row_count += len(batch)
        return batch

    def finish(self) -> pa.RecordBatch:
        """The last row, if its line had no newline."""
        return self.feed(b"\n") if self._rest else self._no_rows

    def _parse(self, lines: bytes) -> pa.RecordBatch:
        convert = _from_escaped if not self._raw and b"\\" in lines else from_cells
        columns = [
            convert_column(convert, fields, field, self._place)
            for fields, field in zip(self._split(lines), self._schema, strict=True)
        ]
        return pa.RecordBatch.from_arrays(columns, schema=self._schema)

    def _split(self, lines: bytes) -> list[pa.Array]:
        """Each column's fields. Arrow's CSV reader would also end a line at a carriage return."""
        if len(lines) >= 2**31:
            raise TooLarge("2 GiB of text cannot be parsed at once; write it in pieces")
        width = len(self._schema)
        data = np.frombuffer(lines, np.uint8)
        ends = np.flatnonzero((data == ord("\t")) | (data == ord("\n")))
        self._check_lines(ends, np.flatnonzero(data[ends] == ord("\n")))
        # One array lies over the text: field, separator, field, separator, and so on.
        offsets = np.zeros(2 * len(ends) + 1, np.int32)
        offsets[1::2] = ends
        offsets[2::2] = ends + 1
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(lines)]
        pieces = pa.Array.from_buffers(pa.binary(), 2 * len(ends), buffers)
        return [pieces.take(np.arange(2 * i, len(pieces), 2 * width)) for i in range(width)]

    def _check_lines(self, ends: npt.NDArray[np.intp], last_fields: npt.NDArray[np.intp]) -> None:
        width = len(self._schema)
        if ends[-1] > MAX_ROW_BYTES:
            too_long = np.diff(ends[last_fields], prepend=-1) - 1 > MAX_ROW_BYTES
            if too_long.any():
                raise self._too_large(int(too_long.argmax()))
        wrong = last_fields != np.arange(1, len(last_fields) + 1) * width - 1
        if wrong.any():
            index = int(wrong.argmax())
            raise InvalidRow(
                f"{self._place(index)}: expected {width} fields ({', '.join(self._schema.names)}), "
                f"found {last_fields[index] + 1 - index * width}; "
                r"separate fields with one tab, and write a tab inside a value as \t"
            )

    def _place(self, index: int) -> str:
        return f"row {self._row_count + index + 1}"

    def _too_large(self, index: int) -> TooLarge:
        return TooLarge(f"{self._place(index)} is over {MAX_ROW_BYTES >> 20} MiB; split it up")


def unescape(fields: pa.Array) -> pa.Array:
    """The cells that escaped fields stand for. Raises ValueError at an unknown escape."""
    if not found(fields, b"\\"):
        return fields
    fields = pc.if_else(pc.equal(fields, _NULL.encode()), None, fields)
    if not found(fields, b"\\"):
        return fields
    # Between escaped backslashes, every backslash starts an escape.
    runs = pc.split_pattern(fields, r"\\")
    pieces = runs.flatten()
    for control, escape in _CONTROLS.items():
        pieces = pc.replace_substring(pieces, escape, control)
    if unknown := re.search(rb"\\[ -~]?", contents(pieces)):
        raise ValueError(rf"{unknown[0].decode()} is not an escape, so write the backslash as \\")
    return pc.binary_join(with_items(runs, pieces), b"\\")


def _from_escaped(fields: pa.Array, type_: pa.DataType) -> pa.Array:
    return from_cells(unescape(fields), type_)


def _fields(column: pa.Array) -> pa.Array:
    fields = to_cells(column)
    if is_text(column.type) or pa.types.is_nested(column.type):
        # The backslash comes first, so that the other escapes are not escaped again.
        for special in found(fields, b"\\\t\n\r").decode():
            fields = pc.replace_substring(fields, special, _CONTROLS.get(special, r"\\"))
    return fields
