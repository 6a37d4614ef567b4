"""The client's methods that make, list, move and remove nodes."""

import builtins
import os
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from yfs.api.base import Located
from yfs.api.copying import Copier, take_snapshot
from yfs.api.undelete import undelete
from yfs.api.values import read_value, write_value
from yfs.client import subtrees
from yfs.client.cypress import Cypress, missing
from yfs.client.locate import PathLike
from yfs.cypress import mutations as m
from yfs.cypress.nodes import SNAPSHOTS, STATIC, Node, NodeType
from yfs.cypress.paths import Path, Resolved
from yfs.errors import (
    AlreadyExists,
    InvalidRequest,
    InvalidSchema,
    NotADirectory,
    NotEmpty,
    NotFound,
    NotPermitted,
)
from yfs.ids import format_id
from yfs.master import protocol as p

_TYPES = (NodeType.DIRECTORY, NodeType.FILE, NodeType.TABLE, NodeType.DOCUMENT)
_CREATABLE = {"directory": NodeType.DIRECTORY, **{each.value: each for each in _TYPES}}


class NodeMethods(Located):
    def exists(self, path: PathLike) -> bool:
        cypress, where = self.locate(path, may_be_attribute=True)
        try:
            place = cypress.ask(p.Resolve(where.node))
            if place.node and (where.attribute or place.rest):
                read_value(cypress, where)
        except (NotFound, NotADirectory):
            return False
        return place.node is not None

    def list(self, path: PathLike) -> builtins.list[str]:
        """Return a directory's names, in byte order."""
        return [name for name, _ in self.entries(path)]

    def entries(self, path: PathLike) -> Iterator[tuple[str, Node]]:
        """Yield a directory's names and nodes, from one snapshot."""
        cypress, where = self.locate(path)
        with cypress.snapshot() as snapshot:
            place = snapshot.resolve(where)
            if place.node:
                yield from ((os.fsdecode(name), n) for name, n in snapshot.entries(place.node.id))
            elif place.name != SNAPSHOTS or place.rest:
                raise missing(where)

    def create(
        self,
        type: str,
        path: PathLike,
        *,
        schema: str | None = None,
        recursive: bool = False,
        ignore_existing: bool = False,
    ) -> str:
        """Make an empty `directory`, `file`, `table` or `document`, and return its id."""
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
        self, type: NodeType, path: PathLike, recursive: bool, ignore_existing: bool, **fields: Any
    ) -> str:
        """Make a node with these fields of `Node`. Table kinds build on this."""
        cypress, where = self.locate(path)
        while not (old := (place := cypress.resolve(_itself(where))).node):
            creations, node = cypress.creation(where, place, type, recursive, **fields)
            if type is NodeType.DOCUMENT:
                creations.append(m.SetDocument(node.id, b"{}\n"))
            try:
                cypress.change(*creations)
            except AlreadyExists:
                continue  # Someone else has just made it, or a directory above it.
            return format_id(node.id)
        if ignore_existing and (old.type, old.kind) == (type, fields.get("kind", "")):
            return format_id(old.id)
        raise AlreadyExists(f"{where} already exists")

    def link(self, target: PathLike, path: PathLike, *, recursive: bool = False) -> None:
        """Make `path` a link to the Cypress path of `target`, which must exist."""
        cypress, where = self.locate(target)
        spelled = cypress.ask(p.GetPath(cypress.node_at(_itself(where)).id))
        self.create_node(NodeType.LINK, path, recursive, False, target=spelled[1:])

    def remove(self, path: PathLike, *, recursive: bool = False, force: bool = False) -> None:
        """Remove a node, an attribute, or a part of a value. With `force`, it need not exist."""
        cypress, where = self.locate(path, may_be_attribute=True)
        try:
            place = cypress.ask(p.Resolve(_itself(where.node)))
            if where.attribute is not None or (place.node and place.rest):
                return write_value(cypress, where, None, is_removal=True)
            node = _removable(place, where)
        except NotFound:
            if force:
                return None
            raise
        if node.type is NodeType.DIRECTORY and node.size and not (recursive or node.is_frozen):
            raise NotEmpty(f"{where} is not empty; remove it recursively")
        with subtrees.atomically(cypress, f"remove {where}") as changes:
            return changes.add(subtrees.removal(cypress, place.parent, place.name, node))

    def copy(
        self,
        source: PathLike,
        destination: PathLike,
        *,
        recursive: bool = False,
        force: bool = False,
        preserve: bool = False,
    ) -> None:
        """Copy a node and all below it, sharing chunks. `preserve` keeps times, owners and ACLs."""
        cypress, (origin, target) = self._locate_together(source, destination)
        with (
            cypress.snapshot() as snapshot,
            subtrees.atomically(cypress, f"copy {origin}") as changes,
        ):
            node = snapshot.node_at(origin)
            parent, name = _make_room(snapshot, changes, node, target, recursive, force)
            Copier(changes, preserve=preserve).copy_tree(snapshot, node, parent, name)

    def move(
        self,
        source: PathLike,
        destination: PathLike,
        *,
        recursive: bool = False,
        force: bool = False,
    ) -> None:
        """Rename a node. With `force`, replace the destination."""
        cypress, (origin, target) = self._locate_together(source, destination)
        place = cypress.resolve(_itself(origin))
        with subtrees.atomically(cypress, f"move {origin}") as changes:
            node = _removable(place, origin)
            parent, name = _make_room(cypress, changes, node, target, recursive, force)
            changes.add([m.Rename(place.parent, place.name, parent, name, m.OnExisting.REFUSE)])

    def take_snapshot(self, directory: PathLike, name: str) -> None:
        """Make `DIRECTORY/.snap/NAME`, a read-only copy. `remove` takes it away."""
        cypress, where = self.locate(directory)
        take_snapshot(cypress, cypress.node_at(where).id, os.fsencode(name))

    def undelete(
        self, path: PathLike, *, at: datetime | None = None, to: PathLike | None = None
    ) -> int:
        """Bring back what was last removed or overwritten at a path, or what was there `at` a time.

        Return how many nodes came back. What they replace can be brought back in turn.
        """
        cypress, (where, target) = self._locate_together(path, to or path)
        return undelete(cypress, where, target, None if at is None else int(at.timestamp() * 10**6))


def _itself(path: Path) -> Path:
    return path._replace(follows_last=False)


def _removable(place: Resolved, where: Path) -> Node:
    if not place.node:
        raise missing(where)
    if not place.name:
        raise NotPermitted("the root cannot be removed or replaced")
    return place.node


def _make_room(
    cypress: Cypress,
    changes: subtrees.Changes,
    source: Node,
    target: Path,
    recursive: bool,
    force: bool,
) -> tuple[int, bytes]:
    place = cypress.resolve(_itself(target))
    if not place.node:
        directories, parent, name = cypress.make_room(target, place, recursive=recursive)
        changes.add(directories)
        return parent, name
    if not force:
        raise AlreadyExists(f"{target} already exists; force replaces it")
    old = _removable(place, target)
    inside, around = (cypress.ask(p.GetPath(node.id)) + b"/" for node in (source, old))
    if inside.startswith(around):
        raise InvalidRequest(f"replacing {target} would remove the source itself")
    changes.add(subtrees.removal(cypress, place.parent, place.name, old))
    return place.parent, place.name
