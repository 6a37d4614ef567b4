"""Receives the kernel's requests, and turns errors into numbers.

Any exception but `FUSEError` would end the mount, so every handler is wrapped. Every wait inside
one has a deadline, because pyfuse3 cannot interrupt a request, not even for SIGKILL.
"""

import errno
import functools
import logging
import stat
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, ParamSpec, TypeVar

import pyfuse3
from pyfuse3 import EntryAttributes, FileInfo, FUSEError, RequestContext

from yfs import errors
from yfs.cypress.mutations import OnExisting
from yfs.cypress.nodes import MAX_NAME_BYTES, SNAPSHOTS, NodeType
from yfs.ids import TRUNK
from yfs.master import protocol as p
from yfs.mount import conversions, transactions
from yfs.mount.context import Context
from yfs.mount.inodes import Caller, Entry, Handle, Inode, NewStat
from yfs.mount.nodes import NodeInode
from yfs.mount.scratch import ScratchNames
from yfs.mount.snapshots import SnapshotsDirectory

P = ParamSpec("P")
T = TypeVar("T")

_ERRNOS: dict[type, int] = {
    errors.NameTooLong: errno.ENAMETOOLONG,
    errors.TooLarge: errno.EFBIG,
    errors.InvalidRequest: errno.EINVAL,
    # On ESTALE the kernel looks the path up again, which hides a rename by another client.
    errors.NoSuchNode: errno.ESTALE,
    errors.NoSuchTransaction: errno.ESTALE,
    errors.SnapshotExpired: errno.ESTALE,
    errors.NoSuchAttribute: errno.ENODATA,
    errors.NotFound: errno.ENOENT,
    errors.AlreadyExists: errno.EEXIST,
    errors.NotADirectory: errno.ENOTDIR,
    errors.IsADirectory: errno.EISDIR,
    errors.NotEmpty: errno.ENOTEMPTY,
    errors.ReadOnly: errno.EROFS,
    errors.PermissionDenied: errno.EACCES,
    errors.QuotaExceeded: errno.EDQUOT,
    errors.NotPermitted: errno.EPERM,
    errors.Spoiled: errno.ECANCELED,
    errors.LockConflict: errno.EBUSY,
    errors.Unauthenticated: errno.EACCES,
    errors.NoSpace: errno.ENOSPC,
    errors.YfsError: errno.EIO,
}
_SPEAK_FOR_THEMSELVES = {
    *(errno.ENOENT, errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENOTEMPTY, errno.ENODATA),
    *(errno.ESTALE, errno.ENAMETOOLONG),
}
_RENAME_FLAGS = {
    0: OnExisting.REPLACE,
    pyfuse3.RENAME_NOREPLACE: OnExisting.REFUSE,
    pyfuse3.RENAME_EXCHANGE: OnExisting.EXCHANGE,
}
_STATFS_BLOCK_BYTES = 4096
_log = logging.getLogger(__name__)


def _handler(method: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    @functools.wraps(method)
    async def handle(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await method(*args, **kwargs)
        except FUSEError:
            raise
        except errors.YfsError as error:
            number = next(_ERRNOS[kind] for kind in type(error).__mro__ if kind in _ERRNOS)
            if number not in _SPEAK_FOR_THEMSELVES and not hasattr(error, "__notes__"):
                _log.warning("%s: %s", method.__name__, error)
            raise FUSEError(number) from None
        except Exception as error:
            _log.exception("%s failed", method.__name__)
            is_full = isinstance(error, OSError) and error.errno == errno.ENOSPC
            raise FUSEError(errno.ENOSPC if is_full else errno.EIO) from None

    return handle


@dataclass
class _Listing:
    """An open directory. An offset is an index into its names, which only grow."""

    directory: Inode
    pid: int
    names: list[bytes] = field(default_factory=list)
    is_complete: bool = False


class Operations(pyfuse3.Operations):
    supports_dot_lookup = False

    def __init__(self, context: Context, root: NodeInode) -> None:
        self._context = context
        self._inodes = context.inodes
        self._inodes.remember(root)
        self._numbers = count(1)
        self._handles: dict[int, Handle] = {}
        self._listings: dict[int, _Listing] = {}
        self._scratch = ScratchNames()
        self.conversions = conversions.Conversions()

    @_handler
    async def lookup(self, parent_inode: int, name: bytes, ctx: RequestContext) -> EntryAttributes:
        parent = self._inodes[parent_inode]
        if name.startswith(b".") and (unlisted := self._unlisted(parent, name)):
            return self._remember((unlisted, await unlisted.attributes()))
        if entry := await parent.lookup(name):
            return self._remember(entry)
        raise FUSEError(errno.ENOENT)

    async def forget(self, inode_list: Sequence[tuple[int, int]]) -> None:
        for number, lookups in inode_list:
            self._inodes.forget(number, lookups)

    @_handler
    async def getattr(self, inode: int, ctx: RequestContext) -> EntryAttributes:
        return await self._inodes[inode].attributes()

    @_handler
    async def setattr(
        self,
        inode: int,
        attr: EntryAttributes,
        fields: pyfuse3.SetattrFields,
        fh: int | None,
        ctx: RequestContext,
    ) -> EntryAttributes:
        new = NewStat(
            attr.st_size if fields.update_size else None,
            attr.st_mode if fields.update_mode else None,
            attr.st_uid if fields.update_uid else None,
            attr.st_gid if fields.update_gid else None,
            attr.st_atime_ns if fields.update_atime else None,
            attr.st_mtime_ns if fields.update_mtime else None,
        )
        await self._inodes[inode].set_attributes(new, self._handles.get(fh or 0))
        return await self._inodes[inode].attributes()

    @_handler
    async def readlink(self, inode: int, ctx: RequestContext) -> bytes:
        return await self._inodes[inode].read_link()

    @_handler
    async def mknod(
        self, parent_inode: int, name: bytes, mode: int, rdev: int, ctx: RequestContext
    ) -> EntryAttributes:
        node_type = NodeType.FILE if stat.S_ISREG(mode) else NodeType.SPECIAL
        return await self._make(parent_inode, name, node_type, mode, ctx, device=rdev)

    @_handler
    async def mkdir(
        self, parent_inode: int, name: bytes, mode: int, ctx: RequestContext
    ) -> EntryAttributes:
        return await self._make(parent_inode, name, NodeType.DIRECTORY, mode, ctx)

    @_handler
    async def symlink(
        self, parent_inode: int, name: bytes, target: bytes, ctx: RequestContext
    ) -> EntryAttributes:
        return await self._make(parent_inode, name, NodeType.SYMLINK, 0o777, ctx, target=target)

    @_handler
    async def link(
        self, inode: int, new_parent_inode: int, new_name: bytes, ctx: RequestContext
    ) -> EntryAttributes:
        target = self._inodes[inode]
        await self._inodes[new_parent_inode].link(new_name, target)
        return self._remember((target, await target.attributes()))

    @_handler
    async def unlink(self, parent_inode: int, name: bytes, ctx: RequestContext) -> None:
        await self._remove(parent_inode, name, ctx, is_directory=False)

    @_handler
    async def rmdir(self, parent_inode: int, name: bytes, ctx: RequestContext) -> None:
        await self._remove(parent_inode, name, ctx, is_directory=True)

    @_handler
    async def rename(
        self,
        parent_inode_old: int,
        name_old: bytes,
        parent_inode_new: int,
        name_new: bytes,
        flags: int,
        ctx: RequestContext,
    ) -> None:
        if flags not in _RENAME_FLAGS:
            raise FUSEError(errno.EINVAL)
        old_parent, new_parent = self._inodes[parent_inode_old], self._inodes[parent_inode_new]
        await old_parent.rename(name_old, new_parent, name_new, _RENAME_FLAGS[flags])

    @_handler
    async def create(
        self, parent_inode: int, name: bytes, mode: int, flags: int, ctx: RequestContext
    ) -> tuple[FileInfo, EntryAttributes]:
        parent, caller = self._inodes[parent_inode], Caller(ctx.uid, ctx.gid)
        inode, attributes, handle = await parent.create(name, mode, flags, caller)
        self._scratch.note_made(ctx.pid, parent_inode, name)
        return self._hold(handle), self._remember((inode, attributes))

    @_handler
    async def open(self, inode: int, flags: int, ctx: RequestContext) -> FileInfo:
        return self._hold(await self._inodes[inode].open(flags))

    @_handler
    async def read(self, fh: int, off: int, size: int) -> bytes:
        return await self._handles[fh].read(off, size)  # type: ignore[return-value]  # Any buffer.

    @_handler
    async def write(self, fh: int, off: int, buf: bytes) -> int:
        await self._handles[fh].write(off, buf)
        return len(buf)

    @_handler
    async def flush(self, fh: int) -> None:
        await self._handles[fh].flush()

    @_handler
    async def fsync(self, fh: int, datasync: bool) -> None:
        await self._handles[fh].sync()

    @_handler
    async def release(self, fh: int) -> None:
        handle = self._handles.pop(fh)
        try:
            await handle.release()
        finally:
            if handle.opening:
                self._context.cluster.close_for_writing(handle.opening)

    @_handler
    async def opendir(self, inode: int, ctx: RequestContext) -> int:
        await self._inodes[inode].open_directory()
        number = next(self._numbers)
        self._listings[number] = _Listing(self._inodes[inode], ctx.pid)
        return number

    @_handler
    async def readdir(self, fh: int, start_id: int, token: pyfuse3.ReaddirToken) -> None:
        if start_id == 0:
            opened = self._listings[fh]
            self._listings[fh] = _Listing(opened.directory, opened.pid, [b".", b".."])
            self._scratch.note_listed(opened.pid, opened.directory.number)
        listing = self._listings[fh]
        directory, names = listing.directory, listing.names
        for index in count(start_id):
            while index >= len(names):
                if listing.is_complete:
                    return
                more, listing.is_complete = await directory.names(names[-1] if names[2:] else b"")
                names += more
            if index < 2:
                attributes = EntryAttributes()
                attributes.st_ino = await directory.parent_number() if index else directory.number
                attributes.st_mode = stat.S_IFDIR
                entry = None
            elif entry := await directory.lookup(names[index]):
                attributes = entry[1]
            else:
                continue  # It has gone since.
            if not pyfuse3.readdir_reply(token, names[index], attributes, index + 1):
                return
            if entry:
                self._remember(entry)

    @_handler
    async def fsyncdir(self, fh: int, datasync: bool) -> None:
        await self._listings[fh].directory.sync()

    @_handler
    async def releasedir(self, fh: int) -> None:
        del self._listings[fh]

    @_handler
    async def getxattr(self, inode: int, name: bytes, ctx: RequestContext) -> bytes:
        if (value := await self._inodes[inode].get_xattr(name)) is None:
            raise FUSEError(errno.ENODATA)
        return value

    @_handler
    async def listxattr(self, inode: int, ctx: RequestContext) -> list[bytes]:
        return await self._inodes[inode].list_xattrs()

    @_handler
    async def setxattr(self, inode: int, name: bytes, value: bytes, ctx: RequestContext) -> None:
        await self._inodes[inode].set_xattr(name, value)

    @_handler
    async def removexattr(self, inode: int, name: bytes, ctx: RequestContext) -> None:
        await self._inodes[inode].set_xattr(name, None)

    @_handler
    async def statfs(self, ctx: RequestContext) -> pyfuse3.StatvfsData:
        space = await self._context.cluster.ask(TRUNK, p.GetSpace())
        data = pyfuse3.StatvfsData()
        data.f_bsize = data.f_frsize = _STATFS_BLOCK_BYTES
        data.f_blocks = space.total_bytes // _STATFS_BLOCK_BYTES
        data.f_bfree = data.f_bavail = space.free_bytes // _STATFS_BLOCK_BYTES
        # Nodes have no table of their own; there is room for about as many as there are blocks.
        data.f_ffree = data.f_favail = data.f_bfree
        data.f_files = space.nodes + data.f_ffree
        data.f_namemax = MAX_NAME_BYTES
        return data

    async def _make(
        self,
        parent: int,
        name: bytes,
        type: NodeType,
        mode: int,
        ctx: RequestContext,
        **fields: Any,
    ) -> EntryAttributes:
        caller = Caller(ctx.uid, ctx.gid)
        entry = await self._inodes[parent].make(name, type, mode, caller, **fields)
        self._scratch.note_made(ctx.pid, parent, name)
        return self._remember(entry)

    async def _remove(
        self, parent: int, name: bytes, ctx: RequestContext, is_directory: bool
    ) -> None:
        is_scratch = self._scratch.is_scratch(ctx.pid, parent, name)
        await self._inodes[parent].remove(name, is_directory, is_scratch)

    def _unlisted(self, parent: Inode, name: bytes) -> Inode | None:
        if not isinstance(parent, NodeInode):
            return None
        if name == transactions.NAME:
            return transactions.TransactionsDirectory(parent)
        if name == conversions.NAME and parent.shows_data:
            return conversions.TablesDirectory(parent, self.conversions)
        return SnapshotsDirectory(parent) if name == SNAPSHOTS and parent.shows_data else None

    def _remember(self, entry: Entry) -> EntryAttributes:
        self._inodes.remember(entry[0])
        return entry[1]

    def _hold(self, handle: Handle) -> FileInfo:
        number = next(self._numbers)
        self._handles[number] = handle
        return FileInfo(number, handle.direct_io, handle.keep_cache)
