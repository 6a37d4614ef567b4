"""What all the inodes of one mount share."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import trio
from cachetools import LRUCache

from yfs.client.connection import Connection
from yfs.errors import YfsError
from yfs.ids import ROOT
from yfs.master import protocol as p
from yfs.master.leases import EVERYTHING
from yfs.mount.cluster import Cluster
from yfs.mount.files import OpenFiles
from yfs.mount.inodes import Handle, InodeTable
from yfs.mount.kernel import Kernel
from yfs.mount.table_text import TableWriters

_log = logging.getLogger(__name__)


class Context:
    def __init__(
        self, connection: Connection, mount_point: bytes, kernel: Kernel, nursery: trio.Nursery
    ) -> None:
        self.mount_point = mount_point
        self.kernel = kernel
        self.inodes = InodeTable()
        self.cluster = Cluster(connection, self._forget)
        self.files = OpenFiles(self.cluster, nursery)
        self.table_writers = TableWriters(self.cluster)
        self.imports: dict[Handle, int] = {}
        """The files being written in `.tables`, each with its transaction."""
        self.last_errors: LRUCache[int, str] = LRUCache(1024)
        """By node: what `user.yfs.error` shows."""

    @contextmanager
    def explaining(self, what: str, *node_ids: int) -> Iterator[None]:
        """A system call fails with only a number, so keep the reason where a user can find it."""
        try:
            yield
        except YfsError as error:
            message = f"{what}: {error}"
            _log.warning("%s", message)
            error.add_note(what)  # Which also says that it has been logged.
            self.last_errors.update(dict.fromkeys((*node_ids, ROOT), message))
            raise

    async def settle(self, transaction: int) -> None:
        """Send all that has been written in a transaction, or else word that some was lost."""
        await self.table_writers.settle(transaction)
        for handle in [each for each, its in self.imports.items() if its == transaction]:
            await handle.flush()
        for file in self.files.in_transaction(transaction):
            await file.send()
        if reason := self.cluster.spoiled.get(transaction):
            await self.cluster.ask(transaction, p.Spoil(reason))

    def _forget(self, ids: list[int]) -> None:
        """Only the trunk is cached in the kernel, where an inode's number is its node's id."""
        known = self.inodes.by_number
        are_names_stale = False
        for number in known if EVERYTHING in ids else ids:
            if inode := known.get(number):
                is_forgotten = self.kernel.forget_attributes(number)
                are_names_stale |= inode.is_directory or not is_forgotten
        if are_names_stale and len(known) > 1:
            self.kernel.forget_names()
