"""A data node's chunks over gRPC, for a client that cannot open their files."""

import threading
import time
from collections.abc import Callable, Sequence

from cachetools import LRUCache
from msgspec.msgpack import encode

from yfs.chunks.grants import GRANT_TTL_S
from yfs.disk import Bytes
from yfs.master import protocol as p
from yfs.rpc.link import Link
from yfs.store.view import pack

_MAX_GRANTS = 4096


class RemoteMedium:
    def __init__(self, link: Link, session: Callable[[], int]) -> None:
        self._link = link
        self._session = session
        self._grants: LRUCache[int, tuple[float, bytes]] = LRUCache(_MAX_GRANTS)
        self._lock = threading.Lock()

    def ensure_grant(self, chunk_id: int, fetch: Callable[[], bytes]) -> None:
        if time.monotonic() - self._grant(chunk_id)[0] > GRANT_TTL_S / 2:
            grant = time.monotonic(), fetch()
            with self._lock:
                self._grants[chunk_id] = grant

    def put(self, chunk_id: int, frame: Sequence[Bytes]) -> None:
        self._link.call(p.PUT_CHUNK, b"".join([pack(self._session()), pack(chunk_id), *frame]))

    def read(self, chunk_id: int, offset: int, size: int) -> bytes:
        return self._link.call(
            p.READ_CHUNK, encode((chunk_id, offset, size, self._grant(chunk_id)[1]))
        )

    def _grant(self, chunk_id: int) -> tuple[float, bytes]:
        with self._lock:
            return self._grants.get(chunk_id, (float("-inf"), b""))
