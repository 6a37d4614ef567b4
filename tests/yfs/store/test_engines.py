"""The contract that every engine meets."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from yfs.errors import Unavailable
from yfs.store.lmdb_engine import LmdbEngine

END = b"\xff" * 20_000
TAILS = st.lists(st.sampled_from([b"\0", b"\1", b"k", b"\xff"]), max_size=3).map(b"".join)
# LMDB's engine cuts keys into segments of 496 bytes.
STEMS = st.builds(
    bytes.__mul__,
    st.sampled_from([b"k", b"k", b"\0"]),
    st.sampled_from([0, 494, 495, 496, 497, 511, 991, 992, 1488, 16_384]),
)
KEYS = st.builds(bytes.__add__, STEMS, TAILS)


@pytest.fixture(scope="module", params=["lmdb", "memory"])
def new_engine(request, tmp_path_factory, new_memory_engine):
    if request.param == "memory":
        return new_memory_engine
    return lambda: LmdbEngine(tmp_path_factory.mktemp("engine"), initial_map_bytes=1 << 16)


@pytest.fixture
def engine(new_engine):
    with closing(new_engine()) as engine:
        yield engine


@settings(max_examples=80, derandomize=True, database=None, deadline=None)
@given(
    commits=st.lists(st.dictionaries(KEYS, st.none() | TAILS, max_size=12), min_size=1, max_size=4),
    scans=st.lists(st.tuples(KEYS, KEYS, st.integers(1, 9)), min_size=3, max_size=6),
)
def test_an_engine_is_an_ordered_dict(new_engine, commits, scans):
    model = {}
    with closing(new_engine()) as engine:
        for changes in commits:
            engine.commit(changes)
            model |= changes
            items = sorted(item for item in model.items() if item[1] is not None)
            assert {key: engine.get(key) for key in model} == model
            for start, stop, limit in [*scans, (b"", END, 99), *((key, END, 2) for key in model)]:
                expected = [item for item in items if start <= item[0] < stop]
                assert engine.scan(start, stop, limit) == expected[:limit]
                assert engine.get(start) == model.get(start)


def test_deleting_a_long_key_spares_those_that_share_its_prefix(engine):
    keys = [b"k" * length for length in (496, 497, 992, 993, 2000)]
    engine.commit(dict.fromkeys(keys, b"v"))
    while keys:
        engine.commit({keys.pop(len(keys) // 2): None})
        assert engine.scan(b"", END, 9) == [(key, b"v") for key in keys]


def test_a_commit_needs_its_expected_item(engine):
    engine.commit({b"epoch": b"2"})
    for expected in (b"epoch", b"1"), (b"absent", b""):
        with pytest.raises(Unavailable):
            engine.commit({b"k": b"stale"}, expected)
    assert engine.get(b"k") is None
    engine.commit({b"k": b"fresh"}, (b"epoch", b"2"))
    assert engine.get(b"k") == b"fresh"


def test_scans_of_large_values_make_progress(engine):
    items = [(b"%d" % number, bytes([number]) * (5 << 20)) for number in range(3)]
    engine.commit(dict(items))
    found, start = [], b""
    while page := engine.scan(start, END, 100):
        found += page
        start = page[-1][0] + b"\0"
    assert found == items


def test_a_reader_sees_each_commit_whole_while_the_store_grows(engine):
    def write():
        for number in range(1, 40):
            engine.commit({b"%02d" % key: bytes([number]) * 500 * number for key in range(20)})

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        while not writer.done():
            page = engine.scan(b"", END, 100)
            assert (len(page), len({value for _, value in page})) in [(0, 0), (20, 1)]
        writer.result()
