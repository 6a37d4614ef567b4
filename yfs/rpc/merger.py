"""Merges the calls of concurrent threads into one round trip.

A caller that finds the line free sends everything that is waiting, its own call included. The
calls that arrive meanwhile go together next, so batches grow with load and a lone call never
waits.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from yfs.errors import OutcomeUnknown, Unavailable, YfsError

Request = TypeVar("Request")
Reply = TypeVar("Reply")

_MAX_BATCH_CALLS = 256
_MAX_BATCH_BYTES = 8 << 20


@dataclass(slots=True)
class _Call(Generic[Request, Reply]):
    requests: list[Request]
    size_bytes: int
    replies: list[Reply] | None = None
    error: YfsError | None = None
    turn: threading.Lock = field(default_factory=threading.Lock)
    """Held until the call has ended, or must lead the next round trip."""


class Merger(Generic[Request, Reply]):
    def __init__(self, exchange: Callable[[list[Request]], list[Reply]]) -> None:
        self._exchange = exchange
        self._lock = threading.Lock()
        self._waiting: list[_Call[Request, Reply]] = []
        self._leader: _Call[Request, Reply] | None = None

    def call(self, requests: list[Request], size_bytes: int = 0) -> list[Reply]:
        call: _Call[Request, Reply] = _Call(requests, size_bytes)
        call.turn.acquire()
        try:
            with self._lock:
                self._waiting.append(call)
                self._leader = self._leader or call
            if self._leader is not call:
                call.turn.acquire()
            if self._leader is call:
                self._lead()
        finally:
            # Also on Ctrl-C, so that the other threads are not left without a leader.
            self._leave(call)
        if call.replies is None:
            error = call.error or OutcomeUnknown("the thread that sent this call was interrupted")
            raise type(error)(str(error))
        return call.replies

    def _lead(self) -> None:
        batch = self._take(_MAX_BATCH_CALLS)
        try:
            replies = iter(self._exchange([each for call in batch for each in call.requests]))
            for call in batch:
                call.replies = [next(replies) for _ in call.requests]
        except YfsError as error:
            for call in batch:
                call.error = error
            if isinstance(error, Unavailable | OutcomeUnknown):
                # These have waited out the same silence; a deadline each would add up.
                while unsent := self._take(_MAX_BATCH_CALLS):
                    for call in unsent:
                        call.error = Unavailable("the cluster has stopped answering")
                    batch += unsent
        finally:
            for call in batch[1:]:
                call.turn.release()

    def _take(self, limit: int) -> list[_Call[Request, Reply]]:
        with self._lock:
            count = size_bytes = 0
            for call in self._waiting[:limit]:
                size_bytes += call.size_bytes
                if count and size_bytes > _MAX_BATCH_BYTES:
                    break
                count += 1
            batch, self._waiting = self._waiting[:count], self._waiting[count:]
        return batch

    def _leave(self, call: _Call[Request, Reply]) -> None:
        with self._lock:
            if call.replies is None:
                self._waiting = [other for other in self._waiting if other is not call]
            if self._leader is call:
                self._leader = self._waiting[0] if self._waiting else None
                if self._leader:
                    self._leader.turn.release()
