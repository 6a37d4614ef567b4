"""Destroys the nodes that have had no name for a while, and that nobody holds open.

The record goes first, so a node that is half destroyed cannot be read. What a destroyed directory
still has, which is snapshots, is orphaned in turn.
"""

from collections.abc import Container
from itertools import islice

from yfs.cypress import keys, locks
from yfs.cypress.entries import drop_link
from yfs.cypress.nodes import SNAPSHOTS
from yfs.cypress.tree import EditableTree
from yfs.errors import LockConflict
from yfs.store.view import View, pack, prefix_end, scan_prefix, unpack


class Reaper:
    """Walks the orphans round and round, so those that must stay do not hide the rest."""

    def __init__(self, folded: View) -> None:
        """`folded` is the trunk without its overlays, where each mark has its final time."""
        self._folded = folded
        self._cursor = keys.ORPHANS

    def step(
        self, tree: EditableTree, orphaned_by_ns: int, held: Container[int], limit: int
    ) -> bool:
        """Look at, or delete, about `limit` keys of the trunk. Is there more in this round?"""
        budget = limit
        marks = self._folded.scan(self._cursor, prefix_end(keys.ORPHANS))
        for mark, since in list(islice(marks, limit)):
            self._cursor = mark
            budget -= 1
            if unpack(since) <= orphaned_by_ns and unpack(mark, 1) not in held:
                budget -= _destroy(tree, unpack(mark, 1), limit)
            if budget <= 0:
                return True
        self._cursor = keys.ORPHANS
        return False


def _destroy(tree: EditableTree, node_id: int, limit: int) -> int:
    """Return how many keys were deleted."""
    if node := tree.find(node_id):
        try:
            tree.branch.lock(tree, node_id, locks.EXCLUSIVE)
        except LockConflict:
            return 0
        if node.snapshots:
            drop_link(tree, node.snapshots, node_id, SNAPSHOTS)
        tree.touched.add(node_id)
    parts = list(islice(scan_prefix(tree.branch.view, keys.NODES + pack(node_id)), limit))
    for key, value in parts:
        if keys.section_of(key) == keys.ENTRY:
            drop_link(tree, unpack(value), node_id, key[keys.NODE_PREFIX_BYTES :])
        tree.branch.put(key, None)
    if len(parts) < limit:
        for kind in (keys.ORPHANS, keys.EXPIRING, keys.FRAGMENTED):
            tree.mark(kind, node_id, is_set=False)
    return len(parts)
