"""Pessimistic locks, as in YT: a conflict shows when a change is made, never at commit.

A lock is exclusive, or shared. A shared lock may also claim one key of the node (a child's name
or an attribute), which no other shared lock can then claim. The locks of a transaction's
ancestors never stand in its way. A change outside any transaction checks locks and takes none.
"""

from collections.abc import Callable
from itertools import islice

from yfs.cypress import keys
from yfs.ids import TRUNK
from yfs.store.view import WritableView, pack, scan_prefix, unpack

Claim = bytes
"""What is locked: `EXCLUSIVE`, `SHARED`, or a key from `child`, `attribute` or `STAT`."""

EXCLUSIVE = b"x"
SHARED = b"s"
STAT = b"."


def child(name: bytes) -> Claim:
    return b"/" + name


def attribute(name: bytes) -> Claim:
    return b"@" + name


def describe(path: bytes, claim: Claim) -> bytes:
    """Return the path of what a claim on the node at `path` covers."""
    if claim in (EXCLUSIVE, SHARED, STAT):
        return path
    return path.removesuffix(b"/") + b"/" + claim.removeprefix(b"/")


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

    def hand_over(self, transaction: int, limit: int) -> bool:
        """Pass up to `limit` locks of an ended transaction to its heir. Are there more?"""
        heir = self._heir_of(transaction)
        prefix = keys.LOCKS_BY_HOLDER + pack(transaction)
        page = [key for key, _ in islice(scan_prefix(self._raw, prefix), limit)]
        for key in page:
            lock = key.removeprefix(prefix)
            self._raw.put(key, None)
            self._raw.put(lock + pack(transaction), None)
            if heir != TRUNK:
                self._hold(lock, heir)
        return len(page) == limit

    def _hold(self, lock: bytes, transaction: int) -> None:
        if self._raw.get(lock + pack(transaction)) is None:
            self._raw.put(lock + pack(transaction), b"")
            self._raw.put(keys.LOCKS_BY_HOLDER + pack(transaction) + lock, b"")

    def _stranger(self, key: bytes, lineage: list[int]) -> int | None:
        holder = self._heir_of(unpack(key[-8:]))
        return None if holder == TRUNK or holder in lineage else holder


def _key_lock(node: int, claim: Claim) -> bytes:
    return keys.KEY_LOCKS + pack(node) + claim + b"\0"
