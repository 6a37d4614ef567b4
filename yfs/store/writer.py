"""The store's one writer: requests run one at a time in memory, and commit in groups.

A request's caller waits until everything that the request could see is durable, so no result or
error leaves ahead of the disk. The first caller to wait commits the batch, while later requests
fill the next one. A request that raises leaves no writes. A commit that fails takes the batch
behind it down too, since that one was built on it.

Opening a store raises its epoch, and each commit checks it, so a deposed writer cannot write.
"""

import threading
from collections.abc import Callable
from typing import TypeVar

from yfs.errors import OutcomeUnknown, Unavailable, UnknownFormat, YfsError
from yfs.store import clock
from yfs.store.batch import Batch, PendingView
from yfs.store.engine import Engine
from yfs.store.versions import Versions
from yfs.store.view import pack, unpack

T = TypeVar("T")

_EPOCH_KEY = b"m/epoch"
_LAYOUT_KEY = b"m/layout"


class Store:
    """Use `raw` (unversioned) and `versions` only inside `run`.

    Raw keys that start with `h`, `l`, `m` or `v` belong to the store itself.
    """

    def __init__(
        self, engine: Engine, layout: str, now_us: Callable[[], int] = clock.SHARED.now_us
    ) -> None:
        """`layout` names and versions the owner's keys. A store with another one is refused."""
        found = engine.get(_LAYOUT_KEY)
        if found not in (None, layout.encode()):
            raise UnknownFormat(f"the store's layout is {found!r}; this release reads {layout!r}")
        self._epoch = _EPOCH_KEY, pack(unpack(engine.get(_EPOCH_KEY) or b"") + 1)
        engine.commit(dict([self._epoch, (_LAYOUT_KEY, layout.encode())]))
        self._engine = engine
        self._turn = threading.Condition(threading.Lock())
        self._is_closed = False
        self.now_us = now_us
        self.raw = PendingView(engine)
        self.versions = Versions(self.raw, now_us)
        if now_us == clock.SHARED.now_us:
            clock.SHARED.stay_above(self.versions.cut())

    def moment(self) -> int:
        """Return the present as a commit number, good in any store on the same clock."""
        return max(self.versions.cut(), self.now_us())

    def run(self, request: Callable[[], T]) -> T:
        with self._turn:
            if self._is_closed:
                raise Unavailable("the server is shutting down")
            try:
                with self.raw:
                    return request()
            finally:
                self._await_durability()

    def close(self) -> None:
        with self._turn:
            self._is_closed = True
            self._turn.wait_for(lambda: not self.raw.committing and not self.raw.filling.changes)
            self._engine.close()

    def _await_durability(self) -> None:
        batch = self.raw.filling if self.raw.filling.changes else self.raw.committing
        if batch is None:
            return
        while not batch.finished:
            if self.raw.committing:
                self._turn.wait()
            else:
                self._commit()
        if batch.error:
            raise type(batch.error)(str(batch.error))

    def _commit(self) -> None:
        batch = self.raw.committing = self.raw.filling
        self.versions.cut()
        self.raw.filling = Batch()
        try:
            self._write_unlocked(batch)
        except YfsError as error:
            batch.error = error
            behind, self.raw.filling = self.raw.filling, Batch()
            behind.error = Unavailable(f"an earlier write failed: {error}")
            behind.finished = True
        finally:
            batch.finished = True
            self.raw.finish_commit()
            self._turn.notify_all()

    def _write_unlocked(self, batch: Batch) -> None:
        self._turn.release()
        try:
            self._engine.commit(batch.changes, self._epoch)
        except YfsError:
            raise
        except BaseException as error:
            # Whatever went wrong, the others who wait for this batch must not take it for durable.
            raise OutcomeUnknown(f"the store failed to commit: {error!r}") from error
        finally:
            self._turn.acquire()
