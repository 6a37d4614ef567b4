"""Attributes as users see them: system ones beside their own."""

import os
from typing import Any

import msgspec

from yfs.client.cypress import Cypress
from yfs.cypress import locks
from yfs.cypress.attributes import SYSTEM_NAMES, system_attributes
from yfs.cypress.nodes import Node, NodeType
from yfs.cypress.paths import Path
from yfs.errors import InvalidRequest, NotADirectory, NotFound
from yfs.ids import format_id
from yfs.master import protocol as p
from yfs.tables import kinds


def read_attributes(cypress: Cypress, node: Node, only: str | None = None) -> dict[str, Any]:
    """Return all of a node's attributes, or enough of them to include `only`."""
    found: dict[str, Any] = {}
    if only not in SYSTEM_NAMES:
        _, stored = cypress.ask(p.GetAttributes(node.id))
        found = {os.fsdecode(name): msgspec.msgpack.decode(value) for name, value in stored.items()}
    if only is None or only in SYSTEM_NAMES:
        found |= read_system_attributes(cypress, node, only)
    return found


def read_system_attributes(cypress: Cypress, node: Node, only: str | None) -> dict[str, Any]:
    found = system_attributes(node)
    if only in (None, "path"):
        found["path"] = str(Path.of(cypress.ask(p.GetPath(node.id))))
    if only in (None, "locks"):
        found["locks"] = [_describe(lock) for lock in cypress.ask(p.ListLocks(node.id))]
    if only in (None, "broken") and node.target:
        found["broken"] = _is_broken(cypress, node)
    if only in (None, "schema") and node.type is NodeType.TABLE:
        from yfs.tables.schema import describe_schema, parse_schema

        found["schema"] = describe_schema(parse_schema(node.schema))
    if only in (None, "row_count", "size") and node.type is NodeType.TABLE:
        found["row_count"], found["size"], _ = kinds.measure(cypress, node)
    return found


def _is_broken(cypress: Cypress, link: Node) -> bool:
    try:
        return cypress.resolve(Path((link.name,), start=link.parent)).node is None
    except (NotFound, NotADirectory, InvalidRequest):
        return True


def _describe(lock: p.HeldLock) -> dict[str, str]:
    described = {
        "transaction_id": format_id(lock.transaction),
        "mode": {None: "snapshot", locks.EXCLUSIVE: "exclusive"}.get(lock.claim, "shared"),
        "state": "pending" if lock.is_queued else "acquired",
    }
    for field, prefix in ("child_key", locks.child(b"")), ("attribute_key", locks.attribute(b"")):
        if lock.claim and lock.claim.startswith(prefix):
            described[field] = os.fsdecode(lock.claim.removeprefix(prefix))
    return described
