"""Python file objects over files in Cypress.

A reader has one snapshot. A writer's bytes appear all at once when it is closed, or never if its
`with` block raises.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

from yfs.client.cypress import Cypress
from yfs.client.files import Upload, read_blocks
from yfs.cypress import mutations as m
from yfs.cypress.extents import Extent
from yfs.cypress.nodes import Node
from yfs.disk import Bytes
from yfs.errors import AlreadyExists

Plan = Callable[[], tuple[list[m.Mutation], int]]
"""Returns the mutations that make a file ready to be appended to, and its id."""

_BLOCK_BYTES = 256 << 10


class _Reader(io.RawIOBase):
    def __init__(self, snapshot: Cypress, node: Node, on_close: Callable[[], None]) -> None:
        self._snapshot = snapshot
        self._node = node
        self._on_close = on_close
        self._position = 0
        self._blocks: Iterator[Bytes] | None = None
        self._block = memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._node.size)[whence]
        if position < 0:
            raise ValueError(f"cannot seek to {position}")
        if position != self._position:
            self._position, self._blocks, self._block = position, None, memoryview(b"")
        return position

    def readinto(self, buffer: Any) -> int:
        if not self._block:
            blocks = self._blocks or read_blocks(
                self._snapshot, self._node, self._position, _BLOCK_BYTES
            )
            self._blocks = None  # Once it has raised, a generator would pass for the file's end.
            self._block, self._blocks = memoryview(next(blocks, b"")), blocks
        count = min(len(buffer), len(self._block))
        buffer[:count], self._block = self._block[:count], self._block[count:]
        self._position += count
        return count

    def close(self) -> None:
        self._on_close()
        super().close()


class _Writer(io.BufferedIOBase):
    def __init__(self, cypress: Cypress, plan: Plan) -> None:
        self._upload = Upload(cypress)
        self._plan = plan
        self._position = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, data: Any) -> int:
        if self.closed:
            raise ValueError("write to a closed file")
        view = memoryview(data).cast("B")
        try:
            self._upload.write(view)
        except BaseException:
            self.discard()
            raise
        self._position += len(view)
        return len(view)

    def close(self) -> None:
        if not self.closed:
            try:
                self._publish(self._upload.finish())
            finally:
                self.discard()

    def discard(self) -> None:
        super().close()
        self._upload.abandon()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.discard() if kind else self.close()

    def _publish(self, extents: list[Extent]) -> None:
        while True:
            first, node_id = self._plan()
            with suppress(AlreadyExists):  # Someone else has just made it, so plan again.
                return self._upload.attach(*first, m.Write(node_id, extents, append=True))


class _TextWriter(io.TextIOWrapper):
    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        assert isinstance(self.buffer, _Writer)
        self.buffer.discard() if kind else self.close()


def reader(
    snapshot: Cypress, node: Node, on_close: Callable[[], None], encoding: str | None
) -> IO[Any]:
    binary = io.BufferedReader(_Reader(snapshot, node, on_close), _BLOCK_BYTES)
    return io.TextIOWrapper(binary, encoding) if encoding else binary


def writer(cypress: Cypress, plan: Plan, encoding: str | None) -> IO[Any]:
    binary: Any = _Writer(cypress, plan)
    file: IO[Any] = _TextWriter(binary, encoding) if encoding else binary
    return file
