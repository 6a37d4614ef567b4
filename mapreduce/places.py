"""An operation's two ends in Cypress: the sources it reads, and the output it replaces."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain

from mapreduce.orders import TablePiece
from mapreduce.planning import Source, file_source
from mapreduce.protocol import Place, Spec
from yfs.client import subtrees
from yfs.client.cypress import Cypress
from yfs.cypress import mutations as m
from yfs.cypress.nodes import STATIC, Node, NodeType
from yfs.cypress.paths import Path
from yfs.errors import AlreadyExists, InvalidRequest, NotPermitted
from yfs.master import protocol as p
from yfs.tables.kinds import kind_of


def open_sources(cypress: Cypress, spec: Spec, held: ExitStack) -> list[Source]:
    """Find the files and tables to read, all in one snapshot, which lasts as long as `held`."""
    commit = held.enter_context(cypress.snapshot()).scope.commit
    output = (
        cypress.within(spec.destination.transaction, commit).resolve(spec.destination.path).node
    )
    sources = []
    for place in spec.sources:
        snapshot = cypress.within(place.transaction, commit)
        for node in _leaves(snapshot, place.path, skip=output.id if output else 0):
            if node.type is NodeType.FILE:
                sources.append(file_source(snapshot.scope, node))
            else:
                sources.append(_table_source(snapshot, node, held))
    return sources


def _leaves(snapshot: Cypress, path: Path, skip: int) -> Iterator[Node]:
    """Yield a file or a table, or all those below a directory but an earlier run's output."""
    stack = [(path, snapshot.node_at(path))]
    while stack:
        path, node = stack.pop()
        if node.type is NodeType.DIRECTORY:
            entries = [(name, n) for name, n in snapshot.entries(node.id) if n.id != skip]
            stack += [(path.child(name), child) for name, child in reversed(entries)]
            continue
        node = snapshot.node_at(path) if node.target else node
        if node.type not in (NodeType.FILE, NodeType.TABLE):
            raise InvalidRequest(f"{path} is not a file or a table, nor a link to one")
        yield node


def _table_source(snapshot: Cypress, node: Node, held: ExitStack) -> Source:
    rows = held.enter_context(kind_of(node).open(snapshot, node))
    return Source(
        rows.summary.size_bytes,
        lambda count: [TablePiece(snapshot.scope, node, part) for part in rows.split(count)],
    )


class Destination:
    """Locked at the start, so a conflict shows before any work. Jobs see the old contents."""

    def __init__(self, cypress: Cypress, place: Place, schema: str | None, overwrite: bool) -> None:
        self._cypress = cypress
        found = cypress.resolve(place.path)
        old = found.node
        self.schema = _canonical(schema) if schema else (old and old.schema) or None
        if not found.name:
            raise NotPermitted("the root cannot be an operation's output")
        if old and old.type is not NodeType.FILE and old.kind != STATIC and not overwrite:
            what = f"{old.kind} table" if old.kind else old.type.name.lower()
            raise AlreadyExists(f"{place.path} is a {what}; --overwrite replaces it")
        first, self._parent, self._name = cypress.make_room(place.path, found, recursive=True)
        self._node = old or self._new_node()
        cypress.change(*first, m.Lock(old.id) if old else m.Create(self._node))

    def replace(self, parts: list[int]) -> None:
        """Make the output these nodes' contents, one after another."""
        cypress, node = self._cypress, self._cypress.ask(p.GetNode(self._node.id))
        emptying: Iterator[m.Mutation]
        if self.schema and node.kind == STATIC:
            emptying = iter([m.WriteRows(node.id, self.schema, [], append=False)])
        elif not self.schema and node.type is NodeType.FILE:
            emptying = iter([m.Truncate(node.id, 0)])
        else:
            removal = subtrees.removal(cypress, self._parent, self._name, node)
            node = self._new_node()
            emptying = chain(removal, [m.Create(node)])
        joins = [m.Concatenate(node.id, part) for part in parts]
        with subtrees.atomically(cypress, "publish the output") as changes:
            changes.add(chain(emptying, joins))

    def _new_node(self) -> Node:
        if self.schema is None:
            return self._cypress.new_node(NodeType.FILE, self._parent, self._name)
        fields = {"kind": STATIC, "schema": self.schema}
        return self._cypress.new_node(NodeType.TABLE, self._parent, self._name, **fields)


def _canonical(schema: str) -> str:
    from yfs.tables.schema import format_schema, parse_schema

    return format_schema(parse_schema(schema))
