from functools import partial
from itertools import pairwise, product
from types import SimpleNamespace

import pytest

from mapreduce import inputs
from mapreduce.orders import FilePiece
from yfs.client.files import read_blocks
from yfs.cypress.extents import inline
from yfs.cypress.nodes import Node, NodeType
from yfs.errors import TooLarge
from yfs.master.protocol import Scope

MIB = 1 << 20


def read(data, start, stop):
    snapshot = SimpleNamespace(extents=lambda *_: iter([inline(0, data)]), read_chunk=pytest.fail)
    piece = FilePiece(Scope(), Node(2, NodeType.FILE, size=len(data)), start, stop)
    return b"".join(inputs._lines_of(snapshot, piece))


def lines_starting_in(data, start, stop):
    found, position = [], 0
    for line in data.removesuffix(b"\n").split(b"\n"):
        if start <= position < stop:
            found.append(line + b"\n")
        position += len(line) + 1
    return b"".join(found)


@pytest.mark.parametrize("block_bytes", [1, 2, 3, 99])
def test_every_piece_of_every_short_file_gets_the_lines_that_start_in_it(monkeypatch, block_bytes):
    monkeypatch.setattr(inputs, "read_blocks", partial(read_blocks, block_bytes=block_bytes))
    for size in range(1, 8):
        for is_newline in product([False, True], repeat=size):
            data = bytes(10 if flag else 97 + n for n, flag in enumerate(is_newline))
            for start, stop in product(range(size + 1), repeat=2):
                if start < stop:
                    expected = lines_starting_in(data, start, stop)
                    assert read(data, start, stop) == expected, (data, start, stop)


@pytest.mark.parametrize("shift", [-1, 0, 1, 2])
@pytest.mark.parametrize("ending", [b"", b"\n"])
def test_lines_that_span_blocks_are_read_exactly_once(shift, ending):
    text = b"\n".join([b"a" * (MIB - 1), b"b" * MIB, b"", b"c" * (3 * MIB), b"d" * (MIB + 5)])
    for inner in [], [1], [MIB], [2 * MIB, 3 * MIB, 4 * MIB], [5 * MIB + 3, 6 * MIB]:
        cuts = sorted({0, *(cut + shift for cut in inner), len(text + ending)})
        pieces = [read(text + ending, start, stop) for start, stop in pairwise(cuts)]
        is_exact = b"".join(pieces) == text + b"\n"  # A diff of megabytes would take minutes.
        assert is_exact, cuts


def test_only_the_piece_that_owns_an_overlong_line_fails(monkeypatch):
    monkeypatch.setattr(inputs, "MAX_ROW_BYTES", 2 * MIB)
    data = b"a\n" + bytes(2 * MIB) + b"\nz\n"
    assert (read(data, 0, 2), read(data, 3, len(data))) == (b"a\n", b"z\n")
    with pytest.raises(TooLarge):
        read(data, 0, 3)
