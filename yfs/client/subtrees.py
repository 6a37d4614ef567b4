"""Changes too large for one request: many small ones, which a transaction makes atomic."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from yfs.client.cypress import Cypress
from yfs.cypress import mutations as m
from yfs.cypress.nodes import Node, NodeType

_BATCH_MUTATIONS = 256


class Changes:
    """Gathers mutations. A few go as one request; more, and a transaction is begun for them."""

    def __init__(self, cypress: Cypress, title: str, stack: ExitStack) -> None:
        self._outside = cypress
        self._title = title
        self._stack = stack
        self._inside: Cypress | None = None
        self._batch: list[m.Mutation] = []

    def add(self, mutations: Iterable[m.Mutation]) -> None:
        for mutation in mutations:
            self._batch.append(mutation)
            if len(self._batch) == _BATCH_MUTATIONS:
                self.so_far()

    def so_far(self) -> Cypress:
        """Return a view in which all that has been added has happened."""
        self._inside = self._inside or self._stack.enter_context(
            self._outside.transaction(self._title)
        )
        self.send()
        return self._inside

    def send(self) -> None:
        batch, self._batch = self._batch, []
        if batch:
            (self._inside or self._outside).change(*batch)


@contextmanager
def atomically(cypress: Cypress, title: str) -> Iterator[Changes]:
    with ExitStack() as stack:
        changes = Changes(cypress, title, stack)
        yield changes
        changes.send()


def removal(cypress: Cypress, parent: int, name: bytes, node: Node) -> Iterator[m.Mutation]:
    """Yield the mutations that remove a node, deepest first."""
    # A snapshot goes as a whole, and no part of one can go by itself.
    unvisited = iter(()) if node.is_frozen else children(cypress, node)
    open_directories = [(parent, name, node, unvisited)]
    while open_directories:
        parent, name, node, unvisited = open_directories[-1]
        if entry := next(unvisited, None):
            open_directories.append((node.id, *entry, children(cypress, entry[1])))
        else:
            open_directories.pop()
            yield m.Unlink(parent, name, node.type is NodeType.DIRECTORY)


def children(cypress: Cypress, node: Node) -> Iterator[tuple[bytes, Node]]:
    return cypress.entries(node.id) if node.type is NodeType.DIRECTORY else iter(())
