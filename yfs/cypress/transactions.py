"""Persistent, nested transactions: an overlay of changes, and the locks that guard them.

A transaction reads what is committed, under its own and its ancestors' changes. It ends by one
small write, however large it is. Commit adds it to its parent's `unfolded` list, which puts its
overlay into the parent's view and its locks into the parent's hands. Abort just marks it. What it
leaves is then folded or discarded in bounded steps, which change nothing that anyone sees, and
which a restart takes up again.
"""

from collections.abc import Iterator
from enum import Enum
from itertools import islice

import msgspec

from yfs.cypress import keys
from yfs.cypress.access import ROOT_USER
from yfs.cypress.accounts import Accounts
from yfs.cypress.layers import Layers, WritableLayers, overlay_prefix
from yfs.cypress.ledger import Ledger
from yfs.cypress.locks import Locks
from yfs.cypress.nodes import check_name, quote
from yfs.errors import AlreadyExists, InvalidRequest, NoSuchTransaction, Spoiled
from yfs.ids import TRUNK, format_id
from yfs.store.view import View, pack, scan_prefix, unpack
from yfs.store.writer import Store

MAX_TIMEOUT_S = 3600
MAX_NESTING = 32


class State(Enum):
    OPEN = 0
    COMMITTED = 1
    ABORTED = 2


class Transaction(msgspec.Struct, array_like=True):
    id: int
    parent: int = TRUNK
    timeout_s: float = 30
    """It aborts after this long without a ping or a change."""
    title: str = ""
    directory: int = 0
    """With `name`, where it shows in a mount: `<directory>/.txn/<name>`."""
    name: bytes = b""
    session: int = 0
    """If set, it also aborts when this session ends."""
    prerequisites: tuple[int, ...] = ()
    """It also aborts when one of these ends."""
    user: str = ROOT_USER
    spoiled_by: str = ""
    """The failure of a write that a program may take to have succeeded."""
    started_ns: int = 0
    state: State = State.OPEN
    unfolded: list[int] = []
    """Committed descendants whose overlays still lie over this one's, lowest first."""
    dependents: list[int] = []
    pins: dict[int, int] = {}
    """Its snapshot locks: the commit number at which it sees each node."""

    @property
    def label(self) -> str:
        return f"transaction {format_id(self.id)}" + (f" ({self.title})" if self.title else "")


decode_transaction = msgspec.msgpack.Decoder(Transaction).decode


def find(source: View, transaction_id: int) -> Transaction | None:
    stored = source.get(keys.TRANSACTIONS + pack(transaction_id))
    return decode_transaction(stored) if stored else None


def lineage(source: View, transaction_id: int) -> list[Transaction]:
    """Return the trunk, then each transaction down to this one, which must be open."""
    transaction = find(source, transaction_id)
    if transaction is None or transaction.state is not State.OPEN:
        raise NoSuchTransaction(
            f"transaction {format_id(transaction_id)} has committed, aborted or timed out"
        )
    above = [] if transaction_id == TRUNK else lineage(source, transaction.parent)
    return [*above, transaction]


def view_of(source: View, line: list[Transaction]) -> Layers:
    return Layers(source, overlays_of(line))


def overlays_of(line: list[Transaction]) -> list[int]:
    return [each for transaction in line for each in (transaction.id, *transaction.unfolded)][1:]


class Transactions:
    def __init__(self, store: Store, ledger: Ledger, accounts: Accounts) -> None:
        self.store = store
        self.ledger = ledger
        self.locks = Locks(store.raw, self._heir_of)
        self._raw = store.raw
        self._versions = store.versions
        self._accounts = accounts

    def get(self, transaction_id: int) -> Transaction:
        return lineage(self._versions, transaction_id)[-1]

    def is_open(self, transaction_id: int) -> bool:
        transaction = find(self._versions, transaction_id)
        return transaction is not None and transaction.state is State.OPEN

    def opened_in(self, *place: int) -> list[Transaction]:
        """List the open transactions: all, a parent's, or a parent's in one directory."""
        prefix = keys.OPEN_TRANSACTIONS + b"".join(map(pack, place))
        return [self._load(unpack(key, 17)) for key, _ in scan_prefix(self._raw, prefix)]

    def begin(self, transaction: Transaction) -> None:
        if not 0 < transaction.timeout_s <= MAX_TIMEOUT_S:
            raise InvalidRequest(f"a timeout must be above 0 and at most {MAX_TIMEOUT_S} seconds")
        if len(lineage(self._versions, transaction.parent)) > MAX_NESTING:
            raise InvalidRequest(f"transactions nest at most {MAX_NESTING} deep")
        if find(self._versions, transaction.id):
            raise InvalidRequest(f"id {format_id(transaction.id)} is already in use")
        if transaction.directory:
            check_name(transaction.name)
            siblings = self.opened_in(transaction.parent, transaction.directory)
            if any(sibling.name == transaction.name for sibling in siblings):
                raise AlreadyExists(f"a transaction named {quote(transaction.name)} is open here")
        for prerequisite in map(self.get, transaction.prerequisites):
            prerequisite.dependents = [
                *filter(self.is_open, prerequisite.dependents),
                transaction.id,
            ]
            self.save(prerequisite)
        fresh: dict[str, object] = {
            "state": State.OPEN,
            "unfolded": [],
            "dependents": [],
            "pins": {},
        }
        self.save(
            msgspec.structs.replace(transaction, started_ns=1000 * self.store.now_us(), **fresh)
        )
        self._raw.put(_open_key(transaction), b"")

    def end(self, transaction_id: int, state: State) -> list[int]:
        """Commit or abort. Its open descendants and dependents abort. Return all that ended."""
        if transaction_id == TRUNK:
            raise InvalidRequest("there is no transaction to end")
        transaction = self.get(transaction_id)
        if transaction.spoiled_by and state is State.COMMITTED:
            raise Spoiled(
                f"{transaction.label} cannot commit, since a write in it was lost: "
                f"{transaction.spoiled_by}. Abort it, and start again"
            )
        ended = [transaction_id]
        for child in self.opened_in(transaction_id):
            if self.is_open(child.id):  # Or else it depended on a sibling.
                ended += self.end(child.id, State.ABORTED)
        self._raw.put(_open_key(transaction), None)
        self._raw.put(keys.ENDED_TRANSACTIONS + pack(transaction_id), b"")
        overlays = [transaction_id, *transaction.unfolded]
        for each in overlays:
            fate = {"state": state, "parent": transaction.parent, "unfolded": []}
            self.save(msgspec.structs.replace(self._load(each), **fate))
        if state is State.COMMITTED:
            parent = self._load(transaction.parent)
            parent.unfolded += overlays
            self.save(parent)
        self._accounts.settle(
            transaction_id, transaction.parent if state is State.COMMITTED else None
        )
        for dependent in transaction.dependents:
            if self.is_open(dependent):
                ended += self.end(dependent, State.ABORTED)
        return ended

    def written_keys(self, transaction_id: int) -> Iterator[bytes]:
        for each in (transaction_id, *self.get(transaction_id).unfolded):
            for key, _ in scan_prefix(self._versions, overlay_prefix(each)):
                yield key[9:]

    def next_to_clear(self) -> int | None:
        ended = next(scan_prefix(self._raw, keys.ENDED_TRANSACTIONS), None)
        return unpack(ended[0], 1) if ended else None

    def clear(self, transaction_id: int, limit: int) -> None:
        """Fold or discard up to `limit` of an ended transaction's keys, then of its locks."""
        transaction = self._load(transaction_id)
        is_committed = transaction.state is State.COMMITTED
        heir = transaction.parent if is_committed else TRUNK
        overlays = overlays_of(lineage(self._versions, heir))
        view = WritableLayers(self._versions, self.ledger, overlays, heir)
        prefix = overlay_prefix(transaction_id)
        page = [key for key, _ in islice(scan_prefix(self._versions, prefix), limit)]
        for key in (key.removeprefix(prefix) for key in page):
            if not is_committed:
                view.store_in_overlay(prefix, key, None)
            elif key.startswith(keys.ORPHANS):
                # Others could open the node until now, so its grace starts now.
                view.put(key, pack(self.store.now_us() * 1000))
            else:
                view.put(key, view.get(key))
        if len(page) == limit or self.locks.hand_over(transaction_id, limit):
            return
        if is_committed:
            parent = self._load(transaction.parent)
            parent.unfolded.remove(transaction_id)
            self.save(parent)
        self._versions.put(keys.TRANSACTIONS + pack(transaction_id), None)
        self._raw.put(keys.ENDED_TRANSACTIONS + pack(transaction_id), None)

    def _heir_of(self, transaction_id: int) -> int:
        transaction = self._load(transaction_id)
        if transaction.state is State.OPEN:
            return transaction_id
        return transaction.parent if transaction.state is State.COMMITTED else TRUNK

    def _load(self, transaction_id: int) -> Transaction:
        transaction = find(self._versions, transaction_id)
        assert transaction is not None
        return transaction

    def save(self, transaction: Transaction) -> None:
        key = keys.TRANSACTIONS + pack(transaction.id)
        self._versions.put(key, msgspec.msgpack.encode(transaction))


def _open_key(transaction: Transaction) -> bytes:
    place = transaction.parent, transaction.directory, transaction.id
    return keys.OPEN_TRANSACTIONS + b"".join(map(pack, place))
