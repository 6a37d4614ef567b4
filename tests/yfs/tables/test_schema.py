from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from yfs.errors import InvalidRow, InvalidSchema
from yfs.tables.schema import conform, describe_schema, format_schema, parse_schema, table_schema


@pytest.mark.parametrize(
    "text",
    [
        "name:string,n:int64",
        "a:uint8,b:float,c:double,d:boolean,e:bytes,f:date,g:time,h:decimal(9,2)",
        "a:timestamp,b:timestamp(ns),c:timestamp(utc),d:timestamp(ms,utc),e:time(ns)",
        'a:list<struct<x:int8,"y z":list<string>>>',
        r'"a,b:\"c\"\n":string,"größe":int32',
    ],
)
def test_the_canonical_spelling_round_trips(text):
    assert format_schema(parse_schema(text)) == text


def test_aliases_spaces_and_capitals_are_accepted():
    schema = parse_schema(" a : INT, größe:text, c:Decimal( 5, 2 ), d:list< bool > ")
    assert format_schema(schema) == 'a:int64,"größe":string,c:decimal(5,2),d:list<boolean>'


def test_a_description_lists_names_and_types():
    assert describe_schema(parse_schema('"a b":bytes,c:list<int>')) == [
        {"name": "a b", "type": "bytes"},
        {"name": "c", "type": "list<int64>"},
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a column name"),
        ("a", "expected a colon and a type"),
        ("a:int b:int", "after 5 characters: expected a comma"),
        ("a:varchar", "unknown type 'varchar'; use one of int8"),
        ("a:int,a:int", "2 columns are named 'a'"),
        ('"":int', "must have 1 to 256 characters"),
        ("x" * 257 + ":int", "must have 1 to 256 characters"),
        (r'"\ud800":int', "must be a JSON string"),
        ("a:decimal(39,0)", "p from 1 to 38"),
        ("a:list<int", "expected >"),
        ("a:" + "list<" * 2000, "nest at most 16 deep"),
    ],
)
def test_a_bad_schema_is_refused_with_the_reason(text, message):
    with pytest.raises(InvalidSchema, match=message):
        parse_schema(text)


@pytest.mark.parametrize(
    ("column", "type_", "values"),
    [
        (pa.array(["a"], pa.large_string()), "string", ["a"]),
        (pa.array(["a", None], pa.string_view()), "string", ["a", None]),
        (pa.array(["a", "a"]).dictionary_encode(), "string", ["a", "a"]),
        (pa.nulls(1), "string", [None]),
        (pa.array([b"ab"], pa.binary(2)), "bytes", [b"ab"]),
        (pa.array([b"0" * 16], pa.uuid()), "bytes", [b"0" * 16]),
        (pa.array([1.5], pa.float16()), "float", [1.5]),
        (pa.array([date(2024, 1, 31)], pa.date64()), "date", [date(2024, 1, 31)]),
        (pa.array([Decimal("1.5")], pa.decimal32(3, 1)), "decimal(3,1)", [Decimal("1.5")]),
        (
            pa.array([0], pa.timestamp("s", "+02:00")),
            "timestamp(ms,utc)",
            [datetime(1970, 1, 1, tzinfo=UTC)],
        ),
        (pa.array([None, [1, 2]], pa.list_(pa.int8(), 2)), "list<int8>", [None, [1, 2]]),
        (pa.array([[1], None], pa.large_list_view(pa.int8())), "list<int8>", [[1], None]),
        (
            pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
            "list<struct<key:string,value:int8>>",
            [[{"key": "k", "value": 1}]],
        ),
    ],
)
def test_foreign_arrow_data_keeps_its_values(column, type_, values):
    batch = pa.record_batch({"a": column})
    schema = table_schema(batch.schema)
    assert format_schema(schema) == f"a:{type_}"
    assert conform(batch, schema)["a"].to_pylist() == values


def test_metadata_and_not_null_are_dropped():
    foreign = pa.schema([pa.field("a", pa.int8(), False, {"k": "v"})], {"k": "v"})
    assert table_schema(foreign).equals(parse_schema("a:int8"), check_metadata=True)


def test_an_unsupported_type_is_named():
    with pytest.raises(InvalidSchema, match=r"column 'wait' is duration\[s\]"):
        table_schema(pa.schema({"wait": pa.duration("s")}))


def test_columns_are_matched_by_name_and_missing_ones_are_null():
    batch = pa.record_batch({"c": [{"y": 1}], "a": [2.0], "d": [3]})
    schema = parse_schema("a:int8,b:string,c:struct<x:date,y:float>,d:decimal(3,2)")
    assert conform(batch, schema).to_pylist() == [
        {"a": 2, "b": None, "c": {"x": None, "y": 1.0}, "d": Decimal("3.00")}
    ]


def test_an_unknown_column_is_refused():
    with pytest.raises(InvalidRow, match="column 'b' is not in the schema a:int64"):
        conform(pa.record_batch({"b": [1]}), parse_schema("a:int"))


@pytest.mark.parametrize(
    ("value", "type_"),
    [
        (300, "int8"),
        (1.5, "int64"),
        (0.1, "float"),
        (2**53 + 1, "double"),
        (1.005, "decimal(5,2)"),
        ("0x10", "int64"),
        (1, "timestamp"),
        (b"\xff", "string"),
        (datetime(2024, 1, 31, 12), "date"),
        (datetime(2024, 1, 31), "timestamp(utc)"),
        ([1, 300], "list<int8>"),
        ({"x": 1, "y": 2}, "struct<x:int8>"),
        ([1], "string"),
    ],
)
def test_a_cast_that_would_change_a_value_names_its_row(value, type_):
    with pytest.raises(InvalidRow, match="row 2, column 'a': cannot read"):
        conform(pa.record_batch({"a": [None, value, None]}), parse_schema(f"a:{type_}"))


def test_a_date_that_text_cannot_spell_is_refused():
    with pytest.raises(InvalidRow, match="keep years within 0000 to 9999"):
        conform(pa.record_batch({"a": pa.array([2**31 - 1], pa.date32())}), parse_schema("a:date"))
