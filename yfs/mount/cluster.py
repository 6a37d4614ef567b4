"""The cluster as the mount's tasks reach it: from the cache if it can, or else from a thread."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import msgspec
import trio
from cachetools import LRUCache

from yfs.client.connection import Connection
from yfs.client.cypress import Cypress
from yfs.cypress import mutations as m
from yfs.cypress.access import ROOT_USER, Permission
from yfs.cypress.extents import MAX_INLINE_BYTES
from yfs.cypress.nodes import MAX_NAME_BYTES, Node
from yfs.cypress.paths import Path
from yfs.errors import NoSuchTransaction, YfsError, to_failure
from yfs.master import protocol as p
from yfs.master.leases import Recall
from yfs.master.openings import Opening
from yfs.mount.cache import Cache
from yfs.rpc.link import RoundTrips

T = TypeVar("T")

_DETAIL_CACHE_BYTES = 64 << 20
_READ_AHEAD_FILES = 64
_RENEWAL_RETRY_S = 0.5
_log = logging.getLogger(__name__)


async def in_thread(work: Callable[[], T]) -> T:
    return await trio.to_thread.run_sync(work)


class Cluster:
    def __init__(self, connection: Connection, on_forget: Callable[[list[int]], None]) -> None:
        self.connection = connection
        self.cache = Cache(time.monotonic, on_forget)
        # These need no lease of their own: they are good for one revision of their node.
        self._windows: LRUCache[tuple[int, int], p.Window] = LRUCache(
            _DETAIL_CACHE_BYTES, lambda window: 512 + sum(128 + len(e.data) for e in window.extents)
        )
        self._attributes: LRUCache[tuple[int, int], tuple[int, dict[bytes, bytes]]] = LRUCache(
            _DETAIL_CACHE_BYTES, lambda held: 512 + sum(128 + len(v) for v in held[1].values())
        )
        self.spoiled: LRUCache[int, str] = LRUCache(4096)
        """In case the master could not be told."""
        self._last_fetched = 0
        self._open: Counter[Opening] = Counter()
        self._opening: Counter[Opening] = Counter()
        token = trio.lowlevel.current_trio_token()

        def observe(call: p.Call, answer: p.Answer | None) -> None:
            # Queued ahead of the caller's own return to the loop, so the caller finds it cached.
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(self.cache.answered, call, answer)

        connection.observer = observe

    def leased(self, transaction: int) -> Cypress:
        """For a thread whose changes the kernel already knows of, since it asked for them."""
        return Cypress(self.connection, p.Scope(transaction, is_leased=True))

    def aside(self, transaction: int) -> Cypress:
        """For a thread whose changes must be recalled from this mount, as another client's are."""
        return Cypress(self.connection, p.Scope(transaction))

    async def ask(self, transaction: int, request: p.Request[T]) -> T:
        return await in_thread(lambda: self.leased(transaction).ask(request))

    async def change(self, transaction: int, *mutations: m.Mutation) -> None:
        await in_thread(lambda: self.leased(transaction).change(*mutations))

    async def open_for_writing(self, opening: Opening, *mutations: m.Mutation) -> None:
        """Apply the mutations and register the opening, unless the file is being written elsewhere.

        Shells ignore a failed close, so whatever would refuse the writes must refuse the open.
        """
        cypress = self.leased(opening.transaction)
        self._opening[opening] += 1
        try:
            changes = (*mutations, m.Lock(opening.node))
            await in_thread(lambda: cypress.change(*changes, opening=opening))
            self._open[opening] += 1
        finally:
            _count_down(self._opening, opening)

    def close_for_writing(self, opening: Opening) -> None:
        _count_down(self._open, opening)

    async def open_for_reading(self, transaction: int, node: Node) -> None:
        """Ask the master even if all is cached, when it must allow this use or count it."""
        if node.idle_timeout_ns or self.connection.link.hello.user != ROOT_USER:
            await self.ask(transaction, p.Access(Path((), start=node.id), Permission.READ))

    async def spoil(self, transaction: int, what: str, error: YfsError) -> None:
        """Keep a transaction from committing without a write that was accepted, and then lost."""
        if transaction and not isinstance(error, NoSuchTransaction):
            reason = self.spoiled.setdefault(transaction, f"{what}: {to_failure(error)[1]}")
            with suppress(YfsError):
                await self.ask(transaction, p.Spoil(reason))

    async def new_id(self) -> int:
        return self.connection.spare_id() or await in_thread(self.connection.new_id)

    async def node(self, transaction: int, node_id: int) -> Node:
        cached = self.cache.node(transaction, node_id)
        return cached or await self.ask(transaction, p.GetNode(node_id))

    async def child(self, transaction: int, parent: int, name: bytes) -> Node | None:
        child_id = self.cache.child_id(transaction, parent, name)
        if child_id == 0 and len(name) <= MAX_NAME_BYTES:
            return None
        cached = self.cache.node(transaction, child_id) if child_id else None
        return cached or await self.ask(transaction, p.Lookup(parent, name))

    async def window(self, transaction: int, node_id: int, offset: int) -> p.Window:
        """Return the extents at an offset, and some that follow."""
        key = transaction, node_id
        window, node = self._windows.get(key), self.cache.node(*key)
        if not (window and window.node == node):
            # From the front, since one window holds most files, in whatever order they are read.
            window = await self._fetch_windows(transaction, node_id)
        if not window.covers(offset):
            window = self._windows[key] = await self.ask(
                transaction, p.ReadExtents(node_id, offset)
            )
        return window

    async def _fetch_windows(self, transaction: int, node_id: int) -> p.Window:
        """Fetch a file's first window, which for a small file holds its bytes.

        When files are being read in the order that they were made in, fetch the next ones' too.
        """
        is_in_order = 0 < node_id - self._last_fetched <= 2 * _READ_AHEAD_FILES
        self._last_fetched = node_id
        following = range(node_id + 1, node_id + _READ_AHEAD_FILES) if is_in_order else ()
        ahead = (self.cache.node(transaction, each) for each in following)
        small = [
            n.id
            for n in ahead
            if n and 0 < n.filled_bytes <= MAX_INLINE_BYTES and not n.idle_timeout_ns
        ]
        requests = [p.ReadExtents(each) for each in (node_id, *small)]
        scope = self.leased(transaction).scope
        replies = await in_thread(
            lambda: self.connection.send([(scope, each) for each in requests])
        )
        for request, reply in zip(requests[1:], replies[1:], strict=True):
            if not reply.failure:
                self._windows[transaction, request.node] = reply.unwrap(request)
        window = self._windows[transaction, node_id] = replies[0].unwrap(requests[0])
        return window

    async def attributes(self, transaction: int, node_id: int) -> dict[bytes, bytes]:
        key = transaction, node_id
        held, node = self._attributes.get(key), self.cache.node(*key)
        if node and not node.attribute_count:
            return {}
        if held and node and held[0] == node.revision:
            return held[1]
        node, attributes = await self.ask(transaction, p.GetAttributes(node_id))
        with suppress(ValueError):  # They are more than the cache holds.
            self._attributes[key] = node.revision, attributes
        return attributes

    async def keep_leases(self, task_status: trio.TaskStatus[None]) -> None:
        """Renew the leases and carry out recalls, for ever. Started once the first is held."""
        stream = RoundTrips(self.connection.link, p.RENEWALS)

        def renew(renewal: p.Renewal) -> Recall:
            renewal.session = self.connection.session()
            renewal.wait_s = self.connection.link.deadline_s / 2
            reply = stream.exchange(msgspec.msgpack.encode(renewal))
            return msgspec.msgpack.decode(reply, type=Recall)

        # A limiter of its own, so that blocked requests cannot keep it from a thread.
        limiter = trio.CapacityLimiter(1)
        is_started = False
        while True:
            asked_at, cache = time.monotonic(), self.cache
            openings = list(self._open), list(self._opening), self.connection.last_call
            renewal = p.Renewal(0, cache.generation, cache.acknowledged, *openings)
            try:
                recall = await trio.to_thread.run_sync(
                    renew, renewal, abandon_on_cancel=True, limiter=limiter
                )
            except YfsError as error:
                _log.info("cannot renew leases: %s", error)
                await trio.sleep(_RENEWAL_RETRY_S)
                continue
            self.cache.renewed(recall, asked_at)
            if not is_started:
                task_status.started()
                is_started = True


def _count_down(counts: Counter[Opening], opening: Opening) -> None:
    counts[opening] -= 1
    if not counts[opening]:
        del counts[opening]
