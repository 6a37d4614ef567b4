"""Finds the nodes whose time is up. Use is remembered in memory, so a restart renews every node."""

from collections.abc import Callable, Container, Iterable

from yfs.cypress.nodes import Node


class Expiry:
    def __init__(self, now_us: Callable[[], int]) -> None:
        self._now_us = now_us
        self._used_ns: dict[int, int] = {}

    def note_use(self, node: Node) -> None:
        if node.idle_timeout_ns:
            self._used_ns[node.id] = 1000 * self._now_us()

    def forget(self, node_ids: Iterable[int]) -> None:
        for node_id in node_ids:
            self._used_ns.pop(node_id, None)

    def is_due(self, node: Node, open_nodes: Container[int]) -> bool:
        now_ns = 1000 * self._now_us()
        if node.id in open_nodes:
            self.note_use(node)
        used_ns = max(node.changed_ns, self._used_ns.setdefault(node.id, now_ns))
        return 0 < node.expires_ns <= now_ns or 0 < node.idle_timeout_ns <= now_ns - used_ns
