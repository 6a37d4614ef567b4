"""The second-writer rule: a file is open for writing in one place, unless all who write append.

Locks such as `flock` bind only one mount, so two mounts writing one database would corrupt it.
A mount registers each opening, and lists the ones it still has whenever it renews its lease. So
closing costs no call, and an opening dies with its lease. The list may be out of date, so before
anyone is refused, the mount is asked for a fresh one.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from yfs.cypress import mutations as m


class Opening(NamedTuple):
    node: int
    transaction: int
    is_append: bool | None
    """None for a transaction's lock, which writes nothing but would fail the writes of others."""


class Openings:
    """One mount's."""

    def __init__(self) -> None:
        self._by_node: dict[int, dict[Opening, int]] = {}
        """Each with the number of the call that registered it."""

    def add(self, opening: Opening, call: int) -> None:
        self._by_node.setdefault(opening.node, {})[opening] = call

    def keep_only(self, listed: Iterable[Opening], last_call: int) -> None:
        """Drop those that are missing from a list which was made after `last_call` was sent."""
        wanted, before = set(listed), self._by_node
        self._by_node = {}
        for openings in before.values():
            for opening, call in openings.items():
                if opening in wanted or call > last_call:
                    self.add(opening, call)

    def against(self, wanted: Opening, *, is_own: bool) -> Iterator[Opening]:
        """Yield those that forbid a write. A mount's own kernel orders the writers of one view."""
        for opening in self._by_node.get(wanted.node, ()):
            may_share = (
                is_own or wanted.is_append is None or (opening.is_append and wanted.is_append)
            )
            if opening.transaction != wanted.transaction or not may_share:
                yield opening


class RivalsFound(Exception):
    """Undoes the turn, so that the rivals can be asked whether they still have the files open."""

    def __init__(self, wanted: list[Opening]) -> None:
        self.wanted = wanted


def implied_by(
    mutations: list[m.Mutation], transaction: int, opening: Opening | None
) -> Iterator[Opening]:
    """Yield what a change would need to have open."""
    for mutation in mutations:
        match mutation:
            case m.Write() | m.WriteRows():
                yield Opening(mutation.node, transaction, mutation.append)
            case m.Concatenate():
                yield Opening(mutation.node, transaction, is_append=True)
            case m.Truncate():
                yield Opening(mutation.node, transaction, is_append=False)
            case m.Lock():
                yield Opening(mutation.node, transaction, bool(opening and opening.is_append))
