"""One client's connection: its session, its ids, and what it keeps alive. Safe across threads.

The session is opened by the first call that needs one, so a client that only reads writes nothing.
"""

import os
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

import msgspec
from msgspec.msgpack import encode

from yfs.client.remote_medium import RemoteMedium
from yfs.cypress.access import ROOT_USER
from yfs.errors import SessionExpired, YfsError
from yfs.ids import IDS_PER_BLOCK
from yfs.master import protocol as p
from yfs.master.sessions import PING_INTERVAL_S, Holds, Process
from yfs.periodic import Periodic
from yfs.rpc import wire
from yfs.rpc.link import Link, RoundTrips
from yfs.rpc.merger import Merger

if TYPE_CHECKING:
    from yfs.chunks.medium import Chunks

Held = Literal["transactions", "snapshots", "open_nodes"]

_decode_answer = msgspec.msgpack.Decoder(p.Answer).decode
_FAREWELL_DEADLINE_S = 1.0


class Observer(Protocol):
    def __call__(self, call: p.Call, answer: p.Answer | None) -> None:
        """See each answer, in order, before its callers do. None if there never was one."""


class Connection:
    def __init__(self, link: Link, process: Process | None = None) -> None:
        """A `process` with roles opens its session at once, so that `status` shows it."""
        self.link = link
        self.observer: Observer | None = None
        self._process = process
        self._stream = RoundTrips(link, p.CALLS)
        self._merger = Merger(self._exchange)
        self.last_call = 0
        self._session = 0
        self._ids: Iterator[int] = iter(())
        self._session_lock = threading.RLock()
        self._held: Counter[tuple[Held, int]] = Counter()
        self._held_lock = threading.Lock()
        self._pinger: Periodic | None = None
        self.pinged_at = 0.0
        """When the last ping that was answered was sent."""
        if process:
            self.session()

    def send(self, requests: list[tuple[p.Scope, p.AnyRequest]]) -> list[p.Reply]:
        if isinstance(requests[-1][1], p.Write):
            self.session()
        return self._merger.call(requests, len(wire.encode(requests)))

    def ask(self, request: p.Request[p.Result], scope: p.Scope | None = None) -> p.Result:
        return self.send([(scope or p.Scope(), request)])[0].unwrap(request)

    def abandon(self, transaction: int) -> None:
        """Abort a transaction if that is quick. Unpinged, it will abort anyway."""
        if self.link.is_answering:
            with suppress(YfsError):
                self.ask(p.End(transaction, commit=False))

    def session(self) -> int:
        if session := self._session:
            return session
        with self._session_lock:
            if not self._session:
                session = self.ask(p.OpenSession(self._process or Process.this([])))
                self._ids = iter(range(session + 1, session + IDS_PER_BLOCK))
                self._session = session
                self._pinger = self._pinger or Periodic("pinger", self._ping, PING_INTERVAL_S)
            return self._session

    def spare_id(self) -> int | None:
        """Return a fresh id, if that needs no call."""
        return next(self._ids, None)

    def new_id(self) -> int:
        self.session()
        with self._session_lock:
            while (fresh := self.spare_id()) is None:
                first = self.ask(p.ReserveIds())
                self._ids = iter(range(first, first + IDS_PER_BLOCK))
            return fresh

    def hold(self, kind: Held, some_id: int, timeout_s: float = float("inf")) -> None:
        """Keep something alive until it is released as often as it was held."""
        with self._held_lock:
            self._held[kind, some_id] += 1
        if self._pinger and timeout_s / 3 < self._pinger.interval_s:
            self._pinger.interval_s = timeout_s / 3
            self._pinger.wake()

    def release(self, kind: Held, some_id: int) -> None:
        with self._held_lock:
            self._held[kind, some_id] -= 1
            if self._held[kind, some_id] <= 0:
                del self._held[kind, some_id]

    def is_held(self, kind: Held, some_id: int) -> bool:
        """A transaction stops being held once a ping finds that it has ended."""
        with self._held_lock:
            return (kind, some_id) in self._held

    def authorize(self, scope: p.Scope, request: p.GetGrant) -> None:
        """Make sure that a chunk can be read, which for root needs nothing."""
        if self.link.hello.user != ROOT_USER:
            medium = self.chunks.medium
            assert isinstance(medium, RemoteMedium)
            medium.ensure_grant(request.chunk, lambda: self.ask(request, scope))

    @cached_property
    def chunks(self) -> "Chunks":
        from yfs.chunks.directory import ChunkDirectory
        from yfs.chunks.medium import Chunks

        hello = self.link.hello
        directory = Path(os.fsdecode(hello.chunk_directory))
        # Files that another account made there would be closed to the server.
        with suppress(OSError, YfsError):
            if hello.chunk_directory and directory.stat().st_uid == os.geteuid():
                return Chunks(ChunkDirectory(directory, hello.cluster_id))
        return Chunks(RemoteMedium(self.link, self.session))

    def close(self) -> None:
        if self._pinger:
            self._pinger.stop(wait=False)
        if self._session and self.link.is_answering:
            # The master ends a silent session by itself, so this is not worth a long wait.
            self.link.deadline_s = _FAREWELL_DEADLINE_S
            with suppress(YfsError):
                self.ask(p.CloseSession())
        self._stream.close()
        self.link.close()

    def _exchange(self, requests: list[tuple[p.Scope, p.AnyRequest]]) -> list[p.Reply]:
        self.last_call += 1
        call = p.Call(self._session, self.last_call, requests)
        is_write = any(isinstance(request, p.Write) for _, request in requests)
        answer = None
        try:
            answer = _decode_answer(self._stream.exchange(encode(call), is_write=is_write))
        finally:
            if self.observer:
                self.observer(call, answer)
        return answer.replies

    def _ping(self) -> bool:
        holds, sent_at = Holds(), time.monotonic()
        with self._held_lock:
            for kind, some_id in self._held:
                getattr(holds, kind).append(some_id)
        try:
            ended = self.link.call(p.PING, encode(p.Ping(self.session(), holds)))
        except SessionExpired:
            with self._session_lock:
                self._session, self._ids = 0, iter(())
            return True
        for transaction in msgspec.msgpack.decode(ended, type=list[int]):
            self.release("transactions", transaction)
        self.pinged_at = sent_at
        return False
