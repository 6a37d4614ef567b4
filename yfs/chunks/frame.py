"""How a chunk's bytes are laid out, so that any range can be read and checked by itself.

    header   magic, format version, chunk id, size in bytes, checksum of these and the index
    index    for each block: its stored size, and the checksum of its stored bytes
    blocks   64 KiB of data each; zstandard where that pays, which a shorter stored size shows

The header names the chunk, so a file that lands under the wrong name reads as damaged.
"""

import struct
from collections.abc import Callable
from itertools import accumulate

import zstandard
from xxhash import xxh3_64_intdigest

from yfs.disk import Bytes
from yfs.errors import Damaged, UnknownFormat

BLOCK_BYTES = 64 << 10
MAX_CHUNK_BYTES = 256 << 20

_MAGIC = b"yfsC"
_VERSION = 1
_HEADER = struct.Struct(">4sIQQ")
_CHECKSUM = struct.Struct(">Q")
_INDEX_ENTRY = struct.Struct(">IQ")
_INDEX_START = _HEADER.size + _CHECKSUM.size
_BLOCKS_SKIPPED_AFTER_A_LOSS = 15


def encode(chunk_id: int, data: Bytes, *, compress: bool = True) -> list[Bytes]:
    """Return the frame, in pieces to be written one after another."""
    view = memoryview(data)
    assert len(view) <= MAX_CHUNK_BYTES
    compressor = zstandard.ZstdCompressor(level=1)
    blocks: list[Bytes] = []
    next_attempt = 0
    for number, start in enumerate(range(0, len(view), BLOCK_BYTES)):
        block: Bytes = view[start : start + BLOCK_BYTES]
        if compress and number >= next_attempt:
            compressed = compressor.compress(block)
            if len(compressed) < 0.9 * len(block):
                block = compressed
            else:
                next_attempt = number + 1 + _BLOCKS_SKIPPED_AFTER_A_LOSS
        blocks.append(block)
    header = _HEADER.pack(_MAGIC, _VERSION, chunk_id, len(view))
    index = b"".join(_INDEX_ENTRY.pack(len(block), xxh3_64_intdigest(block)) for block in blocks)
    return [header, _CHECKSUM.pack(xxh3_64_intdigest(header + index)), index, *blocks]


class Frame:
    """A stored chunk's index, which reads ranges of the chunk through `fetch(offset, size)`."""

    def __init__(self, chunk_id: int, fetch: Callable[[int, int], bytes]) -> None:
        self._name = f"chunk {chunk_id:016x}"
        self._fetch = fetch
        header = self._fetch_exactly(0, _INDEX_START)
        magic, version, found_id, size_bytes = _HEADER.unpack_from(header)
        if magic != _MAGIC or found_id != chunk_id or size_bytes > MAX_CHUNK_BYTES:
            raise Damaged(f"{self._name} has a damaged header")
        self.size_bytes: int = size_bytes
        index = self._fetch_exactly(_INDEX_START, -(-size_bytes // BLOCK_BYTES) * _INDEX_ENTRY.size)
        (checksum,) = _CHECKSUM.unpack_from(header, _HEADER.size)
        if xxh3_64_intdigest(header[: _HEADER.size] + index) != checksum:
            raise Damaged(f"{self._name} has a damaged index")
        if version != _VERSION:
            raise UnknownFormat(f"{self._name} was written by a newer release of yfs")
        entries = list(_INDEX_ENTRY.iter_unpack(index))
        self._checksums = [checksum for _, checksum in entries]
        self._offsets = list(
            accumulate((size for size, _ in entries), initial=_INDEX_START + len(index))
        )

    def read(self, start: int, stop: int) -> Bytes:
        if stop > self.size_bytes:
            raise Damaged(f"{self._name} is shorter than its file expects")
        first, last = start // BLOCK_BYTES, -(-stop // BLOCK_BYTES)
        base = self._offsets[first]
        stored = memoryview(self._fetch_exactly(base, self._offsets[last] - base))
        blocks = [
            self._verified(n, stored[self._offsets[n] - base : self._offsets[n + 1] - base])
            for n in range(first, last)
        ]
        skip = first * BLOCK_BYTES
        if len(stored) < min(last * BLOCK_BYTES, self.size_bytes) - skip:
            decompress = zstandard.ZstdDecompressor().decompress
            stored = memoryview(
                b"".join(
                    decompress(block) if len(block) < self._block_size(n) else block
                    for n, block in enumerate(blocks, first)
                )
            )
        return stored[start - skip : stop - skip]

    def _block_size(self, number: int) -> int:
        return min(BLOCK_BYTES, self.size_bytes - number * BLOCK_BYTES)

    def _verified(self, number: int, block: memoryview) -> memoryview:
        if xxh3_64_intdigest(block) != self._checksums[number]:
            raise Damaged(f"block {number} of {self._name} fails its checksum")
        return block

    def _fetch_exactly(self, offset: int, size: int) -> bytes:
        data = self._fetch(offset, size)
        if len(data) != size:
            raise Damaged(f"{self._name} is cut short")
        return data
