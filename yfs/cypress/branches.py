"""The tree that a transaction, or the trunk, reads and changes.

A snapshot lock pins one node at a commit number. The transaction and its descendants go on seeing
that version of it, and cannot change it.
"""

from collections.abc import Iterator
from itertools import islice

from yfs.cypress import keys, locks
from yfs.cypress.access import ROOT_IDENTITY, Identity, Permission
from yfs.cypress.layers import WritableLayers, overlay_prefix
from yfs.cypress.nodes import quote
from yfs.cypress.transactions import Transaction, Transactions, lineage, overlays_of, view_of
from yfs.cypress.tree import EditableTree, Tree
from yfs.errors import InvalidRequest, LockConflict, NoSuchTransaction
from yfs.ids import TRUNK
from yfs.store.view import Item, View, pack, scan_prefix, unpack

_LOCKS_LOOKED_AT = 1024


def read(
    transactions: Transactions,
    transaction_id: int,
    commit: int = 0,
    identity: Identity = ROOT_IDENTITY,
) -> Tree:
    """Return a transaction's tree, now or as it was at a commit number."""
    versions = transactions.store.versions
    source = versions.at(commit) if commit else versions
    try:
        line = lineage(source, transaction_id)
    except NoSuchTransaction:
        if not commit:
            raise
        # Before it began, it saw what its parent saw.
        return read(transactions, transactions.get(transaction_id).parent, commit, identity)
    return Tree(_with_pins(transactions, view_of(source, line), line), identity)


class Branch:
    def __init__(
        self, transactions: Transactions, transaction_id: int, allies: tuple[int, ...] = ()
    ) -> None:
        """The locks of `allies` stand in its way no more than its ancestors' do."""
        versions = transactions.store.versions
        self._transactions = transactions
        self._id = transaction_id
        self._line = lineage(versions, transaction_id)
        self._line_ids = [*allies, *(transaction.id for transaction in self._line)]
        self._layers = WritableLayers(
            versions, transactions.ledger, overlays_of(self._line), transaction_id
        )
        self.view = _with_pins(transactions, self._layers, self._line)

    def edit(self, identity: Identity = ROOT_IDENTITY) -> EditableTree:
        return EditableTree(self, identity, 1000 * self._transactions.store.now_us())

    def put(self, key: bytes, value: bytes | None) -> None:
        self._layers.put(key, value)

    def past(self, commit: int, identity: Identity) -> Tree:
        return read(self._transactions, self._id, commit, identity)

    def lock(self, tree: Tree, node_id: int, claim: locks.Claim) -> None:
        self._refuse_if_pinned(tree, node_id)
        if blocker := self._transactions.locks.blocker(node_id, claim, self._line_ids):
            raise self._conflict(tree, node_id, claim, blocker)
        # Nobody else can reach a node that this transaction made.
        if self._id != TRUNK and not self.is_new(node_id):
            self._transactions.locks.take(node_id, claim, self._id)

    def is_new(self, node_id: int) -> bool:
        return self._layers.is_new(keys.of_node(node_id, keys.RECORD))

    def acquire(self, tree: EditableTree, node_id: int, claim: locks.Claim, wait: bool) -> bool:
        """Take a lock for its own sake, in turn. With `wait`, queue for it rather than raise."""
        self._require_transaction()
        table = self._transactions.locks
        tree.require(Permission.WRITE, node_id)
        self._refuse_if_pinned(tree, node_id)
        blocker = table.blocker(node_id, claim, self._line_ids)
        # Those in the queue may be waiting for this very transaction.
        held = (lock for lock in islice(table.on(node_id), _LOCKS_LOOKED_AT) if not lock.is_queued)
        if not any(lock.transaction in self._line_ids for lock in held):
            blocker = blocker or table.waiter_ahead(node_id, claim, self._line_ids)
        if blocker:
            if not wait:
                raise self._conflict(tree, node_id, claim, blocker)
            table.enqueue(node_id, claim, self._id, self._transactions.store.versions.open_commit())
            return False
        table.release(node_id, self._id, only_queued=claim)
        tree.lock(node_id, claim)
        return True

    def pin(self, tree: Tree, node_id: int) -> None:
        """Take a snapshot lock, unless one is already held."""
        self._require_transaction()
        tree.require(Permission.READ, node_id)
        if not self.is_pinned(node_id):
            self._line[-1].pins[node_id] = self._transactions.store.versions.cut()
            self._transactions.save(self._line[-1])

    def unlock(self, tree: Tree, node_id: int) -> None:
        self._require_transaction()
        own, versions = self._line[-1], self._transactions.store.versions
        for each in (own.id, *own.unfolded):
            if next(scan_prefix(versions, overlay_prefix(each) + keys.NODES + pack(node_id)), None):
                path = quote(tree.path(node_id))
                raise InvalidRequest(f"{path} cannot be unlocked: this transaction has changed it")
            self._transactions.locks.release(node_id, each)
        own.pins.pop(node_id, None)
        self._transactions.save(own)

    def is_pinned(self, node_id: int) -> bool:
        return any(node_id in transaction.pins for transaction in self._line)

    def _require_transaction(self) -> None:
        if self._id == TRUNK:
            raise InvalidRequest("only a transaction can hold a lock")

    def _refuse_if_pinned(self, tree: Tree, node_id: int) -> None:
        for transaction in self._line:
            if node_id in transaction.pins:
                path = quote(tree.path(node_id))
                raise LockConflict(f"{path} is under a snapshot lock of {transaction.label}")

    def _conflict(self, tree: Tree, node_id: int, claim: locks.Claim, blocker: int) -> LockConflict:
        locked = quote(locks.describe(tree.path(node_id), claim))
        return LockConflict(f"{locked} is locked by {self._transactions.get(blocker).label}")


def _with_pins(transactions: Transactions, view: View, line: list[Transaction]) -> View:
    pinned: dict[int, View] = {}
    for transaction in line:
        for node_id, commit in transaction.pins.items():
            source = transactions.store.versions.at(commit)
            pinned[node_id] = view_of(source, lineage(source, transaction.id))
    return _Pinned(view, pinned) if pinned else view


class _Pinned:
    """A view in which some nodes come from the past. A scan must stay within one node."""

    def __init__(self, present: View, pinned: dict[int, View]) -> None:
        self._present = present
        self._pinned = pinned

    def get(self, key: bytes) -> bytes | None:
        return self._view_for(key).get(key)

    def scan(self, start: bytes, stop: bytes) -> Iterator[Item]:
        return self._view_for(start).scan(start, stop)

    def _view_for(self, key: bytes) -> View:
        if view := self._pinned.get(node_id := unpack(key, 1)):
            return view
        # A pinned directory still lists the children that have since been destroyed.
        record = keys.of_node(node_id, keys.RECORD)
        views = (self._present, *self._pinned.values())
        return next((view for view in views if view.get(record)), self._present)
