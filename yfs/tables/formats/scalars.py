"""The one spelling of each scalar type, which all the text formats share.

`from_text(to_text(column), column.type)` equals `column`. Both work on binary arrays, and keep
nulls. Arrow's casts do the work, behind a guard wherever one would misread: they take `0xff` for
an int8 of -1, turn `1e999` into infinity, and wrap long decimals around.
"""

import pyarrow as pa
import pyarrow.compute as pc

NOTHING = pa.scalar(b"")


def to_text(column: pa.Array) -> pa.Array:
    type_ = column.type
    if pa.types.is_timestamp(type_) and type_.tz:
        # Arrow formats zoned timestamps thirty times slower than plain ones.
        return concat(to_text(column.view(pa.timestamp(type_.unit))), b"Z")
    if pa.types.is_decimal(type_) and type_.scale > 6:
        return _plain_decimals(column)
    texts = (column if is_text(type_) else column.cast(pa.string())).view(pa.binary())
    if pa.types.is_timestamp(type_) or pa.types.is_time(type_):
        zero_fraction = "." + "0" * {"ms": 3, "us": 6, "ns": 9}[type_.unit]
        if zero_fraction.encode() in contents(texts).tobytes():
            return pc.replace_substring(texts, zero_fraction, "")
    return texts


def from_text(texts: pa.Array, type_: pa.DataType) -> pa.Array:
    """Raises ValueError, saying what the type accepts."""
    try:
        if pa.types.is_integer(type_):
            require(not found(texts, b"xX"))
        elif pa.types.is_floating(type_):
            return _floats(texts, type_)
        elif pa.types.is_decimal(type_):
            return _decimals(texts, type_)
        elif pa.types.is_time(type_):
            require(all_match(texts, r"\d\d:.*"))
            return _cast(concat(b"1970-01-01 ", texts), pa.timestamp(type_.unit)).cast(type_)
        return texts.cast(type_) if is_text(type_) else _cast(texts, type_)
    except ValueError:
        raise ValueError(_advice(type_)) from None


def is_text(type_: pa.DataType) -> bool:
    return bool(pa.types.is_string(type_) or pa.types.is_binary(type_))


def contents(texts: pa.Array) -> memoryview:
    """All the values end to end, without a copy. Nulls may contribute bytes too."""
    if not len(texts):
        return memoryview(b"")
    _, offsets, data = texts.buffers()
    bounds = memoryview(offsets)[4 * texts.offset : 4 * (texts.offset + len(texts) + 1)].cast("i")
    return memoryview(data or b"").cast("B")[bounds[0] : bounds[-1]]


def found(texts: pa.Array, characters: bytes) -> bytes:
    """Those of the characters that may occur. It costs far less than a pass over the values."""
    data = contents(texts).tobytes()
    return bytes(character for character in characters if character in data)


def concat(*parts: pa.Array | bytes) -> pa.Array:
    """Join row by row. A null part makes the row null."""
    typed = [pa.scalar(part, pa.binary()) if isinstance(part, bytes) else part for part in parts]
    return pc.binary_join_element_wise(*typed, NOTHING)


def join_lines(columns: list[pa.Array], separator: bytes, null: str) -> memoryview:
    """One newline-terminated line for each row."""
    *others, last = columns
    options = pc.JoinOptions("replace", null)
    last = pc.binary_join_element_wise(last, NOTHING, pa.scalar(b"\n"), options=options)
    if others:
        last = pc.binary_join_element_wise(*others, last, pa.scalar(separator), options=options)
    return contents(last)


def all_match(texts: pa.Array, pattern: str) -> bool:
    return not pc.match_substring_regex(texts, f"^(?:{pattern})$").false_count


def require(condition: bool) -> None:
    if not condition:
        raise ValueError


def _cast(texts: pa.Array, type_: pa.DataType) -> pa.Array:
    # Arrow's error quotes the value, which need not be UTF-8; either way it is a ValueError.
    return texts.view(pa.string()).cast(type_)


def _floats(texts: pa.Array, type_: pa.DataType) -> pa.Array:
    numbers = _cast(texts, type_)
    extreme = pc.or_(pc.is_inf(numbers), pc.invert(numbers.cast(pa.bool_())))
    if extreme.true_count:
        require(all_match(texts.filter(extreme), r"(?i)[+-]?(inf.*|[0.]+(e.*)?)"))
    return numbers


def _decimals(texts: pa.Array, type_: pa.DataType) -> pa.Array:
    pattern = rf"[+-]?0*\d{{0,{type_.precision - type_.scale}}}(\.\d{{0,{type_.scale}}})?"
    if not all_match(texts, pattern):
        texts = pc.replace_substring_regex(texts, rf"(\.\d{{{type_.scale}}})0+$", r"\1")
        require(all_match(texts, pattern))
    return _cast(texts, type_)


def _plain_decimals(column: pa.Array) -> pa.Array:
    """Arrow would write 0.00000001 as 1E-8."""
    scale = column.type.scale
    units = column.view(pa.decimal128(column.type.precision, 0))
    digits = pc.ascii_lpad(pc.abs(units).cast(pa.string()), scale + 1, "0").view(pa.binary())
    signs = pc.if_else(pc.less(units, pa.scalar(0, units.type)), b"-", NOTHING)
    return concat(signs, pc.binary_replace_slice(digits, -scale, -scale, "."))


def _advice(type_: pa.DataType) -> str:
    if pa.types.is_integer(type_):
        least = -(2 ** (type_.bit_width - 1)) if pa.types.is_signed_integer(type_) else 0
        return f"write a whole number from {least} to {least + 2**type_.bit_width - 1}"
    if pa.types.is_floating(type_):
        return "write a number within the type's range, such as 1.5, 2e-3, inf or nan"
    if pa.types.is_decimal(type_):
        whole_digits = type_.precision - type_.scale
        return f"write at most {whole_digits} digits before the point and {type_.scale} after it"
    if pa.types.is_boolean(type_):
        return "write true or false"
    if pa.types.is_date(type_):
        return "write a date such as 2024-01-31"
    if pa.types.is_time(type_):
        return f"write a time such as 23:59:00, no finer than 1 {type_.unit}"
    if pa.types.is_timestamp(type_):
        zone = "Z or with an offset" if type_.tz else " with no zone"
        return f"write it as 2024-01-31 23:59:00{zone}, no finer than 1 {type_.unit}"
    return "convert the text to UTF-8, or give the column the type bytes"
