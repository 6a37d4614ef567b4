"""Copies of whole subtrees, which share their chunks, and the snapshots that are made of them."""

from collections.abc import Iterator

from yfs.client import subtrees
from yfs.client.cypress import Cypress
from yfs.cypress import mutations as m
from yfs.cypress.nodes import SNAPSHOTS, Node, NodeType, quote
from yfs.errors import InvalidRequest
from yfs.master import protocol as p


class Copier:
    """Adds the mutations that copy nodes. Names of one node in the source stay names of one."""

    def __init__(
        self, changes: subtrees.Changes, *, preserve: bool, is_frozen: bool = False
    ) -> None:
        self._changes = changes
        self._preserve = preserve
        self._is_frozen = is_frozen
        self._copies_of_linked: dict[int, int] = {}
        self.count = 0

    def copy_node(self, snapshot: Cypress, source: Node, parent: int, name: bytes) -> int:
        """Copy a node without its children. Return the copy's id."""
        self.count += 1
        if copy := self._copies_of_linked.get(source.id):
            self._changes.add([m.Link(copy, parent, name)])
            return copy
        new_id, commit = snapshot.connection.new_id, snapshot.scope.commit
        copy, row_set = new_id(), new_id() if source.row_set else 0
        self._changes.add([m.Copy(copy, parent, name, source.id, commit, self._preserve, row_set)])
        if source.is_hard_linked:
            self._copies_of_linked[source.id] = copy
        if row_set:
            from yfs.tables.transfer import copy_rows

            inside = self._changes.so_far()
            copy_rows(snapshot, source, inside, inside.ask(p.GetNode(copy)))
        return copy

    def copy_tree(
        self,
        snapshot: Cypress,
        source: Node,
        parent: int,
        name: bytes,
        *,
        with_snapshots: bool = False,
    ) -> None:
        open_directories: list[tuple[Node | None, int, Iterator[tuple[bytes, Node]]]]
        open_directories = [(None, parent, iter([(name, source)]))]
        while open_directories:
            original, parent, unvisited = open_directories[-1]
            if entry := next(unvisited, None):
                name, source = entry
                copy = self.copy_node(snapshot, source, parent, name)
                if source.type is NodeType.DIRECTORY:
                    open_directories.append((source, copy, snapshot.entries(source.id)))
                if with_snapshots:
                    self.copy_snapshots(snapshot, source, copy)
            else:
                open_directories.pop()
                # Filling it moved its time on. A frozen directory keeps its time by itself.
                if original and self._preserve and not self._is_frozen:
                    self._changes.add([m.SetStat(parent, modified_ns=original.modified_ns)])

    def copy_snapshots(self, snapshot: Cypress, source: Node, directory: int) -> None:
        if source.snapshots:
            place = _place_for_snapshots(self._changes, directory)
            for name, root in snapshot.entries(source.snapshots):
                Copier(self._changes, preserve=True, is_frozen=True).copy_tree(
                    snapshot, root, place, name
                )


def take_snapshot(cypress: Cypress, directory: int, name: bytes) -> None:
    """Make `<directory>/.snap/<name>`. It holds that directory's data, and keeps no other alive."""
    title = f"snapshot {quote(name)}"
    with cypress.snapshot() as snapshot, subtrees.atomically(cypress, title) as changes:
        source = snapshot.ask(p.GetNode(directory))
        if source.is_frozen:
            raise InvalidRequest(f"{source.label} is in a snapshot already")
        place = _place_for_snapshots(changes, directory)
        Copier(changes, preserve=True, is_frozen=True).copy_tree(snapshot, source, place, name)


def _place_for_snapshots(changes: subtrees.Changes, directory: int) -> int:
    inside = changes.so_far()
    if place := inside.ask(p.Lookup(directory, SNAPSHOTS)):
        return place.id
    changes.add([m.AddSnapshots(directory, place_id := inside.connection.new_id())])
    return place_id
