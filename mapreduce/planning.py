"""Turns an operation's inputs into jobs of about one size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from mapreduce.orders import FilePiece, Partition, Piece, Share, Slice
from mapreduce.protocol import MAX_JOBS
from yfs.cypress.nodes import Node
from yfs.master.protocol import Scope

_JOB_BYTES = 64 << 20
_SMALLEST_JOB_BYTES = 1 << 20


@dataclass(frozen=True)
class Source:
    size_bytes: int
    split: Callable[[int], Sequence[Piece]]
    """Cuts it, in order, into at most this many pieces."""


def file_source(scope: Scope, node: Node) -> Source:
    def split(count: int) -> list[FilePiece]:
        cuts = sorted({node.size * number // count for number in range(count + 1)})
        return [FilePiece(scope, node, start, stop) for start, stop in pairwise(cuts)]

    return Source(node.size, split)


def job_count(size_bytes: int, slots: int) -> int:
    """Choose enough jobs to fill the slots in whole rounds, unless they would be tiny."""
    rounds = _ceil(size_bytes, _JOB_BYTES * slots)
    return max(1, min(rounds * slots, _ceil(size_bytes, _SMALLEST_JOB_BYTES), MAX_JOBS))


def slices(sources: Sequence[Source], jobs: int) -> list[Slice]:
    """Deal the sources out, in order, to at most `jobs` jobs, and at least one."""
    total_bytes = sum(source.size_bytes for source in sources)
    dealt: dict[int, list[Piece]] = {}
    position = 0
    for piece in _pieces(sources, total_bytes, jobs):
        middle = 2 * position + piece.size_bytes
        dealt.setdefault(middle * jobs // (2 * total_bytes), []).append(piece)
        position += piece.size_bytes
    return [Slice(pieces) for pieces in dealt.values()] or [Slice([])]


def partitions(outputs: Sequence[dict[int, Share]]) -> list[Partition]:
    """Gather the mappers' shares into the partitions that have lines, and at least one.

    The largest comes first, so that it does not start last and run alone.
    """
    gathered: dict[int, list[Share]] = {}
    for shares in outputs:
        for partition, share in sorted(shares.items()):
            gathered.setdefault(partition, []).append(share)
    by_size = sorted(gathered.values(), key=lambda shares: -sum(s.size_bytes for s in shares))
    return [Partition(shares) for shares in by_size] or [Partition([])]


def _pieces(sources: Sequence[Source], total_bytes: int, jobs: int) -> Iterator[Piece]:
    for source in sources:
        if source.size_bytes:
            yield from source.split(_ceil(source.size_bytes * jobs, total_bytes))


def _ceil(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
