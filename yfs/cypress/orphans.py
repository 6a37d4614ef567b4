"""Destroys the nodes that have had no name for a while, and that nobody holds open."""

from collections.abc import Container
from itertools import islice

from yfs.cypress import keys, locks
from yfs.cypress.transactions import Transactions
from yfs.errors import LockConflict
from yfs.ids import TRUNK
from yfs.store.view import View, pack, prefix_end, scan_prefix, unpack


class Reaper:
    """Walks the orphans round and round, so those that must stay do not hide the rest."""

    def __init__(self, trunk: View, transactions: Transactions) -> None:
        self._trunk = trunk
        self._transactions = transactions
        self._cursor = keys.ORPHANS
        self.destroyed: list[int] = []
        """The nodes that the last step finished with."""

    def step(self, orphaned_by_ns: int, held: Container[int], limit: int) -> bool:
        """Look at, or delete, about `limit` keys. Is there more in this round?"""
        view = self._transactions.writable_view(TRUNK)
        tree = self._transactions.edit(TRUNK)
        self.destroyed = []
        budget = limit
        marks = self._trunk.scan(self._cursor, prefix_end(keys.ORPHANS))
        for mark, since in list(islice(marks, limit)):
            self._cursor = mark
            budget -= 1
            node = unpack(mark, 1)
            if unpack(since) > orphaned_by_ns or node in held:
                continue
            try:
                tree.lock(node, locks.EXCLUSIVE)
            except LockConflict:
                continue
            # The record sorts first, and must go last.
            record, *parts = islice(scan_prefix(view, keys.NODES + pack(node)), limit + 1)
            for key, _ in parts:
                view.put(key, None)
            budget -= len(parts)
            if len(parts) < limit:
                view.put(record[0], None)
                view.put(mark, None)
                self.destroyed.append(node)
            if budget <= 0:
                break
        if budget > 0:
            self._cursor = keys.ORPHANS
        return budget <= 0
