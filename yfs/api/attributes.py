"""Attributes as users see them: system ones beside their own, with JSON's values and bytes."""

import os
from typing import Any

import msgspec

from yfs.client.cypress import Cypress
from yfs.cypress.attributes import system_attributes
from yfs.cypress.nodes import Node, NodeType
from yfs.errors import InvalidRequest
from yfs.master import protocol as p
from yfs.tables import kinds


def all_system_attributes(cypress: Cypress, node: Node) -> dict[str, Any]:
    found = system_attributes(node)
    found["path"] = os.fsdecode(cypress.ask(p.GetPath(node.id)))
    if node.type is NodeType.TABLE:
        from yfs.tables.schema import describe_schema, parse_schema

        summary = kinds.measure(cypress, node)
        found["schema"] = describe_schema(parse_schema(node.schema))
        found["row_count"], found["size"] = summary.row_count, summary.size_bytes
    return found


def user_attributes(cypress: Cypress, node: Node) -> dict[str, Any]:
    _, stored = cypress.ask(p.GetAttributes(node.id))
    return {os.fsdecode(name): msgspec.msgpack.decode(value) for name, value in stored.items()}


def encode_value(value: object) -> bytes:
    try:
        return msgspec.msgpack.encode(value)
    except (TypeError, OverflowError, ValueError) as error:
        raise InvalidRequest(f"an attribute cannot hold this value: {error}") from None
