"""JSON lines: one object on each line, whose keys are the columns.

Inference follows JSON's own types, so "12" stays a string. A column whose values have no common
type holds their text. Arrow's JSON reader is not used, since it rounds long numbers to doubles.
"""

import codecs
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import pyarrow as pa

from yfs.errors import InvalidRow, TooLarge
from yfs.tables.formats.scalars import all_match, join_lines
from yfs.tables.formats.spellings import INTEGERS, ISO_MOMENTS, REAL, Spelling
from yfs.tables.formats.text import MAX_ROW_BYTES
from yfs.tables.formats.values import Number, from_json, load_json, to_json
from yfs.tables.schema import MAX_DEPTH, check_columns, convert_column, table_schema

BLOCK_BYTES = 2 * 2**20
MAX_INFERRED_KEYS = 1000

# JSON has no literals for these, so they are written as strings among the numbers.
_NOT_FINITE = Spelling(pa.float64(), "nan|-?inf")

_Rows = dict[int, dict[str, Any]]
"""Objects by line number."""


def read_jsonl(
    source: BinaryIO, schema: pa.Schema | None
) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    if schema is None:
        schema = _infer(source)
    return schema, (_convert(rows, schema) for rows in _blocks(source))


def write_jsonl(sink: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    for batch in batches:
        sink.write(join_lines([to_json(batch.to_struct_array())], b"", null=""))


def _blocks(source: BinaryIO) -> Iterator[_Rows]:
    source.seek(0)
    rows: _Rows = {}
    size_bytes = 0
    for number, line in enumerate(iter(lambda: source.readline(MAX_ROW_BYTES + 1), b""), 1):
        if len(line) > MAX_ROW_BYTES and not line.endswith(b"\n"):
            raise TooLarge(f"line {number} is over {MAX_ROW_BYTES >> 20} MiB; split it up")
        line = line.removeprefix(codecs.BOM_UTF8).rstrip()
        if not line:
            continue
        try:
            rows[number] = load_json(line)
        except ValueError as error:
            raise InvalidRow(f"line {number} is not one JSON object; {error}") from None
        if not isinstance(rows[number], dict):
            raise InvalidRow(f"line {number} is not a JSON object; put one object on each line")
        size_bytes += len(line)
        if size_bytes >= BLOCK_BYTES:
            yield rows
            rows, size_bytes = {}, 0
    if rows:
        yield rows


def _convert(rows: _Rows, schema: pa.Schema) -> pa.RecordBatch:
    known, lines = set(schema.names), list(rows)
    for number, row in rows.items():
        if not known.issuperset(row):
            try:
                check_columns(list(row), schema)
            except InvalidRow as error:
                raise InvalidRow(f"line {number}: {error}") from None
    columns = [
        convert_column(
            from_json,
            [row.get(field.name) for row in rows.values()],
            field,
            lambda i: f"line {lines[i]}",
        )
        for field in schema
    ]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _infer(source: BinaryIO) -> pa.Schema:
    shape = _Shape(depth=-1)
    for rows in _blocks(source):
        shape.add(list(rows.values()))
    if not shape.members:
        raise InvalidRow("the file is empty or has no keys; add an object, or give a schema")
    if len(shape.members) > MAX_INFERRED_KEYS:
        raise TooLarge(f"the objects have over {MAX_INFERRED_KEYS} different keys; give a schema")
    return table_schema(pa.schema(shape.inferred_type()))


class _Shape:
    """What has been seen at one place in the objects: a column, a member, or a list's items."""

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._kinds: set[type] = set()
        self._spellings: dict[type, list[Spelling]] = {
            Number: [*INTEGERS, REAL],
            str: [*ISO_MOMENTS, _NOT_FINITE],
        }
        self._items: _Shape | None = None
        self.members: dict[str, _Shape] = {}

    def add(self, values: list[Any]) -> None:
        by_kind = defaultdict(list)
        for value in values:
            by_kind[type(value)].append(value)
        self._kinds |= by_kind.keys() - {type(None)}
        for kind in self._spellings.keys() & by_kind.keys():
            self._narrow(kind, by_kind[kind])
        if self._depth < MAX_DEPTH and self._kinds == {list}:
            self._items = self._items or _Shape(self._depth + 1)
            self._items.add([item for value in by_kind[list] for item in value])
        if self._depth < MAX_DEPTH and self._kinds == {dict}:
            self._add_members(by_kind[dict])

    def inferred_type(self) -> pa.DataType:
        if self._kinds == {list} and self._items:
            return pa.list_(self._items.inferred_type())
        if self._kinds == {dict} and 0 < len(self.members) <= MAX_INFERRED_KEYS:
            return pa.struct({key: shape.inferred_type() for key, shape in self.members.items()})
        if self._kinds == {bool}:
            return pa.bool_()
        if self._kinds == {Number, str}:
            is_real = REAL in self._spellings[Number] and _NOT_FINITE in self._spellings[str]
            return pa.float64() if is_real else pa.string()
        fitting = self._spellings.get(next(iter(self._kinds))) if len(self._kinds) == 1 else None
        return fitting[0].type if fitting and fitting[0] is not _NOT_FINITE else pa.string()

    def _narrow(self, kind: type, values: list[str]) -> None:
        if spellings := self._spellings[kind]:
            texts = pa.array([value.encode(errors="replace") for value in values], pa.binary())
            # Unlike a CSV cell, a JSON string that is empty or padded was meant that way.
            exact = all_match(texts, r"\S(.*\S)?")
            self._spellings[kind] = [s for s in spellings if exact and s.fits(texts)]

    def _add_members(self, objects: list[dict[str, Any]]) -> None:
        by_key = defaultdict(list)
        for members in objects:
            for key, value in members.items():
                by_key[key].append(value)
        for key, values in by_key.items():
            if len(self.members) > MAX_INFERRED_KEYS:
                return
            name = key.encode(errors="replace").decode()  # A lone surrogate is refused later.
            self.members.setdefault(name, _Shape(self._depth + 1)).add(values)
