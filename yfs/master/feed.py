"""The recent changes to the trunk, for those who watch a subtree.

Events are stored with the changes that cause them, so none leaves before its change is durable.
They are kept only while somebody keeps asking, and only the latest. A watcher that may have missed
some gets a `reset`, and reads the subtree afresh.
"""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Literal

import msgspec

from yfs.cypress import keys
from yfs.cypress.access import Permission
from yfs.cypress.nodes import NodeType
from yfs.cypress.tree import Tree
from yfs.store.view import WritableView, pack, prefix_end, unpack

_KEPT_EVENTS = 50_000
_WATCHED_FOR_S = 60.0
_PAGE_EVENTS = 1024

Kind = Literal["created", "changed", "removed", "reset"]


class Event(msgspec.Struct, array_like=True):
    kind: Kind
    path: bytes
    guard: int = 0
    """The node that a watcher must be allowed to read."""


class Page(msgspec.Struct, array_like=True):
    events: list[Event]
    cursor: int


_decode = msgspec.msgpack.Decoder(Event).decode


class Feed:
    def __init__(self, raw: WritableView, clock: Callable[[], float], first_number: int) -> None:
        """`first_number` must be above every cursor that an earlier master gave out."""
        self._raw = raw
        self._clock = clock
        self._next = self._complete_from = first_number
        self._watched_until = float("-inf")

    def publish(self, tree: Tree, written: Iterable[bytes] | None) -> None:
        """Record the keys that a change wrote to the trunk. None means too many to list."""
        if written is None or self._clock() > self._watched_until:
            self._next = self._complete_from = self._next + 1
            return
        events = {
            event.path: event
            for key in sorted(set(written), key=_entries_last)
            if (event := _event(tree, key))
        }
        for event in sorted(events.values(), key=lambda each: each.path.count(b"/")):
            self._raw.put(keys.FEED + pack(self._next), msgspec.msgpack.encode(event))
            self._next += 1
        self._complete_from = max(self._complete_from, self._next - _KEPT_EVENTS)

    def read(self, tree: Tree, path: bytes, cursor: int) -> Page:
        """Return the events at, below or above a path. A cursor of 0 starts from now."""
        self._watched_until = self._clock() + _WATCHED_FOR_S
        if not self._complete_from <= cursor <= self._next:
            return Page([Event("reset", path)] if cursor else [], self._next)
        stored = self._raw.scan(keys.FEED + pack(cursor), prefix_end(keys.FEED))
        page = [(unpack(key, 1), _decode(event)) for key, event in islice(stored, _PAGE_EVENTS)]
        events = [
            event
            for _, event in page
            if (_is_within(event.path, path) and tree.may(Permission.READ, event.guard))
            # Moving a directory changes all that is below it.
            or (_is_within(path, event.path) and event.kind != "changed")
        ]
        return Page(events, page[-1][0] + 1 if page else self._next)

    def trim(self, limit: int) -> None:
        for key, _ in list(
            islice(self._raw.scan(keys.FEED, keys.FEED + pack(self._complete_from)), limit)
        ):
            self._raw.put(key, None)


def _entries_last(key: bytes) -> tuple[bool, bytes]:
    """So that "created" wins over the "changed" of the same node."""
    return keys.section_of(key) == keys.ENTRY, key


def _event(tree: Tree, key: bytes) -> Event | None:
    section, node = keys.section_of(key), tree.find(unpack(key, 1))
    if node is None:
        return None
    if section == keys.ENTRY:
        name = key[keys.NODE_PREFIX_BYTES :]
        path = tree.path(node.id).removesuffix(b"/") + b"/" + name
        return Event("created" if tree.child(node.id, name) else "removed", path, node.id)
    is_own_change = section == keys.ATTRIBUTE or (
        section == keys.RECORD and node.type is not NodeType.DIRECTORY
    )
    return Event("changed", tree.path(node.id), node.id) if is_own_change and node.links else None


def _is_within(path: bytes, directory: bytes) -> bool:
    return (path + b"/").startswith(directory.removesuffix(b"/") + b"/")
