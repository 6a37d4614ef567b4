"""What the store needs of a database. Nothing leans on the database's own isolation."""

from collections.abc import Mapping
from typing import Protocol

from yfs.store.view import Item


class Engine(Protocol):
    """An ordered map from byte keys of any length to bytes.

    Reads may run while one thread commits, and see that commit whole or not at all. They raise
    `Damaged` rather than return bytes that were never written.
    """

    def get(self, key: bytes) -> bytes | None: ...

    def scan(self, start: bytes, stop: bytes, limit: int) -> list[Item]:
        """Return the first items in [start, stop): at most `limit`, none only if there are none."""

    def commit(self, changes: Mapping[bytes, bytes | None], expected: Item | None = None) -> None:
        """Apply all the changes durably, or none, provided that the `expected` item is present.

        `NoSpace` and `Unavailable` (the expectation failed) mean none. `OutcomeUnknown` leaves
        it open; reads then show which it was.
        """

    def close(self) -> None: ...
