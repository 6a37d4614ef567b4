"""The multi-version layer: a view of the past is a commit number.

Commit numbers are microseconds of wall time, forced to rise. The present is kept apart from the
past, so reading it never steps over old versions, and an insert writes one record:

    v <key>                       -> <written at> <value>    the present
    h <escaped key> <replaced at> -> <written at> <value>    history
    l <replaced at> <key>         -> <bytes it takes>        history again, oldest first

Put k=a at 10, put k=b at 20 and delete k at 30, and there remain `h k 20 -> 10 a` and
`h k 30 -> 20 b`. A view at 25 takes the version that was written by 25 and replaced after it.

Writes share a commit number until someone asks for a `cut`, so a key rewritten many times in one
batch leaves one version. `trim` drops history, and moves the horizon behind which views expire.
"""

from collections.abc import Callable, Iterator
from itertools import groupby, islice
from typing import NamedTuple

from yfs.errors import SnapshotExpired
from yfs.store.view import Change, Item, View, WritableView, overlay, pack, scan_prefix, unpack

_PRESENT = b"v"
_HISTORY = b"h"
_LOG = b"l"
_LAST_COMMIT_KEY = b"m/last commit"
_HORIZON_KEY = b"m/horizon"
_HISTORY_BYTES_KEY = b"m/history bytes"
_OVERHEAD_BYTES = 64
_VERSIONS_STEPPED_OVER = 8


class Version(NamedTuple):
    key: bytes
    written_at: int
    replaced_at: int
    value: bytes


class Versions:
    """The present, as a writable view that remembers what it overwrites."""

    def __init__(self, raw: WritableView, now_us: Callable[[], int]) -> None:
        self._raw = raw
        self._now_us = now_us
        self._open_stamp = b""
        self._highest = 0

    def get(self, key: bytes) -> bytes | None:
        record = self._raw.get(_PRESENT + key)
        return None if record is None else record[8:]

    def scan(self, start: bytes, stop: bytes) -> Iterator[Item]:
        for key, record in self._raw.scan(_PRESENT + start, _PRESENT + stop):
            yield key[1:], record[8:]

    def put(self, key: bytes, value: bytes | None) -> None:
        self.replace(key, value)

    def replace(self, key: bytes, value: bytes | None) -> bytes | None:
        """Put, and return the value that was there."""
        stamp = pack(self.open_commit())
        old = self._raw.get(_PRESENT + key)
        if old is not None and old[:8] != stamp:
            self._raw.put(_history_prefix(key) + stamp, old)
            size_bytes = _OVERHEAD_BYTES + 2 * len(key) + len(old)
            self._raw.put(_LOG + stamp + key, pack(size_bytes))
            self._raw.put(_HISTORY_BYTES_KEY, pack(self.history_bytes + size_bytes))
        if old is not None or value is not None:
            self._raw.put(_PRESENT + key, None if value is None else stamp + value)
        return None if old is None else old[8:]

    def open_commit(self) -> int:
        """Return the number that writes get until the next cut."""
        # The stored one decides, since a request that failed has taken its number back.
        if (stored := self._raw.get(_LAST_COMMIT_KEY)) != self._open_stamp:
            self._highest = max(self._highest + 1, unpack(stored or b"") + 1, self._now_us())
            self._open_stamp = pack(self._highest)
            self._raw.put(_LAST_COMMIT_KEY, self._open_stamp)
        return self._highest

    def cut(self) -> int:
        """Return a commit number that covers every write so far, and no later one."""
        self._open_stamp = b""
        return unpack(self._raw.get(_LAST_COMMIT_KEY) or b"")

    def at(self, commit: int) -> "Snapshot":
        """Return the view at a number that `cut` gave."""
        if commit < self.horizon:
            raise SnapshotExpired("this snapshot is older than the history that is kept")
        return Snapshot(self._raw, commit)

    @property
    def horizon(self) -> int:
        """The oldest commit number that can still be read."""
        return unpack(self._raw.get(_HORIZON_KEY) or b"")

    @property
    def history_bytes(self) -> int:
        return unpack(self._raw.get(_HISTORY_BYTES_KEY) or b"")

    def oldest_replacement(self) -> int | None:
        first = next(scan_prefix(self._raw, _LOG), None)
        return unpack(first[0], 1) if first else None

    def history(self, start: bytes, stop: bytes) -> Iterator[Version]:
        """Yield the versions that can still be read of the keys in [start, stop), oldest first."""
        horizon = self.horizon
        return (each for each in _versions(self._raw, start, stop) if each.replaced_at > horizon)

    def trim(self, horizon: int, limit: int) -> bool:
        """Drop up to `limit` versions that no view from `horizon` on needs. Is there more?"""
        expired = list(islice(self._raw.scan(_LOG, _LOG + pack(horizon + 1)), limit))
        for key, _ in expired:
            self._raw.put(key, None)
            self._raw.put(_history_prefix(key[9:]) + key[1:9], None)
        if expired:
            freed_bytes = sum(unpack(size) for _, size in expired)
            self._raw.put(_HISTORY_BYTES_KEY, pack(self.history_bytes - freed_bytes))
            self._raw.put(_HORIZON_KEY, pack(max(self.horizon, unpack(expired[-1][0], 1))))
        return len(expired) == limit


class Snapshot:
    """The map as it was at one commit number."""

    def __init__(self, raw: WritableView, commit: int) -> None:
        self._raw = raw
        self._commit = commit
        self._stamp = pack(commit)
        self._next_stamp = pack(commit + 1)

    def get(self, key: bytes) -> bytes | None:
        record = self._raw.get(_PRESENT + key)
        if record is None or record[:8] > self._stamp:
            prefix = _history_prefix(key)
            later = self._raw.scan(prefix + self._next_stamp, prefix + b"\xff")
            _, record = next(later, (b"", None))
        return record[8:] if record is not None and record[:8] <= self._stamp else None

    def scan(self, start: bytes, stop: bytes) -> Iterator[Item]:
        return overlay(self._scan_history(start, stop), self._scan_present(start, stop))

    def _scan_present(self, start: bytes, stop: bytes) -> Iterator[Item]:
        for key, record in self._raw.scan(_PRESENT + start, _PRESENT + stop):
            if record[:8] <= self._stamp:
                yield key[1:], record[8:]

    def _scan_history(self, start: bytes, stop: bytes) -> Iterator[Change]:
        while True:
            for key, versions in groupby(_versions(self._raw, start, stop), lambda each: each.key):
                first = list(islice(versions, _VERSIONS_STEPPED_OVER))
                if len(first) == _VERSIONS_STEPPED_OVER:
                    # A key that is rewritten all day is cheaper to seek in, and then past.
                    yield key, self.get(key)
                    start = key + b"\0"
                    break
                for version in first:
                    if version.written_at <= self._commit < version.replaced_at:
                        yield key, version.value
            else:
                return


def _versions(raw: View, start: bytes, stop: bytes) -> Iterator[Version]:
    for stored_key, record in raw.scan(_history_prefix(start), _history_prefix(stop)):
        key = stored_key[1:-10].replace(b"\0\xff", b"\0")
        yield Version(key, unpack(record), unpack(stored_key[-8:]), record[8:])


def _history_prefix(key: bytes) -> bytes:
    """Escape and terminate a key, so that what follows cannot disturb the order of keys."""
    return _HISTORY + key.replace(b"\0", b"\0\xff") + b"\0\0"
