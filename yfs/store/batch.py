"""Writes that wait in memory for their commit, and the view that sees through them."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from types import TracebackType

from yfs.errors import YfsError
from yfs.store.engine import Engine
from yfs.store.view import Change, Item, overlay

_MAX_PAGE_ITEMS = 1024
_MAX_REMEMBERED = 20_000
_MAX_REMEMBERED_BYTES = 1024


class Batch:
    """The changes of one group commit. Keys are sorted only when someone scans."""

    def __init__(self) -> None:
        self.changes: dict[bytes, bytes | None] = {}
        self.finished = False
        self.error: YfsError | None = None
        self._sorted: list[bytes] = []
        self._unsorted: list[bytes] = []

    def put(self, key: bytes, value: bytes | None) -> None:
        if key not in self.changes:
            self._unsorted.append(key)
        self.changes[key] = value

    def forget(self, key: bytes) -> None:
        del self.changes[key]
        if self._unsorted and self._unsorted[-1] == key:
            self._unsorted.pop()
        else:
            self._sort()
            del self._sorted[bisect_left(self._sorted, key)]

    def scan(self, start: bytes, stop: bytes) -> Iterator[Change]:
        self._sort()
        for index in range(bisect_left(self._sorted, start), bisect_left(self._sorted, stop)):
            key = self._sorted[index]
            yield key, self.changes[key]

    def _sort(self) -> None:
        if len(self._unsorted) < 64:
            for key in self._unsorted:
                insort(self._sorted, key)
        else:
            self._sorted += self._unsorted
            self._sorted.sort()
        self._unsorted.clear()


class PendingView:
    """The engine, under the batch being committed, under the batch being filled."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.filling = Batch()
        self.committing: Batch | None = None
        # For each write since the outermost savepoint: was the key in the batch, and as what?
        self._undo: list[tuple[bytes, bool, bytes | None]] = []
        self._savepoints: list[int] = []
        self._remembered: dict[bytes, bytes | None] = {}
        """Small things that the engine holds. Only we write to it, so they stay true."""

    def get(self, key: bytes) -> bytes | None:
        if key in self.filling.changes:
            return self.filling.changes[key]
        if self.committing and key in self.committing.changes:
            return self.committing.changes[key]
        if key in self._remembered:
            return self._remembered[key]
        self._remember(key, value := self._engine.get(key))
        return value

    def finish_commit(self) -> None:
        batch, self.committing = self.committing, None
        assert batch
        if batch.error:
            self._remembered.clear()  # It may have landed.
        else:
            for key in [key for key in batch.changes if key in self._remembered]:
                self._remembered.pop(key, None)
                self._remember(key, batch.changes[key])

    def scan(self, start: bytes, stop: bytes) -> Iterator[Item]:
        items = self._scan_engine(start, stop)
        for batch in (self.committing, self.filling):
            if batch and batch.changes:
                items = overlay(batch.scan(start, stop), items)
        return items

    def put(self, key: bytes, value: bytes | None) -> None:
        changes = self.filling.changes
        self._undo.append((key, key in changes, changes.get(key)))
        self.filling.put(key, value)

    def __enter__(self) -> None:
        """Open a savepoint: an exception undoes the writes made since. Savepoints nest."""
        self._savepoints.append(len(self._undo))

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        savepoint = self._savepoints.pop()
        while error and len(self._undo) > savepoint:
            key, was_present, value = self._undo.pop()
            if was_present:
                self.filling.put(key, value)
            else:
                self.filling.forget(key)
        if not self._savepoints:
            self._undo.clear()

    def _remember(self, key: bytes, value: bytes | None) -> None:
        if len(self._remembered) >= _MAX_REMEMBERED:
            self._remembered.clear()
        if len(key) + len(value or b"") <= _MAX_REMEMBERED_BYTES:
            self._remembered[key] = value

    def _scan_engine(self, start: bytes, stop: bytes) -> Iterator[Item]:
        # Most scans want one item or a few, so pages start small.
        limit = 4
        while page := self._engine.scan(start, stop, limit):
            yield from page
            start = page[-1][0] + b"\0"
            limit = min(4 * limit, _MAX_PAGE_ITEMS)
