"""Row sets in a store. A dynamic table's node in Cypress points to one by its id.

Versioned keys:

    <row set> r <key>     a row's value
    <row set> s           how many rows there are, the length of their text, when they last changed

A set with no keys is empty, so creating a table writes nothing here. The figures are kept with
every write because a mount must give a table's exact size without reading it.
"""

import struct
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from yfs.errors import InvalidRequest, TooLarge
from yfs.store.versions import Versions
from yfs.store.view import View, pack, prefix_end, scan_prefix, unpack

LAYOUT = "rows 1"
MAX_KEY_BYTES = 16 << 10
MAX_VALUE_BYTES = 16 << 20
ROW_PREFIX_BYTES = 9

_FIGURES = struct.Struct(">QQQ")
_ESCAPED = b"\t\n\r\\"


class Figures(NamedTuple):
    row_count: int = 0
    text_bytes: int = 0
    modified: int = 0


def figures(view: View, row_set: int) -> Figures:
    stored = view.get(pack(row_set) + b"s")
    return Figures(*_FIGURES.unpack(stored)) if stored else Figures()


def get(view: View, row_set: int, key: bytes) -> bytes | None:
    _check_key(key)
    return view.get(_rows(row_set) + key)


def key_range(row_set: int, prefix: bytes, start: bytes, stop: bytes | None) -> tuple[bytes, bytes]:
    """Return the range in the store of the rows that have this prefix and lie in [start, stop)."""
    rows = _rows(row_set)
    end = prefix_end(rows + prefix)
    return rows + max(prefix, start), end if stop is None else min(end, rows + stop)


def write(
    versions: Versions,
    row_set: int,
    keys: Sequence[bytes],
    values: Sequence[bytes],
    deletes: Sequence[bytes] = (),
) -> None:
    if len(keys) != len(values):
        raise InvalidRequest(f"there are {len(keys)} keys but {len(values)} values")
    if not (keys or deletes):
        return
    rows = _rows(row_set)
    row_count, text_bytes, _ = figures(versions, row_set)
    changes: list[tuple[bytes, bytes | None]] = [(key, None) for key in deletes]
    changes += zip(keys, values, strict=True)
    for key, value in changes:
        _check_key(key)
        if value is not None:
            if len(value) > MAX_VALUE_BYTES:
                raise TooLarge(f"a value is at most {MAX_VALUE_BYTES} bytes, not {len(value)}")
            row_count, text_bytes = row_count + 1, text_bytes + _text_length(key, value)
        if (old := versions.replace(rows + key, value)) is not None:
            row_count, text_bytes = row_count - 1, text_bytes - _text_length(key, old)
    versions.put(pack(row_set) + b"s", _FIGURES.pack(row_count, text_bytes, versions.open_commit()))


def drain(versions: Versions, row_set: int, limit: int) -> bool:
    """Delete some rows of a removed table. Are there more?"""
    page = list(islice(scan_prefix(versions, _rows(row_set)), limit))
    if page:
        write(versions, row_set, (), (), [key[ROW_PREFIX_BYTES:] for key, _ in page])
    else:
        versions.put(pack(row_set) + b"s", None)
    return bool(page)


def check(snapshot: View) -> Iterator[str]:
    """Yield a sentence for each row set whose figures do not match its rows."""
    row_count = text_bytes = 0
    for key, value in snapshot.scan(b"", b"\xff"):
        if key[8:9] == b"r":
            row_count += 1
            text_bytes += _text_length(key[ROW_PREFIX_BYTES:], value)
            continue
        if _FIGURES.unpack(value)[:2] != (row_count, text_bytes):
            yield f"row set {unpack(key):016x} has {row_count} rows, which is not what it counts"
        row_count = text_bytes = 0
    if row_count:
        yield f"{row_count} rows belong to no row set"


def _rows(row_set: int) -> bytes:
    return pack(row_set) + b"r"


def _check_key(key: bytes) -> None:
    if len(key) > MAX_KEY_BYTES:
        raise TooLarge(f"a key is at most {MAX_KEY_BYTES} bytes, not {len(key)}")


def _text_length(key: bytes, value: bytes) -> int:
    """The key, a tab, the value and a newline, with each escaped byte counted twice."""
    both = key + value
    return 2 * len(both) - len(both.translate(None, _ESCAPED)) + 2
