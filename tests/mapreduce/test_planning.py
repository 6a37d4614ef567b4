import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mapreduce import planning
from mapreduce.orders import Partition, Share
from yfs.cypress.nodes import Node, NodeType
from yfs.master.protocol import Scope

MIB = 1 << 20


def sliced(sizes, jobs):
    nodes = [Node(number, NodeType.FILE, size=size) for number, size in enumerate(sizes)]
    return planning.slices([planning.file_source(Scope(), node) for node in nodes], jobs)


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(0, 9) | st.integers(0, 300), max_size=8), st.integers(1, 20))
def test_slices_cover_each_byte_once_in_order_and_none_is_twice_its_share(sizes, jobs):
    slices = sliced(sizes, jobs)
    covered = [(p.node.id, at) for s in slices for p in s.pieces for at in range(p.start, p.stop)]
    assert covered == [(number, at) for number, size in enumerate(sizes) for at in range(size)]
    assert 1 <= len(slices) <= jobs
    assert max(sum(p.size_bytes for p in s.pieces) for s in slices) <= 2 * sum(sizes) / jobs + 2


@pytest.mark.parametrize("sizes", [[1000], [10] * 100, [0, 250, 750]])
def test_inputs_that_divide_evenly_give_equal_jobs(sizes):
    assert [sum(p.size_bytes for p in s.pieces) for s in sliced(sizes, 4)] == [250] * 4


@pytest.mark.parametrize(
    ("size_bytes", "jobs"),
    [(0, 1), (MIB, 1), (MIB + 1, 2), (256 * MIB, 4), (256 * MIB + 1, 8), (1 << 50, 10_000)],
)
def test_jobs_fill_the_slots_in_whole_rounds_unless_they_would_be_tiny(size_bytes, jobs):
    assert planning.job_count(size_bytes, slots=4) == jobs


def test_the_largest_partition_comes_first_and_there_is_always_one():
    a, b, c = Share(b"first", [0], 5), Share(b"first", [1], 4), Share(b"second", [0], 3)
    assert planning.partitions([{0: a, 7: b}, {}, {7: c}]) == [Partition([b, c]), Partition([a])]
    assert planning.partitions([{}]) == [Partition([])]
