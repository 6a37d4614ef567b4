"""The client's methods for working with others: transactions, locks, conditions and watches."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, Self, TypeVar

from yfs.api.base import Located
from yfs.client.cypress import Cypress, missing
from yfs.client.locate import PathLike
from yfs.cypress import locks
from yfs.cypress.nodes import NodeType, check_name
from yfs.cypress.paths import Path
from yfs.errors import AlreadyExists, InvalidRequest, LockConflict
from yfs.ids import format_id, parse_id
from yfs.master import protocol as p
from yfs.master.feed import Kind

C = TypeVar("C", bound=Located)
Mode = Literal["exclusive", "shared", "snapshot"]

_POLL_S = 0.05
_TRUSTED_SHARE_OF_TIMEOUT = 0.8


class Event(NamedTuple):
    kind: Kind
    """After a `reset`, changes may have been missed: read the subtree again."""
    path: str


@dataclass(frozen=True)
class Lease(Generic[C]):
    """A lock that is held for as long as this process keeps in touch with the cluster."""

    token: int
    """Above that of every earlier holder. Give it to whatever must refuse a deposed one."""
    client: C
    """Its writes fail once the lock is lost, however late they arrive."""
    transaction: int
    timeout_s: float
    acquired_at: float

    def is_held(self) -> bool:
        """This turns False before anyone else can be given the lock."""
        connection = self.client.cypress.connection
        silent_s = time.monotonic() - max(self.acquired_at, connection.pinged_at)
        is_fresh = silent_s < _TRUSTED_SHARE_OF_TIMEOUT * self.timeout_s
        return is_fresh and connection.is_held("transactions", self.transaction)


class CoordinationMethods(Located):
    @contextmanager
    def transaction(self, title: str = "", timeout_s: float = 30) -> Iterator[Self]:
        """Yield a client whose changes all appear when the block ends, or none if it raises."""
        with self.cypress.transaction(title, timeout_s) as inside:
            yield self._through(inside)

    @property
    def transaction_id(self) -> str | None:
        """What to put in `$YFS_TXN` so that another process joins this client's transaction."""
        transaction = self.cypress.scope.transaction
        return format_id(transaction) if transaction else None

    @contextmanager
    def snapshot(self) -> Iterator[Self]:
        """Yield a read-only client that goes on seeing the namespace as it is now."""
        with self.cypress.snapshot() as snapshot:
            yield self._through(snapshot)

    def requiring(
        self, *, transactions: Iterable[str] = (), revisions: Mapping[str, int] | None = None
    ) -> Self:
        """Return a client that writes only while these are open, and at these revisions."""
        scope = self.cypress.scope
        at = [(self._node_id(path), revision) for path, revision in (revisions or {}).items()]
        prerequisites = (*scope.prerequisites, *map(parse_id, transactions))
        return self._through(
            self.cypress.rescoped(prerequisites=prerequisites, revisions=(*scope.revisions, *at))
        )

    def lock(
        self,
        path: PathLike,
        mode: Mode = "exclusive",
        *,
        child_key: str | None = None,
        attribute_key: str | None = None,
        wait_s: float = 0,
    ) -> str:
        """Lock a node until this client's transaction ends. Return its path by id, `#ID`.

        With `wait_s`, queue for the lock that long. A snapshot lock never waits.
        """
        cypress, where = self.locate(path)
        node_id, claim = cypress.node_at(where).id, _claim(mode, child_key, attribute_key)
        if claim is None:
            cypress.ask(p.Pin(node_id))
        else:
            _acquire(cypress, p.Acquire(node_id, claim, wait=True), wait_s)
        return f"#{format_id(node_id)}"

    def unlock(self, path: PathLike) -> None:
        """Drop this transaction's locks on a node that it has not changed."""
        cypress, where = self.locate(path)
        cypress.ask(p.Unlock(cypress.node_at(where).id))

    @contextmanager
    def lease(
        self,
        path: PathLike,
        *,
        shared: bool = False,
        wait_s: float = float("inf"),
        timeout_s: float = 10,
    ) -> Iterator[Lease[Self]]:
        """Hold the lock on a node, which is made if it is missing. This elects a leader."""
        cypress, where = self.locate(path)
        outside = cypress.within(0)
        while not (node := (place := outside.resolve(where)).node):
            with suppress(AlreadyExists):
                outside.change(*outside.creation(where, place, NodeType.FILE, recursive=True)[0])
        connection, session = cypress.connection, cypress.connection.session()
        holder = outside.begin(
            title=f"the lock on {where}", timeout_s=timeout_s, session=session
        ).id
        connection.hold("transactions", holder, timeout_s)
        try:
            claim = locks.SHARED if shared else locks.EXCLUSIVE
            request = p.Acquire(node.id, claim, wait=True, keeps_path=True)
            token, asked_at = _acquire(outside.within(holder), request, wait_s)
            if outside.node_at(where).id != node.id:
                raise LockConflict(f"{where} was replaced while this client waited for its lock")
            fenced = self.requiring(transactions=[format_id(holder)])
            yield Lease(token, fenced, holder, timeout_s, asked_at)
        finally:
            connection.release("transactions", holder)
            connection.abandon(holder)

    def watch(self, path: PathLike, *, timeout_s: float = float("inf")) -> Iterator[Event]:
        """Follow, from now on and in order, the committed changes at and below a path.

        It ends after `timeout_s` without one.
        """
        cypress, where = self.locate(path)
        trunk = cypress.within(0)
        place = trunk.resolve(where)
        names = [place.name, *place.rest] if place.name else []
        watched = b"/".join([trunk.ask(p.GetPath(place.parent)).removesuffix(b"/"), *names])
        watched = watched if names else b"//"
        return _events(trunk, watched, trunk.ask(p.ReadFeed(watched, 0)).cursor, timeout_s)

    def _node_id(self, path: PathLike) -> int:
        cypress, where = self.locate(path)
        if node := cypress.ask(p.Resolve(where)).node:  # Or the document that it leads into.
            return node.id
        raise missing(where)


def _claim(mode: str, child_key: str | None, attribute_key: str | None) -> locks.Claim | None:
    keys = [(locks.child, child_key), (locks.attribute, attribute_key)]
    keyed = [(claim, os.fsencode(key)) for claim, key in keys if key is not None]
    if mode not in ("exclusive", "shared", "snapshot"):
        raise InvalidRequest(f"{mode!r} is not a lock mode; use exclusive, shared or snapshot")
    if len(keyed) > (mode == "shared"):
        raise InvalidRequest("only a shared lock has a key, and only one")
    for claim, key in keyed:
        check_name(key)
        return claim(key)
    return {"exclusive": locks.EXCLUSIVE, "shared": locks.SHARED}.get(mode)


def _acquire(cypress: Cypress, request: p.Acquire, wait_s: float) -> tuple[int, float]:
    """Return the lock's token, and a time from before it was granted."""
    give_up_at = time.monotonic() + wait_s
    while True:
        asked_at = time.monotonic()
        request.wait = asked_at < give_up_at
        try:
            token = cypress.ask(request)
        except LockConflict:
            if wait_s:
                cypress.ask(p.Unlock(request.node, only_queued=request.claim))
            raise
        if token:
            return token, asked_at
        time.sleep(_POLL_S)


def _events(cypress: Cypress, path: bytes, cursor: int, timeout_s: float) -> Iterator[Event]:
    heard_at = time.monotonic()
    while True:
        page = cypress.ask(p.ReadFeed(path, cursor))
        yield from (Event(event.kind, str(Path.of(event.path))) for event in page.events)
        if page.events:
            heard_at = time.monotonic()
        if page.cursor == cursor:
            if time.monotonic() - heard_at >= timeout_s:
                return
            time.sleep(_POLL_S)
        cursor = page.cursor
