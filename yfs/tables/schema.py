"""The types that a table's columns can have, and the way into them from other Arrow data.

A schema is written `name:string,tags:list<string>,"unit price":decimal(9,2)`. Every column is
nullable. A value that `conform` lets through survives both Parquet and the table's text unchanged.
"""

import json
import re
import reprlib
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from yfs.errors import InvalidRow, InvalidSchema

MAX_NAME_LENGTH = 256
MAX_DEPTH = 16
MAX_PRECISION = 38

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_SCALARS = {
    **{name: pa.type_for_alias(name) for name in [*_INTEGERS, "float", "double", "string"]},
    "boolean": pa.bool_(),
    "bytes": pa.binary(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "time(ns)": pa.time64("ns"),
    "timestamp": pa.timestamp("us"),
    "timestamp(ms)": pa.timestamp("ms"),
    "timestamp(ns)": pa.timestamp("ns"),
    "timestamp(utc)": pa.timestamp("us", "UTC"),
    "timestamp(ms,utc)": pa.timestamp("ms", "UTC"),
    "timestamp(ns,utc)": pa.timestamp("ns", "UTC"),
}
_SCALAR_NAMES = {type_: name for name, type_ in _SCALARS.items()}
_ALIASES = {
    "binary": "bytes",
    "bool": "boolean",
    "float32": "float",
    "float64": "double",
    "int": "int64",
    "str": "string",
    "text": "string",
    "time(us)": "time",
    "timestamp(us)": "timestamp",
    "timestamp(us,utc)": "timestamp(utc)",
}
_WIDENED = {
    **dict.fromkeys([pa.null(), pa.large_string(), pa.string_view()], pa.string()),
    **dict.fromkeys([pa.large_binary(), pa.binary_view()], pa.binary()),
    **dict.fromkeys([pa.time32("s"), pa.time32("ms")], pa.time64("us")),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
}
_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType
_LIST_VIEWS = pa.ListViewType | pa.LargeListViewType
_BARE_NAME = r"[\w.-]+"


def parse_schema(text: str) -> pa.Schema:
    parser = _Parser(text)
    fields = parser.fields(depth=0)
    parser.expect(r"\Z", "a comma")
    return table_schema(pa.schema(fields))


def format_schema(schema: Iterable[pa.Field]) -> str:
    """The canonical spelling, which is also the stored one."""
    return ",".join(f"{_format_name(field.name)}:{format_type(field.type)}" for field in schema)


def format_type(type_: pa.DataType) -> str:
    if pa.types.is_list(type_):
        return f"list<{format_type(type_.value_type)}>"
    if pa.types.is_struct(type_):
        return f"struct<{format_schema(type_)}>"
    if pa.types.is_decimal(type_):
        return f"decimal({type_.precision},{type_.scale})"
    return _SCALAR_NAMES.get(type_) or str(type_)


def describe_schema(schema: pa.Schema) -> list[dict[str, str]]:
    return [{"name": field.name, "type": format_type(field.type)} for field in schema]


def table_schema(arrow_schema: pa.Schema) -> pa.Schema:
    """The schema of a table that can hold this Arrow data without loss."""
    return pa.schema(_table_fields(list(arrow_schema), depth=0))


def conform(batch: pa.RecordBatch, schema: pa.Schema, *, first_row: int = 1) -> pa.RecordBatch:
    """Match columns by name and cast them without loss. Missing ones become null."""
    check_columns(batch.schema.names, schema)
    given = dict(zip(batch.schema.names, batch.columns, strict=True))
    columns = [
        convert_column(
            _cast,
            given[field.name] if field.name in given else pa.nulls(len(batch)),
            field,
            lambda index: f"row {first_row + index}",
        )
        for field in schema
    ]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def check_columns(names: list[str], schema: pa.Schema) -> None:
    """Refuse input whose columns are not all in the schema, once each."""
    _check_names(names)
    known = set(schema.names)
    for name in names:
        if name not in known:
            raise InvalidRow(
                f"column {name!r} is not in the schema {format_schema(schema)}; "
                "remove it or add it to the schema"
            )


def convert_column(
    convert: Callable[[Any, pa.DataType], pa.Array],
    values: pa.Array | list[Any],
    field: pa.Field,
    place: Callable[[int], str],
) -> pa.Array:
    """Convert a whole column, or raise InvalidRow for the first value that `convert` refuses.

    `convert` raises ValueError with the fix, and need not know which value is at fault: bisection
    finds it. `place` turns its index into words such as "line 7".
    """
    try:
        return convert(values, field.type)
    except (ValueError, pa.ArrowException) as error:
        fix = str(error)
    start, stop = 0, len(values)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            convert(values[start:middle], field.type)
            start = middle
        except (ValueError, pa.ArrowException):
            stop = middle
    try:
        convert(values[start:stop], field.type)
    except (ValueError, pa.ArrowException) as error:
        fix = str(error)
    raise InvalidRow(
        f"{place(start)}, column {field.name!r}: "
        f"cannot read {_show(values[start])} as {format_type(field.type)}; {fix}"
    )


def with_items(lists: pa.Array, items: pa.Array) -> pa.Array:
    """Lists of the same lengths as `lists`, holding `items` in place of `lists.flatten()`."""
    ends = pc.cumulative_sum(lists.value_lengths().fill_null(0)).cast(pa.int32())
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), ends])
    return pa.ListArray.from_arrays(offsets, items, mask=lists.is_null())


class _Parser:
    """Recursive descent over a schema's text."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0

    def fields(self, depth: int) -> list[pa.Field]:
        fields: list[pa.Field] = []
        while not fields or self._accept(","):
            name = self._name()
            self.expect(":", "a colon and a type, as in name:string,n:int64")
            fields.append(pa.field(name, self._type(depth)))
        return fields

    def expect(self, pattern: str, wanted: str) -> str:
        token = self._accept(pattern)
        return self._fail(f"expected {wanted}") if token is None else token

    def _name(self) -> str:
        name = self.expect(rf'{_BARE_NAME}|"(\\.|[^"\\])*"', "a column name")
        try:
            return (json.loads(name) if name.startswith('"') else name).encode().decode()
        except ValueError:
            self._fail("a quoted name must be a JSON string")

    def _type(self, depth: int) -> pa.DataType:
        if depth > MAX_DEPTH:
            self._fail(f"types nest at most {MAX_DEPTH} deep")
        word = "".join(self.expect(r"\w+(\s*\([^)]*\))?", "a type").lower().split())
        if word in ("list", "struct"):
            self.expect("<", "<")
            if word == "list":
                nested = pa.list_(self._type(depth + 1))
            else:
                nested = pa.struct(self.fields(depth + 1))
            self.expect(">", ">")
            return nested
        if digits := re.fullmatch(r"decimal\((\d{1,9}),(\d{1,9})\)", word):
            precision, scale = map(int, digits.groups())
            if not max(scale, 1) <= precision <= MAX_PRECISION:
                self._fail(f"decimal(p,s) needs p from 1 to {MAX_PRECISION}, and s at most p")
            return pa.decimal128(precision, scale)
        if (name := _ALIASES.get(word, word)) not in _SCALARS:
            known = ", ".join([*_SCALARS, "decimal(p,s)", "list<T>", "struct<a:T,...>"])
            self._fail(f"unknown type {word!r}; use one of {known}")
        return _SCALARS[name]

    def _accept(self, pattern: str) -> str | None:
        match = re.compile(rf"\s*({pattern})").match(self._text, self._position)
        if match is None:
            return None
        self._position = match.end()
        return match[1]

    def _fail(self, problem: str) -> NoReturn:
        raise InvalidSchema(f"schema {self._text!r}, after {self._position} characters: {problem}")


def _format_name(name: str) -> str:
    return (
        name if re.fullmatch(_BARE_NAME, name, re.ASCII) else json.dumps(name, ensure_ascii=False)
    )


def _check_names(names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InvalidSchema(f"{count} columns are named {name!r}; rename all but one")
        if not 0 < len(name) <= MAX_NAME_LENGTH:
            raise InvalidSchema(
                f"column name {_show(name)} must have 1 to {MAX_NAME_LENGTH} characters"
            )


def _table_fields(fields: list[pa.Field], depth: int) -> list[pa.Field]:
    if not fields:
        raise InvalidSchema("a table or a struct needs at least one column")
    _check_names([field.name for field in fields])
    return [pa.field(field.name, _table_type(field.type, field.name, depth)) for field in fields]


def _table_type(type_: pa.DataType, name: str, depth: int) -> pa.DataType:
    if depth > MAX_DEPTH:
        raise InvalidSchema(f"column {name!r} nests more than {MAX_DEPTH} deep; flatten it")
    if isinstance(type_, pa.BaseExtensionType):
        return _table_type(type_.storage_type, name, depth)
    if pa.types.is_dictionary(type_):
        return _table_type(type_.value_type, name, depth)
    if pa.types.is_map(type_):
        return _table_type(_map_entries(type_), name, depth)
    if isinstance(type_, _LISTS | _LIST_VIEWS):
        return pa.list_(_table_type(type_.value_type, name, depth + 1))
    if pa.types.is_struct(type_):
        return pa.struct(_table_fields(list(type_), depth + 1))
    if pa.types.is_timestamp(type_):
        # Parquet has no unit of seconds.
        return pa.timestamp("ms" if type_.unit == "s" else type_.unit, "UTC" if type_.tz else None)
    if pa.types.is_decimal(type_) and 0 <= type_.scale <= type_.precision <= MAX_PRECISION:
        return pa.decimal128(type_.precision, type_.scale)
    if pa.types.is_fixed_size_binary(type_):
        return pa.binary()
    if type_ not in _SCALAR_NAMES and type_ not in _WIDENED:
        raise InvalidSchema(f"column {name!r} is {type_}, which tables do not have; cast it first")
    return _WIDENED.get(type_, type_)


def _map_entries(type_: pa.MapType) -> pa.DataType:
    return pa.list_(pa.struct({"key": type_.key_type, "value": type_.item_type}))


def _cast(column: pa.Array, type_: pa.DataType) -> pa.Array:
    if column.null_count == len(column):
        return pa.nulls(len(column), type_)
    if isinstance(column, pa.ExtensionArray):
        return _cast(column.storage, type_)
    if pa.types.is_dictionary(column.type):
        return _cast(column.dictionary_decode(), type_)
    if pa.types.is_map(column.type):
        return _cast(column.cast(_map_entries(column.type)), type_)
    if pa.types.is_list(type_) and isinstance(column.type, _LISTS | _LIST_VIEWS):
        return with_items(column, _cast(column.flatten(), type_.value_type))
    if pa.types.is_struct(type_) and pa.types.is_struct(column.type):
        given = dict(zip(column.type.names, column.flatten(), strict=True))
        members = [_cast(given.pop(f.name, pa.nulls(len(column))), f.type) for f in type_]
        if given:
            raise ValueError(f"remove {next(iter(given))!r} or add it to the schema")
        return pa.StructArray.from_arrays(members, fields=list(type_), mask=column.is_null())
    if column.type != type_:
        column = _cast_exactly(column, type_)
    if pa.types.is_date(type_) or pa.types.is_timestamp(type_):
        _check_years(column)
    return column


def _cast_exactly(column: pa.Array, type_: pa.DataType) -> pa.Array:
    """Arrow's safe casts still round floats and wrap decimals, so cast back and compare."""
    kinds = {_kind(column.type), _kind(type_)}
    if len(kinds) > 1 and "text" not in kinds:
        raise ValueError(f"it is {format_type(column.type)}, so convert it or change the schema")
    if kinds == {"text"} or pa.types.is_float16(column.type):
        column = column.cast(type_ if kinds == {"text"} else pa.float32())
    elif pa.types.is_integer(column.type) and pa.types.is_decimal(type_):
        # Arrow would refuse by the integer's width, whatever the values are.
        column = column.cast(pa.decimal128(MAX_PRECISION, 0))
    if column.type == type_:
        return column
    try:
        cast = column.cast(type_)
        same = pc.equal(cast.cast(column.type), column)
        if pa.types.is_floating(column.type):
            same = pc.or_(same, column.is_nan())
        if not same.false_count:
            return cast
    except pa.ArrowException:
        pass
    raise ValueError("the value would change, so correct it or give the column a wider type")


def _kind(type_: pa.DataType) -> str:
    if pa.types.is_integer(type_) or pa.types.is_floating(type_) or pa.types.is_decimal(type_):
        return "number"
    if pa.types.is_date(type_) or pa.types.is_timestamp(type_):
        return "instant" if getattr(type_, "tz", None) else "calendar"
    if pa.types.is_time(type_):
        return "time"
    if pa.types.is_fixed_size_binary(type_) or _WIDENED.get(type_, type_) in ("string", "binary"):
        return "text"
    return str(type_)


def _check_years(column: pa.Array) -> None:
    """Text has four digits for the year, and cannot spell the first second of nanosecond time."""
    per_day = {"day": 1, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
    unit = getattr(column.type, "unit", "day")
    first_day, last_day = (-106_751, 106_751) if unit == "ns" else (-719_528, 2_932_896)
    least, most = (bound.value // per_day[unit] for bound in pc.min_max(column).values())
    if least < first_day or most > last_day:
        raise ValueError("keep years within 0000 to 9999, or 1678 to 2261 for nanoseconds")


def _show(value: object) -> str:
    """A value as an error quotes it: short, and spelled as it was typed."""
    if isinstance(value, pa.Scalar):
        try:
            value = value.as_py()
        except (ValueError, OverflowError):
            return "a value out of range"
    if isinstance(value, bytes):
        value = value[:100].decode(errors="backslashreplace")
    text = reprlib.repr(value) if isinstance(value, list | dict) else str(value)
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:60])
    return f"'{shown}{'...' * (len(text) > 60)}'"
