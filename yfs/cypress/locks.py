"""Pessimistic locks, as in YT: a conflict shows when a change is made, never at commit.

A lock is exclusive, or shared. A shared lock may also claim one key of the node (a child's name
or an attribute), which no other shared lock can then claim. The locks of a transaction's
ancestors never stand in its way. A change outside any transaction checks locks and takes none.

A transaction may queue for a lock. It gets it when it asks again, once nothing conflicting is held
or queued ahead of it.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from yfs.cypress import keys
from yfs.ids import TRUNK
from yfs.store.view import WritableView, pack, scan_prefix, unpack

Claim = bytes
"""What is locked: `EXCLUSIVE`, `SHARED`, `STAT`, `POLICY`, or a `child` or an `attribute`."""

EXCLUSIVE = b"x"
SHARED = b"s"
STAT = b"."
POLICY = b"!"


def child(name: bytes) -> Claim:
    return b"/" + name


def attribute(name: bytes) -> Claim:
    return b"@" + name


def describe(path: bytes, claim: Claim) -> bytes:
    """Return the path of what a claim on the node at `path` covers."""
    if claim in (EXCLUSIVE, SHARED, STAT, POLICY):
        return path
    return path.removesuffix(b"/") + b"/" + claim.removeprefix(b"/")


class Held(NamedTuple):
    transaction: int
    claim: Claim
    is_queued: bool


class Locks:
    def __init__(self, raw: WritableView, heir_of: Callable[[int], int]) -> None:
        """`heir_of` names the open transaction that now owns one's locks, or else the trunk."""
        self._raw = raw
        self._heir_of = heir_of

    def blocker(self, node: int, claim: Claim, lineage: list[int]) -> int | None:
        """Return a transaction outside `lineage` whose lock conflicts with this claim."""
        is_shared_with_others = False
        for key, _ in scan_prefix(self._raw, keys.NODE_LOCKS + pack(node)):
            if holder := self._stranger(key, lineage):
                if EXCLUSIVE in (claim, key[9:10]):
                    return holder
                is_shared_with_others = True
        if is_shared_with_others and claim != SHARED:
            for key, _ in scan_prefix(self._raw, _key_lock(node, claim)):
                if holder := self._stranger(key, lineage):
                    return holder
        return None

    def take(self, node: int, claim: Claim, transaction: int) -> None:
        mode = EXCLUSIVE if claim == EXCLUSIVE else SHARED
        self._hold(keys.NODE_LOCKS + pack(node) + mode, transaction)
        if claim != mode:
            self._hold(_key_lock(node, claim), transaction)

    def waiter_ahead(self, node: int, claim: Claim, lineage: list[int]) -> int | None:
        """Return a stranger who queued for a conflicting lock before this transaction did."""
        for key, _ in scan_prefix(self._raw, keys.LOCK_QUEUES + pack(node)):
            wanted = key[17:-8]
            if waiter := self._stranger(key, lineage):
                if EXCLUSIVE in (claim, wanted) or claim == wanted != SHARED:
                    return waiter
            elif wanted == claim and self._heir_of(unpack(key[-8:])) == lineage[-1]:
                break
        return None

    def enqueue(self, node: int, claim: Claim, transaction: int, commit: int) -> None:
        prefix = keys.LOCK_QUEUES + pack(node)
        if all(lock[17:] != claim for lock in self._locks_of(transaction, prefix)):
            self._hold(prefix + pack(commit) + claim, transaction)

    def release(self, node: int, transaction: int, only_queued: Claim | None = None) -> None:
        """Drop all of a transaction's locks on a node, or only its place in one queue."""
        kinds = [keys.LOCK_QUEUES] + ([] if only_queued else [keys.NODE_LOCKS, keys.KEY_LOCKS])
        for kind in kinds:
            for lock in list(self._locks_of(transaction, kind + pack(node))):
                if only_queued in (None, lock[17:]):
                    self._drop(lock, transaction)

    def on(self, node: int) -> Iterator[Held]:
        for kind, claim in (
            (keys.NODE_LOCKS, slice(9, -8)),
            (keys.LOCK_QUEUES, slice(17, -8)),
            (keys.KEY_LOCKS, slice(9, -9)),
        ):
            for key, _ in scan_prefix(self._raw, kind + pack(node)):
                if holder := self._stranger(key, []):
                    yield Held(holder, key[claim], is_queued=kind == keys.LOCK_QUEUES)

    def hand_over(self, transaction: int, limit: int) -> bool:
        """Pass up to `limit` locks of an ended transaction to its heir. Are there more?"""
        heir = self._heir_of(transaction)
        page = list(islice(self._locks_of(transaction, b""), limit))
        for lock in page:
            self._drop(lock, transaction)
            if heir != TRUNK:
                self._hold(lock, heir)
        return len(page) == limit

    def _hold(self, lock: bytes, transaction: int) -> None:
        if self._raw.get(lock + pack(transaction)) is None:
            self._raw.put(lock + pack(transaction), b"")
            self._raw.put(keys.LOCKS_BY_HOLDER + pack(transaction) + lock, b"")

    def _drop(self, lock: bytes, transaction: int) -> None:
        self._raw.put(lock + pack(transaction), None)
        self._raw.put(keys.LOCKS_BY_HOLDER + pack(transaction) + lock, None)

    def _locks_of(self, transaction: int, prefix: bytes) -> Iterator[bytes]:
        held = scan_prefix(self._raw, keys.LOCKS_BY_HOLDER + pack(transaction) + prefix)
        return (key[9:] for key, _ in held)

    def _stranger(self, key: bytes, lineage: list[int]) -> int | None:
        holder = self._heir_of(unpack(key[-8:]))
        return None if holder == TRUNK or holder in lineage else holder


def _key_lock(node: int, claim: Claim) -> bytes:
    return keys.KEY_LOCKS + pack(node) + claim + b"\0"
