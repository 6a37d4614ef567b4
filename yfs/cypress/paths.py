"""Cypress paths: `//shop/orders` is a node, and `//shop/orders/@schema` one of its attributes.

A backslash takes the next character literally, and `\\xHH` is a byte, so any name can be spelled.
"""

import os
import re
from collections import deque
from typing import NamedTuple

import msgspec

from yfs.cypress.nodes import Node, NodeType
from yfs.cypress.tree import Tree
from yfs.errors import InvalidRequest, NotADirectory, NotFound
from yfs.ids import ROOT

_MAX_LINKS_FOLLOWED = 40
_ESCAPE = re.compile(rb"\\(?:x([0-9a-fA-F]{2})|(.?))", re.DOTALL)


class Path(NamedTuple):
    names: tuple[bytes, ...]
    attribute: bytes | None = None
    """Empty for `/@`, which means all attributes."""

    def __str__(self) -> str:
        steps = [re.sub(rb"\\|^@", rb"\\\g<0>", name) for name in self.names]
        if self.attribute is not None:
            steps.append(b"@" + self.attribute.replace(b"\\", b"\\\\"))
        return (b"//" + b"/".join(steps)).decode(errors="backslashreplace")


def parse(text: str) -> Path:
    if text != "/" and not text.startswith("//"):
        raise InvalidRequest(f"{text!r} is not a Cypress path, which starts with //")
    nodes, has_attribute, attribute = os.fsencode(text).partition(b"/@")
    names = tuple(_unescape(step) for step in nodes.split(b"/") if step)
    return Path(names, _unescape(attribute) if has_attribute else None)


def _unescape(step: bytes) -> bytes:
    return _ESCAPE.sub(
        lambda found: bytes.fromhex(found[1].decode()) if found[1] else found[2], step
    )


class Resolved(msgspec.Struct, array_like=True):
    """How far a path leads."""

    parent: int
    """The last directory on the way."""
    name: bytes
    """The name looked up in it."""
    node: Node | None
    missing: list[bytes] = []
    """The steps after `name`, if that does not exist."""


def resolve(tree: Tree, names: tuple[bytes, ...], *, follow_last: bool) -> Resolved:
    here = Resolved(ROOT, b"", tree.node(ROOT))
    steps = deque(names)
    followed = 0
    while steps and (directory := here.node):
        if directory.type is not NodeType.DIRECTORY:
            raise NotADirectory(f"{Path(names)}: {directory.label} is not a directory")
        name = steps.popleft()
        if name == b"..":
            here = _at_directory(tree, directory.parent or ROOT)
        elif name not in (b"", b"."):
            here = Resolved(directory.id, name, tree.child(directory.id, name))
        if here.node and here.node.target and (steps or follow_last):
            followed += 1
            if followed > _MAX_LINKS_FOLLOWED:
                raise InvalidRequest(f"{Path(names)}: its links go round in a loop")
            start, target = _destination(here.node, here.parent)
            steps.extendleft(reversed(target))
            here = _at_directory(tree, start)
    here.missing = list(steps)
    return here


def _at_directory(tree: Tree, directory: int) -> Resolved:
    node = tree.node(directory)
    return Resolved(node.parent or ROOT, node.name, node)


def _destination(link: Node, directory: int) -> tuple[int, list[bytes]]:
    if link.type is NodeType.LINK:
        return ROOT, link.target.split(b"/")
    if link.target.startswith(b"/"):
        raise NotFound(f"{link.label} is a symlink to a path outside the cluster")
    return directory, link.target.split(b"/")
