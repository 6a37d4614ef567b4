"""The namespace as a transaction sees it: overlays stacked on the trunk.

An overlay says of a key that it is deleted, gives its value, or (for a node that also exists
below) gives a patch: the record before and after, to be rebased on whatever lies below by then.

A view writes to its own transaction's overlay, or to the trunk. Above that may lie overlays that
have committed into it and are not yet folded in. A write removes its key from those, so folding a
key is just writing back the value that the view shows, and never changes what anyone sees.
"""

from collections.abc import Iterator

from yfs.cypress import keys
from yfs.cypress.ledger import Ledger, reference_in
from yfs.cypress.nodes import decode_node, encode_node, rebase
from yfs.ids import TRUNK
from yfs.store.versions import Versions
from yfs.store.view import Change, Item, View, overlay, pack, unpack

_DELETED = b"-"
_VALUE = b"="
_PATCH = b"~"


def overlay_prefix(transaction: int) -> bytes:
    return keys.OVERLAYS + pack(transaction)


def value_in_overlay(stored: bytes | None) -> bytes | None:
    """Return the value that an overlay's record holds, unless it is a deletion or a patch."""
    return stored[1:] if stored and stored.startswith(_VALUE) else None


class Layers:
    def __init__(self, source: View, overlays: list[int]) -> None:
        """`overlays` are transaction ids, lowest first."""
        self._source = source
        self._prefixes = [overlay_prefix(transaction) for transaction in overlays]

    def get(self, key: bytes) -> bytes | None:
        return self._get_below(len(self._prefixes), key)

    def scan(self, start: bytes, stop: bytes) -> Iterator[Item]:
        items = self._source.scan(start, stop)
        for depth in range(len(self._prefixes)):
            items = overlay(self._scan_overlay(depth, start, stop), items)
        return items

    def _scan_overlay(self, depth: int, start: bytes, stop: bytes) -> Iterator[Change]:
        prefix = self._prefixes[depth]
        for stored_key, stored in self._source.scan(prefix + start, prefix + stop):
            key = stored_key[len(prefix) :]
            yield key, self._interpret(depth, key, stored)

    def _get_below(self, depth: int, key: bytes) -> bytes | None:
        while depth:
            depth -= 1
            if stored := self._source.get(self._prefixes[depth] + key):
                return self._interpret(depth, key, stored)
        return self._source.get(key)

    def _interpret(self, depth: int, key: bytes, stored: bytes) -> bytes | None:
        if not stored.startswith(_PATCH):
            return value_in_overlay(stored)
        split = 9 + unpack(stored, 1)
        base, mine, theirs = stored[9:split], stored[split:], self._get_below(depth, key)
        assert theirs is not None, "a patched node is locked, so nobody else can destroy it"
        if theirs == base:
            return mine
        return encode_node(rebase(decode_node(base), decode_node(mine), decode_node(theirs)))


class WritableLayers(Layers):
    def __init__(self, versions: Versions, ledger: Ledger, overlays: list[int], owner: int) -> None:
        super().__init__(versions, overlays)
        self._versions = versions
        self._ledger = ledger
        self._depth = -1 if owner == TRUNK else overlays.index(owner)

    def put(self, key: bytes, value: bytes | None) -> None:
        if self._depth < 0:
            old = self._versions.replace(key, value)
            self._ledger.move_reference(reference_in(key, old), reference_in(key, value))
        else:
            self.store_in_overlay(self._prefixes[self._depth], key, self._as_stored(key, value))
        for unfolded in self._prefixes[self._depth + 1 :]:
            self.store_in_overlay(unfolded, key, None)

    def is_new(self, key: bytes) -> bool:
        """Is this key unknown outside the view's own transaction?"""
        return self._depth >= 0 and self._get_below(self._depth, key) is None

    def store_in_overlay(self, prefix: bytes, key: bytes, stored: bytes | None) -> None:
        old = self._versions.replace(prefix + key, stored)
        self._ledger.move_reference(
            reference_in(key, value_in_overlay(old)), reference_in(key, value_in_overlay(stored))
        )

    def _as_stored(self, key: bytes, value: bytes | None) -> bytes | None:
        if value is None:
            return None if self.is_new(key) else _DELETED
        if keys.section_of(key) == keys.RECORD and (base := self._get_below(self._depth, key)):
            return _PATCH + pack(len(base)) + base + value
        return _VALUE + value
