"""Brings back what was removed or overwritten, as copies from the history that is kept.

`rm -rf` is many removals, and nothing records which belonged together. So with no time given, a
directory gets back its last burst of them: going backwards, up to the first quiet spell. That is
longer than a lease, the longest that one removal can be held up, so a removal that ran without
pausing comes back whole, along with anything removed just before it, other than programs'
own scratch files.
"""

from collections.abc import Iterator
from itertools import pairwise

from yfs.api.copying import Copier
from yfs.client import subtrees
from yfs.client.cypress import Cypress
from yfs.cypress.history import Former
from yfs.cypress.nodes import Node, NodeType
from yfs.cypress.paths import Path
from yfs.errors import AlreadyExists, NotFound, SnapshotExpired
from yfs.master import protocol as p
from yfs.master.leases import LEASE_TTL_S
from yfs.tables import kinds

_QUIET_SPELL_US = int(1.5 * LEASE_TTL_S * 10**6)

_Directory = tuple[Cypress, int]
"""A directory, and a view in which it exists."""


def undelete(cypress: Cypress, path: Path, target: Path, at_us: int | None) -> int:
    """Restore `path` at `target`. Return how many nodes came back."""
    while cypress.ask(p.Fold()):
        pass  # A large transaction enters history only as it is folded in.
    with cypress.snapshot() as now, subtrees.atomically(cypress, f"undelete {path}") as changes:
        place = now.resolve(target._replace(follows_last=False))
        if place.node and target != path:
            raise AlreadyExists(f"{target} already exists")
        directories, parent, name = cypress.make_room(target, place, recursive=True)
        changes.add(directories)
        restorer = _Restorer(now, changes)
        if at_us is None:
            restorer.restore_last(path, parent, name, place.node)
        else:
            with now.within(
                now.scope.transaction, min(max(at_us, 1), now.scope.commit)
            ).snapshot() as past:
                restorer.restore_as_of(past, _node_then(past, path), parent, name, place.node)
    if restorer.too_old:
        raise SnapshotExpired(
            f"restored {restorer.copier.count} nodes, but left {', '.join(restorer.too_old)} as it "
            "is: the rows of a dynamic table are not kept that long"
        )
    return restorer.copier.count


def _node_then(past: Cypress, path: Path) -> Node:
    try:
        node = past.resolve(path._replace(follows_last=False)).node
    except SnapshotExpired:
        raise SnapshotExpired("the history that is kept does not go back that far") from None
    except NotFound:  # The cluster itself is younger.
        node = None
    if node is None:
        raise NotFound(f"{path} did not exist at that time")
    return node


class _Restorer:
    def __init__(self, now: Cypress, changes: subtrees.Changes) -> None:
        self._now = now
        self._changes = changes
        self.copier = Copier(changes, preserve=True)
        self.too_old: list[str] = []

    def restore_as_of(
        self, past: Cypress, node: Node, parent: int, name: bytes, present: Node | None
    ) -> None:
        """Put back all that is missing or has changed, and leave what has been added since."""
        unvisited = [(node, parent, name, present)]
        while unvisited:
            node, parent, name, present = unvisited.pop()
            if present and _is_directory(present) and _is_directory(node):
                inside = dict(self._now.entries(present.id))
                unvisited += [
                    (n, present.id, each, inside.get(each)) for each, n in past.entries(node.id)
                ]
            elif not present or self._has_changed(past, node, present):
                self._clear(parent, name, present)
                self.copier.copy_tree(past, node, parent, name, with_snapshots=True)

    def restore_last(self, path: Path, parent: int, name: bytes, present: Node | None) -> None:
        directories, former = self._trace(path)
        if present and _is_directory(present):
            self._restore_burst(self._survivors(directories, present.id))
        elif former:
            self._clear(parent, name, present)
            copy = self._copy(former, parent, name)
            if _is_directory(former.node):
                self._restore_burst(
                    [(each, copy) for each in _removed(*self._as_directory(former))]
                )
        if not self.copier.count:
            raise NotFound(f"the history that is kept has nothing removed or overwritten at {path}")

    def _has_changed(self, past: Cypress, node: Node, present: Node) -> bool:
        try:
            return _contents(self._now, present) != _contents(past, node)
        except SnapshotExpired:
            self.too_old.append(node.label)
            return False

    def _trace(self, path: Path) -> tuple[list[_Directory], Former | None]:
        """Follow a path through what is and what was. Return its directories, and its last loss."""
        directories: list[_Directory] = [(self._now, path.start)]
        losses: list[Former] = []
        for depth, name in enumerate(path.names, 1):
            losses = [
                former
                for view, directory in directories
                for former in view.ask(p.ListRemoved(directory, name, is_range=False)).nodes
            ]
            directories = [self._as_directory(each) for each in losses if _is_directory(each.node)]
            step = Path(path.names[:depth], start=path.start, follows_last=depth < len(path.names))
            if (node := self._now.ask(p.Resolve(step)).node) and _is_directory(node):
                directories.append((self._now, node.id))
            elif node:
                losses += filter(None, [self._now.ask(p.FindOverwritten(node.id))])
        return directories, max(losses, key=lambda former: former.lost_at, default=None)

    def _survivors(self, sources: list[_Directory], directory: int) -> list[tuple[Former, int]]:
        """Return what is missing from a directory or one still below it, with its parent."""
        found, unvisited = [], [(sources, directory)]
        while unvisited:
            sources, directory = unvisited.pop()
            present = dict(self._now.entries(directory))
            losses = sorted(
                (each for source in sources for each in _removed(*source)), key=_lost_at
            )
            last = {each.name: each for each in losses if each.name not in present}
            found += [(former, directory) for former in last.values()]
            unvisited += [([(self._now, n.id)], n.id) for n in present.values() if _is_directory(n)]
        return found

    def _restore_burst(self, unvisited: list[tuple[Former, int]]) -> None:
        below: dict[int, list[Former]] = {}
        every = [former for former, _ in unvisited]
        for former in every:
            if _is_directory(former.node):
                below[former.node.id] = list(_removed(*self._as_directory(former)))
                every += below[former.node.id]
        times = sorted(map(_lost_at, every), reverse=True)
        since = next((a for a, b in pairwise(times) if a - b > _QUIET_SPELL_US), 0)
        while unvisited:
            former, parent = unvisited.pop()
            if former.lost_at >= since:
                copy = self._copy(former, parent, former.name)
                unvisited += [(each, copy) for each in below.get(former.node.id, ())]

    def _copy(self, former: Former, parent: int, name: bytes) -> int:
        past = self._now.within(self._now.scope.transaction, former.commit)
        copy = self.copier.copy_node(past, former.node, parent, name)
        self.copier.copy_snapshots(past, former.node, copy)
        return copy

    def _clear(self, parent: int, name: bytes, present: Node | None) -> None:
        if present:
            self._changes.add(subtrees.removal(self._now, parent, name, present))

    def _as_directory(self, former: Former) -> _Directory:
        return self._now.within(self._now.scope.transaction, former.commit), former.node.id


def _removed(view: Cypress, directory: int) -> Iterator[Former]:
    start: bytes | None = b""
    while start is not None:
        page = view.ask(p.ListRemoved(directory, start, is_range=True))
        yield from (former for former in page.nodes if not former.was_scratch)
        start = page.next_start


def _lost_at(former: Former) -> int:
    return former.lost_at


def _is_directory(node: Node) -> bool:
    return node.type is NodeType.DIRECTORY


def _contents(view: Cypress, node: Node) -> tuple[int, ...]:
    rows = kinds.measure(view, node) if node.row_set else ()
    return node.id, node.overwritten_by, node.modified_ns, node.size, *rows
