"""`.tables/NAME.EXT`: table NAME in the format EXT.

Readers of Parquet seek, and `tar` trusts a size, so a table is converted whole into a temporary
file when it is first looked up in a format. Writers seek too, so what they write is spooled, and
replaces the table in one step when they close the file.
"""

import errno
import os
import re
import tempfile
import weakref
from contextlib import AbstractContextManager
from functools import partial
from typing import BinaryIO

import trio
from cachetools import TTLCache
from pyfuse3 import EntryAttributes, FUSEError

from yfs.client.cypress import Cypress
from yfs.cypress import mutations as m
from yfs.cypress.nodes import STATIC, Node, NodeType, quote
from yfs.cypress.paths import Path
from yfs.errors import AlreadyExists, InvalidRequest, NoSuchNode, NotPermitted, YfsError
from yfs.master import protocol as p
from yfs.mount.cluster import in_thread
from yfs.mount.inodes import Caller, Entry, Handle, Inode, NewStat, Opened
from yfs.mount.nodes import NodeInode, set_size
from yfs.mount.unlisted import Unlisted
from yfs.tables import kinds

NAME = b".tables"
_EXTENSIONS = (b"csv", b"tsv", b"jsonl", b"parquet", b"arrow")
_RSYNC_TEMPORARY = re.compile(rb"\.(.+)\.\w{6}", re.DOTALL)


class _Spool:
    """A temporary file that lasts as long as anyone refers to it."""

    def __init__(self) -> None:
        self.file: BinaryIO = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    @property
    def size_bytes(self) -> int:
        return os.fstat(self.file.fileno()).st_size


class Conversions:
    """One mount's recent exports, and its imports that are still being written."""

    def __init__(self) -> None:
        self.exports: TTLCache[tuple[object, ...], _Spool] = TTLCache(maxsize=8, ttl=60)
        self.imports: dict[int, _ImportHandle] = {}


class TablesDirectory(Unlisted):
    def __init__(self, owner: NodeInode, conversions: Conversions) -> None:
        super().__init__(owner, NAME)
        self.conversions = conversions

    async def lookup(self, name: bytes) -> Entry | None:
        if not _split(name):
            return None
        file = TableFile(self, name)
        if file.number in self.conversions.imports or await file.table():
            return file, await file.attributes()
        return None

    async def names(self, after: bytes) -> tuple[list[bytes], bool]:
        """Each table is listed once, as CSV, since listing a file costs a conversion."""
        cypress = self.cluster.aside(self.owner.transaction)
        entries = cypress.entries(self.owner.node_id)
        return await in_thread(lambda: [name + b".csv" for name, n in entries if n.kind]), True

    async def create(self, name: bytes, mode: int, flags: int, caller: Caller) -> Opened:
        with self.context.explaining(f"import {quote(name)}", self.owner.node_id):
            if not _split(name):
                endings = ", ".join(f".{each.decode()}" for each in _EXTENSIONS)
                raise InvalidRequest(f"the name must end in one of {endings}")
            file = TableFile(self, name)
            _require_table(await file.occupant())
        fields = {"mode": mode & 0o777, "uid": caller.uid, "gid": caller.gid}
        handle = _ImportHandle(file, fields, "", is_emptied=True)
        return file, await file.attributes(), handle

    async def remove(self, name: bytes, is_directory: bool, is_scratch: bool) -> None:
        unlink = m.Unlink(self.owner.node_id, TableFile(self, name).table_name, is_directory=False)
        await in_thread(lambda: self.cluster.aside(self.owner.transaction).change(unlink))

    async def rename(self, name: bytes, parent: Inode, new_name: bytes, how: m.OnExisting) -> None:
        old, new = _split(name), _split(new_name)
        if parent.number != self.number or not old or not new or old[1] != new[1]:
            raise FUSEError(errno.EXDEV)
        _require_table(await TableFile(self, new_name).occupant())
        directory = self.owner.node_id
        rename = m.Rename(directory, old[0], directory, new[0], how)
        await in_thread(lambda: self.cluster.aside(self.owner.transaction).change(rename))


class TableFile(Unlisted):
    def __init__(self, directory: TablesDirectory, name: bytes) -> None:
        super().__init__(directory.owner, NAME, name)
        parts = _split(name)
        assert parts
        self.name = name
        self.table_name, self.format = parts
        self.conversions = directory.conversions
        self.cypress = self.cluster.aside(self.owner.transaction)

    async def occupant(self) -> Node | None:
        return await self.cluster.child(self.owner.transaction, self.owner.node_id, self.table_name)

    async def table(self) -> Node | None:
        node = await self.occupant()
        if node and await self.context.table_writers.await_releases(
            self.owner.transaction, node.id
        ):
            node = await self.occupant()
        return node if node and node.type is NodeType.TABLE else None

    async def attributes(self) -> EntryAttributes:
        attributes = await super().attributes()
        if importing := self.conversions.imports.get(self.number):
            set_size(attributes, importing.spool.size_bytes)
        elif table := await self.table():
            set_size(attributes, (await self._export(table)).size_bytes)
            attributes.st_mode = attributes.st_mode & ~0o777 | table.mode & 0o777
            attributes.st_uid, attributes.st_gid = table.uid, table.gid
            attributes.st_mtime_ns, attributes.st_ctime_ns = table.modified_ns, table.changed_ns
        return attributes

    async def set_attributes(self, new: NewStat, handle: Handle | None) -> None:
        """Modes and times, which `cp -p` sets, are the table's own and stay as they are."""
        if new.size is not None:
            if not isinstance(handle, _ImportHandle):
                raise FUSEError(errno.EPERM)
            handle.truncate(new.size)

    async def open(self, flags: int) -> Handle:
        if not (table := await self.table()):
            raise NoSuchNode(f"there is no table {quote(self.table_name)}")
        if not flags & os.O_ACCMODE:
            await self.cluster.open_for_reading(self.owner.transaction, table)
            return _ExportHandle(await self._export(table))
        await self.cluster.change(self.owner.transaction, m.Lock(table.id))
        return _ImportHandle(self, {}, table.schema, is_emptied=bool(flags & os.O_TRUNC))

    async def _export(self, table: Node) -> _Spool:
        version = table.revision
        if table.kind != STATIC:
            version = (await in_thread(lambda: kinds.measure(self.cypress, table))).version
        key = self.owner.transaction, table.id, version, self.format
        if not (spool := self.conversions.exports.get(key)):
            with self.context.explaining(f"export {quote(self.name)}", table.id):
                spool = await in_thread(partial(_export, self.cypress, table.id, self.format))
            self.conversions.exports[key] = spool
        return spool


class _ExportHandle(Handle):
    direct_io = True

    def __init__(self, spool: _Spool) -> None:
        self.spool = spool

    async def read(self, offset: int, size: int) -> bytes:
        return os.pread(self.spool.file.fileno(), size, offset)


class _ImportHandle(_ExportHandle):
    def __init__(
        self, file: TableFile, fields: dict[str, int], schema: str, is_emptied: bool
    ) -> None:
        """`schema` is what the table had before this file was opened."""
        super().__init__(_Spool())
        self._file = file
        self._import = partial(_import, file, self.spool.file, fields, schema)
        self._is_emptied = is_emptied
        self._is_changed = False
        self._is_broken = False
        self._failure: YfsError | None = None
        self._turn = trio.Lock()
        file.conversions.imports[file.number] = self
        file.context.imports[self] = file.owner.transaction

    def truncate(self, size_bytes: int) -> None:
        self._is_emptied |= size_bytes == 0
        os.ftruncate(self.spool.file.fileno(), size_bytes)

    async def write(self, offset: int, data: bytes) -> None:
        with self._explaining():
            if not self._is_emptied:
                raise NotPermitted("it replaces the table; to append, write to the table itself")
        async with self._turn:
            try:
                self.spool.file.seek(offset)
                self.spool.file.write(data)
                self.spool.file.flush()
            except OSError:
                self._is_broken = True  # What is left might well parse, as a shorter table.
                raise
            self._is_changed = True

    async def flush(self) -> None:
        async with self._turn:
            if self._is_broken:
                raise FUSEError(errno.EIO)
            if self._is_changed:
                try:
                    with self._explaining():
                        await in_thread(self._import)
                except YfsError as error:
                    self._failure = error  # For now: the rest of the file may be yet to come.
                    raise
                self._is_changed, self._failure = False, None

    async def release(self) -> None:
        del self._file.context.imports[self]
        if self._file.conversions.imports.get(self._file.number) is self:
            del self._file.conversions.imports[self._file.number]
        if self._failure:
            await self._file.cluster.spoil(
                self._file.owner.transaction, quote(self._file.name), self._failure
            )

    def _explaining(self) -> AbstractContextManager[None]:
        file = self._file
        return file.context.explaining(f"import {quote(file.name)}", file.owner.node_id)


def _split(name: bytes) -> tuple[bytes, str] | None:
    """Return the table's name and the format. rsync's temporary is a table till it is renamed."""
    if temporary := _RSYNC_TEMPORARY.fullmatch(name):
        parts = _split(temporary[1])
        return parts and (name, parts[1])
    stem, _, extension = name.rpartition(b".")
    return (stem, extension.lower().decode()) if stem and extension.lower() in _EXTENSIONS else None


def _require_table(occupant: Node | None) -> None:
    if occupant and occupant.type is not NodeType.TABLE:
        raise AlreadyExists(f"{occupant.label} exists, and is not a table")


def _export(cypress: Cypress, table_id: int, format: str) -> _Spool:
    from yfs.tables import transfer

    spool = _Spool()
    transfer.export(*transfer.select(cypress, Path((), start=table_id)), spool.file, format)
    spool.file.flush()
    return spool


def _import(file: TableFile, source: BinaryIO, fields: dict[str, int], schema: str) -> None:
    from yfs.tables import transfer

    cypress, directory = file.cypress, file.owner.node_id
    table = cypress.ask(p.Lookup(directory, file.table_name))
    _require_table(table)
    if table:
        transfer.replace_from_file(cypress, table, source, file.format, schema)
    else:
        table = cypress.new_node(NodeType.TABLE, directory, file.table_name, kind=STATIC, **fields)
        transfer.replace_from_file(cypress, table, source, file.format, schema, [m.Create(table)])
