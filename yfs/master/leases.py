"""Read leases: which mount may cache which node, and what it must be told to forget.

A mount holds a lease on each node that a reply has told it about, and on the transaction it asked
in. A change recalls the nodes it touched, and its author hears back only when every other holder
has acknowledged, or has gone `LEASE_TTL_S` without renewing and so distrusts its whole cache.

Leases live in memory. A master that restarts knows only which sessions cache, so it recalls
everything from each, under a new generation.

This is a state machine: it is handed the time, and never waits.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import msgspec

from yfs.cypress.access import ROOT_USER
from yfs.master.openings import Opening, Openings

LEASE_TTL_S = 10.0
MAX_LEASES = 200_000
"""For each holder. It is also what bounds a mount's cache."""

EVERYTHING = 0
"""Stands in a recall for every node and every view."""
_NO_NODE = -1


class Recall(msgspec.Struct, array_like=True):
    generation: int
    number: int
    """Acknowledge this once all of `ids` are forgotten."""
    ids: list[int]


@dataclass(eq=False)
class Holder:
    generation: int
    expires_at: float
    user: str = ROOT_USER
    issued: int = 1
    acknowledged: int = 0
    last_call: int = 0
    openings: Openings = field(default_factory=Openings)
    held: dict[int, None] = field(default_factory=dict)
    recalling: dict[int, int] = field(default_factory=lambda: {EVERYTHING: 1})
    """The number of the recall that took each lease, until that is acknowledged."""

    def outstanding(self) -> Recall:
        return Recall(self.generation, self.issued, list(self.recalling))

    def debt(self) -> "Debt":
        return Debt(self, self.issued, self.expires_at)

    def take_back(self, ids: Collection[int]) -> None:
        self.issued += 1
        if EVERYTHING in ids:
            self.held.clear()
            self.recalling.clear()
        for some_id in ids:
            self.held.pop(some_id, None)
            self.recalling[some_id] = self.issued


@dataclass(frozen=True)
class Debt:
    """An acknowledgement that a change waits for."""

    holder: Holder
    number: int
    lapses_at: float
    """The holder cannot learn of a longer lease than this without learning of the recall too."""

    def is_settled(self, now: float) -> bool:
        has_lapsed = min(self.lapses_at, self.holder.expires_at) <= now
        return has_lapsed or self.holder.acknowledged >= self.number


class Leases:
    def __init__(self, new_generation: Callable[[], int]) -> None:
        self._new_generation = new_generation
        self._holders: dict[int, Holder] = {}

    def holder(self, session: int, now: float) -> Holder | None:
        holder = self._holders.get(session)
        return holder if holder and holder.expires_at > now else None

    def renew(
        self, session: int, generation: int, acknowledged: int, now: float, user: str = ROOT_USER
    ) -> Holder:
        holder = self.holder(session, now) or Holder(self._new_generation(), now, user)
        self._holders[session] = holder
        holder.expires_at = now + LEASE_TTL_S
        if generation == holder.generation and acknowledged > holder.acknowledged:
            holder.acknowledged = acknowledged
            holder.recalling = {k: n for k, n in holder.recalling.items() if n > acknowledged}
        return holder

    def grant(self, holder: Holder, ids: Iterable[int]) -> None:
        holder.held.update(dict.fromkeys(ids))
        if len(holder.held) > MAX_LEASES:
            holder.take_back(list(islice(holder.held, MAX_LEASES // 20)))

    def recall(self, ids: Collection[int], now: float, spare: Holder | None = None) -> list[Debt]:
        debts = []
        for holder in self._holders.values():
            if holder is spare or holder.expires_at <= now:
                continue
            if held := [each for each in ids if each in holder.held or each == EVERYTHING]:
                holder.take_back(held)
            # A lease that an earlier change recalled may be in use until that is acknowledged.
            if any(each in holder.recalling for each in (EVERYTHING, *ids)):
                debts.append(holder.debt())
        return debts

    def update_openings(
        self,
        holder: Holder,
        open: list[Opening],
        opening: list[Opening],
        last_call: int,
        now: float,
    ) -> None:
        holder.openings.keep_only([*open, *opening], last_call)
        others = [
            each for each in self._holders.values() if each is not holder and each.expires_at > now
        ]
        # A new lease takes over the old one's openings, unless another mount has meanwhile.
        for each in open:
            if not any(any(other.openings.against(each, is_own=False)) for other in others):
                holder.openings.add(each, last_call)

    def rivals(
        self, wanted: list[Opening], session: int, now: float
    ) -> Iterator[tuple[Holder, Opening]]:
        """Yield the openings that stand in the way of a session's."""
        for holder_session, holder in self._holders.items():
            for each in wanted if holder.expires_at > now else ():
                for rival in holder.openings.against(each, is_own=holder_session == session):
                    yield holder, rival

    def unheard(self, now: float) -> set[Holder]:
        """Return the holders that have yet to tell this master what they have open."""
        return {h for h in self._holders.values() if not h.acknowledged and h.expires_at > now}

    def question_rivals(self, wanted: list[Opening], session: int, now: float) -> list[Debt]:
        """Make the holders that may stand in the way renew at once, and so say what is open."""
        holders = {holder for holder, _ in self.rivals(wanted, session, now)} | self.unheard(now)
        for holder in holders:
            holder.take_back([_NO_NODE])
        return [holder.debt() for holder in holders]

    def release(self, session: int) -> None:
        if holder := self._holders.pop(session, None):
            holder.expires_at = float("-inf")
