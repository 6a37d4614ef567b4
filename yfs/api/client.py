"""The client that `yfs.connect()` returns."""

import builtins
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import TYPE_CHECKING, Any, BinaryIO, Self

from yfs.api.attributes import all_system_attributes, encode_value, user_attributes
from yfs.client import subtrees
from yfs.client.connection import Connection
from yfs.client.cypress import Cypress, missing
from yfs.client.files import CHUNK_BYTES, Upload, read_blocks
from yfs.client.locate import PathLike, joined_transaction, locate
from yfs.cypress import mutations as m
from yfs.cypress.attributes import SYSTEM_NAMES
from yfs.cypress.nodes import STATIC, Node, NodeType
from yfs.cypress.paths import Path, Resolved
from yfs.disk import Bytes
from yfs.errors import (
    AlreadyExists,
    InvalidRequest,
    InvalidSchema,
    IsADirectory,
    NoSuchAttribute,
    NotADirectory,
    NotEmpty,
    NotFound,
    NotPermitted,
)
from yfs.ids import format_id
from yfs.master.protocol import Scope
from yfs.rpc.link import Link

if TYPE_CHECKING:
    import pyarrow as pa

_CREATABLE = {
    "directory": NodeType.DIRECTORY,
    **{each.value: each for each in (NodeType.DIRECTORY, NodeType.FILE, NodeType.TABLE)},
}


class Client:
    """Cypress, by Cypress paths or paths inside a mount. Safe to share between threads.

    Each method that changes something is atomic, and durable when it returns.
    """

    def __init__(self, cypress: Cypress) -> None:
        self.cypress = cypress

    @classmethod
    def connect(cls, address: str | None = None, token: str | None = None) -> Self:
        scope = Scope(joined_transaction())
        return cls(Cypress(Connection(Link(address, token)), scope))

    def close(self) -> None:
        self.cypress.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def transaction(self, title: str = "", timeout_s: float = 30) -> Iterator["Client"]:
        """Yield a client whose changes all appear when the block ends, or none if it raises."""
        with self.cypress.transaction(title, timeout_s) as inside:
            yield Client(inside)

    @property
    def transaction_id(self) -> str | None:
        """What to put in `$YFS_TXN` so that another process joins this client's transaction."""
        transaction = self.cypress.scope.transaction
        return format_id(transaction) if transaction else None

    def exists(self, path: PathLike) -> bool:
        cypress, where = self.locate(path, may_be_attribute=True)
        try:
            self._get(cypress, where) if where.attribute else cypress.node_at(where)
        except (NotFound, NotADirectory):
            return False
        return True

    def list(self, path: PathLike) -> builtins.list[str]:
        """Return a directory's names, in byte order."""
        return [name for name, _ in self.entries(path)]

    def entries(self, path: PathLike) -> Iterator[tuple[str, Node]]:
        """Yield a directory's names and nodes, from one snapshot."""
        cypress, where = self.locate(path)
        with cypress.snapshot() as snapshot:
            for name, node in snapshot.entries(snapshot.node_at(where).id):
                yield os.fsdecode(name), node

    def get(self, path: PathLike) -> Any:
        """Return an attribute (`PATH/@NAME`), or all of them (`PATH/@`, or just `PATH`)."""
        return self._get(*self.locate(path, may_be_attribute=True))

    def set(self, path: PathLike, value: object) -> None:
        """Set an attribute (`PATH/@NAME`) to bytes, or to anything that JSON can hold."""
        self._put_attribute(*self.locate(path, may_be_attribute=True), encode_value(value))

    def create(
        self,
        type: str,
        path: PathLike,
        *,
        schema: str | None = None,
        recursive: bool = False,
        ignore_existing: bool = False,
    ) -> str:
        """Make an empty `directory` (or `map_node`), `file` or `table`, and return its id."""
        if type not in _CREATABLE:
            raise InvalidRequest(f"{type!r} is not a node type; use {', '.join(_CREATABLE)}")
        node_type, fields = _CREATABLE[type], {}
        if (node_type is NodeType.TABLE) != (schema is not None):
            raise InvalidSchema(
                "a table, and only a table, needs a schema such as 'a:string,n:int64'"
            )
        if schema is not None:
            from yfs.tables.schema import format_schema, parse_schema

            fields = {"kind": STATIC, "schema": format_schema(parse_schema(schema))}
        return self.create_node(node_type, path, recursive, ignore_existing, **fields)

    def create_node(
        self,
        node_type: NodeType,
        path: PathLike,
        recursive: bool,
        ignore_existing: bool,
        **fields: Any,
    ) -> str:
        """Make a node with these fields of `Node`. Table kinds build on this."""
        cypress, where = self.locate(path)
        place = cypress.resolve(where, follow_last=False)
        if old := place.node:
            if ignore_existing and (old.type, old.kind) == (node_type, fields.get("kind", "")):
                return format_id(old.id)
            raise AlreadyExists(f"{where} already exists")
        creations, node = _creation(cypress, where, place, node_type, recursive, **fields)
        cypress.change(*creations)
        return format_id(node.id)

    def link(self, target: PathLike, path: PathLike, *, recursive: bool = False) -> None:
        """Make `path` a link to the Cypress path of `target`, which must exist."""
        cypress, where = self.locate(target)
        cypress.node_at(where)
        self.create_node(
            NodeType.LINK, path, recursive, False, target=b"/" + b"/".join(where.names)
        )

    def remove(self, path: PathLike, *, recursive: bool = False, force: bool = False) -> None:
        """Remove a node or an attribute. With `force`, it need not exist."""
        cypress, where = self.locate(path, may_be_attribute=True)
        try:
            if where.attribute is not None:
                return self._put_attribute(cypress, where, None)
            place, node = _existing(cypress, where)
        except NotFound:
            if force:
                return None
            raise
        if node.type is NodeType.DIRECTORY and node.size and not recursive:
            raise NotEmpty(f"{where} is not empty; remove it recursively")
        removal = subtrees.removal(cypress, place.parent, place.name, node)
        return subtrees.apply_atomically(cypress, removal, f"remove {where}")

    def copy(
        self,
        source: PathLike,
        destination: PathLike,
        *,
        recursive: bool = False,
        force: bool = False,
    ) -> None:
        """Copy a node and all below it, sharing chunks. With `force`, replace the destination."""
        cypress, origin, target = self._locate_pair(source, destination)
        with cypress.snapshot() as snapshot:
            node = snapshot.node_at(origin)
            room, parent, name = _room_for(snapshot, origin, target, recursive, force)
            copies = subtrees.duplication(snapshot, node, parent, name)
            subtrees.apply_atomically(cypress, chain(room, copies), f"copy {origin}")

    def move(
        self,
        source: PathLike,
        destination: PathLike,
        *,
        recursive: bool = False,
        force: bool = False,
    ) -> None:
        """Rename a node. With `force`, replace the destination."""
        cypress, origin, target = self._locate_pair(source, destination)
        place, _ = _existing(cypress, origin)
        room, parent, name = _room_for(cypress, origin, target, recursive, force)
        rename = m.Rename(place.parent, place.name, parent, name, m.OnExisting.REFUSE)
        subtrees.apply_atomically(cypress, chain(room, [rename]), f"move {origin}")

    def read_file(self, path: PathLike) -> bytes:
        return b"".join(self.stream_file(path))

    def stream_file(self, path: PathLike) -> Iterator[Bytes]:
        """Yield a file's bytes in blocks, from one snapshot."""
        cypress, where = self.locate(path)
        with cypress.snapshot() as snapshot:
            yield from read_blocks(snapshot, _file(snapshot.node_at(where), where))

    def write_file(
        self,
        path: PathLike,
        data: Bytes | BinaryIO,
        *,
        append: bool = False,
        recursive: bool = False,
    ) -> None:
        """Create or replace a file, or append to it. Readers see all of `data` or none."""
        cypress, where = self.locate(path)
        place = cypress.resolve(where)
        first: builtins.list[m.Mutation]
        if place.node:
            node = _file(place.node, where)
            first = [] if append else [m.Truncate(node.id, 0)]
        else:
            first, node = _creation(cypress, where, place, NodeType.FILE, recursive)
        blocks: Iterable[Bytes]
        if isinstance(data, bytes | bytearray | memoryview):
            blocks = [memoryview(data).cast("B")]
        else:
            blocks = iter(lambda: data.read(CHUNK_BYTES), b"")
        with Upload(cypress) as upload:
            upload.attach(*first, m.Write(node.id, upload.store_stream(blocks), append=True))

    def read_table(self, path: PathLike) -> "pa.RecordBatchReader":
        """Return one snapshot of a table as an Arrow stream, which pandas and DuckDB accept."""
        import pyarrow as pa

        from yfs.tables import kinds, transfer
        from yfs.tables.schema import parse_schema

        cypress, where = self.locate(path)
        with ExitStack() as stack:
            snapshot = stack.enter_context(cypress.snapshot())
            node = snapshot.node_at(where)
            kinds.kind_of(node)
            held = stack.pop_all()

        def batches() -> Iterator["pa.RecordBatch"]:
            with held:
                yield from transfer.read_batches(snapshot, node)

        return pa.RecordBatchReader.from_batches(parse_schema(node.schema), batches())

    def write_table(
        self, path: PathLike, rows: Any, *, append: bool = False, recursive: bool = False
    ) -> None:
        """Write anything that offers an Arrow stream. A table that exists keeps its schema."""
        import pyarrow as pa

        from yfs.tables.schema import table_schema

        stream = pa.RecordBatchReader.from_stream(rows)
        with self._table_writer(path, append, recursive) as (schema, store):
            store(table_schema(stream.schema) if schema is None else schema, stream)

    def export_table(self, path: PathLike, sink: BinaryIO, format: str = "text") -> None:
        from yfs.tables import transfer

        cypress, where = self.locate(path)
        with cypress.snapshot() as snapshot:
            transfer.export(snapshot, snapshot.node_at(where), sink, format)

    def import_table(
        self,
        path: PathLike,
        source: BinaryIO,
        format: str = "text",
        *,
        schema: str | None = None,
        append: bool = False,
        recursive: bool = False,
    ) -> None:
        """Write rows that are in a format. With no `schema`, use the table's, or else infer one."""
        from yfs.tables import transfer
        from yfs.tables.schema import parse_schema

        with self._table_writer(path, append, recursive) as (existing, store):
            wanted = existing if schema is None else parse_schema(schema)
            with transfer.parse(source, format, wanted) as (found, batches):
                store(found, batches)

    def locate(self, path: PathLike, *, may_be_attribute: bool = False) -> tuple[Cypress, Path]:
        """Return the view that a path leads into, and its Cypress path."""
        where, transaction = locate(path, self.cypress.connection.link.hello.cluster_id)
        if where.attribute is not None and not may_be_attribute:
            raise InvalidRequest(f"{where} is an attribute, not a node")
        return self.cypress.within(transaction) if transaction else self.cypress, where

    def _locate_pair(self, source: PathLike, destination: PathLike) -> tuple[Cypress, Path, Path]:
        (cypress, origin), (other, target) = self.locate(source), self.locate(destination)
        if cypress.scope != other.scope:
            raise InvalidRequest(f"{origin} and {target} are in different transactions")
        return cypress, origin, target

    @contextmanager
    def _table_writer(self, path: PathLike, append: bool, recursive: bool) -> Iterator[Any]:
        """Yield the table's schema if it exists, and `store(schema, batches)`."""
        from functools import partial

        from yfs.tables import kinds, transfer
        from yfs.tables.schema import parse_schema

        cypress, where = self.locate(path)
        place = cypress.resolve(where)
        if node := place.node:
            kinds.kind_of(node)
            yield parse_schema(node.schema), partial(transfer.store, cypress, node, append=append)
        else:
            first, node = _creation(cypress, where, place, NodeType.TABLE, recursive, kind=STATIC)
            yield None, partial(transfer.store, cypress, node, first=first)

    def _get(self, cypress: Cypress, where: Path) -> Any:
        node = cypress.node_at(where)
        name = os.fsdecode(where.attribute or b"")
        found = {} if name in SYSTEM_NAMES else user_attributes(cypress, node)
        if not name or name in SYSTEM_NAMES:
            found |= all_system_attributes(cypress, node)
        if name and name not in found:
            raise NoSuchAttribute(f"{where} does not exist")
        return found[name] if name else found

    def _put_attribute(self, cypress: Cypress, where: Path, value: bytes | None) -> None:
        if not where.attribute:
            raise InvalidRequest(f"{where} is not an attribute, which is written PATH/@NAME")
        if os.fsdecode(where.attribute) in SYSTEM_NAMES:
            raise NotPermitted(f"{where} is a system attribute, which cannot be changed")
        cypress.change(m.SetAttribute(cypress.node_at(where).id, where.attribute, value))


def _existing(cypress: Cypress, where: Path) -> tuple[Resolved, Node]:
    place = cypress.resolve(where, follow_last=False)
    if not place.node:
        raise missing(where)
    if not place.name:
        raise NotPermitted("the root cannot be removed or replaced")
    return place, place.node


def _file(node: Node, where: Path) -> Node:
    if node.type is NodeType.DIRECTORY:
        raise IsADirectory(f"{where} is a directory")
    if node.type is not NodeType.FILE:
        raise InvalidRequest(f"{where} is a {node.type}, not a file")
    return node


def _creation(
    cypress: Cypress, where: Path, place: Resolved, type: NodeType, recursive: bool, **fields: Any
) -> tuple[list[m.Mutation], Node]:
    directories, parent, name = cypress.make_room(where, place, recursive=recursive)
    node = cypress.new_node(type, parent, name, **fields)
    return [*directories, m.Create(node)], node


def _room_for(
    cypress: Cypress, origin: Path, target: Path, recursive: bool, force: bool
) -> tuple[Iterable[m.Mutation], int, bytes]:
    place = cypress.resolve(target, follow_last=False)
    if not place.node:
        return cypress.make_room(target, place, recursive=recursive)
    if not force:
        raise AlreadyExists(f"{target} already exists; force replaces it")
    if origin.names[: len(target.names)] == target.names:
        raise InvalidRequest(f"replacing {target} would remove {origin} itself")
    return subtrees.removal(cypress, place.parent, place.name, place.node), place.parent, place.name
