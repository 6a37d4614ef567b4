"""Ordered byte maps, and how one is laid over another."""

from collections.abc import Iterator
from typing import Protocol

Item = tuple[bytes, bytes]
Change = tuple[bytes, bytes | None]
"""A key with its new value, or with None when it is deleted."""


class View(Protocol):
    def get(self, key: bytes) -> bytes | None: ...

    def scan(self, start: bytes, stop: bytes) -> Iterator[Item]:
        """Yield the items in [start, stop) in key order. Do not write while you iterate."""


class WritableView(View, Protocol):
    def put(self, key: bytes, value: bytes | None) -> None:
        """Set a key, or delete it with None."""


def pack(number: int) -> bytes:
    """Encode a number so that bytes sort as numbers do."""
    return number.to_bytes(8)


def unpack(data: bytes, offset: int = 0) -> int:
    return int.from_bytes(data[offset : offset + 8])


def prefix_end(prefix: bytes) -> bytes:
    """Return the least key above all that start with `prefix`, which cannot be all 0xff."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1])


def scan_prefix(view: View, prefix: bytes) -> Iterator[Item]:
    return view.scan(prefix, prefix_end(prefix))


def overlay(upper: Iterator[Change], lower: Iterator[Item]) -> Iterator[Item]:
    """Merge two ordered streams. Where both have a key, the upper one decides."""
    below = next(lower, None)
    for key, value in upper:
        while below is not None and below[0] <= key:
            if below[0] < key:
                yield below
            below = next(lower, None)
        if value is not None:
            yield key, value
    if below is not None:
        yield below
        yield from lower
