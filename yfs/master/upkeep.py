"""The master's background work: timeouts, folding, and giving space back, in bounded steps.

Space returns along one path. A removed node is destroyed once nobody holds it open, which drops
its references. History is trimmed once it is past the `undelete` window or its cap, or the disk
runs low; but not from under a snapshot, unless that is an hour old and the disk is low. The chunks
that only such history knew get tombstones, and only then are their files deleted.
"""

from yfs.chunks.directory import ChunkDirectory
from yfs.cypress import branches, settings
from yfs.cypress.ledger import Garbage
from yfs.cypress.orphans import Reaper
from yfs.ids import TRUNK
from yfs.master.state import STEP_KEYS, MasterState
from yfs.store.pins import Pins
from yfs.store.receipts import ReceiptSweeper

INTERVAL_S = 0.25
GRACE_S = 10.0
"""How long what is unused stays, so that a client's next ping can still claim it."""
_PRESSED_HOLD_US = 3600 * 10**6
_DEFAULT_WINDOW_S = 24 * 3600
_DEFAULT_CAP_SHARE = 0.1


class Upkeep:
    def __init__(self, state: MasterState, chunks: ChunkDirectory) -> None:
        self._state = state
        self._chunks = chunks
        self._reaper = Reaper(state.store.versions)
        self._receipts = ReceiptSweeper(state.store)
        self._started_at = self._expired_at = state.clock()
        self.pins = Pins(state.store, GRACE_S)

    def step(self) -> bool:
        """Do a little of each chore. Is there more to do?"""
        state, run = self._state, self._state.store.run
        if state.clock() - self._expired_at >= INTERVAL_S:
            self._expired_at = state.clock()
            run(state.expire)
            run(lambda: self._receipts.step(16))
            run(lambda: state.feed.trim(STEP_KEYS))
        has_more = run(self._clear_a_transaction)
        # What clients hold is not stored, so after a restart they need time to say it again.
        if state.clock() - self._started_at >= GRACE_S:
            has_more |= run(self._reap_orphans)
            has_more |= run(self._trim)
        return has_more | self._delete_chunks() | self._sweep_id_blocks()

    def _clear_a_transaction(self) -> bool:
        transaction_id = self._state.transactions.next_to_clear()
        if transaction_id is not None:
            self._state.transactions.clear(transaction_id, STEP_KEYS)
        return transaction_id is not None

    def _reap_orphans(self) -> bool:
        state = self._state
        orphaned_by_ns = 1000 * state.store.now_us() - int(GRACE_S * 10**9)
        tree = branches.Branch(state.transactions, TRUNK).edit()
        has_more = self._reaper.step(tree, orphaned_by_ns, state.sessions.open_nodes(), STEP_KEYS)
        state.accounts.charge(TRUNK, tree.charges)
        state.expiry.forget(tree.touched)
        state.recall(tree.touched)
        return has_more

    def _trim(self) -> bool:
        state, versions = self._state, self._state.store.versions
        oldest = min(
            filter(None, (versions.oldest_replacement(), state.ledger.oldest_release())), default=0
        )
        if not oldest or oldest > (horizon := self._wanted_horizon(oldest)):
            return False
        locked = (
            commit for each in state.transactions.opened_in() for commit in each.pins.values()
        )
        held = [*state.sessions.snapshots(), *locked]
        if state.disk.is_running_low():
            held = [commit for commit in held if commit > state.store.now_us() - _PRESSED_HOLD_US]
        horizon = min([horizon, self.pins.horizon(), *held])
        if not versions.trim(horizon, STEP_KEYS):
            state.ledger.condemn(horizon, STEP_KEYS)
        # Waiting for a second's worth keeps this from chasing every new write.
        return oldest + 10**6 <= horizon

    def _wanted_horizon(self, oldest: int) -> int:
        state = self._state
        root = branches.read(state.transactions, TRUNK)
        default_cap_bytes = int(_DEFAULT_CAP_SHARE * state.disk.space()[0])
        cap_bytes = settings.get(root, settings.UNDELETE_CAP_BYTES, default_cap_bytes)
        window_s = settings.get(root, settings.UNDELETE_WINDOW_S, _DEFAULT_WINDOW_S)
        horizon = state.store.now_us() - window_s * 10**6
        is_pressed = state.history_bytes() > cap_bytes or state.disk.is_running_low()
        return max(horizon, oldest + 10**6) if is_pressed else horizon

    def _delete_chunks(self) -> bool:
        ledger, run = self._state.ledger, self._state.store.run
        chunks = run(lambda: ledger.tombstones(Garbage.CHUNK, STEP_KEYS))
        for chunk in chunks:
            self._chunks.delete(chunk)
        run(lambda: ledger.drop_tombstones(Garbage.CHUNK, chunks))
        return len(chunks) == STEP_KEYS

    def _sweep_id_blocks(self) -> bool:
        ledger, run = self._state.ledger, self._state.store.run
        blocks = run(lambda: ledger.tombstones(Garbage.ID_BLOCK, 16))
        for block in blocks:
            for chunk, file in self._chunks.files_of_block(block):
                if not run(lambda: ledger.knows(chunk)):  # noqa: B023
                    file.unlink(missing_ok=True)
        run(lambda: ledger.drop_tombstones(Garbage.ID_BLOCK, blocks))
        return len(blocks) == 16
