"""Where frames are kept, and the checked reads and writes that every medium shares."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Protocol

from cachetools import LRUCache

from yfs.chunks.frame import Frame, encode
from yfs.disk import Bytes

_CACHED_INDEXES = 1024


class Medium(Protocol):
    def put(self, chunk_id: int, frame: Sequence[Bytes]) -> None:
        """Store a frame durably. A crash leaves it whole or absent."""

    def read(self, chunk_id: int, offset: int, size: int) -> bytes:
        """Return a frame's bytes, fewer at its end. Raise `Damaged` if it is missing."""


class Chunks:
    """Chunks on a medium. Safe to share between threads."""

    def __init__(self, medium: Medium) -> None:
        self.medium = medium
        self._frames: LRUCache[int, Frame] = LRUCache(_CACHED_INDEXES)
        self._lock = threading.Lock()

    def write(self, chunk_id: int, data: Bytes, *, compress: bool = True) -> int:
        """Return how many bytes were stored."""
        self.medium.put(chunk_id, frame := encode(chunk_id, data, compress=compress))
        return sum(map(len, frame))

    def read(self, chunk_id: int, start: int = 0, stop: int | None = None) -> Bytes:
        with self._lock:
            frame = self._frames.get(chunk_id)
        if frame is None:
            frame = Frame(chunk_id, partial(self.medium.read, chunk_id))
            with self._lock:
                self._frames[chunk_id] = frame
        return frame.read(start, frame.size_bytes if stop is None else stop)
