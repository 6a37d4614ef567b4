"""What the kernel can hold: inodes, and handles on them. Each refuses what it does not define.

An inode stands for a thing in a view, so a file inside a transaction shares no cached pages with
the same file outside it.
"""

import errno
from collections.abc import Hashable
from typing import NamedTuple

from pyfuse3 import EntryAttributes, FUSEError
from xxhash import xxh3_64_intdigest

from yfs.cypress.mutations import OnExisting
from yfs.cypress.nodes import NodeType
from yfs.disk import Bytes
from yfs.master.openings import Opening


class Caller(NamedTuple):
    uid: int
    gid: int


class NewStat(NamedTuple):
    """The fields of a `setattr`. None leaves one as it is."""

    size: int | None
    mode: int | None = None
    uid: int | None = None
    gid: int | None = None
    accessed_ns: int | None = None
    modified_ns: int | None = None


class Handle:
    direct_io = False
    keep_cache = False
    opening: Opening | None = None
    """Its claim to write, which ends once it has been released."""

    async def read(self, offset: int, size: int) -> Bytes:
        raise FUSEError(errno.EBADF)

    async def write(self, offset: int, data: bytes) -> None:
        raise FUSEError(errno.EBADF)

    async def flush(self) -> None:
        """A descriptor is being closed, perhaps not the last. An error here reaches `close`."""

    async def sync(self) -> None:
        await self.flush()

    async def release(self) -> None:
        """The last descriptor has gone. An error here reaches nobody."""


class Inode:
    # The kernel may hold a million of these.
    __slots__ = ("is_directory", "lookups", "number")

    def __init__(self, number: int, is_directory: bool) -> None:
        self.number = number
        self.is_directory = is_directory
        self.lookups = 0

    async def attributes(self) -> EntryAttributes:
        raise NotImplementedError

    async def set_attributes(self, new: NewStat, handle: Handle | None) -> None:
        raise FUSEError(errno.EPERM)

    async def lookup(self, name: bytes) -> "Entry | None":
        raise FUSEError(errno.ENOTDIR)

    async def names(self, after: bytes) -> tuple[list[bytes], bool]:
        """Return the next of a directory's names in order, and whether they are the last."""
        raise FUSEError(errno.ENOTDIR)

    async def parent_number(self) -> int:
        return self.number

    async def make(
        self, name: bytes, node_type: NodeType, mode: int, caller: Caller, **fields: object
    ) -> "Entry":
        raise FUSEError(errno.EPERM)

    async def create(self, name: bytes, mode: int, flags: int, caller: Caller) -> "Opened":
        raise FUSEError(errno.EPERM)

    async def link(self, name: bytes, target: "Inode") -> None:
        raise FUSEError(errno.EPERM)

    async def remove(self, name: bytes, is_directory: bool, is_scratch: bool) -> None:
        raise FUSEError(errno.EPERM)

    async def rename(self, name: bytes, parent: "Inode", new_name: bytes, how: OnExisting) -> None:
        raise FUSEError(errno.EPERM)

    async def read_link(self) -> bytes:
        raise FUSEError(errno.EINVAL)

    async def open(self, flags: int) -> Handle:
        raise FUSEError(errno.EPERM)

    async def open_directory(self) -> None:
        """Raise if it may not be listed."""

    async def sync(self) -> None:
        """`fsync` of a directory."""

    async def get_xattr(self, name: bytes) -> bytes | None:
        return None

    async def list_xattrs(self) -> list[bytes]:
        return []

    async def set_xattr(self, name: bytes, value: bytes | None) -> None:
        raise FUSEError(errno.ENOTSUP)


Entry = tuple[Inode, EntryAttributes]
Opened = tuple[Inode, EntryAttributes, Handle]


def derived_number(*identity: Hashable) -> int:
    """Return a steady inode number, above every node id, for what is not a node of the trunk."""
    return xxh3_64_intdigest(repr(identity).encode()) | 1 << 63


class InodeTable:
    """The inodes that the kernel holds, each for as many lookups as it has not forgotten."""

    def __init__(self) -> None:
        self.by_number: dict[int, Inode] = {}

    def __getitem__(self, number: int) -> Inode:
        return self.by_number[number]

    def remember(self, inode: Inode) -> Inode:
        inode = self.by_number.setdefault(inode.number, inode)
        inode.lookups += 1
        return inode

    def forget(self, number: int, lookups: int) -> None:
        if inode := self.by_number.get(number):
            inode.lookups -= lookups
            if inode.lookups <= 0:
                del self.by_number[number]
