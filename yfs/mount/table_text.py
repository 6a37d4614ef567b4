"""A table as a text file: each reader gets one snapshot, and each writer adds whole rows.

`cmd > t` reaches us as open(O_TRUNC), flush, writes, flush, release, with a further flush from each
child process, and with rows split between writes. Shells ignore a failed close. So a row is checked
in the `write` that completes it, and whole rows are published at each flush: the first replace the
table, the rest are appended. An unterminated last line and a bare truncation wait for release.

Arrow is imported when a table is first opened, so a mount of plain files never pays for it.
"""

import errno
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from itertools import takewhile

import trio
from pyfuse3 import FUSEError

from yfs.client.cypress import Cypress
from yfs.cypress.nodes import Node
from yfs.disk import Bytes
from yfs.errors import NotPermitted, YfsError
from yfs.master import protocol as p
from yfs.mount.cluster import Cluster, in_thread
from yfs.mount.inodes import Handle
from yfs.tables.kinds import Writer, kind_of

_SKIP_AHEAD_BYTES = 16 << 20


class TextReader:
    def __init__(self, cypress: Cypress, node_id: int) -> None:
        with ExitStack() as stack:
            snapshot = stack.enter_context(cypress.snapshot())
            node = snapshot.ask(p.GetNode(node_id))
            self._rows = stack.enter_context(kind_of(node).open(snapshot, node))
            self.close = stack.pop_all().close
        self._blocks: Iterator[memoryview] | None = None
        self._block = memoryview(b"")
        self._block_start = 0

    def cached(self, start: int, stop: int) -> Bytes | None:
        stop = min(stop, self._rows.summary.size_bytes)
        if start >= stop:
            return b""
        if self._block_start <= start and stop <= self._block_start + len(self._block):
            return self._block[start - self._block_start : stop - self._block_start]
        return None

    def read(self, start: int, stop: int) -> Bytes:
        from yfs.tables.formats.text import render

        stop = min(stop, self._rows.summary.size_bytes)
        block_stop = self._block_start + len(self._block)
        if not self._blocks or not self._block_start <= start <= block_stop + _SKIP_AHEAD_BYTES:
            self._block_start, batches = self._rows.seek(start)
            self._block, self._blocks = memoryview(b""), map(render, batches)
        # Until this ends well, the stream cannot be trusted to be where we think it is.
        blocks, self._blocks = self._blocks, None
        parts = []
        while True:
            skip = max(0, start - self._block_start)
            parts.append(self._block[skip : stop - self._block_start])
            if stop <= self._block_start + len(self._block):
                self._blocks = blocks
                return b"".join(parts)
            block = next(blocks, None)
            if block is None:
                raise YfsError("the table's text is shorter than its recorded size")
            self._block_start += len(self._block)
            self._block = block


class TextWriter:
    def __init__(self, cypress: Cypress, node: Node, *, replace: bool) -> None:
        from yfs.tables.formats.text import TextParser
        from yfs.tables.schema import parse_schema

        self._writer: Writer = kind_of(node).writer(cypress, node, replace=replace)
        self._parser = TextParser(parse_schema(node.schema))
        self.must_truncate = replace
        self.has_rows = False

    def feed(self, data: bytes | None) -> None:
        """None means that the text has ended."""
        batch = self._parser.finish() if data is None else self._parser.feed(data)
        self._writer.add(batch)
        self.has_rows |= batch.num_rows > 0

    def publish(self) -> None:
        self._writer.publish()
        self.must_truncate = self.has_rows = False

    def abandon(self) -> None:
        self._writer.abandon()
        self.must_truncate = self.has_rows = False


class TableHandle(Handle):
    direct_io = True  # The kernel would mix pages of different snapshots.

    def __init__(
        self,
        writers: "TableWriters",
        cypress: Cypress,
        node: Node,
        is_append: bool,
        explaining: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._writers = writers
        self._cypress = cypress
        self._node = node
        self._is_append = is_append
        self._explaining = explaining
        self._turn = trio.Lock()
        self._reader: TextReader | None = None
        self._writer: TextWriter | None = None
        self._position = 0
        self._failure: YfsError | None = None
        self.key = cypress.scope.transaction, node.id
        self.released: trio.Event | None = None

    async def start_reading(self) -> None:
        self._reader = await in_thread(lambda: TextReader(self._cypress, self._node.id))

    async def truncate(self) -> None:
        def restart() -> None:
            if self._writer:
                self._writer.abandon()
            self._writer = TextWriter(self._cypress, self._node, replace=True)

        await self._step(restart, is_reported=True)
        self._position = 0

    async def read(self, offset: int, size: int) -> Bytes:
        if not (reader := self._reader):
            raise FUSEError(errno.EBADF)
        if not self._turn.locked() and (data := reader.cached(offset, offset + size)) is not None:
            return data
        async with self._turn:
            return await in_thread(lambda: reader.read(offset, offset + size))

    async def write(self, offset: int, data: bytes) -> None:
        def feed() -> None:
            if not self._is_append and offset != self._position:
                raise NotPermitted("a table is written from start to end; use > or >>")
            self._writer = self._writer or self._start_adding()
            self._position += len(data)
            self._writer.feed(data)

        await self._step(feed, is_reported=True)

    async def flush(self) -> None:
        if self._failure:
            raise self._failure.with_traceback(None)
        if self._writer and self._writer.has_rows:
            await self._publish()

    async def release(self) -> None:
        self.released = trio.Event()
        try:
            if (writer := self._writer) and not self._failure:
                await self._step(lambda: writer.feed(None))
                if writer.has_rows or writer.must_truncate:
                    await self._publish()
        finally:
            self._writers.remove(self)
            self.released.set()
            if self._reader:
                self._reader.close()

    async def land_bare_truncation(self) -> None:
        if self._writer and self._writer.must_truncate and not self._writer.has_rows:
            await self._step(self._writer.publish)

    def _start_adding(self) -> TextWriter:
        if not self._is_append and kind_of(self._node).measure(self._cypress, self._node).row_count:
            raise NotPermitted("a table cannot be edited in place; use > or >>")
        return TextWriter(self._cypress, self._node, replace=False)

    async def _publish(self) -> None:
        # A truncation that was asked for first must not land later, and take these rows with it.
        for earlier in self._writers.opened_before(self):
            await earlier.land_bare_truncation()
        assert self._writer
        await self._step(self._writer.publish)

    async def _step(self, work: Callable[[], None], *, is_reported: bool = False) -> None:
        """Run one step of writing. If it fails, nothing more is published from this handle.

        Only some failures are sure to be reported to the program: those of `close` are not.
        """
        async with self._turn:
            if self._failure:
                raise self._failure.with_traceback(None)
            try:
                with self._explaining():
                    await in_thread(work)
            except YfsError as error:
                self._failure = error
                if self._writer:
                    await in_thread(self._writer.abandon)
                if not is_reported:
                    await self._writers.cluster.spoil(
                        self._cypress.scope.transaction, self._node.label, error
                    )
                raise


class TableWriters:
    """The handles that are open for writing, so that others can wait for what they left."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._handles: list[TableHandle] = []

    def add(self, handle: TableHandle) -> None:
        self._handles.append(handle)

    def remove(self, handle: TableHandle) -> None:
        if handle in self._handles:
            self._handles.remove(handle)

    def opened_before(self, handle: TableHandle) -> list[TableHandle]:
        earlier = takewhile(lambda each: each is not handle, self._handles)
        return [each for each in earlier if each.key == handle.key]

    async def await_releases(self, transaction: int, node_id: int | None = None) -> bool:
        """Wait for the closed handles of a table, or of all, to publish. Were there any?"""
        keys = (transaction, node_id)
        releases = [h.released for h in self._handles if keys in (h.key, (h.key[0], None))]
        begun = [release for release in releases if release is not None]
        for release in begun:
            await release.wait()
        return bool(begun)

    async def settle(self, transaction: int) -> None:
        handles = [each for each in self._handles if each.key[0] == transaction]
        await self.await_releases(transaction)
        for handle in handles:
            with suppress(YfsError):  # Its writer was told, or else the master was.
                await handle.flush()
                await handle.land_bare_truncation()
