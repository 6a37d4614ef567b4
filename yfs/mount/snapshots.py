"""`.snap`: `mkdir d/.snap/NAME` makes a read-only snapshot of `d`, and `rmdir` removes it whole."""

import errno
from typing import Any

from pyfuse3 import FUSEError

from yfs.api.copying import take_snapshot
from yfs.cypress.nodes import SNAPSHOTS, NodeType
from yfs.mount.cluster import in_thread
from yfs.mount.inodes import Caller, Entry
from yfs.mount.nodes import NodeInode
from yfs.mount.unlisted import Unlisted


class SnapshotsDirectory(Unlisted):
    def __init__(self, owner: NodeInode) -> None:
        super().__init__(owner, SNAPSHOTS)

    async def lookup(self, name: bytes) -> Entry | None:
        place = await self._place()
        entry = await place.lookup(name) if place else None
        if entry:
            entry[1].entry_timeout = 0  # A recall would name `place`, which the kernel lacks.
        return entry

    async def open_directory(self) -> None:
        await self.owner.open_directory()

    async def names(self, after: bytes) -> tuple[list[bytes], bool]:
        place = await self._place()
        return await place.names(after) if place else ([], True)

    async def make(
        self, name: bytes, node_type: NodeType, mode: int, caller: Caller, **fields: Any
    ) -> Entry:
        if node_type is not NodeType.DIRECTORY:
            raise FUSEError(errno.EPERM)
        await self.context.files.send_all()
        await self.context.table_writers.await_releases(self.owner.transaction)
        cypress = self.cluster.aside(self.owner.transaction)
        with self.context.explaining("snapshot", self.owner.node_id):
            await in_thread(lambda: take_snapshot(cypress, self.owner.node_id, name))
        if entry := await self.lookup(name):
            return entry
        raise FUSEError(errno.ESTALE)

    async def remove(self, name: bytes, is_directory: bool, is_scratch: bool) -> None:
        if not (place := await self._place()):
            raise FUSEError(errno.ENOENT)
        await place.remove(name, is_directory, is_scratch)

    async def _place(self) -> NodeInode | None:
        place = (await self.owner.node()).snapshots
        return self.owner.sibling(place, is_directory=True) if place else None
