"""Counts the references to blobs (chunks and row sets), and decides when one may be deleted.

Every present record that names a blob is a reference, in the trunk or in a transaction. History
is not counted. Instead a blob that loses its last reference waits until no readable view can
have had one, and may be attached again meanwhile. Then its record gives way to a tombstone, and
from that commit on nothing can attach it: only a tombstone lets its keeper delete the bytes.
"""

from enum import Enum
from itertools import islice

import msgspec

from yfs.cypress import keys
from yfs.errors import InvalidRequest, SnapshotExpired
from yfs.ids import format_id
from yfs.store.view import pack, scan_prefix, unpack
from yfs.store.writer import Store


class Garbage(Enum):
    """What a tombstone stands for."""

    CHUNK = "c"
    ROW_SET = "r"
    ID_BLOCK = "i"
    """The chunks of this block that were uploaded and never added: their session has ended."""


class Blob(msgspec.Struct, array_like=True):
    kind: Garbage
    size_bytes: int
    references: int
    released_at: int
    """The commit that left it with no reference."""


decode_blob = msgspec.msgpack.Decoder(Blob).decode


def reference_in(key: bytes, value: bytes | None) -> int:
    """Return the blob that a node's record names, or 0."""
    return unpack(value) if value and keys.section_of(key) in (keys.EXTENT, keys.ROW_SET) else 0


class Ledger:
    def __init__(self, store: Store) -> None:
        self._raw = store.raw
        self._versions = store.versions

    def knows(self, blob: int) -> bool:
        return self._versions.get(keys.BLOBS + pack(blob)) is not None

    def add(self, blob: int, kind: Garbage, size_bytes: int = 0) -> None:
        """Enter a new blob. It is garbage unless something soon refers to it."""
        if self.knows(blob):
            raise InvalidRequest(f"id {format_id(blob)} is already in use")
        self._save(blob, Blob(kind, size_bytes, 0, 0))

    def move_reference(self, old: int, new: int) -> None:
        if old != new:
            if new:
                self._count(new, +1)
            if old:
                self._count(old, -1)

    @property
    def unreferenced_bytes(self) -> int:
        """What only history holds."""
        return unpack(self._raw.get(keys.UNREFERENCED_BYTES) or b"")

    def oldest_release(self) -> int | None:
        first = next(scan_prefix(self._raw, keys.UNREFERENCED), None)
        return unpack(first[0], 1) if first else None

    def condemn(self, horizon: int, limit: int) -> bool:
        """Write tombstones for the blobs that no view from `horizon` on sees. Is there more?"""
        due = self._raw.scan(keys.UNREFERENCED, keys.UNREFERENCED + pack(horizon + 1))
        page = [key for key, _ in islice(due, limit)]
        for key in page:
            stored = self._versions.replace(keys.BLOBS + key[9:], None)
            assert stored is not None
            self._set_waiting(unpack(key, 9), record := decode_blob(stored), is_waiting=False)
            self.add_tombstone(record.kind, unpack(key, 9))
        return len(page) == limit

    def add_tombstone(self, kind: Garbage, some_id: int) -> None:
        self._raw.put(_tombstones(kind) + pack(some_id), b"")

    def tombstones(self, kind: Garbage, limit: int) -> list[int]:
        page = islice(scan_prefix(self._raw, _tombstones(kind)), limit)
        return [unpack(key, 2) for key, _ in page]

    def drop_tombstones(self, kind: Garbage, ids: list[int]) -> None:
        for some_id in ids:
            self._raw.put(_tombstones(kind) + pack(some_id), None)

    def _count(self, blob: int, change: int) -> None:
        stored = self._versions.get(keys.BLOBS + pack(blob))
        if stored is None:
            raise SnapshotExpired(f"chunk {format_id(blob)} has been deleted")
        record = decode_blob(stored)
        if record.references == 0:
            self._set_waiting(blob, record, is_waiting=False)
        record.references += change
        self._save(blob, record)

    def _save(self, blob: int, record: Blob) -> None:
        assert record.references >= 0
        if record.references == 0:
            record.released_at = self._versions.open_commit()
            self._set_waiting(blob, record, is_waiting=True)
        self._versions.put(keys.BLOBS + pack(blob), msgspec.msgpack.encode(record))

    def _set_waiting(self, blob: int, record: Blob, is_waiting: bool) -> None:
        key = keys.UNREFERENCED + pack(record.released_at) + pack(blob)
        self._raw.put(key, b"" if is_waiting else None)
        change = record.size_bytes if is_waiting else -record.size_bytes
        self._raw.put(keys.UNREFERENCED_BYTES, pack(self.unreferenced_bytes + change))


def _tombstones(kind: Garbage) -> bytes:
    return keys.TOMBSTONES + kind.value.encode()
