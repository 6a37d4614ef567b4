"""Extents: the runs that make up a file, or the text of a static table.

A node's extents never overlap, and what they leave uncovered reads as zeros.
"""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from operator import attrgetter

import msgspec
from xxhash import xxh3_128

MAX_INLINE_BYTES = 32 << 10


class Extent(msgspec.Struct, frozen=True, array_like=True, gc=False):
    offset: int
    length: int
    chunk: int = 0
    """Zero when the bytes are inline, in `data`."""
    chunk_offset: int = 0
    row_count: int = 0
    """A table's extent stands for a whole chunk of Parquet, whose text is `length` long."""
    data: bytes = b""

    @property
    def end(self) -> int:
        return self.offset + self.length

    def clip(self, start: int, stop: int) -> "Extent":
        """Return the part that lies in [start, stop), which must not be empty."""
        start, stop = max(start, self.offset), min(stop, self.end)
        skip, length = start - self.offset, stop - start
        if self.chunk:
            return Extent(start, length, self.chunk, self.chunk_offset + skip)
        return Extent(start, length, data=self.data[skip : skip + length])

    def moved(self, distance: int) -> "Extent":
        return msgspec.structs.replace(self, offset=self.offset + distance)


def inline(offset: int, data: bytes) -> Extent:
    return Extent(offset, len(data), data=data)


def remains(covered: Iterable[Extent], start: int, stop: int) -> list[Extent]:
    """Return what is left of the extents that [start, stop) touches, once it is cut out."""
    left = []
    for extent in covered:
        if extent.offset < start:
            left.append(extent.clip(extent.offset, start))
        if extent.end > stop:
            left.append(extent.clip(stop, extent.end))
    return left


def touching(extents: list[Extent], start: int, stop: int) -> slice:
    """Find, among ordered extents, those that have a byte in [start, stop)."""
    first = bisect_right(extents, start, key=attrgetter("end"))
    return slice(first, bisect_left(extents, stop, first, key=attrgetter("offset")))


# The chunk comes first because that is where the ledger looks for a reference.
_STORED = struct.Struct(">QQQQ")


def encode_extent(extent: Extent) -> bytes:
    fields = extent.chunk, extent.chunk_offset, extent.length, extent.row_count
    return _STORED.pack(*fields) + extent.data


def decode_extent(end: int, stored: bytes) -> Extent:
    chunk, chunk_offset, length, row_count = _STORED.unpack_from(stored)
    return Extent(end - length, length, chunk, chunk_offset, row_count, stored[_STORED.size :])


def fingerprint(extents: Iterable[Extent]) -> bytes:
    digest = xxh3_128()
    for extent in extents:
        digest.update(extent.offset.to_bytes(8) + encode_extent(extent))
    return digest.digest()
