"""What this mount knows of the namespace, for as long as its leases hold.

Facts come in the master's answers, and recalls both in answers and in renewals, which can overtake
them. So each answer says which recall its facts are newer than. If a later one has already been
carried out, the facts may be what it recalled, and they are dropped instead of kept.

This is a state machine: it is handed the time, and never waits.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from yfs.cypress.nodes import Node
from yfs.cypress.tree import Facts
from yfs.ids import TRUNK
from yfs.master import protocol as p
from yfs.master.leases import EVERYTHING, LEASE_TTL_S, Recall

_SAFETY_MARGIN_S = 0.5
_MAX_ABSENT_NAMES = 1024


@dataclass(slots=True)
class _Directory:
    children: dict[bytes, int] = field(default_factory=dict)
    absent: set[bytes] = field(default_factory=set)


@dataclass(slots=True)
class _View:
    nodes: dict[int, Node] = field(default_factory=dict)
    directories: dict[int, _Directory] = field(default_factory=dict)

    def forget(self, node_ids: Collection[int]) -> None:
        for node_id in node_ids:
            self.nodes.pop(node_id, None)
            self.directories.pop(node_id, None)


class Cache:
    def __init__(self, clock: Callable[[], float], on_forget: Callable[[list[int]], None]) -> None:
        """`on_forget` passes a recall on to the kernel, and has done so when it returns."""
        self._clock = clock
        self._on_forget = on_forget
        self._views: dict[int, _View] = {}
        self._valid_until = 0.0
        self.generation = 0
        self.acknowledged = 0

    def lease_left_s(self) -> float:
        return max(0.0, self._valid_until - self._clock())

    def is_open(self, transaction: int) -> bool:
        """Is this transaction known to be open?"""
        return self._view(transaction) is not None

    def node(self, transaction: int, node_id: int) -> Node | None:
        view = self._view(transaction)
        return view.nodes.get(node_id) if view else None

    def child_id(self, transaction: int, parent: int, name: bytes) -> int | None:
        """Return 0 if the name is known to be free, and None if nothing is known."""
        view = self._view(transaction)
        if not view or not (node := view.nodes.get(parent)):
            return None
        directory = view.directories.get(parent) or _Directory()
        if child := directory.children.get(name):
            return child
        return 0 if len(directory.children) == node.size or name in directory.absent else None

    def names(self, transaction: int, parent: int) -> list[bytes] | None:
        """Return a directory's names, if all of them are known."""
        view = self._view(transaction)
        if not view or not (node := view.nodes.get(parent)):
            return None
        directory = view.directories.get(parent) or _Directory()
        return sorted(directory.children) if len(directory.children) == node.size else None

    def renewed(self, recall: Recall, asked_at: float) -> None:
        if recall.generation != self.generation:
            self._forget([EVERYTHING])
            self.generation, self.acknowledged = recall.generation, 0
        self._carry_out(recall)
        self._valid_until = asked_at + LEASE_TTL_S - _SAFETY_MARGIN_S

    def answered(self, call: p.Call, answer: p.Answer | None) -> None:
        if not answer or not answer.recall or answer.recall.generation != self.generation:
            # Our own changes may have landed unseen, or the master has forgotten our leases.
            self._forget([EVERYTHING])
            return
        is_fresh = answer.facts_as_of >= self.acknowledged
        for (scope, request), reply in zip(call.requests, answer.replies, strict=True):
            if not reply.facts:
                continue
            if not is_fresh:
                self._forget(list(reply.facts.nodes))
                continue
            if isinstance(request, p.Change):
                # A change shows through in the transactions that lie over this view.
                for transaction, view in self._views.items():
                    if transaction not in (TRUNK, scope.transaction):
                        view.forget(reply.facts.nodes)
            self._learn(scope.transaction, reply.facts)
        self._carry_out(answer.recall)

    def _view(self, transaction: int) -> _View | None:
        return self._views.get(transaction) if self._clock() < self._valid_until else None

    def _learn(self, transaction: int, facts: Facts) -> None:
        if (view := self._views.get(transaction)) is None:
            view = self._views[transaction] = _View()
        view.nodes.update(facts.nodes)
        for parent, entries in facts.entries.items():
            if (directory := view.directories.get(parent)) is None:
                directory = view.directories[parent] = _Directory()
            for name, child in entries.items():
                if child:
                    directory.children[name] = child
                    directory.absent.discard(name)
                else:
                    directory.children.pop(name, None)
                    if len(directory.absent) == _MAX_ABSENT_NAMES:
                        directory.absent.clear()
                    directory.absent.add(name)

    def _carry_out(self, recall: Recall) -> None:
        if recall.number > self.acknowledged:
            self._forget(recall.ids)
            self.acknowledged = recall.number

    def _forget(self, ids: list[int]) -> None:
        if EVERYTHING in ids:
            self._views.clear()
        for some_id in ids:
            self._views.pop(some_id, None)
        for view in self._views.values():
            view.forget(ids)
        self._on_forget(ids)
