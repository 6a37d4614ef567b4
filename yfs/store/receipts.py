"""Requests that apply once.

A client has one numbered group of requests in flight, and resends it until it hears back. The
store keeps, in the same batch as their writes, the client's last number and how each write ended.
A resent group is then answered from that receipt.
"""

from collections.abc import Callable
from itertools import islice

import msgspec

from yfs.errors import Failure, InvalidRequest, YfsError, from_failure, to_failure
from yfs.store.view import prefix_end
from yfs.store.writer import Store

_PREFIX = b"r"
RECEIPT_TTL_S = 3600


class _Record(msgspec.Struct, array_like=True):
    sequence: int
    written_us: int
    outcomes: list[Failure | None]


_decode = msgspec.msgpack.Decoder(_Record).decode


class Receipt:
    """One group's receipt. Make it, `apply` each write in order, and `save`, in one `Store.run`."""

    def __init__(self, store: Store, client: bytes, sequence: int) -> None:
        self._store = store
        self._key = _PREFIX + client
        stored = store.raw.get(self._key)
        last = _decode(stored) if stored else None
        if last and last.sequence > sequence:
            raise InvalidRequest(f"request {sequence} is older than this client's last one")
        self._earlier = iter(last.outcomes) if last and last.sequence == sequence else None
        self._record = _Record(sequence, store.now_us(), [])

    @property
    def is_replay(self) -> bool:
        return self._earlier is not None

    def apply(self, write: Callable[[], object]) -> None:
        """Run a write all or nothing, or end as it did the first time."""
        if self._earlier:
            if failure := next(self._earlier, None):
                raise from_failure(failure)
            return
        try:
            with self._store.raw:
                write()
        except YfsError as error:
            self._record.outcomes.append(to_failure(error))
            raise
        self._record.outcomes.append(None)

    def save(self) -> None:
        if self._record.outcomes:
            self._store.raw.put(self._key, msgspec.msgpack.encode(self._record))


class ReceiptSweeper:
    """Drops the receipts of clients that have gone quiet, a page at a time."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._cursor = _PREFIX

    def step(self, limit: int) -> None:
        raw = self._store.raw
        page = list(islice(raw.scan(self._cursor, prefix_end(_PREFIX)), limit))
        for key, stored in page:
            if self._store.now_us() - _decode(stored).written_us > RECEIPT_TTL_S * 10**6:
                raw.put(key, None)
        self._cursor = page[-1][0] + b"\0" if len(page) == limit else _PREFIX
