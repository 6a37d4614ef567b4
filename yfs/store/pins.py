"""Snapshots that outlast one request, and the history that they keep from being trimmed."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from yfs.errors import InvalidRequest
from yfs.store.view import Item
from yfs.store.writer import Store

_PAGE_ITEMS = 2048
_PAGE_BYTES = 1 << 20


class PinnedView:
    """A snapshot for use outside `Store.run`. It holds the store for one page at a time."""

    def __init__(self, store: Store, commit: int) -> None:
        self._store = store
        self.commit = commit

    def get(self, key: bytes) -> bytes | None:
        return self._store.run(lambda: self._store.versions.at(self.commit).get(key))

    def scan(self, start: bytes, stop: bytes) -> Iterator[Item]:
        for page in self.pages(start, stop):
            yield from page

    def pages(self, start: bytes, stop: bytes, limit: int | None = None) -> Iterator[list[Item]]:
        while limit != 0:
            count = _PAGE_ITEMS if limit is None else min(limit, _PAGE_ITEMS)
            page, is_last = self._store.run(partial(self._page, start, stop, count))
            if page:
                yield page
            if is_last:
                return
            start = page[-1][0] + b"\0"
            limit = None if limit is None else limit - len(page)

    def _page(self, start: bytes, stop: bytes, count: int) -> tuple[list[Item], bool]:
        page: list[Item] = []
        size_bytes = 0
        for item in self._store.versions.at(self.commit).scan(start, stop):
            page.append(item)
            size_bytes += len(item[0]) + len(item[1])
            if len(page) == count or size_bytes >= _PAGE_BYTES:
                return page, False
        return page, True


class Pins:
    def __init__(self, store: Store, retention_s: float) -> None:
        self._store = store
        self._retention_us = int(retention_s * 10**6)
        self._pinned: Counter[int] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def pin(self, commit: int = 0) -> Iterator[PinnedView]:
        """Hold the present, or an earlier commit that is still readable."""

        taken: list[int] = []

        def take() -> None:
            present = self._store.versions.cut()
            if commit > self._store.moment():
                raise InvalidRequest(f"the timestamp {commit} is in the future")
            self._store.versions.at(commit or present)
            with self._lock:
                taken.append(commit or present)
                self._pinned.update(taken)

        try:
            self._store.run(take)
            yield PinnedView(self._store, taken[0])
        finally:
            with self._lock:
                self._pinned -= Counter(taken)

    def horizon(self) -> int:
        """Return the oldest commit that must stay readable. Call it inside `Store.run`."""
        with self._lock:
            return min([self._store.now_us() - self._retention_us, *self._pinned])
