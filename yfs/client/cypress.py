"""Cypress as one client sees it: the trunk or a transaction, now or at a snapshot."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from yfs.client.connection import Connection
from yfs.cypress import mutations as m
from yfs.cypress.extents import Extent
from yfs.cypress.nodes import Node, NodeType
from yfs.cypress.paths import Path, Resolved
from yfs.cypress.transactions import Transaction
from yfs.errors import NotFound, YfsError
from yfs.master import protocol as p


@dataclass(frozen=True)
class Cypress:
    connection: Connection
    scope: p.Scope = field(default_factory=p.Scope)

    def within(self, transaction: int, commit: int = 0) -> "Cypress":
        return Cypress(self.connection, p.Scope(transaction, commit))

    def ask(self, request: p.Request[p.Result]) -> p.Result:
        return self.connection.ask(request, self.scope)

    def change(self, *mutations: m.Mutation, uploaded: Sequence[int] = ()) -> None:
        """Apply mutations all or none. If they fail, the `uploaded` chunks are collected."""
        requests: list[p.Write] = [p.Change(list(mutations))] if mutations else []
        if uploaded:
            requests.insert(0, p.AddChunks(list(uploaded)))
        for request, reply in zip(
            requests, self.connection.send(self.scope, requests), strict=True
        ):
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
        transaction = Transaction(self.connection.new_id(), self.scope.transaction, **fields)
        self.ask(p.Begin(transaction))
        return transaction

    @contextmanager
    def transaction(self, title: str, timeout_s: float = 30) -> Iterator["Cypress"]:
        """Commit when the block ends, or abort if it raises or this process dies."""
        begun = self.begin(title=title, timeout_s=timeout_s, session=self.connection.session())
        self.connection.hold("transactions", begun.id, timeout_s)
        try:
            yield self.within(begun.id)
        except BaseException:
            with suppress(YfsError):  # Unpinged, it will abort anyway.
                self.ask(p.End(begun.id, commit=False))
            raise
        else:
            self.ask(p.End(begun.id, commit=True))
        finally:
            self.connection.release("transactions", begun.id)

    def resolve(self, path: Path, *, follow_last: bool = True) -> Resolved:
        return self.ask(p.Resolve(path.names, follow_last))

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

    def extents(self, node: Node, start: int = 0, stop: int | None = None) -> Iterator[Extent]:
        """Yield those that have a byte in [start, stop). They fit together only in a snapshot."""
        stop = node.size if stop is None else stop
        while start < stop:
            window = self.ask(p.ReadExtents(node.id, start))
            yield from (extent for extent in window.extents if extent.offset < stop)
            start = window.stop if window.extents else stop

    def new_node(self, node_type: NodeType, parent: int, name: bytes, **fields: Any) -> Node:
        """Describe a node for `Create`, owned by this process's account."""
        mode = 0o644 if node_type in (NodeType.FILE, NodeType.TABLE) else 0o755
        fields = {"mode": mode, "uid": os.getuid(), "gid": os.getgid()} | fields
        return Node(self.connection.new_id(), node_type, parent, name, **fields)

    def make_room(
        self, path: Path, place: Resolved, *, recursive: bool
    ) -> tuple[list[m.Mutation], int, bytes]:
        """Return the mutations that make a path's missing directories, then its parent and name."""
        if place.missing and not recursive:
            raise NotFound(f"{path}: there is no directory {os.fsdecode(place.name)!r}")
        creations: list[m.Mutation] = []
        parent, name = place.parent, place.name
        for next_name in place.missing:
            directory = self.new_node(NodeType.DIRECTORY, parent, name)
            creations.append(m.Create(directory))
            parent, name = directory.id, next_name
        return creations, parent, name


def missing(path: Path) -> NotFound:
    return NotFound(f"{Path(path.names)} does not exist")
