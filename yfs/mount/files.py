"""Open files: writes wait in memory, and reads see them over what is committed.

A file's writes are sent when it is closed or synced, when a chunk's worth has gathered, or after a
second. One batch is in flight while the next fills, which bounds a file's memory; a total bound
covers many files. Each batch is one atomic change. If one fails its bytes are gone, so every
handle that was open for writing fails from then on, and no `close` reports a success it lacks.
"""

import logging
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import trio

from yfs.client.files import CHUNK_BYTES, Upload, assemble
from yfs.client.remote_medium import RemoteMedium
from yfs.cypress import mutations as m
from yfs.cypress.extents import Extent, inline, remains, touching
from yfs.disk import Bytes
from yfs.errors import SnapshotExpired, YfsError
from yfs.ids import TRUNK
from yfs.master import protocol as p
from yfs.mount.cluster import Cluster, in_thread
from yfs.mount.inodes import Handle

_MAX_UNSENT_BYTES = 128 << 20
_ROOM_BYTES = 32 << 20
_PIECE_OVERHEAD_BYTES = 256
_SET_IDS = stat.S_ISUID | stat.S_ISGID
_READ_RETRIES = 100
_SEND_AFTER_S = 1.0
_log = logging.getLogger(__name__)


@dataclass
class _Writes:
    """A batch of writes: ordered pieces that do not overlap."""

    is_append: bool
    pieces: list[Extent] = field(default_factory=list)
    cost_bytes: int = 0
    modified_ns: int = 0

    def add(self, offset: int, data: bytes) -> None:
        if self.is_append and self.pieces:
            offset = self.pieces[-1].end
        piece = inline(offset, data)
        if not self.pieces or self.pieces[-1].end <= offset:
            self.pieces.append(piece)
        else:
            covered = touching(self.pieces, offset, piece.end)
            pieces = [piece, *remains(self.pieces[covered], offset, piece.end)]
            self.pieces[covered] = sorted(pieces, key=lambda each: each.offset)
        self.cost_bytes += len(data) + _PIECE_OVERHEAD_BYTES
        self.modified_ns = time.time_ns()


class OpenFile:
    """What the handles on one file in one transaction share."""

    def __init__(self, files: "OpenFiles", transaction: int, node_id: int) -> None:
        self._files = files
        self._cluster = files.cluster
        self.transaction = transaction
        self.node_id = node_id
        self.handles: set[FileHandle] = set()
        self.writer = 0
        self._label = ""
        self._filling: _Writes | None = None
        self._sending: _Writes | None = None
        self._sent = trio.lowlevel.ParkingLot()

    def unsent(self) -> list[_Writes]:
        """Oldest first."""
        return [writes for writes in (self._sending, self._filling) if writes]

    async def write(self, handle: "FileHandle", offset: int, data: bytes, is_append: bool) -> None:
        """Shells ignore a failed close, so whatever can be known now must fail the write itself."""
        node = await self._cluster.node(self.transaction, self.node_id)
        self._label = self._label or node.label
        if is_append and node.mode & _SET_IDS:
            # The kernel clears these on other writes, but not on those that bypass its cache.
            await self._cluster.change(self.transaction, m.SetStat(node.id, node.mode & ~_SET_IDS))
        is_sure_to_fit = await self._files.take_room(node.account, len(data))
        while self._filling and self._filling.is_append != is_append:
            await self.send()
        handle.raise_failure()  # Only now: an earlier batch may have failed while we waited.
        writes = self._filling = self._filling or _Writes(is_append)
        writes.add(offset, data)
        self._files.unsent_bytes += len(data) + _PIECE_OVERHEAD_BYTES
        if not is_sure_to_fit:
            await self.send()
        elif self._files.unsent_bytes > _MAX_UNSENT_BYTES:
            await self._files.send_all()
        elif writes.cost_bytes >= CHUNK_BYTES:
            await self.send_in_background()

    async def read(self, start: int, stop: int) -> Bytes:
        for _ in range(_READ_RETRIES):
            with suppress(SnapshotExpired):  # It changed before its chunk was granted.
                return await self._read(start, stop)
        return await self._read(start, stop)

    async def _read(self, start: int, stop: int) -> Bytes:
        if any(writes.is_append for writes in self.unsent()):
            await self.send()  # Only the master knows where they will land.
        # Taken first: whatever is sent while we wait below is then in one place or the other.
        unsent = self.unsent()
        newer = [piece for w in unsent for piece in w.pieces[touching(w.pieces, start, stop)]]
        unsent_end = max((writes.pieces[-1].end for writes in unsent), default=0)
        size, extents = await self._committed(start, stop)
        stop = min(stop, max(size, unsent_end))
        if stop <= start:
            return b""
        read = partial(self._cluster.aside(self.transaction).read_chunk, self.node_id)
        is_remote = isinstance(self._cluster.connection.chunks.medium, RemoteMedium)
        if is_remote and any(extent.chunk for extent in extents):
            data = await in_thread(lambda: assemble(read, extents, start, stop))
        else:
            data = assemble(read, extents, start, stop)
        if newer:
            data = bytearray(data)
            for piece in (piece.clip(start, stop) for piece in newer):
                data[piece.offset - start : piece.end - start] = piece.data
        return data

    def fail(self, error: YfsError) -> None:
        """Drop what is unsent, and refuse more writes from the handles that are open now."""
        self._files.unsent_bytes -= self._filling.cost_bytes if self._filling else 0
        self._filling = None
        for handle in self.handles:
            handle.fail(error)

    async def send(self) -> None:
        """Return once every write made so far has been committed, or has failed."""
        if writes := await self._take_turn():
            await self._commit(writes)

    async def send_in_background(self) -> None:
        if writes := await self._take_turn():
            self._files.nursery.start_soon(self._commit, writes)

    async def _committed(self, start: int, stop: int) -> tuple[int, list[Extent]]:
        """Return the size, and the extents in a range, both of one revision."""
        while True:
            first = window = await self._cluster.window(self.transaction, self.node_id, start)
            extents = window.extents[touching(window.extents, start, stop)]
            while window.stop < min(stop, first.node.size) and window.node == first.node:
                position = window.stop
                window = await self._cluster.window(self.transaction, self.node_id, position)
                extents += window.extents[touching(window.extents, position, stop)]
            if window.node == first.node:
                return first.node.size, extents

    async def _take_turn(self) -> _Writes | None:
        wanted = self._filling
        while self._sending:
            await self._sent.park()
        if wanted is not self._filling:
            return None  # Another task has sent it.
        self._sending, self._filling = wanted, None
        return wanted

    async def _commit(self, writes: _Writes) -> None:
        def upload_and_attach() -> None:
            upload = Upload(self._cluster.leased(self.transaction))
            extents = upload.store_pieces(writes.pieces)
            upload.attach(
                m.Write(self.node_id, extents, writes.is_append, writes.modified_ns, self.writer)
            )

        try:
            await in_thread(upload_and_attach)
        except Exception as error:
            failure = error if isinstance(error, YfsError) else YfsError(repr(error))
            _log.warning(
                "a write to %s failed: %s", self._label, failure, exc_info=failure is not error
            )
            self.fail(failure)
            await self._cluster.spoil(self.transaction, self._label, failure)
        finally:
            self._files.unsent_bytes -= writes.cost_bytes
            self._sending = None
            self._sent.unpark_all()


class FileHandle(Handle):
    def __init__(self, files: "OpenFiles", file: OpenFile, is_writable: bool, is_append: bool):
        self._files = files
        self._file = file
        self._is_writable = is_writable
        self._is_append = is_append
        self.failure: YfsError | None = None

    def fail(self, error: YfsError) -> None:
        if self._is_writable:
            self.failure = error

    async def read(self, offset: int, size: int) -> Bytes:
        return await self._file.read(offset, offset + size)

    async def write(self, offset: int, data: bytes) -> None:
        await self._file.write(self, offset, data, self._is_append)
        self.raise_failure()

    async def flush(self) -> None:
        if self._is_writable:
            await self.sync()

    async def sync(self) -> None:
        await self._file.send()
        self.raise_failure()

    async def release(self) -> None:
        try:
            if self._is_writable:
                await self._file.send()  # Pages of a shared mapping can follow the last flush.
        finally:
            self._files.close(self._file, self)

    def raise_failure(self) -> None:
        if self.failure:
            raise self.failure.with_traceback(None)


class OpenFiles:
    def __init__(self, cluster: Cluster, nursery: trio.Nursery) -> None:
        self.cluster = cluster
        self.nursery = nursery
        self.unsent_bytes = 0
        self._open: dict[tuple[int, int], OpenFile] = {}
        self._room_bytes: dict[str, int] = {}
        """By account: what can be written before the master must be asked again."""

    def find(self, transaction: int, node_id: int) -> OpenFile | None:
        return self._open.get((transaction, node_id))

    def open(self, transaction: int, node_id: int, *, writer: int, is_append: bool) -> FileHandle:
        """`writer` tells this opening from others, and is 0 if it only reads."""
        if not (file := self.find(transaction, node_id)):
            file = self._open[transaction, node_id] = OpenFile(self, transaction, node_id)
            self.cluster.connection.hold("open_nodes", node_id)
        file.writer = writer or file.writer
        handle = FileHandle(self, file, bool(writer), is_append)
        file.handles.add(handle)
        return handle

    def close(self, file: OpenFile, handle: FileHandle) -> None:
        file.handles.remove(handle)
        if not file.handles:
            del self._open[file.transaction, file.node_id]
            self.cluster.connection.release("open_nodes", file.node_id)

    def in_transaction(self, transaction: int) -> Iterator[OpenFile]:
        return (file for file in list(self._open.values()) if file.transaction == transaction)

    async def take_room(self, account: str, size_bytes: int) -> bool:
        """Is there ample room for this write? If not, it must be sent before it is accepted."""
        if (room_bytes := self._room_bytes.get(account, 0)) < size_bytes:
            margin = p.HasRoom(account, self.unsent_bytes + _ROOM_BYTES)
            room_bytes = _ROOM_BYTES if await self.cluster.ask(TRUNK, margin) else 0
        self._room_bytes[account] = room_bytes - size_bytes
        return room_bytes >= size_bytes

    async def send_all(self) -> None:
        async with trio.open_nursery() as nursery:
            for file in self._open.values():
                if file.unsent():
                    nursery.start_soon(file.send)

    async def keep_sending(self) -> None:
        while True:
            await trio.sleep(_SEND_AFTER_S)
            self._room_bytes.clear()  # Others write too.
            await self.send_all()
