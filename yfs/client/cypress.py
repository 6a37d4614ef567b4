"""Cypress as one client sees it: the trunk or a transaction, now or at a snapshot."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import msgspec

from yfs.client.connection import Connection
from yfs.cypress import mutations as m
from yfs.cypress.extents import Extent
from yfs.cypress.nodes import Node, NodeType
from yfs.cypress.paths import Path, Resolved
from yfs.cypress.transactions import Transaction
from yfs.disk import Bytes
from yfs.errors import NotADirectory, NotFound
from yfs.master import protocol as p
from yfs.master.openings import Opening


@dataclass(frozen=True)
class Cypress:
    connection: Connection
    scope: p.Scope = field(default_factory=p.Scope)

    def within(self, transaction: int, commit: int = 0) -> "Cypress":
        return self.rescoped(transaction=transaction, commit=commit)

    def rescoped(self, **fields: Any) -> "Cypress":
        return Cypress(self.connection, msgspec.structs.replace(self.scope, **fields))

    def ask(self, request: p.Request[p.Result]) -> p.Result:
        return self.connection.ask(request, self.scope)

    def change(
        self,
        *mutations: m.Mutation,
        uploaded: Mapping[int, int] | None = None,
        opening: Opening | None = None,
    ) -> None:
        """Apply mutations all or none. If they fail, the `uploaded` chunks are collected."""
        requests: list[tuple[p.Scope, p.Request[None]]] = []
        if uploaded:
            requests.append((p.Scope(), p.AddChunks(dict(uploaded))))
        if mutations:
            requests.append((self.scope, p.Change(list(mutations), opening)))
        for (_, request), reply in zip(requests, self.connection.send(requests), strict=True):
            reply.unwrap(request)

    @contextmanager
    def snapshot(self) -> Iterator["Cypress"]:
        """Yield this view as it is now, and keep it readable."""
        commit = self.scope.commit or self.ask(p.TakeSnapshot())
        self.connection.session()
        self.connection.hold("snapshots", commit)
        try:
            yield self.within(self.scope.transaction, commit)
        finally:
            self.connection.release("snapshots", commit)

    def begin(self, **fields: Any) -> Transaction:
        """Begin a transaction inside this view. It is the caller who keeps it alive."""
        fields["prerequisites"] = self.scope.prerequisites
        transaction = Transaction(self.connection.new_id(), **fields)
        self.ask(p.Begin(transaction))
        return transaction

    @contextmanager
    def transaction(self, title: str, timeout_s: float = 30) -> Iterator["Cypress"]:
        """Commit when the block ends, or abort if it raises or this process dies."""
        begun = self.begin(title=title, timeout_s=timeout_s, session=self.connection.session())
        self.connection.hold("transactions", begun.id, timeout_s)
        try:
            # The revisions are checked again at commit, outside, where its changes do not show.
            yield self.rescoped(transaction=begun.id, revisions=())
            self.ask(p.End(begun.id, commit=True))
        except BaseException:
            self.connection.abandon(begun.id)
            raise
        finally:
            self.connection.release("transactions", begun.id)

    def resolve(self, path: Path) -> Resolved:
        """Follow a path as far as it leads, which must not be into a document."""
        place = self.ask(p.Resolve(path.node))
        if place.node and place.rest:
            raise NotADirectory(f"{path.node}: {place.node.label} is not a directory")
        return place

    def node_at(self, path: Path) -> Node:
        if node := self.resolve(path).node:
            return node
        raise missing(path)

    def entries(self, directory: int) -> Iterator[tuple[bytes, Node]]:
        after = b""
        while True:
            listing = self.ask(p.ListEntries(directory, after))
            yield from listing.entries
            if listing.is_last:
                return
            after = listing.entries[-1][0]

    def extents(self, node: Node, start: int = 0) -> Iterator[Extent]:
        """Yield those that end after `start`. They fit together only in a snapshot."""
        while True:
            window = self.ask(p.ReadExtents(node.id, start))
            yield from window.extents
            if (start := window.stop) >= window.node.size:
                return

    def read_chunk(self, node_id: int, extent: Extent, *, whole: bool = False) -> Bytes:
        """Return the bytes of one of a node's extents, or the `whole` of its chunk."""
        chunks = self.connection.chunks
        self.connection.authorize(self.scope, p.GetGrant(node_id, extent.offset, extent.chunk))
        if whole:
            return chunks.read(extent.chunk)
        return chunks.read(extent.chunk, extent.chunk_offset, extent.chunk_offset + extent.length)

    def new_node(self, node_type: NodeType, parent: int, name: bytes, **fields: Any) -> Node:
        """Describe a node for `Create`, owned by this process's account."""
        mode = 0o755 if node_type in (NodeType.DIRECTORY, NodeType.LINK) else 0o644
        fields = {"mode": mode, "uid": os.getuid(), "gid": os.getgid()} | fields
        return Node(self.connection.new_id(), node_type, parent, name, **fields)

    def make_room(
        self, path: Path, place: Resolved, *, recursive: bool
    ) -> tuple[list[m.Mutation], int, bytes]:
        """Return the mutations that make a path's missing directories, then its parent and name."""
        if place.rest and not recursive:
            raise NotFound(f"{path}: there is no directory {os.fsdecode(place.name)!r}")
        creations: list[m.Mutation] = []
        parent, name = place.parent, place.name
        for next_name in place.rest:
            directory = self.new_node(NodeType.DIRECTORY, parent, name)
            creations.append(m.Create(directory))
            parent, name = directory.id, next_name
        return creations, parent, name

    def creation(
        self, path: Path, place: Resolved, type: NodeType, recursive: bool, **fields: Any
    ) -> tuple[list[m.Mutation], Node]:
        """Return the mutations that make a node at a path that leads nowhere, and the node."""
        directories, parent, name = self.make_room(path, place, recursive=recursive)
        node = self.new_node(type, parent, name, **fields)
        return [*directories, m.Create(node)], node


def missing(path: Path) -> NotFound:
    return NotFound(f"{path.node} does not exist")
