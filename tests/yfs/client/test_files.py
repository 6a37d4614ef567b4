import random
from functools import partial
from itertools import count
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from yfs.chunks.medium import Chunks
from yfs.client import files
from yfs.client.files import Upload, assemble, read_blocks
from yfs.cypress.extents import MAX_INLINE_BYTES, inline
from yfs.cypress.nodes import Node, NodeType


class Cluster:
    """Stands in for a view of Cypress that holds one file, and for the medium under it."""

    def __init__(self):
        self.frames, self.stored, self.reported = {}, [], []
        self.connection = SimpleNamespace(
            chunks=Chunks(self), new_id=count(1).__next__, link=SimpleNamespace(is_answering=True)
        )

    def put(self, chunk_id, frame):
        self.frames[chunk_id] = b"".join(frame)

    def read(self, chunk_id, offset, size):
        return self.frames[chunk_id][offset : offset + size]

    def extents(self, node, start):
        return (extent for extent in self.stored if extent.end > start)

    def read_chunk(self, node_id, extent):
        start = extent.chunk_offset
        return self.connection.chunks.read(extent.chunk, start, start + extent.length)

    def change(self, *mutations, uploaded):
        self.reported.append((mutations, list(uploaded)))


def contents(cluster, size, *options):
    return b"".join(read_blocks(cluster, Node(2, NodeType.FILE, size=size), *options))


PIECES = st.lists(
    st.tuples(st.sampled_from([0, 0, 1, 5000]), st.sampled_from([1, 7, 4096, 20_000, 70_000])),
    max_size=4,
)


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.lists(PIECES, max_size=3), st.sampled_from([0, 1, 9000]), st.integers(0, 99))
def test_stored_pieces_read_back_with_zeros_in_their_holes(uploads, last_hole, seed):
    cluster, model, rng = Cluster(), bytearray(), random.Random(seed)
    for shapes in uploads:
        pieces = []
        for hole, length in shapes:
            pieces.append(inline(len(model) + hole, rng.randbytes(length)))
            model += bytes(hole) + pieces[-1].data
        cluster.stored += Upload(cluster).store_pieces(pieces)
    model += bytes(last_hole)
    edges = [0, len(model), rng.randint(0, len(model))]
    edges += [edge for e in cluster.stored for edge in (e.offset, e.end - 1, e.end)]
    for _ in range(6):
        start, stop = sorted(rng.choices(edges, k=2))
        touching = [e for e in cluster.stored if max(e.offset, start) < min(e.end, stop)]
        assert (
            bytes(assemble(partial(cluster.read_chunk, 2), touching, start, stop))
            == model[start:stop]
        )
        block_bytes = rng.choice([4096, 4097, 70_000, 1 << 20])
        assert contents(cluster, len(model), start, block_bytes) == model[start:]


@pytest.mark.parametrize(("size", "chunk"), [(MAX_INLINE_BYTES, 0), (MAX_INLINE_BYTES + 1, 1)])
def test_adjacent_pieces_become_one_extent_which_is_inline_if_small(size, chunk):
    (extent,) = Upload(Cluster()).store_pieces([inline(5, b"x"), inline(6, bytes(size - 1))])
    assert (extent.offset, extent.length, extent.chunk) == (5, size, chunk)


@pytest.mark.parametrize(
    ("sizes", "lengths"),
    [
        ([], []),
        ([0, 3, 0], [3]),
        ([20_000, 20_000], [40_000]),
        ([39_999, 2, 90_000], [40_000, 40_000, 40_000, 10_001]),
    ],
)
def test_a_stream_is_cut_into_chunks_even_if_its_buffer_is_reused(monkeypatch, sizes, lengths):
    monkeypatch.setattr(files, "CHUNK_BYTES", 40_000)
    cluster, buffer = Cluster(), memoryview(bytearray(90_000))
    blocks = [random.Random(number).randbytes(size) for number, size in enumerate(sizes)]

    upload = Upload(cluster)
    for block in blocks:
        buffer[: len(block)] = block
        upload.write(buffer[: len(block)])
    cluster.stored = upload.finish()
    assert [extent.length for extent in cluster.stored] == lengths
    assert contents(cluster, sum(sizes)) == b"".join(blocks)


def test_each_chunk_is_reported_once_whether_attached_or_abandoned():
    cluster = Cluster()
    with Upload(cluster) as upload:
        upload.store_chunk(b"kept")
        upload.attach("a mutation")
        upload.store_chunk(b"left over")
    assert cluster.reported == [(("a mutation",), [1]), ((), [2])]
