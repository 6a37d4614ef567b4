"""The parts of a master, and the changes that reach across them. Use it inside `Store.run`."""

import os
import secrets
import threading
import time
from collections.abc import Callable, Collection
from itertools import islice

from yfs.chunks.directory import Disk
from yfs.cypress import branches, entries, keys
from yfs.cypress.access import EVERYONE, ROOT_USER, Ace, Identity, Permission
from yfs.cypress.accounts import Accounts
from yfs.cypress.ledger import Ledger
from yfs.cypress.nodes import Node, NodeType
from yfs.cypress.principals import Principals
from yfs.cypress.transactions import State, Transaction, Transactions
from yfs.errors import PermissionDenied
from yfs.ids import ROOT, TRUNK
from yfs.master.expiry import Expiry
from yfs.master.feed import Feed
from yfs.master.leases import EVERYTHING, Debt, Holder, Leases
from yfs.master.sessions import Sessions
from yfs.store.view import unpack
from yfs.store.writer import Store

STEP_KEYS = 512
"""How many keys one step of upkeep handles, which is how long it can hold others up."""
_MAX_KEYS_LISTED = 4096


class MasterState:
    def __init__(
        self, store: Store, disk: Disk, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.store = store
        self.disk = disk
        self.clock = clock
        self.ledger = Ledger(store)
        self.accounts = Accounts(store.raw)
        self.principals = Principals(store.raw)
        self.transactions = Transactions(store, self.ledger, self.accounts)
        self.sessions = Sessions(store.raw, self.ledger)
        self.expiry = Expiry(store.now_us)
        self.feed = Feed(store.raw, clock, first_number=store.now_us())
        self.leases = Leases(lambda: secrets.randbits(62) + 1)
        self.lease_news = threading.Condition()
        """Guards `leases`, so that a renewal never waits for the store."""
        self.known_tokens: dict[bytes, str] = {}
        """Users by digest, so that checking a token need not wait for the store either."""
        self._pinged_at: dict[int, float] = {}
        self.cluster_id = store.run(self._start)
        self.grant_secret = store.run(lambda: store.raw.get(keys.GRANT_SECRET)) or b""

    def history_bytes(self) -> int:
        return self.store.versions.history_bytes + self.ledger.unreferenced_bytes

    def require_own(self, transaction_id: int, identity: Identity) -> None:
        if transaction_id == TRUNK or identity.is_root:
            return
        if (transaction := self.transactions.get(transaction_id)).user != identity.user:
            raise PermissionDenied(f"{transaction.label} is another user's")

    def recall(self, ids: Collection[int], spare: Holder | None = None) -> list[Debt]:
        with self.lease_news:
            debts = self.leases.recall(ids, self.clock(), spare)
            if debts:
                self.lease_news.notify_all()
            return debts

    def keep_alive(self, transaction_id: int, user: str) -> bool:
        """Ping a transaction. Is it still open, and this user's to keep so?"""
        if transaction_id == TRUNK or not self.transactions.is_open(transaction_id):
            return False
        if user not in (ROOT_USER, self.transactions.get(transaction_id).user):
            return False
        self._pinged_at[transaction_id] = self.clock()
        return True

    def end_transaction(self, transaction_id: int, state: State) -> list[Debt]:
        transactions = self.transactions
        parent = transactions.get(transaction_id).parent
        written: list[bytes] = []
        if state is State.COMMITTED:
            written += islice(transactions.written_keys(transaction_id), _MAX_KEYS_LISTED)
        is_large = len(written) == _MAX_KEYS_LISTED
        stale = {EVERYTHING} if is_large else {unpack(key, 1) for key in written}
        stale.update(transactions.end(transaction_id, state))
        if written and parent == TRUNK:
            self.feed.publish(branches.read(transactions, TRUNK), None if is_large else written)
        # Most transactions are small, and are gone after this one step.
        transactions.clear(transaction_id, STEP_KEYS)
        return self.recall(stale)

    def close_session(self, session_id: int) -> list[Debt]:
        self.sessions.close(session_id)
        with self.lease_news:
            self.leases.release(session_id)
            self.lease_news.notify_all()
        return self._abort([t.id for t in self.transactions.opened_in() if t.session == session_id])

    def expire(self) -> None:
        """End the sessions and transactions that are no longer kept alive."""
        now = self.clock()
        for session_id in self.sessions.departed(now):
            self.close_session(session_id)
        transactions = self.transactions.opened_in()
        # A transaction's time runs from when this master first saw it, so a restart renews it.
        self._pinged_at = {t.id: self._pinged_at.get(t.id, now) for t in transactions}
        self._abort([t.id for t in transactions if now - self._pinged_at[t.id] > t.timeout_s])

    def _abort(self, transaction_ids: list[int]) -> list[Debt]:
        debts = []
        for transaction_id in transaction_ids:
            if self.transactions.is_open(transaction_id):  # Or else it went with its parent.
                debts += self.end_transaction(transaction_id, State.ABORTED)
        return debts

    def _start(self) -> str:
        if not (cluster_id := self.store.raw.get(keys.CLUSTER_ID)):
            cluster_id = secrets.token_hex(8).encode()
            self.store.raw.put(keys.CLUSTER_ID, cluster_id)
            self.store.raw.put(keys.GRANT_SECRET, secrets.token_bytes(32))
            self._create_root()
        self.expire()
        for session_id, session in self.sessions.all():
            if session.process.mount_point:
                self.leases.renew(session_id, 0, 0, self.clock(), session.user)
        return cluster_id.decode()

    def _create_root(self) -> None:
        self.accounts.create_root()
        self.transactions.save(Transaction(TRUNK))
        tree = branches.Branch(self.transactions, TRUNK).edit()
        root = Node(ROOT, NodeType.DIRECTORY, mode=0o755, uid=os.getuid(), gid=os.getgid())
        # A new user can see what is at the top, and nothing else until it is allowed to.
        acl = (Ace("allow", (EVERYONE,), (Permission.READ,), "object_only"),)
        entries.insert_new(tree, root, links=2, acl=acl)
        self.accounts.charge(TRUNK, tree.charges)
