from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from yfs.errors import InvalidRow, TooLarge
from yfs.tables.formats import text
from yfs.tables.formats.text import TextParser, render
from yfs.tables.schema import parse_schema


def parse(schema, data, **options):
    parser = TextParser(parse_schema(schema), **options)
    rows = parser.feed(data).to_pylist() + parser.finish().to_pylist()
    return [tuple(row.values()) for row in rows]


@pytest.mark.parametrize(
    ("type_", "value", "field"),
    [
        ("string", 'a\tb\nc\rd\\n"', rb'a\tb\nc\rd\\n"'),
        ("string", "\\N", rb"\\N"),
        ("string", "", b""),
        ("string", None, rb"\N"),
        ("bytes", b"\xff\0\n", b"\xff\0\\n"),
        ("int64", -5, b"-5"),
        ("double", 2.0, b"2"),
        ("double", 1e21, b"1e+21"),
        ("double", float("-inf"), b"-inf"),
        ("float", 0.5, b"0.5"),
        ("boolean", True, b"true"),
        ("decimal(5,2)", Decimal("19.90"), b"19.90"),
        ("decimal(12,9)", Decimal("-0.000000001"), b"-0.000000001"),
        ("date", date(2024, 1, 31), b"2024-01-31"),
        ("time", time(1, 2, 3, 500000), b"01:02:03.500000"),
        ("timestamp", datetime(2024, 1, 31, 1, 2, 3), b"2024-01-31 01:02:03"),
        ("timestamp(utc)", datetime(2024, 1, 31, tzinfo=UTC), b"2024-01-31 00:00:00Z"),
        ("list<string>", ["a\n", None], rb'["a\\n",null]'),
        ("struct<x:double,y:bytes>", {"x": 1.5, "y": b"\xe9"}, '{"x":1.5,"y":"é"}'.encode()),
    ],
)
def test_each_type_has_a_fixed_spelling(type_, value, field):
    batch = pa.record_batch([[value]], schema=parse_schema(f"a:{type_}"))
    assert render(batch) == field + b"\n"
    assert parse(f"a:{type_}", field + b"\n") == [(value,)]


def test_a_large_batch_renders_the_same_in_steps(monkeypatch):
    monkeypatch.setattr(text, "_STEP_BYTES", 1)
    assert render(pa.record_batch({"a": ["x", "y", "z"], "n": [1, 2, None]})) == (
        b"x\t1\ny\t2\nz\t\\N\n"
    )


def test_blank_lines_are_rows_and_the_last_line_needs_no_newline():
    assert parse("a:string", b"\nx\r\n\ny") == [("",), ("x\r",), ("",), ("y",)]


def test_raw_fields_are_literal():
    assert parse("a:string,b:string", rb"C:\xyz" + b"\t\\N\n", raw=True) == [(r"C:\xyz", r"\N")]


@pytest.mark.parametrize(("field", "escape"), [(r"C:\xyz", r"\x"), ("a\\", "\\"), (r"a\N", r"\N")])
def test_an_unknown_escape_is_named_with_its_row(field, escape):
    with pytest.raises(InvalidRow) as error:
        parse("path:string", f"ok\n{field}\nx\n".encode())
    assert str(error.value) == (
        f"row 2, column 'path': cannot read '{field}' as string; "
        rf"{escape} is not an escape, so write the backslash as \\"
    )


@pytest.mark.parametrize(
    ("type_", "field"),
    [
        ("int64", b""),
        ("int64", b"0x10"),
        ("int64", b"1\r"),
        ("int64", b"\xff"),
        ("int8", b"128"),
        ("double", b"1e999"),
        ("double", b"1e-999"),
        ("float", b"1e39"),
        ("decimal(5,2)", b"1.234"),
        ("decimal(5,2)", b"340282366920938463463374607431768211457"),
        ("decimal(38,2)", b"1" * 38),
        ("boolean", b"yes"),
        ("date", b"2024-02-30"),
        ("time", b"12"),
        ("timestamp", b"2024-01-31 00:00:00Z"),
        ("timestamp", b"2024-01-31 00:00:00.1234567"),
        ("string", b"\xff"),
        ("list<int8>", b"[1.5]"),
        ("list<int8>", b"1"),
        ("list<int8>", b"[" * 5000),
        ("list<string>", rb'["\\ud800"]'),
        ("struct<x:int8>", b'{"y":1}'),
        ("struct<x:int8>", b'{"x":1,"x":2}'),
    ],
)
def test_a_value_that_does_not_fit_is_refused(type_, field):
    with pytest.raises(InvalidRow, match="row 2, column 'a': cannot read"):
        parse(f"a:{type_}", b"\\N\n" + field + b"\n\\N\n")


def test_a_long_row_and_a_short_one_do_not_cancel_out():
    with pytest.raises(InvalidRow, match=r"row 2: expected 2 fields \(a, b\), found 3"):
        parse("a:string,b:string", b"1\t2\n1\t2\t3\n1\n")


def test_rows_count_from_the_first_feed_and_a_failed_feed_consumes_nothing():
    parser = TextParser(parse_schema("n:int8"))
    parser.feed(b"1\n2\n3")
    with pytest.raises(InvalidRow, match="row 3, column 'n': cannot read '3x' as int8"):
        parser.feed(b"x\n")
    assert parser.feed(b"4\n").to_pylist() == [{"n": 34}]


@pytest.mark.parametrize("ending", [b"9", b"9\n"])
def test_a_row_has_a_size_limit(monkeypatch, ending):
    monkeypatch.setattr(text, "MAX_ROW_BYTES", 8)
    parser = TextParser(parse_schema("a:string"))
    parser.feed(b"12345678\n12345678")
    with pytest.raises(TooLarge, match="row 2"):
        parser.feed(ending)
