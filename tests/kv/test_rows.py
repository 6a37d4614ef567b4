from contextlib import closing

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kv import rows
from kv.names import SCHEMA
from yfs.errors import InvalidRequest, TooLarge
from yfs.store.lmdb_engine import LmdbEngine
from yfs.store.view import pack
from yfs.store.writer import Store
from yfs.tables.formats.text import render
from yfs.tables.schema import parse_schema

ALPHABET = [b"a", b"N", b"\t", b"\n", b"\r", b"\\", b"\0", b"\xff"]
SHORT = st.lists(st.sampled_from(ALPHABET), max_size=3).map(b"".join)
KEYS = SHORT | SHORT.map((b"\0" * (rows.MAX_KEY_BYTES - 3)).__add__)
ROW_SETS = [255, 256]
WRITES = st.tuples(
    st.sampled_from(ROW_SETS), st.lists(st.tuples(KEYS, SHORT), max_size=6), st.lists(KEYS)
)


def opened(directory):
    return closing(Store(LmdbEngine(directory), rows.LAYOUT))


@pytest.fixture
def store(tmp_path):
    with opened(tmp_path) as store:
        yield store


def write(store, row_set, puts, deletes=()):
    keys, values = [key for key, _ in puts], [value for _, value in puts]
    store.run(lambda: rows.write(store.versions, row_set, keys, values, deletes))


def scan(store, row_set, prefix=b"", start=b"", stop=None):
    bounds = rows.key_range(row_set, prefix, start, stop)
    items = store.run(lambda: list(store.versions.scan(*bounds)))
    return [(key[rows.ROW_PREFIX_BYTES :], value) for key, value in items]


def figures(store, row_set):
    return store.run(lambda: rows.figures(store.versions, row_set))[:2]


def complaints(store):
    return store.run(lambda: list(rows.check(store.versions)))


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(writes=st.lists(WRITES, max_size=5), prefix=SHORT, start=KEYS, stop=st.none() | KEYS)
def test_row_sets_are_sorted_dicts_that_know_the_length_of_their_text(
    tmp_path_factory, writes, prefix, start, stop
):
    models = {row_set: {} for row_set in ROW_SETS}
    with opened(tmp_path_factory.mktemp("rows")) as store:
        for row_set, puts, deletes in writes:
            deletes = [*deletes, *list(models[row_set])[:1]]
            write(store, row_set, puts, deletes)
            kept = {key: value for key, value in models[row_set].items() if key not in deletes}
            models[row_set] = kept | dict(puts)
        for row_set, model in models.items():
            items = sorted(model.items())
            batch = pa.record_batch([[*model], [*model.values()]], schema=parse_schema(SCHEMA))
            assert figures(store, row_set) == (len(model), len(render(batch)))
            assert scan(store, row_set) == items
            assert scan(store, row_set, prefix[:1], start, stop) == [
                (key, value)
                for key, value in items
                if key.startswith(prefix[:1]) and start <= key and (stop is None or key < stop)
            ]
            assert scan(store, row_set, prefix) == [i for i in items if i[0].startswith(prefix)]
        assert complaints(store) == []


def test_a_key_of_16_kib_and_a_value_of_16_mib_fit(store):
    key, value = b"k" * (16 << 10), b"v" * (16 << 20)
    write(store, 1, [(key, value)])
    assert store.run(lambda: rows.get(store.versions, 1, key)) == value


@pytest.mark.parametrize(("key_bytes", "value_bytes"), [((16 << 10) + 1, 0), (0, (16 << 20) + 1)])
def test_one_row_past_a_limit_fails_the_whole_write(store, key_bytes, value_bytes):
    with pytest.raises(TooLarge):
        write(store, 1, [(b"fine", b"v"), (bytes(key_bytes), bytes(value_bytes))])
    assert (scan(store, 1), figures(store, 1)) == ([], (0, 0))


def test_each_key_needs_a_value(store):
    with pytest.raises(InvalidRequest):
        store.run(lambda: rows.write(store.versions, 1, [b"a", b"b"], [b"v"]))


def test_draining_removes_one_row_set_in_bounded_steps(store):
    for row_set in 1, 2:
        write(store, row_set, [(bytes([number]), b"v") for number in range(251, 256)])
    counts = []
    while store.run(lambda: rows.drain(store.versions, 1, 2)):
        counts.append(figures(store, 1)[0])
        assert complaints(store) == []
    assert (counts, figures(store, 2)) == ([3, 1, 0], (5, 20))
    assert store.run(lambda: list(store.versions.scan(pack(1), pack(2)))) == []


@pytest.mark.parametrize("lost", [b"ra", b"s"])
def test_the_check_notices_a_lost_record(store, lost):
    write(store, 1, [(b"a", b"1"), (b"b", b"2")])
    store.run(lambda: store.versions.put(pack(1) + lost, None))
    assert len(complaints(store)) == 1
