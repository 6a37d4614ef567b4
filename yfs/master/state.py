"""The parts of a master, and the changes that reach across them. Use it inside `Store.run`."""

import os
import secrets
import threading
import time
from collections.abc import Callable, Collection
from itertools import islice

from yfs.cypress import keys
from yfs.cypress.ledger import Ledger
from yfs.cypress.nodes import Node, NodeType
from yfs.cypress.transactions import State, Transactions
from yfs.ids import ROOT, TRUNK
from yfs.master.leases import EVERYTHING, Debt, Holder, Leases
from yfs.master.sessions import Sessions
from yfs.store.writer import Store

STEP_KEYS = 512
"""How many keys one step of upkeep handles, which is how long it can hold others up."""
_MAX_KEYS_RECALLED_SINGLY = 4096


class MasterState:
    def __init__(self, store: Store, clock: Callable[[], float] = time.monotonic) -> None:
        self.store = store
        self.clock = clock
        self.ledger = Ledger(store)
        self.transactions = Transactions(store, self.ledger)
        self.sessions = Sessions(store.raw, self.ledger)
        self.leases = Leases(lambda: secrets.randbits(62) + 1)
        self.lease_news = threading.Condition()
        """Guards `leases`, so that a renewal never waits for the store."""
        self._pinged_at: dict[int, float] = {}
        self.cluster_id = store.run(self._start)

    def recall(self, ids: Collection[int], spare: Holder | None = None) -> list[Debt]:
        with self.lease_news:
            debts = self.leases.recall(ids, self.clock(), spare)
            if debts:
                self.lease_news.notify_all()
            return debts

    def ping_transaction(self, transaction_id: int) -> None:
        if transaction_id in self._pinged_at:
            self._pinged_at[transaction_id] = self.clock()

    def end_transaction(self, transaction_id: int, state: State) -> list[Debt]:
        stale: list[int] = []
        if state is State.COMMITTED:
            written = self.transactions.written_nodes(transaction_id)
            stale += islice(written, _MAX_KEYS_RECALLED_SINGLY)
            if len(stale) == _MAX_KEYS_RECALLED_SINGLY:
                stale = [EVERYTHING]
        stale += self.transactions.end(transaction_id, state)
        # Most transactions are small, and are gone after this one step.
        self.transactions.clear(transaction_id, STEP_KEYS)
        return self.recall(set(stale))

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
            self._create_root()
        self.expire()
        for session_id, process in self.sessions.all():
            if process.mount_point:
                self.leases.renew(session_id, 0, 0, self.clock())
        return cluster_id.decode()

    def _create_root(self) -> None:
        self.transactions.create_trunk()
        tree = self.transactions.edit(TRUNK)
        tree.insert(Node(ROOT, NodeType.DIRECTORY, mode=0o755, uid=os.getuid(), gid=os.getgid()))
        now_ns = tree.now_ns
        tree.update(ROOT, links=2, created_ns=now_ns, accessed_ns=now_ns, modified_ns=now_ns)
