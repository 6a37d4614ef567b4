"""Copying and removing whole subtrees: many small changes, which a transaction makes one."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from yfs.client.cypress import Cypress
from yfs.cypress import mutations as m
from yfs.cypress.nodes import Node, NodeType

_BATCH_MUTATIONS = 256


def apply_atomically(cypress: Cypress, mutations: Iterable[m.Mutation], title: str) -> None:
    """Apply any number of mutations, all or none, without holding the master up."""
    rest = iter(mutations)
    first = list(islice(rest, _BATCH_MUTATIONS))
    if len(first) < _BATCH_MUTATIONS:
        cypress.change(*first)
        return
    rest = chain(first, rest)
    with cypress.transaction(title) as transaction:
        while batch := list(islice(rest, _BATCH_MUTATIONS)):
            transaction.change(*batch)


def removal(cypress: Cypress, parent: int, name: bytes, node: Node) -> Iterator[m.Mutation]:
    """Yield the mutations that remove a node, deepest first."""
    open_directories = [(parent, name, node, _children(cypress, node))]
    while open_directories:
        parent, name, node, children = open_directories[-1]
        if entry := next(children, None):
            open_directories.append((node.id, *entry, _children(cypress, entry[1])))
        else:
            open_directories.pop()
            yield m.Unlink(parent, name, node.type is NodeType.DIRECTORY)


def duplication(snapshot: Cypress, source: Node, parent: int, name: bytes) -> Iterator[m.Mutation]:
    """Yield the mutations that copy a snapshot's node to `parent` and `name`, parents first."""
    open_directories = [(parent, iter([(name, source)]))]
    while open_directories:
        parent, children = open_directories[-1]
        if entry := next(children, None):
            name, source = entry
            copy = snapshot.connection.new_id()
            yield m.Copy(copy, parent, name, source.id, snapshot.scope.commit)
            open_directories.append((copy, _children(snapshot, source)))
        else:
            open_directories.pop()


def _children(cypress: Cypress, node: Node) -> Iterator[tuple[bytes, Node]]:
    return cypress.entries(node.id) if node.type is NodeType.DIRECTORY else iter(())
