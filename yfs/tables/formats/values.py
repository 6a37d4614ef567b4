"""Values of any type as JSON, and as the cells of a text format, where only nested ones are JSON.

Inside JSON a scalar keeps its one spelling, in quotes unless JSON has a literal for it. Numbers
are read from their digits, never through a Python float. Bytes are the code points 0 to 255.
"""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yfs.tables.formats.scalars import concat, contents, found, from_text, is_text, to_text
from yfs.tables.schema import with_items

# The backslash comes first, so that the other escapes are not escaped again.
_JSON_SPECIALS = b'\\"' + bytes(range(32))


class Number(str):
    """A JSON number, as it was written."""

    __slots__ = ()


def to_cells(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        return pc.if_else(column.is_valid(), to_json(column), None)
    return to_text(column)


def from_cells(cells: pa.Array, type_: pa.DataType) -> pa.Array:
    """Raises ValueError with the fix."""
    if pa.types.is_nested(type_):
        return from_json([None if c is None else load_json(c) for c in cells.to_pylist()], type_)
    return from_text(cells, type_)


def to_json(column: pa.Array) -> pa.Array:
    """Each value as JSON text, in a binary array without nulls."""
    type_ = column.type
    if pa.types.is_list(type_):
        items = with_items(column, to_json(column.flatten()))
        texts = concat(b"[", pc.binary_join(items, b","), b"]")
    elif pa.types.is_struct(type_):
        parts: list[pa.Array | bytes] = []
        for field, member in zip(type_, column.flatten(), strict=True):
            parts += [f"{',' if parts else '{'}{_dump(field.name)}:".encode(), to_json(member)]
        texts = pc.if_else(column.is_valid(), concat(*parts, b"}"), None)
    elif is_text(type_):
        texts = _json_strings(_latin1_to_utf8(column) if type_ == pa.binary() else to_text(column))
    elif pa.types.is_temporal(type_):
        texts = concat(b'"', to_text(column), b'"')
    else:
        texts = to_text(column)
        if pa.types.is_floating(type_) and (finite := pc.is_finite(column)).false_count:
            texts = pc.if_else(finite, texts, concat(b'"', texts, b'"'))
    return texts.fill_null(b"null")


def load_json(text: bytes) -> Any:
    """Raises ValueError with the fix."""
    try:
        return _DECODER.decode(text.decode())
    except UnicodeDecodeError:
        raise ValueError("convert the text to UTF-8") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"correct the JSON at character {error.pos + 1} ({error.msg})") from None
    except RecursionError:
        raise ValueError("flatten the JSON, which nests too deeply") from None


def from_json(values: list[Any], type_: pa.DataType) -> pa.Array:
    """A column of what `load_json` returned. Raises ValueError with the fix."""
    if not pa.types.is_nested(type_):
        return from_text(json_texts(values, "latin-1" if type_ == pa.binary() else "utf-8"), type_)
    is_list = pa.types.is_list(type_)
    if not set(map(type, values)) <= {list if is_list else dict, type(None)}:
        raise ValueError(f"write a JSON {'array' if is_list else 'object'}")
    nulls = pa.array([value is None for value in values], pa.bool_())
    if is_list:
        items = from_json([item for value in values for item in value or ()], type_.value_type)
        offsets = pa.array(np.cumsum([0, *(len(value or ()) for value in values)]), pa.int32())
        return pa.ListArray.from_arrays(offsets, items, mask=nulls)
    if unknown := set().union(*filter(None, values)).difference(type_.names):
        raise ValueError(f"remove the key {min(unknown)!r} or add it to the schema")
    members = [from_json([v.get(f.name) if v else None for v in values], f.type) for f in type_]
    return pa.StructArray.from_arrays(members, fields=list(type_), mask=nulls)


def json_texts(values: list[Any], encoding: str = "utf-8") -> pa.Array:
    """Strings without their quotes, and all else as JSON."""
    texts = [v if v is None or isinstance(v, str) else _dump(v) for v in values]
    try:
        return pa.array([None if t is None else t.encode(encoding) for t in texts], pa.binary())
    except UnicodeEncodeError:
        raise ValueError(f"use only characters that {encoding} can encode") from None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"give the key {max(keys, key=keys.count)!r} only once")
    return members


_DECODER = json.JSONDecoder(
    parse_int=Number, parse_float=Number, parse_constant=Number, object_pairs_hook=_unique_keys
)


def _dump(value: Any, depth: int = 0) -> str:
    if depth > 100:
        raise ValueError("flatten the JSON, which nests too deeply")
    match value:
        case Number():
            return value
        case bool():
            return "true" if value else "false"
        case list():
            return "[" + ",".join(_dump(item, depth + 1) for item in value) + "]"
        case dict():
            return (
                "{" + ",".join(f"{_dump(k)}:{_dump(v, depth + 1)}" for k, v in value.items()) + "}"
            )
    return json.dumps(value, ensure_ascii=False)


def _json_strings(texts: pa.Array) -> pa.Array:
    for special in found(texts, _JSON_SPECIALS).decode():
        texts = pc.replace_substring(texts, special, json.dumps(special)[1:-1])
    return concat(b'"', texts, b'"')


def _latin1_to_utf8(column: pa.Array) -> pa.Array:
    # Replacing the nulls drops any bytes that lie under them.
    dense = concat(column.fill_null(b""), b"")
    data = contents(dense)
    offsets = np.frombuffer(dense.buffers()[1], np.int32, len(dense) + 1)
    doubled = np.flatnonzero(np.frombuffer(data, np.uint8) >= 0x80)
    offsets = (offsets + np.searchsorted(doubled, offsets)).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(str(data, "latin-1").encode())]
    return pc.if_else(
        column.is_valid(), pa.Array.from_buffers(pa.binary(), len(dense), buffers), None
    )
