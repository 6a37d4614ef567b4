import io
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from yfs.errors import InvalidRequest, InvalidRow, InvalidSchema, TooLarge
from yfs.tables.formats import FORMATS, cells, jsonl, read_rows, write_rows
from yfs.tables.formats.text import render
from yfs.tables.schema import format_schema, parse_schema

ORDERS = (
    "name:string,price:double,day:date,paid:boolean",
    "Zoë\t1250.5\t2024-01-31\ttrue\nBob\t7\t2024-02-01\tfalse\n",
)
CLEAN = "name,price,day,paid\nZoë,1250.5,2024-01-31,true\nBob,7,2024-02-01,false\n"
BATCH = pa.record_batch(
    {"a": ["x", "", None, 'say "hi", ok'], "n": [1.5, None, None, float("inf")]}
)


def load(data, format="csv", schema=None):
    """The schema and the text of the imported table."""
    source = io.BytesIO(data.encode() if isinstance(data, str) else data)
    schema, batches = read_rows(source, format, schema and parse_schema(schema))
    text = b"".join(map(render, batches)).decode()
    del batches
    assert not source.closed
    return format_schema(schema), text


def dump(batch, format):
    sink = io.BytesIO()
    write_rows(sink, format, batch.schema, [batch])
    return sink.getvalue()


def column(*values, separator=","):
    return f"a{separator}b\n" + "".join(f'"{cell}"{separator}x\n' for cell in values)


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(cells, "BLOCK_BYTES", 16)
    monkeypatch.setattr(jsonl, "BLOCK_BYTES", 1)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        *(
            CLEAN.replace("\n", end)
            for end in ["\r\n", "\r", ",\n", "\n\n", "\n  \n", "\r\n,,,\r\n"]
        ),
        *(CLEAN.replace(",", separator) for separator in ";\t|"),
        "sep=~\n" + CLEAN.replace(",", "~"),
        "Orders\n" + CLEAN,
        "Orders,,,\n,,,\n" + CLEAN,
        "Orders, January\nby Ann\n\n" + CLEAN,
        CLEAN.replace("paid", "paid,"),
        CLEAN.replace("e\n", "e,\n"),
        CLEAN.replace("price", " price ").replace("7", " 7 "),
        CLEAN.replace("true", "TRUE").replace("false", "False"),
        CLEAN.replace("1250.5", '"1,250.50"'),
        *(CLEAN.replace(",", ";").replace("1250.5", n) for n in ["1250,5", "1.250,50", "1 250,5"]),
        *(
            CLEAN.replace("2024-01-31", one).replace("2024-02-01", other)
            for one, other in [
                ("31/01/2024", "01/02/2024"),
                ("1/31/2024", "2/1/2024"),
                ("31.01.2024", "1.2.2024"),
                ("2024/1/31", "2024/02/01"),
                ("31-Jan-2024", "1 February 2024"),
                ('"Jan 31, 2024"', "Feb 1 2024"),
            ]
        ),
    ],
)
def test_a_csv_gives_the_same_table_however_it_was_saved(saved):
    assert load(saved) == ORDERS
    assert load(saved, schema=ORDERS[0]) == ORDERS


@pytest.mark.parametrize(
    "values",
    [
        ["00123", "5"],
        ["+4915112345678"],
        ["12345678901234567890123"],
        ["10000000000000000000000", "1.5"],
        ["0.12345678901234567890"],
        ["9007199254740993", "0.5"],
        ["1e999"],
        ["0x10"],
        ["01/02/2024", "03/04/2024"],
        ["13/01/2024", "01/13/2024"],
        ["31/01/24"],
        ["1,234", "5"],
        ["10.100.200.250"],
        ["1", "n/a"],
        [" padded "],
    ],
)
def test_what_is_doubtful_or_would_lose_digits_stays_text(values):
    assert load(column(*values)) == ("a:string,b:string", "".join(f"{c}\tx\n" for c in values))


def test_three_digits_after_a_point_are_doubtful_only_beside_other_separators():
    assert load(column("1.234"))[0] == "a:double,b:string"
    assert load(column("1.234", separator=";"))[0] == "a:string,b:string"
    assert load(column("1.234", "1.5", separator=";"))[0] == "a:double,b:string"


@pytest.mark.parametrize(
    ("early", "late", "type_"),
    [
        ("1", "19.90", "double"),
        ("1", "0.30000000000000004", "double"),
        ("1", "007", "string"),
        ("1", "18446744073709551615", "uint64"),
        ("-1", "18446744073709551615", "string"),
        ("1", "true", "string"),
        ("", "1", "int64"),
        ("2024-01-31", "2024-01-31T10:00:00", "timestamp"),
        ("2024-01-31T10:00:00Z", "2024-01-31 10:00:00+02:00", "timestamp(utc)"),
        ("01/02/2024", "1/13/2024 9:30", "timestamp"),
    ],
)
def test_a_type_is_inferred_over_the_whole_file(tiny_blocks, early, late, type_):
    assert load(column(*[early] * 9, late))[0] == f"a:{type_},b:string"


@pytest.mark.parametrize(
    ("data", "schema", "message"),
    [
        ("", None, "the file is empty"),
        ("\n \n", None, "the file is empty"),
        ("a,b\n1,2\n1,2,3\n1,2\n", None, "line 3: expected 2 fields as in the header, found 3"),
        ("a,b\nx,y,z\nx,y,z\n", None, "line 2: expected 2 fields"),
        ("a;b\r\n\r\n1\r\n", None, "line 3: expected 2 fields as in the header, found 1"),
        ("a,b,\n1,2,\n1,2,3\n", None, "line 3: expected 2 fields"),
        ("price\n1,5\n2,5\n", None, "line 2: expected 1 fields"),
        ('a,b\n1,"x\n2,y\n', None, "line 2: a quoted value does not end"),
        ('a,b\n1,2\n1,"x\n2,"y"\n', None, "line 3: a quoted value does not end"),
        ('"a,b\n1,2\n', None, "the header has a stray quote"),
        ("a,b;c\n1,2;3\n", None, "line 1: the separator could be ',' or ';'"),
        (b"a,b\n1,x\n2,Zo\xeb\n", None, r"line 3, column 'b': .* convert the text to UTF-8"),
        (b"a,Zo\xeb\n", None, "line 1: .* save the file as UTF-8"),
        ("a,b\n".encode("utf-16"), None, "line 1 is not UTF-8"),
        ('a,b\n1,"x\ny"\n\nz,w\n', "a:int8,b:string", "line 5, column 'a': cannot read 'z'"),
        ("a\n01/02/2024\n", "a:date", "line 2, .* could be either way round"),
        ("a,b\n", "a:int8", "column 'b' is not in the schema"),
    ],
)
@pytest.mark.parametrize("block_bytes", [16, 2**20])
def test_a_bad_csv_is_refused_with_the_line(monkeypatch, block_bytes, data, schema, message):
    monkeypatch.setattr(cells, "BLOCK_BYTES", block_bytes)
    with pytest.raises(InvalidRow, match=message):
        load(data, schema=schema)


def test_quoted_line_ends_and_stray_quotes_survive_any_block_boundary(tiny_blocks):
    rows = '5" disk,"one\r\ntwo, ""three"" and a long tail"\r\n\ufeff,\r\n' * 5
    text = '5" disk\tone\\r\\ntwo, "three" and a long tail\n\ufeff\t\\N\n' * 5
    assert load("a,b\r\n" + rows) == ("a:string,b:string", text)


@pytest.mark.parametrize(("format", "module"), [("csv", cells), ("jsonl", jsonl)])
def test_a_line_has_a_size_limit(tiny_blocks, monkeypatch, format, module):
    monkeypatch.setattr(module, "MAX_ROW_BYTES", 100)
    with pytest.raises(TooLarge, match="line 2"):
        load("{}\n" + "x" * 200, format)


def test_a_header_alone_is_an_empty_table():
    assert load("a,b") == ("a:string,b:string", "")


def test_unnamed_columns_are_numbered_and_repeated_names_refused():
    assert load(",a\n0,x\n") == ("column1:int64,a:string", "0\tx\n")
    with pytest.raises(InvalidSchema, match="2 columns are named 'a'"):
        load("a,a\n1,2\n")


def test_tsv_has_escapes_and_tolerates_a_spreadsheet():
    saved = '\ufeffTitle\t\r\nname\tn\r\n"a\\tb\t 1\r\n\t\r\n\\N\t\r\n\t2\r\n'
    assert load(saved, "tsv") == ("name:string,n:int64", '"a\\tb\t1\n\\N\t\\N\n\t2\n')


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a\tb\n1\tC:\\xyz\n", r"line 2, column 'b': .* \\x is not an escape"),
        ("a,b\n1,2\n", "import it as csv"),
        ('"a"\t"b"\n"x"\t"y"\n', "import it as csv"),
    ],
)
def test_a_bad_tsv_is_refused_with_the_cause(data, message):
    with pytest.raises(InvalidRow, match=message):
        load(data, "tsv")


@pytest.mark.parametrize(
    ("values", "type_", "fields"),
    [
        (["1", "2.5", "NaN", '"-inf"'], "double", ["1", "2.5", "nan", "-inf"]),
        (["1", "12345678901234567890123"], "string", ["1", "12345678901234567890123"]),
        (['"12"', "null"], "string", ["12", r"\N"]),
        (["true", "[1.50]", '"x"'], "string", ["true", "[1.50]", "x"]),
        (['"2024-01-31"'], "date", ["2024-01-31"]),
        (['"2024-01-31"', '""'], "string", ["2024-01-31", ""]),
        (["[]", "[1]"], "list<int64>", ["[]", "[1]"]),
        (["{}"], "string", ["{}"]),
        (
            ['{"x":1}', '{"y":true}'],
            "struct<x:int64,y:boolean>",
            ['{"x":1,"y":null}', '{"x":null,"y":true}'],
        ),
    ],
)
def test_json_values_widen_to_a_type_that_holds_them_all(tiny_blocks, values, type_, fields):
    data = "".join(f'{{"a":{value}}}\n' for value in values)
    assert load(data, "jsonl") == (f"a:{type_}", "\n".join(fields) + "\n")


def test_jsonl_columns_are_the_union_of_the_keys():
    data = '\ufeff{"a":1}\r\n\r\n{"b":"x"}'
    assert load(data, "jsonl") == ("a:int64,b:string", "1\t\\N\n\\N\tx\n")


@pytest.mark.parametrize(
    ("data", "schema", "message"),
    [
        ("", None, "the file is empty"),
        ('{"a":1}\n{"a":\n', None, "line 2 is not one JSON object"),
        ('[{"a":1}]\n', None, "line 1 is not a JSON object"),
        (b'{"a":"\xff"}', None, "line 1 .* convert the text to UTF-8"),
        ('{"a":1}\n\n{"a":1.5}', "a:int8", "line 3, column 'a': cannot read '1.5' as int8"),
        (r'{"\ud800":1}', None, "line 1: column .* is not in the schema"),
        ('{"a":1}\n{"b":1}', "a:int8", "line 2: column 'b' is not in the schema"),
    ],
)
def test_bad_jsonl_is_refused_with_the_line(data, schema, message):
    with pytest.raises(InvalidRow, match=message):
        load(data, "jsonl", schema)


def test_text_exports_are_spelled_out():
    assert dump(BATCH, "csv") == b'a,n\nx,1.5\n"",\n,\n"say ""hi"", ok",inf\n'
    assert dump(BATCH, "tsv") == b'a\tn\nx\t1.5\n\t\\N\n\\N\t\\N\nsay "hi", ok\tinf\n'
    assert dump(BATCH[2:], "jsonl") == b'{"a":null,"n":null}\n{"a":"say \\"hi\\", ok","n":"inf"}\n'


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_through_a_pipe_imports_without_a_schema(format):
    read_end, write_end = os.pipe()
    with open(write_end, "wb") as sink:
        write_rows(sink, format, BATCH.schema, [BATCH])
        assert not sink.closed
    with open(read_end, "rb") as pipe:
        data = pipe.read()
    assert data == dump(BATCH, format)
    assert load(data, format) == ("a:string,n:double", bytes(render(BATCH)).decode())


def test_an_arrow_stream_is_read_and_errors_count_rows_across_batches():
    batch = pa.record_batch({"n": range(200_000)})
    stream = io.BytesIO()
    with pa.ipc.new_stream(stream, batch.schema) as writer:
        writer.write_batch(batch)
        writer.write_batch(pa.record_batch({"n": [-1]}))
    with pytest.raises(InvalidRow, match="row 200001, column 'n': cannot read '-1' as uint32"):
        load(stream.getvalue(), "arrow", "n:uint32")


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_a_file_cut_short_is_refused(format):
    for data in [b"", CLEAN, dump(BATCH, format)[:-20]]:
        with pytest.raises(InvalidRow, match="damaged or cut short"):
            load(data, format)


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_a_failed_export_does_not_look_whole(format):
    def batches():
        yield BATCH
        raise TimeoutError

    sink = io.BytesIO()
    with pytest.raises(TimeoutError):
        write_rows(sink, format, BATCH.schema, batches())
    with pytest.raises(InvalidRow):
        load(sink.getvalue(), format)


def test_an_unknown_format_lists_the_known_ones():
    with pytest.raises(InvalidRequest, match="use one of csv, tsv, jsonl, parquet, arrow"):
        load("", "xlsx")


def test_a_parquet_uuid_is_refused_rather_than_taken_for_bytes(tmp_path):
    pq.write_table(pa.table({"id": pa.array([bytes(16)], pa.uuid())}), tmp_path / "t")
    with (
        (tmp_path / "t").open("rb") as file,
        pytest.raises(InvalidSchema, match="'id' is of type UUID"),
    ):
        read_rows(file, "parquet")
