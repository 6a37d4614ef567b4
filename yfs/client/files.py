"""A file's bytes, to and from chunks."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from yfs.client.cypress import Cypress
from yfs.cypress import mutations as m
from yfs.cypress.extents import MAX_INLINE_BYTES, Extent, inline
from yfs.cypress.nodes import Node
from yfs.disk import Bytes
from yfs.errors import YfsError

if TYPE_CHECKING:
    from yfs.chunks.medium import Chunks

CHUNK_BYTES = 8 << 20


class Upload:
    """Stores data ahead of the change that attaches it. Until then the session keeps it alive."""

    def __init__(self, cypress: Cypress) -> None:
        self._cypress = cypress
        self._chunks: list[int] = []

    def store_chunk(self, data: Bytes, *, compress: bool = True) -> int:
        connection = self._cypress.connection
        chunk = connection.new_id()
        connection.chunks.write(chunk, data, compress=compress)
        self._chunks.append(chunk)
        return chunk

    def store_pieces(self, pieces: list[Extent]) -> list[Extent]:
        """Turn extents that hold their bytes into ones fit to store: inline, or in one chunk."""
        data = b"".join(piece.data for piece in pieces)
        chunk = self.store_chunk(data) if len(data) > MAX_INLINE_BYTES else 0
        runs: list[Extent] = []
        position = 0
        for piece in pieces:
            run = Extent(piece.offset, piece.length, chunk, position)
            if runs and runs[-1].end == piece.offset:
                last = runs.pop()
                run = Extent(last.offset, last.length + piece.length, chunk, last.chunk_offset)
            runs.append(run)
            position += piece.length
        if chunk:
            return runs
        return [inline(run.offset, data[run.chunk_offset :][: run.length]) for run in runs]

    def store_stream(self, blocks: Iterable[Bytes]) -> list[Extent]:
        """Store the whole of a file, and return its extents."""
        extents: list[Extent] = []
        offset = 0
        for data in _rechunked(blocks):
            extents += self.store_pieces([inline(offset, data)])
            offset += len(data)
        return extents

    def attach(self, *mutations: m.Mutation) -> None:
        chunks, self._chunks = self._chunks, []
        self._cypress.change(*mutations, uploaded=chunks)

    def abandon(self) -> None:
        """Let what was stored be collected now, rather than when the session ends."""
        if self._chunks:
            with suppress(YfsError):
                self.attach()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.abandon()


def assemble(chunks: "Chunks", extents: Iterable[Extent], start: int, stop: int) -> Bytes:
    """Return bytes [start, stop), given in order the extents that touch them."""
    parts: list[Bytes] = []
    position = start
    for extent in extents:
        extent = extent.clip(start, stop)
        if extent.offset > position:
            parts.append(bytes(extent.offset - position))
        if extent.chunk:
            first = extent.chunk_offset
            parts.append(chunks.read(extent.chunk, first, first + extent.length))
        else:
            parts.append(extent.data)
        position = extent.end
    if position < stop:
        parts.append(bytes(stop - position))
    return parts[0] if len(parts) == 1 else b"".join(parts)


def read_blocks(
    snapshot: Cypress, node: Node, start: int = 0, block_bytes: int = 1 << 20
) -> Iterator[Bytes]:
    """Yield a file's bytes from `start` to its end."""
    extents = snapshot.extents(node, start)
    ahead = next(extents, None)
    for offset in range(start, node.size, block_bytes):
        stop = min(offset + block_bytes, node.size)
        touching = []
        while ahead and ahead.offset < stop:
            touching.append(ahead)
            if ahead.end > stop:
                break
            ahead = next(extents, None)
        yield assemble(snapshot.connection.chunks, touching, offset, stop)


def _rechunked(blocks: Iterable[Bytes]) -> Iterator[bytes]:
    parts: list[Bytes] = []
    room = CHUNK_BYTES
    for block in blocks:
        rest = memoryview(block)
        while len(rest) >= room:
            yield b"".join([*parts, rest[:room]])
            parts, rest, room = [], rest[room:], CHUNK_BYTES
        parts.append(rest if rest.readonly else bytes(rest))  # The caller may reuse its buffer.
        room -= len(rest)
    if room < CHUNK_BYTES:
        yield b"".join(parts)
