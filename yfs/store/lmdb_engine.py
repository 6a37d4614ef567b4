"""The engine for one machine, on LMDB.

LMDB stops keys at 511 bytes, so a longer key is a path through a trie. Each segment but the last
is a link to a numbered level, which holds what follows:

    root:     <segment 1> 00           -> 7
    level 7:  <segment 2> 00           -> 8
    level 8:  <the rest of the key>    -> checksum, value

A link is one byte longer than any leaf, which both marks it and sorts it just after the key that
ends with that segment. Order is therefore exact, and scans stream however many keys share a
prefix.

LMDB has no checksums of its own. So each record starts with a CRC of its key, and a value carries
a second one. A damaged key would pass for a missing record, so a search also checks the keys on
both sides of where it ends.
"""

from __future__ import annotations

import errno
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from zlib import crc32

import lmdb

from yfs.disk import sync_directory
from yfs.errors import Damaged, NoSpace, OutcomeUnknown, Unavailable, UnknownFormat
from yfs.store.view import Item, pack, unpack

_FORMAT = b"1"
_SEGMENT_BYTES = 496
_ROOT = b"\0"
_DEEP = b"\1"
_FORMAT_KEY = b"\2format"
_FORMAT_RECORD = crc32(_FORMAT_KEY).to_bytes(4) + _FORMAT
_LAST_LEVEL_KEY = b"\2last level"
_PAGE_BYTES = 4 << 20


class LmdbEngine:
    def __init__(self, directory: Path, initial_map_bytes: int = 1 << 30) -> None:
        self._directory = directory
        # LMDB can move its map only while no transaction is open.
        self._map_lock = threading.Lock()
        directory.mkdir(mode=0o700, exist_ok=True)
        try:
            self._env = lmdb.open(
                str(directory), map_size=initial_map_bytes, mode=0o600, max_spare_txns=1
            )
            with self._env.begin(write=True) as txn:
                txn.put(_FORMAT_KEY, _FORMAT_RECORD, overwrite=False)
                found = txn.get(_FORMAT_KEY)
        except lmdb.Error as error:
            raise Damaged(f"cannot open the store in {directory}: {error}") from error
        if found != _FORMAT_RECORD:
            self._env.close()
            raise UnknownFormat(f"{directory} was written by a newer release of yfs")
        sync_directory(directory)
        sync_directory(directory.parent)

    def get(self, key: bytes) -> bytes | None:
        try:
            with self._map_lock, self._env.begin(buffers=True) as txn:
                stored = _get(txn, key)
                return None if stored is None else self._verified(key, bytes(stored))
        except lmdb.Error as error:
            raise Damaged(f"cannot read the store in {self._directory}: {error}") from error

    def scan(self, start: bytes, stop: bytes, limit: int) -> list[Item]:
        page: list[Item] = []
        size_bytes = 0
        try:
            with self._map_lock, self._env.begin() as txn:
                for key, stored in _walk(txn, _ROOT, b"", start):
                    if key >= stop:
                        break
                    page.append((key, self._verified(key, stored)))
                    size_bytes += len(stored)
                    if len(page) == limit or size_bytes >= _PAGE_BYTES:
                        break
        except lmdb.Error as error:
            raise Damaged(f"cannot read the store in {self._directory}: {error}") from error
        return page

    def commit(self, changes: Mapping[bytes, bytes | None], expected: Item | None = None) -> None:
        while True:
            try:
                return self._try_commit(changes, expected)
            except lmdb.MapFullError:
                with self._map_lock:
                    self._env.set_mapsize(2 * self._env.info()["map_size"])
            except lmdb.Error as error:
                message = f"cannot write the store in {self._directory}: {error}"
                if error.code in (errno.ENOSPC, errno.EDQUOT):
                    raise NoSpace(message) from error
                raise OutcomeUnknown(message) from error

    def close(self) -> None:
        self._env.close()

    def _try_commit(self, changes: Mapping[bytes, bytes | None], expected: Item | None) -> None:
        with self._env.begin(write=True) as txn:
            if expected and _get(txn, expected[0]) != _checksummed(*expected):
                raise Unavailable(f"another writer has taken over {self._directory}")
            for key, value in changes.items():
                if value is None:
                    _delete(txn, _ROOT, key)
                else:
                    _put(txn, key, _checksummed(key, value))

    def _verified(self, key: bytes, stored: bytes) -> bytes:
        value = stored[4:]
        if crc32(value, crc32(key)) != int.from_bytes(stored[:4]):
            raise Damaged(f"a record in {self._directory} fails its checksum (key {key[:40]!r})")
        return value


def _checksummed(key: bytes, value: bytes) -> bytes:
    return crc32(value, crc32(key)).to_bytes(4) + value


def _link(level: bytes, key: bytes) -> bytes:
    return level + key[:_SEGMENT_BYTES] + b"\0"


def _read(txn: lmdb.Transaction[Any], stored_key: bytes) -> Any:
    if (record := txn.get(stored_key)) is not None:
        return _unwrapped(stored_key, record)
    _seek(txn.cursor(), stored_key)
    return None


def _write(txn: lmdb.Transaction[bytes], stored_key: bytes, payload: bytes) -> None:
    txn.put(stored_key, crc32(stored_key).to_bytes(4) + payload)


def _unwrapped(stored_key: bytes, record: Any) -> Any:
    if crc32(stored_key).to_bytes(4) != record[:4]:
        raise lmdb.Error(f"a key fails its checksum ({bytes(stored_key[:40])!r})")
    return record[4:]


def _seek(cursor: lmdb.Cursor[Any], stored_key: bytes) -> bool:
    """Move to the first record from a key on, checking it and the one before."""
    if is_found := cursor.set_range(stored_key):
        _unwrapped(*cursor.item())
    if cursor.prev() if is_found else cursor.last():
        _unwrapped(*cursor.item())
        return is_found and cursor.next()
    return is_found and cursor.first()


def _get(txn: lmdb.Transaction[Any], key: bytes) -> Any:
    level = _ROOT
    while len(key) > _SEGMENT_BYTES:
        deeper = _read(txn, _link(level, key))
        if deeper is None:
            return None
        level, key = bytes(deeper), key[_SEGMENT_BYTES:]
    return _read(txn, level + key)


def _put(txn: lmdb.Transaction[bytes], key: bytes, stored: bytes) -> None:
    level = _ROOT
    while len(key) > _SEGMENT_BYTES:
        deeper = _read(txn, _link(level, key))
        if deeper is None:
            number = pack(unpack(_read(txn, _LAST_LEVEL_KEY) or b"") + 1)
            _write(txn, _LAST_LEVEL_KEY, number)
            _write(txn, _link(level, key), deeper := _DEEP + number)
        level, key = deeper, key[_SEGMENT_BYTES:]
    _write(txn, level + key, stored)


def _delete(txn: lmdb.Transaction[bytes], level: bytes, key: bytes) -> None:
    if len(key) <= _SEGMENT_BYTES:
        txn.delete(level + key)
    elif deeper := _read(txn, _link(level, key)):
        _delete(txn, deeper, key[_SEGMENT_BYTES:])
        if next(_walk(txn, deeper, b"", b""), None) is None:
            txn.delete(_link(level, key))


def _walk(txn: lmdb.Transaction[bytes], level: bytes, path: bytes, start: bytes) -> Iterator[Item]:
    """Yield the items below `path` whose remainder is at least `start`."""
    cursor = txn.cursor()
    first = _link(level, start) if len(start) > _SEGMENT_BYTES else level + start
    if not _seek(cursor, first):
        return
    for stored_key, record in cursor:
        stored = _unwrapped(stored_key, record)
        if not stored_key.startswith(level):
            return
        rest = stored_key[len(level) :]
        if len(rest) <= _SEGMENT_BYTES:
            yield path + rest, stored
        else:
            remainder = start[_SEGMENT_BYTES:] if stored_key == first else b""
            yield from _walk(txn, stored, path + rest[:-1], remainder)
