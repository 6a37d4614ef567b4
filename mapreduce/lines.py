"""Lines of text as Arrow arrays: hashed, collapsed and sorted without a Python loop.

A line's key is what comes before its first tab. Lines order by key, then by the rest, as bytes.

Lines keep their newlines, so text becomes an array and an array becomes text without a copy. Equal
lines can be collapsed into one with a count, which makes a word count's shuffle tiny. Sorting is
done on the first eight bytes of each key as an integer, several times faster than comparing
strings, and only lines that tie on those are compared in full.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from yfs.disk import Bytes

SCHEMA = pa.schema([("line", pa.large_binary()), ("count", pa.int64())])

_Ints = NDArray[np.int64]
_Words = NDArray[np.uint64]

_SAMPLE_LINES = 20_000
_TEXT_BLOCK_BYTES = 4 << 20
_HASHED_WORDS = 32
_MIX = np.uint64(0x9E3779B97F4A7C15)
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], dtype=np.uint64)


@dataclass(frozen=True)
class Lines:
    text: pa.LargeBinaryArray
    counts: _Ints | None = None
    """How many times each line occurs. None means once."""

    @classmethod
    def split(cls, data: Bytes) -> "Lines":
        """`data` must end in a newline."""
        is_start = np.empty(len(data) + 1, dtype=np.bool_)
        is_start[0] = True
        np.equal(np.frombuffer(data, dtype=np.uint8), ord("\n"), out=is_start[1:])
        offsets = np.flatnonzero(is_start)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        return cls(pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers))

    @classmethod
    def from_batch(cls, batch: pa.RecordBatch) -> "Lines":
        counts = batch["count"].to_numpy()
        return cls(batch["line"], counts if counts.max(initial=1) > 1 else None)

    @classmethod
    def concat(cls, parts: Sequence["Lines"]) -> "Lines":
        text = pa.concat_arrays([part.text for part in parts])
        if all(part.counts is None for part in parts):
            return cls(text)
        return cls(text, np.concatenate([part._all_counts() for part in parts]))

    def to_batch(self) -> pa.RecordBatch:
        return pa.record_batch([self.text, self._all_counts()], schema=SCHEMA)

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, rows: slice) -> "Lines":
        return Lines(self.text[rows], None if self.counts is None else self.counts[rows])

    @property
    def size_bytes(self) -> int:
        """The length of the text, with each line as often as it occurs."""
        lengths = np.diff(self._offsets())
        return int(lengths.sum() if self.counts is None else lengths @ self.counts)

    def sort_key(self, row: int) -> tuple[bytes, bytes]:
        line = self.text[row].as_py()[:-1]
        return line.partition(b"\t")[0], line

    def collapsed(self) -> "Lines":
        """Merge equal lines, unless a sample says that few of them repeat."""
        if self.counts is not None:
            encoded = pc.dictionary_encode(self.text)
            totals = np.zeros(len(encoded.dictionary), dtype=np.int64)
            np.add.at(totals, encoded.indices.to_numpy(), self.counts)
            return Lines(encoded.dictionary, totals)
        sample = self.text.take(np.arange(0, len(self), 1 + len(self) // _SAMPLE_LINES))
        if len(pc.unique(sample)) > 0.9 * len(sample):
            return self
        counted = pc.value_counts(self.text)
        return Lines(counted.field("values"), counted.field("counts").to_numpy())

    def partitioned(self, count: int) -> Iterator[tuple[int, "Lines"]]:
        """Yield each partition that has lines. Equal keys always get the same one."""
        if count == 1:
            yield 0, self
            return
        partitions = ((self._key_hashes() >> np.uint64(32)) % np.uint64(count)).astype(np.uint16)
        grouped = self._take(np.argsort(partitions, kind="stable"))
        stop = 0
        for partition, size in enumerate(np.bincount(partitions).tolist()):
            start, stop = stop, stop + size
            if size:
                yield partition, grouped[start:stop]

    def sorted(self) -> "Lines":
        starts, key_lengths = self._offsets()[:-1], self._key_lengths()
        prefixes = _words_at(self._words(), starts, key_lengths).byteswap()
        order = np.argsort(prefixes)
        prefixes = prefixes[order]
        is_tied = np.zeros(len(self) + 1, dtype=np.bool_)
        np.equal(prefixes[1:], prefixes[:-1], out=is_tied[1:-1])
        is_tied = is_tied[1:] | is_tied[:-1]
        # Sorted among themselves, the tied lines fall back into the places that they came from.
        tied = order[is_tied]
        order[is_tied] = tied[_full_order(self.text.take(tied))]
        return self._take(order)

    def blocks(self, size_bytes: int) -> Iterator["Lines"]:
        """Cut into runs of about this much text. A line with more than that comes by itself."""
        ends = np.cumsum(np.diff(self._offsets()) * (1 if self.counts is None else self.counts))
        start = 0
        while start < len(self):
            limit = (ends[start - 1] if start else 0) + size_bytes
            stop = max(start + 1, int(np.searchsorted(ends, limit, side="right")))
            yield self[start:stop]
            start = stop

    def render(self) -> Iterator[Bytes]:
        """Yield the text in bounded pieces, each line as often as it occurs."""
        for block in self.blocks(_TEXT_BLOCK_BYTES):
            if block.counts is None:
                yield block._data()
            elif len(block) > 1:
                yield Lines(pc.binary_repeat(block.text, block.counts))._data()
            else:
                line, count = block.text[0].as_py(), int(block.counts[0])
                at_once = 1 + _TEXT_BLOCK_BYTES // len(line)
                for done in range(0, count, at_once):
                    yield line * min(at_once, count - done)

    def _all_counts(self) -> _Ints:
        return np.ones(len(self), dtype=np.int64) if self.counts is None else self.counts

    def _take(self, rows: _Ints) -> "Lines":
        return Lines(self.text.take(rows), None if self.counts is None else self.counts[rows])

    def _offsets(self) -> _Ints:
        """Where each line starts in `_data`, and where the last one ends."""
        offsets = self._raw_offsets()
        return offsets - offsets[0] if offsets[0] else offsets

    def _raw_offsets(self) -> _Ints:
        offsets = np.frombuffer(self.text.buffers()[1], dtype=np.int64)
        return offsets[self.text.offset :][: len(self) + 1]

    def _data(self) -> memoryview:
        offsets = self._raw_offsets()
        return memoryview(self.text.buffers()[2])[offsets[0] : offsets[-1]]

    def _words(self) -> _Words:
        """Element i is the eight bytes that start at byte i of the text."""
        data = self._data()
        padded = np.concatenate([np.frombuffer(data, dtype=np.uint8), np.zeros(8, dtype=np.uint8)])
        return np.ndarray((len(data) + 1,), dtype="<u8", buffer=padded, strides=(1,))

    def _key_lengths(self) -> _Ints:
        tabs = pc.find_substring(self.text, "\t").to_numpy()
        return np.where(tabs < 0, np.diff(self._offsets()) - 1, tabs)

    def _key_hashes(self) -> _Words:
        """Hash the keys a word at a time, all together. The few long ones go one by one."""
        words, starts, lengths = self._words(), self._offsets()[:-1], self._key_lengths()
        tails = np.maximum(lengths - 8, 0)
        hashes = _mixed(lengths.astype(np.uint64), _words_at(words, starts + tails, lengths))
        is_long, data = lengths > 8 * _HASHED_WORDS, self._data()
        spans = zip(starts[is_long].tolist(), lengths[is_long].tolist(), strict=True)
        hashes[is_long] = [xxh3_64_intdigest(data[start : start + n]) for start, n in spans]
        rows = np.flatnonzero(~is_long)
        for skip in range(0, 8 * _HASHED_WORDS, 8):
            rows = rows[tails[rows] > skip]
            hashes[rows] = _mixed(hashes[rows], words[starts[rows] + skip])
        return _mixed(hashes, np.uint64(0))


def _words_at(words: _Words, starts: _Ints, lengths: _Ints) -> _Words:
    """Read up to eight bytes at each start, as little-endian, with zeros past each length."""
    return words[starts] & _LOW_BYTES[np.minimum(lengths, 8)]


def _mixed(hashes: _Words, words: _Words | np.uint64) -> _Words:
    mixed: _Words = (hashes * _MIX ^ words) * _MIX
    return mixed ^ (mixed >> np.uint64(29))


def _full_order(text: pa.LargeBinaryArray) -> _Ints:
    lines = pc.binary_slice(text, 0, -1)
    # Whole lines order as their keys do, unless some key has a byte that sorts below a tab.
    if not len(lines) or np.frombuffer(Lines(text)._data(), dtype=np.uint8).min() >= ord("\t"):
        order = pc.sort_indices(lines)
    else:
        keys = pc.list_element(pc.split_pattern(lines, "\t", max_splits=1), 0)
        columns = pa.table({"key": keys, "line": lines})
        order = pc.sort_indices(columns, [("key", "ascending"), ("line", "ascending")])
    return np.asarray(order.to_numpy(), dtype=np.int64)
