import io
import os
import random
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mapreduce import shuffle
from mapreduce.planning import partitions
from yfs.errors import TooLarge

ATOMS = [b"a", b"b", b"\t", b"\0", b"\x08", b"\x0b", b"\r", b"\xff", b"7 bytes", b"p" * 300]
LINES = st.lists(st.sampled_from(ATOMS), max_size=4).map(b"".join)


def key(line):
    return line.partition(b"\t")[0]


def shuffled(directory, outputs, count, run_bytes=shuffle.RUN_BYTES):
    """Return each reducer's lines, having checked the size that its shares claim."""
    shares = [
        shuffle.write(io.BytesIO(output), os.fsencode(directory / str(number)), count)
        for number, output in enumerate(outputs)
    ]
    reducers = []
    for partition in partitions(shares):
        text = b"".join(shuffle.read_sorted(partition.shares, os.fsencode(directory), run_bytes))
        assert len(text) == sum(share.size_bytes for share in partition.shares)
        reducers.append(text.split(b"\n")[:-1])
    return reducers


def assert_sorted_and_grouped(reducers, lines):
    keys = [{key(line) for line in reducer} for reducer in reducers]
    assert sum(map(len, keys)) == len({key(line) for line in lines})
    ordered = sorted(lines, key=lambda line: (key(line), line))
    assert reducers == [[line for line in ordered if key(line) in own] for own in keys]
    assert sum(map(len, reducers)) == len(lines)


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(
    mappers=st.lists(st.lists(LINES, max_size=15), max_size=3),
    repeats=st.sampled_from([1, 3]),
    is_terminated=st.booleans(),
    count=st.sampled_from([1, 2, 5]),
    block_bytes=st.sampled_from([100, 1 << 20]),
    run_bytes=st.sampled_from([1, 500, 1 << 20]),
)
def test_reducers_get_whole_keys_in_byte_order(
    tmp_path_factory, mappers, repeats, is_terminated, count, block_bytes, run_bytes
):
    mappers = [lines * repeats for lines in mappers]
    outputs = [
        b"\n".join(lines) + (b"\n" if lines and (is_terminated or not lines[-1]) else b"")
        for lines in mappers
    ]
    with mock.patch.object(shuffle, "_BLOCK_BYTES", block_bytes):
        reducers = shuffled(tmp_path_factory.mktemp("shuffle"), outputs, count, run_bytes)
    assert_sorted_and_grouped(reducers, [line for lines in mappers for line in lines])


@pytest.mark.parametrize(
    "make_line",
    [
        lambda rng: rng.randbytes(rng.randrange(12)).replace(b"\n", b"\t"),
        lambda rng: b"https://example.org/page/%d\t%d" % (rng.randrange(999), rng.randrange(99)),
        lambda rng: b"word%d\t1" % rng.paretovariate(0.7),
        lambda rng: b"the only key\t%d" % rng.randrange(10**6),
        lambda rng: b"",
    ],
    ids=["binary", "urls", "repeats", "one key", "empty"],
)
def test_runs_that_spill_merge_in_order_and_leave_no_file(tmp_path, make_line):
    rng = random.Random(0)
    mappers = [[make_line(rng) for _ in range(2000)] for _ in range(6)]
    outputs = [b"\n".join(lines) + b"\n" for lines in mappers]
    with mock.patch.object(shuffle, "_spilled", wraps=shuffle._spilled) as spills:
        reducers = shuffled(tmp_path, outputs, 2, run_bytes=60)
    assert_sorted_and_grouped(reducers, [line for lines in mappers for line in lines])
    assert spills.call_count >= 2
    assert len(list(tmp_path.iterdir())) == 6


@pytest.mark.parametrize("ending", [b"", b"\nnext\n"])
def test_a_line_past_the_row_limit_is_refused(tmp_path, monkeypatch, ending):
    monkeypatch.setattr(shuffle, "_BLOCK_BYTES", 16)
    monkeypatch.setattr(shuffle, "MAX_ROW_BYTES", 100)
    assert shuffled(tmp_path, [b"a\n" + b"x" * 99 + ending], 1)[0][-1] == b"x" * 99
    with pytest.raises(TooLarge):
        shuffled(tmp_path, [b"a\n" + b"x" * 101 + ending], 1)
