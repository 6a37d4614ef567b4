"""`.txn`: transactions as directories.

    mkdir d/.txn/NAME          begins one; that directory is `d` as the transaction sees it
    echo NAME > d/.txn/commit  commits it, with all that has been written to files still open
    rmdir d/.txn/NAME          aborts it

The master keeps the names, so every mount sees them, but only the mount that began a transaction
keeps it alive. `d/.txn/ID` leads into any open transaction by its id, and is not listed.
"""

import errno
import os
from contextlib import suppress
from typing import Any

from cachetools import LRUCache
from pyfuse3 import FUSEError

from yfs.cypress.nodes import NodeType, quote
from yfs.errors import InvalidRequest, NoSuchNode, NoSuchTransaction, NotFound
from yfs.ids import parse_id
from yfs.master import protocol as p
from yfs.mount.cluster import in_thread
from yfs.mount.inodes import Caller, Entry, Handle, NewStat
from yfs.mount.nodes import NodeInode, View
from yfs.mount.unlisted import Unlisted

NAME = b".txn"
_COMMIT = b"commit"


class TransactionsDirectory(Unlisted):
    def __init__(self, owner: NodeInode) -> None:
        super().__init__(owner, NAME)
        self._ids: LRUCache[bytes, int] = LRUCache(64)

    async def lookup(self, name: bytes) -> Entry | None:
        if name == _COMMIT:
            commit = CommitFile(self)
            return commit, await commit.attributes()
        with suppress(NotFound, NoSuchNode, NoSuchTransaction):
            return await self._enter(await self.find(name))
        return None

    async def names(self, after: bytes) -> tuple[list[bytes], bool]:
        return sorted(await self._named()), True

    async def make(
        self, name: bytes, node_type: NodeType, mode: int, caller: Caller, **fields: Any
    ) -> Entry:
        if node_type is not NodeType.DIRECTORY:
            raise FUSEError(errno.EPERM)
        cypress = self.cluster.aside(self.owner.transaction)
        title = (NAME + b"/" + name).decode(errors="backslashreplace")
        begun = await in_thread(
            lambda: cypress.begin(title=title, directory=self.owner.node_id, name=name)
        )
        cypress.connection.hold("transactions", begun.id)
        return await self._enter(begun.id)

    async def remove(self, name: bytes, is_directory: bool, is_scratch: bool) -> None:
        if not is_directory:
            raise FUSEError(errno.EPERM)
        await self.end(await self.find(name), commit=False)

    async def end(self, transaction: int, *, commit: bool) -> None:
        if commit:
            await self.context.settle(transaction)
        await self.cluster.ask(self.owner.transaction, p.End(transaction, commit))
        self.cluster.connection.release("transactions", transaction)

    async def find(self, name: bytes) -> int:
        transaction = self._ids.get(name)
        if transaction and self.cluster.cache.is_open(transaction):
            return transaction
        transaction = (await self._named()).get(name)
        with suppress(InvalidRequest):
            transaction = transaction or parse_id(os.fsdecode(name))
        if not transaction:
            raise NotFound(f"there is no open transaction named {quote(name)} here")
        self._ids[name] = transaction
        return transaction

    async def _named(self) -> dict[bytes, int]:
        request = p.ListTransactions(self.owner.node_id)
        return {
            each.name: each.id for each in await self.cluster.ask(self.owner.transaction, request)
        }

    async def _enter(self, transaction: int) -> Entry:
        directory = self.owner.node_id
        root = NodeInode(self.context, View(transaction, directory), directory, is_directory=True)
        await root.node()
        return root, await root.attributes()


class CommitFile(Unlisted):
    def __init__(self, directory: TransactionsDirectory) -> None:
        super().__init__(directory.owner, NAME, _COMMIT)
        self._directory = directory

    async def set_attributes(self, new: NewStat, handle: Handle | None) -> None:
        """Truncating it is part of `>`, and there is nothing to cut."""

    async def open(self, flags: int) -> Handle:
        return _CommitHandle(self._directory)


class _CommitHandle(Handle):
    direct_io = True

    def __init__(self, directory: TransactionsDirectory) -> None:
        self._directory = directory

    async def read(self, offset: int, size: int) -> bytes:
        return b""

    async def write(self, offset: int, data: bytes) -> None:
        directory = self._directory
        for name in data.splitlines():
            if name:
                with directory.context.explaining(f"commit {quote(name)}", directory.owner.node_id):
                    await directory.end(await directory.find(name), commit=True)
