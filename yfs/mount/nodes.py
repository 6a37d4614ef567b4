"""Cypress nodes as inodes.

The kernel may cache what it hears of the trunk, for no longer than our lease. It caches nothing of
a transaction's view, since one transaction can show in several places at once.
"""

import errno
import os
import stat
import time
from contextlib import suppress
from typing import Any, NamedTuple

from pyfuse3 import EntryAttributes, FUSEError

from yfs.cypress import mutations as m
from yfs.cypress.nodes import STATIC, Node, NodeType
from yfs.errors import (
    AlreadyExists,
    LockConflict,
    NoSuchTransaction,
    NotPermitted,
    PermissionDenied,
)
from yfs.ids import ROOT, TRUNK, format_id
from yfs.master import protocol as p
from yfs.master.openings import Opening
from yfs.mount import xattrs
from yfs.mount.cluster import Cluster, in_thread
from yfs.mount.context import Context
from yfs.mount.inodes import Caller, Entry, Handle, Inode, NewStat, Opened, derived_number
from yfs.mount.table_text import TableHandle, TextWriter
from yfs.tables import kinds

_TYPE_BITS = {
    NodeType.DIRECTORY: stat.S_IFDIR,
    NodeType.FILE: stat.S_IFREG,
    NodeType.TABLE: stat.S_IFREG,
    NodeType.DOCUMENT: stat.S_IFREG,
    NodeType.LINK: stat.S_IFLNK,
    NodeType.SYMLINK: stat.S_IFLNK,
    NodeType.SPECIAL: 0,
}
_BLOCK_BYTES = 128 << 10
_MAX_TIME_NS = (1 << 63) - 1


class View(NamedTuple):
    transaction: int = TRUNK
    anchor: int = ROOT
    """The directory whose `.txn` leads into it."""


def describe(number: int, node: Node) -> EntryAttributes:
    """Return a node's attributes, which the kernel may not cache."""
    attributes = EntryAttributes()
    attributes.st_ino = number
    attributes.st_mode = node.mode | _TYPE_BITS[node.type]
    attributes.st_nlink = node.links
    attributes.st_uid = node.uid
    attributes.st_gid = node.gid
    attributes.st_rdev = node.device
    attributes.st_size = node.size or len(node.target)
    attributes.st_blksize = _BLOCK_BYTES
    attributes.st_blocks = -(-node.filled_bytes // 512)
    attributes.st_atime_ns = node.accessed_ns
    attributes.st_mtime_ns = node.modified_ns
    attributes.st_ctime_ns = node.changed_ns
    attributes.attr_timeout = attributes.entry_timeout = 0
    return attributes


def set_size(attributes: EntryAttributes, size_bytes: int) -> None:
    attributes.st_size = size_bytes
    attributes.st_blocks = -(-size_bytes // 512)


class NodeInode(Inode):
    __slots__ = ("_cached_revision", "context", "node_id", "view")
    shows_data = True

    def __init__(self, context: Context, view: View, node_id: int, is_directory: bool) -> None:
        super().__init__(
            derived_number(view, node_id) if view.transaction else node_id, is_directory
        )
        self.context = context
        self.view = view
        self.node_id = node_id
        self._cached_revision = 0
        """The revision that the kernel's pages of this file came from."""

    @property
    def cluster(self) -> Cluster:
        return self.context.cluster

    @property
    def transaction(self) -> int:
        return self.view.transaction

    async def node(self) -> Node:
        return await self.cluster.node(self.transaction, self.node_id)

    async def attributes(self) -> EntryAttributes:
        try:
            return await self._describe(await self.node())
        except NoSuchTransaction:
            if not self.is_directory:
                raise
            # A shell that was inside needs this much to `cd ..` out again.
            return describe(self.number, Node(0, NodeType.DIRECTORY, mode=0o555, links=2))

    async def set_attributes(self, new: NewStat, handle: Handle | None) -> None:
        node = await self.node()
        changes: list[m.Mutation] = []
        if file := self.context.files.find(self.transaction, self.node_id):
            await file.send()  # Or it would land later, and undo this.
        if new.size is not None and node.type is NodeType.TABLE:
            await self._truncate_table(node, new.size, handle)
            return
        if new.size is not None:
            changes.append(m.Truncate(node.id, new.size, file.writer if file and handle else 0))
        if any(field is not None for field in new[1:]):
            times = (_storable(new.accessed_ns), _storable(new.modified_ns))
            changes.append(m.SetStat(node.id, new.mode, new.uid, new.gid, *times))
        if isinstance(handle, TableHandle):
            await handle.flush()
        await self.cluster.change(self.transaction, *changes or [m.SetStat(node.id)])

    async def lookup(self, name: bytes) -> Entry | None:
        node = await self.cluster.child(self.transaction, self.node_id, name)
        return await self._entry(name, node) if node else None

    async def names(self, after: bytes) -> tuple[list[bytes], bool]:
        known = None if after else self.cluster.cache.names(self.transaction, self.node_id)
        if known is not None and all(self._is_cached(name) for name in known[:1] + known[-1:]):
            return known, True
        try:
            listing = await self.cluster.ask(self.transaction, p.ListEntries(self.node_id, after))
        except NoSuchTransaction:
            return [], True
        return [name for name, _ in listing.entries], listing.is_last

    async def parent_number(self) -> int:
        node = self.cluster.cache.node(self.transaction, self.node_id)
        return self.sibling(node.parent or ROOT, True).number if node else self.number

    async def make(
        self, name: bytes, node_type: NodeType, mode: int, caller: Caller, **fields: Any
    ) -> Entry:
        node = await self._new_node(name, node_type, mode, caller, **fields)
        await self.cluster.change(self.transaction, m.Create(node))
        return await self._entry(name, await self.cluster.node(self.transaction, node.id))

    async def create(self, name: bytes, mode: int, flags: int, caller: Caller) -> Opened:
        node = await self._new_node(name, NodeType.FILE, mode, caller)
        inode = self.sibling(node.id, is_directory=False)
        opening = Opening(node.id, self.transaction, bool(flags & os.O_APPEND))
        try:
            await self.cluster.open_for_writing(opening, m.Create(node))
        except AlreadyExists:
            if flags & os.O_EXCL:
                raise
            # Another client got there first. This makes the kernel look again, and open that.
            raise FUSEError(errno.ESTALE) from None
        try:
            _, attributes = await self._entry(name, await inode.node())
        except BaseException:
            self.cluster.close_for_writing(opening)
            raise
        handle = inode._open_file(flags, time.time_ns())
        handle.opening = opening
        return inode, attributes, handle

    async def link(self, name: bytes, target: Inode) -> None:
        link = m.Link(self._in_this_view(target).node_id, self.node_id, name)
        await self.cluster.change(self.transaction, link)

    async def remove(self, name: bytes, is_directory: bool, is_scratch: bool) -> None:
        await self.cluster.change(
            self.transaction, m.Unlink(self.node_id, name, is_directory, is_scratch)
        )

    async def rename(self, name: bytes, parent: Inode, new_name: bytes, how: m.OnExisting) -> None:
        rename = m.Rename(self.node_id, name, self._in_this_view(parent).node_id, new_name, how)
        moved = await self.cluster.child(self.transaction, self.node_id, name)
        if moved and (file := self.context.files.find(self.transaction, moved.id)):
            await file.send()  # So that a crash cannot leave the new name on an empty file.
        await self.cluster.change(self.transaction, rename)

    async def read_link(self) -> bytes:
        node = await self.node()
        if node.type is NodeType.SYMLINK:
            return node.target
        view = b"/.txn/" + format_id(self.transaction).encode() if self.transaction else b""
        return self.context.mount_point + view + node.target

    async def open(self, flags: int) -> Handle:
        node, access = await self.node(), flags & os.O_ACCMODE
        if access != os.O_WRONLY:
            await self.cluster.open_for_reading(self.transaction, node)
        if access == os.O_RDONLY and not flags & os.O_TRUNC:
            return await self._open(node, flags, writer=0)
        if node.type is NodeType.DOCUMENT:
            raise NotPermitted(f"{node.label} is a document; `yfs set` changes it")
        # Writers of a dynamic table never disturb each other.
        is_append = bool(node.row_set or flags & (os.O_APPEND | os.O_TRUNC) == os.O_APPEND)
        opening = Opening(node.id, self.transaction, is_append)
        writer, file = time.time_ns(), self.context.files.find(self.transaction, node.id)
        is_held_alone = file and any(h.opening and not h.opening.is_append for h in file.handles)
        if file and is_held_alone and node.last_writer != self.cluster.connection.session():
            file.fail(LockConflict(f"{node.label} has been written elsewhere since it was opened"))
        await self.cluster.open_for_writing(opening, *await self._emptying(node, flags, writer))
        try:
            handle = await self._open(node, flags, writer)
        except BaseException:
            self.cluster.close_for_writing(opening)
            raise
        handle.opening = opening
        return handle

    async def open_directory(self) -> None:
        with suppress(NoSuchTransaction):
            await self.cluster.open_for_reading(self.transaction, await self.node())

    async def sync(self) -> None:
        if self.transaction:
            await self.context.settle(self.transaction)

    async def get_xattr(self, name: bytes) -> bytes | None:
        return await xattrs.get(self.context, self.transaction, self.node_id, name)

    async def list_xattrs(self) -> list[bytes]:
        return await xattrs.names(self.context, self.transaction, self.node_id)

    async def set_xattr(self, name: bytes, value: bytes | None) -> None:
        await xattrs.put(self.context, self.transaction, self.node_id, name, value)

    def sibling(self, node_id: int, is_directory: bool) -> "NodeInode":
        """Return the inode of another node in this view."""
        return NodeInode(self.context, self.view, node_id, is_directory)

    def _in_this_view(self, other: Inode) -> "NodeInode":
        if not isinstance(other, NodeInode) or other.view != self.view:
            raise FUSEError(errno.EXDEV)
        return other

    def _is_cached(self, name: bytes) -> bool:
        cache = self.cluster.cache
        child_id = cache.child_id(self.transaction, self.node_id, name)
        return bool(child_id and cache.node(self.transaction, child_id))

    async def _entry(self, name: bytes, node: Node) -> Entry:
        inode = self.sibling(node.id, node.type is NodeType.DIRECTORY)
        attributes = await inode._describe(node)
        cache = self.cluster.cache
        is_leased = not self.transaction and cache.child_id(TRUNK, self.node_id, name) == node.id
        if is_leased and self.context.kernel.may_cache_names:
            attributes.entry_timeout = cache.lease_left_s()
        return inode, attributes

    async def _describe(self, node: Node) -> EntryAttributes:
        if node.kind and await self.context.table_writers.await_releases(self.transaction, node.id):
            node = await self.node()
        attributes = describe(self.number, node)
        file = self.context.files.find(self.transaction, node.id)
        if node.kind and node.kind != STATIC:
            cypress = self.cluster.aside(self.transaction)
            with suppress(PermissionDenied):  # It can still be listed.
                summary = await in_thread(lambda: kinds.measure(cypress, node))
                set_size(attributes, summary.size_bytes)
                attributes.st_mtime_ns = max(node.modified_ns, 1000 * summary.version)
        elif file and (unsent := file.unsent()):
            set_size(attributes, max(node.size, *(writes.pieces[-1].end for writes in unsent)))
            attributes.st_mtime_ns = attributes.st_ctime_ns = unsent[-1].modified_ns
        elif not self.transaction and self.cluster.cache.node(TRUNK, node.id) == node:
            attributes.attr_timeout = self.cluster.cache.lease_left_s()
        return attributes

    async def _new_node(
        self, name: bytes, node_type: NodeType, mode: int, caller: Caller, **fields: Any
    ) -> Node:
        mode = mode if node_type is NodeType.SPECIAL else stat.S_IMODE(mode)
        node_id = await self.cluster.new_id()
        return Node(node_id, node_type, self.node_id, name, mode, caller.uid, caller.gid, **fields)

    async def _emptying(self, node: Node, flags: int, writer: int) -> list[m.Mutation]:
        """The kernel leaves O_TRUNC to us, and with it the clearing of setuid and setgid."""
        if not flags & os.O_TRUNC or node.type is not NodeType.FILE:
            return []
        if file := self.context.files.find(self.transaction, node.id):
            await file.send()
        mode = node.mode & ~(stat.S_ISUID | stat.S_ISGID)
        return [
            m.Truncate(node.id, 0, writer),
            *([m.SetStat(node.id, mode)] if mode != node.mode else []),
        ]

    async def _open(self, node: Node, flags: int, writer: int) -> Handle:
        if node.type is NodeType.TABLE:
            return await self._open_table(node, flags)
        handle = self._open_file(flags, writer)
        handle.keep_cache = node.revision == self._cached_revision
        # A write that fails would leave pages that match no revision.
        self._cached_revision = 0 if flags & os.O_ACCMODE else node.revision
        return handle

    def _open_file(self, flags: int, writer: int) -> Handle:
        is_append = bool(writer and flags & os.O_APPEND)
        handle = self.context.files.open(
            self.transaction, self.node_id, writer=writer, is_append=is_append
        )
        # The kernel would cache an append at the offset where it last saw the file end.
        handle.direct_io = is_append
        return handle

    async def _open_table(self, node: Node, flags: int) -> Handle:
        context, access = self.context, flags & os.O_ACCMODE
        await context.table_writers.await_releases(self.transaction, node.id)
        handle = TableHandle(
            context.table_writers,
            self.cluster.aside(self.transaction),
            node,
            bool(flags & os.O_APPEND),
            lambda: context.explaining(f"table {node.label}", node.id),
        )
        if access != os.O_RDONLY and flags & os.O_TRUNC:
            await handle.truncate()
        if access != os.O_WRONLY:
            await handle.start_reading()
        if access != os.O_RDONLY:
            context.table_writers.add(handle)
        return handle

    async def _truncate_table(self, node: Node, size: int, handle: Handle | None) -> None:
        if size:
            raise NotPermitted(f"{node.label} is a table, which can be cut only to nothing")
        if isinstance(handle, TableHandle):
            await handle.truncate()
        else:
            cypress = self.cluster.aside(self.transaction)
            await in_thread(lambda: TextWriter(cypress, node, replace=True).publish())


def _storable(time_ns: int | None) -> int | None:
    return None if time_ns is None else max(-_MAX_TIME_NS, min(time_ns, _MAX_TIME_NS))
