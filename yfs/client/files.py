"""A file's bytes, to and from chunks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Self

from yfs.client.cypress import Cypress
from yfs.cypress import mutations as m
from yfs.cypress.extents import MAX_INLINE_BYTES, Extent, inline
from yfs.cypress.nodes import Node
from yfs.disk import Bytes
from yfs.errors import YfsError

CHUNK_BYTES = 8 << 20


class Upload:
    """Stores data ahead of the change that attaches it. Until then the session keeps it alive."""

    def __init__(self, cypress: Cypress) -> None:
        self._cypress = cypress
        self._stored_bytes: dict[int, int] = {}
        self._stream: list[Extent] = []
        self._unstored = bytearray()

    def store_chunk(self, data: Bytes, *, compress: bool = True) -> int:
        connection = self._cypress.connection
        chunk = connection.new_id()
        self._stored_bytes[chunk] = connection.chunks.write(chunk, data, compress=compress)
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

    def write(self, data: Bytes) -> None:
        """Add to a stream of bytes, whose extents `finish` returns."""
        rest = memoryview(data)
        while rest:
            room = CHUNK_BYTES - len(self._unstored)
            self._unstored += rest[:room]
            rest = rest[room:]
            if len(self._unstored) == CHUNK_BYTES:
                self._store_stream()

    def finish(self) -> list[Extent]:
        self._store_stream()
        return self._stream

    def attach(self, *mutations: m.Mutation) -> None:
        uploaded, self._stored_bytes = self._stored_bytes, {}
        self._cypress.change(*mutations, uploaded=uploaded)

    def abandon(self) -> None:
        """Let what was stored be collected, rather than wait for the session to end."""
        if self._stored_bytes and self._cypress.connection.link.is_answering:
            with suppress(YfsError):
                self.attach()

    def _store_stream(self) -> None:
        data, self._unstored = self._unstored, bytearray()
        offset = self._stream[-1].end if self._stream else 0
        if len(data) > MAX_INLINE_BYTES:
            self._stream.append(Extent(offset, len(data), self.store_chunk(data)))
        elif data:
            self._stream.append(inline(offset, bytes(data)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.abandon()


def assemble(
    read: Callable[[Extent], Bytes], extents: Iterable[Extent], start: int, stop: int
) -> Bytes:
    """Return bytes [start, stop), given in order the extents that touch them."""
    parts: list[Bytes] = []
    position = start
    for extent in extents:
        extent = extent.clip(start, stop)
        if extent.offset > position:
            parts.append(bytes(extent.offset - position))
        parts.append(read(extent) if extent.chunk else extent.data)
        position = extent.end
    if position < stop:
        parts.append(bytes(stop - position))
    return parts[0] if len(parts) == 1 else b"".join(parts)


def read_blocks(
    snapshot: Cypress,
    node: Node,
    start: int = 0,
    block_bytes: int = 1 << 20,
    stop: int | None = None,
) -> Iterator[Bytes]:
    """Yield a file's bytes from `start` to `stop`, which is by default its end."""
    stop = node.size if stop is None else stop
    extents = snapshot.extents(node, start)
    ahead = next(extents, None)
    for offset in range(start, stop, block_bytes):
        end = min(offset + block_bytes, stop)
        touching = []
        while ahead and ahead.offset < end:
            touching.append(ahead)
            if ahead.end > end:
                break
            ahead = next(extents, None)
        yield assemble(partial(snapshot.read_chunk, node.id), touching, offset, end)
