"""Attributes and documents: values like JSON's, whose parts have paths.

A step is a key of a map, or an index of a list, negative from its end. To insert into a list, it
is `begin`, `end`, `before:N` or `after:N`. Changing a part rewrites the whole value, on condition
that its node has not changed meanwhile, and starts again if it has.
"""

import json
import os
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from yfs.api.attributes import read_attributes
from yfs.api.base import Located
from yfs.client.cypress import Cypress, missing
from yfs.client.files import read_blocks
from yfs.client.locate import PathLike
from yfs.cypress import mutations as m
from yfs.cypress.attributes import POLICY_NAMES, SYSTEM_NAMES, policy_change
from yfs.cypress.nodes import Node, NodeType
from yfs.cypress.paths import Path
from yfs.errors import InvalidRequest, NoSuchAttribute, NotFound, NotPermitted, PrerequisiteFailed
from yfs.master import protocol as p

_INDEX = re.compile(r"(before:|after:)?(-?\d+)")


class ValueMethods(Located):
    def get(self, path: PathLike) -> Any:
        """Return an attribute (`PATH/@NAME`), all of them (`PATH/@`), a document, or a part of one.

        A directory gives its entries' types, by name, and any other node its attributes.
        """
        return read_value(*self.locate(path, may_be_attribute=True))

    def set(self, path: PathLike, value: object, *, recursive: bool = False) -> None:
        """Set an attribute, a document, or a part of one. A new path becomes a document."""
        cypress, where = self.locate(path, may_be_attribute=True)
        place = cypress.ask(p.Resolve(where.node))
        if place.node or where.attribute is not None:
            write_value(cypress, where, value, recursive=recursive)
        else:
            creations, node = cypress.creation(where, place, NodeType.DOCUMENT, recursive)
            cypress.change(*creations, _store(node, None, value))


def read_value(cypress: Cypress, where: Path) -> Any:
    with cypress.snapshot() as snapshot:
        node, name, steps = _find(snapshot, where)
        has_value = node.type in (NodeType.DIRECTORY, NodeType.DOCUMENT)
        if where.attribute == () or (name is None and not has_value):
            return read_attributes(snapshot, node)
        if name is None and node.type is NodeType.DIRECTORY:
            return {
                os.fsdecode(each): child.type.value for each, child in snapshot.entries(node.id)
            }
        value = _load(snapshot, node, name, where)
    for step in steps:
        value = value[_existing_key(value, step, where)]
    return value


def write_value(
    cypress: Cypress,
    where: Path,
    value: object,
    *,
    is_removal: bool = False,
    recursive: bool = False,
) -> None:
    if where.attribute == ():
        raise InvalidRequest(f"{where} is all the attributes; name one, as in PATH/@NAME")
    while True:
        node, name, steps = _find(cypress, where)
        if not steps:
            return cypress.change(_store(node, name, value, is_removal))
        with cypress.snapshot() as snapshot:
            node = snapshot.ask(p.GetNode(node.id))
            try:
                container = whole = _load(snapshot, node, name, where)
            except NoSuchAttribute:
                if not recursive:
                    raise
                container = whole = {}
        for step in steps[:-1]:
            if recursive and isinstance(container, dict):
                container.setdefault(step, {})
            container = container[_existing_key(container, step, where)]
        if is_removal:
            del container[_existing_key(container, steps[-1], where)]
        else:
            _put(container, steps[-1], value, where)
        revisions = (*cypress.scope.revisions, (node.id, node.revision))
        try:
            return cypress.rescoped(revisions=revisions).change(_store(node, name, whole))
        except PrerequisiteFailed:
            cypress.ask(p.Change([]))  # Fails in turn if the fault was in the caller's own.


def _find(cypress: Cypress, where: Path) -> tuple[Node, str | None, Sequence[str]]:
    """Return the node, the attribute's name if the path has one, and the steps into the value."""
    place = cypress.ask(p.Resolve(where.node))
    if not place.node or (place.rest and where.attribute is not None):
        raise missing(where)
    if where.attribute:
        name, *steps = map(os.fsdecode, where.attribute)
        return place.node, name, steps
    return place.node, None, list(map(os.fsdecode, place.rest))


def _load(snapshot: Cypress, node: Node, name: str | None, where: Path) -> Any:
    if name is not None:
        if name not in (attributes := read_attributes(snapshot, node, name)):
            raise NoSuchAttribute(f"{where} does not exist")
        return attributes[name]
    return json.loads(b"".join(read_blocks(snapshot, node)))


def _store(node: Node, name: str | None, value: object, is_removal: bool = False) -> m.Mutation:
    if name in POLICY_NAMES:
        return policy_change(node.id, str(name), value)
    if name in SYSTEM_NAMES:
        raise NotPermitted(f"@{name} is a system attribute, which cannot be changed")
    try:
        if name is None:
            text = json.dumps(value, ensure_ascii=False, allow_nan=False)
            return m.SetDocument(node.id, text.encode() + b"\n")
        stored = None if is_removal else msgspec.msgpack.encode(value)
    except (TypeError, OverflowError, ValueError, RecursionError) as error:
        raise InvalidRequest(f"this value cannot be stored: {error}") from None
    return m.SetAttribute(node.id, os.fsencode(name), stored)


def _existing_key(container: object, step: str, where: Path) -> Any:
    if isinstance(container, dict) and step in container:
        return step
    found = _INDEX.fullmatch(step)
    size = len(container) if isinstance(container, list) else 0
    if found and not found[1] and -size <= int(step) < size:
        return int(step) % size
    raise NotFound(f"{where} does not exist: there is no {step!r}")


def _put(container: object, step: str, value: object, where: Path) -> None:
    found = _INDEX.fullmatch(step)
    if isinstance(container, dict):
        container[step] = value
    elif not isinstance(container, list):
        raise InvalidRequest(f"{where} leads into a value that is neither a map nor a list")
    elif step in ("begin", "end"):
        container.insert(0 if step == "begin" else len(container), value)
    elif found and found[1]:
        container.insert(_existing_key(container, found[2], where) + (found[1] == "after:"), value)
    else:
        container[_existing_key(container, step, where)] = value
