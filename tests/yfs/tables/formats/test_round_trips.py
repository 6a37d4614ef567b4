import io
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from yfs.tables.formats import FORMATS, read_rows, write_rows
from yfs.tables.formats.text import TextParser, render
from yfs.tables.schema import conform, parse_schema

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)

TRICKY = ["", " ", "\t", "\n", "\r", "\\", "N", "t", '"', ",", ";", "|", "\0", "\ufeff", "é", "1"]
texts = st.lists(st.sampled_from(TRICKY) | st.text(max_size=2), max_size=5).map("".join)


def decimals(precision, scale):
    return st.integers(1 - 10**precision, 10**precision - 1).map(lambda n: Decimal(f"{n}e-{scale}"))


VALUES = {
    "int8": st.integers(-128, 127),
    "int64": st.integers(-(2**63), 2**63 - 1),
    "uint64": st.integers(0, 2**64 - 1),
    "float": st.floats(width=32),
    "double": st.floats(),
    "boolean": st.booleans(),
    "string": texts,
    "bytes": st.binary(max_size=6) | texts.map(str.encode),
    "date": st.dates(),
    "time": st.times(),
    "time(ns)": st.integers(0, 86_400 * 10**9 - 1),
    "timestamp": st.datetimes(),
    "timestamp(ms,utc)": st.integers(-(10**13), 10**14),
    "timestamp(ns)": st.integers(-9 * 10**18, 2**63 - 1),
    "decimal(5,2)": decimals(5, 2),
    "decimal(38,0)": decimals(38, 0),
    "decimal(38,38)": decimals(38, 38),
    "list<double>": st.lists(st.none() | st.floats(), max_size=3),
    'struct<"a\\"":list<string>,b:bytes,c:date>': st.fixed_dictionaries(
        {
            'a"': st.none() | st.lists(st.none() | texts, max_size=2),
            "b": st.none() | st.binary(max_size=4),
            "c": st.none() | st.dates(),
        }
    ),
}


def draw_batch(data, types):
    schema = parse_schema(",".join(f"c{i}:{type_}" for i, type_ in enumerate(types)))
    rows = data.draw(st.lists(st.tuples(*(st.none() | VALUES[t] for t in types)), max_size=6))
    columns = [pa.array([row[i] for row in rows], field.type) for i, field in enumerate(schema)]
    # The slice leaves arrays that start in the middle of their buffers.
    return conform(pa.record_batch(columns, schema=schema), schema)[data.draw(st.integers(0, 1)) :]


def spelled(batches):
    """Unlike ==, this tells 0.0 from -0.0, and finds nan equal to itself."""
    return [
        [value.value if pa.types.is_temporal(value.type) else repr(value.as_py()) for value in row]
        for batch in batches
        for row in zip(*batch.columns, strict=True)
    ]


@pytest.mark.parametrize("type_", VALUES)
@seeded
@given(data=st.data())
def test_text_gives_back_every_value_wherever_it_is_cut(type_, data):
    batch = draw_batch(data, [type_])
    text = bytes(render(batch))
    cut = data.draw(st.integers(0, len(text)))
    parser = TextParser(batch.schema)
    assert spelled([parser.feed(text[:cut]), parser.feed(text[cut:])]) == spelled([batch])


def export_and_import(batch, format):
    file = io.BytesIO()
    write_rows(file, format, batch.schema, [batch])
    file.seek(0)
    schema, batches = read_rows(file, format, batch.schema)
    assert schema == batch.schema
    return list(batches)


@pytest.mark.parametrize("format", FORMATS)
@seeded
@given(data=st.data())
def test_export_then_import_keeps_every_type(format, data):
    batch = draw_batch(data, list(VALUES))
    assert spelled(export_and_import(batch, format)) == spelled([batch])


@pytest.mark.parametrize("format", ["csv", "tsv"])
@settings(seeded, max_examples=200)
@given(data=st.data())
def test_no_text_is_mistaken_for_a_title_or_a_separator(format, data):
    names = texts.map(lambda name: name.replace("\ufeff", "").strip() or "a")
    names = data.draw(st.lists(names, min_size=1, max_size=3, unique=True))
    batch = draw_batch(data, ["string"] * len(names)).rename_columns(names)
    assert spelled(export_and_import(batch, format)) == spelled([batch])
