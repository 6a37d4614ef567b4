r"""Cypress paths.

    //shop/orders            a node, from the root
    #00000000000a0001/x      the same, from a node given by its id
    //shop/orders/@schema    an attribute; `/@` is all of them, and `/@a/b/0` goes inside one
    //shop/latest&           a link itself, rather than its target

A backslash takes the next character literally, and `\xHH` is a byte, so any name can be spelled.
"""

import os
import re
from collections import deque
from typing import NamedTuple

import msgspec

from yfs.cypress.nodes import Node, NodeType
from yfs.cypress.tree import Tree
from yfs.errors import InvalidRequest, NotADirectory, NotFound
from yfs.ids import ROOT, format_id

_MAX_LINKS_FOLLOWED = 40
_START = re.compile(r"/$|/(?=/)|#([0-9a-f]{16})(?=/|$)")
_STEP = re.compile(rb"(?:[^/\\]|\\.?)+", re.DOTALL)
_ESCAPE = re.compile(rb"\\(?:x([0-9a-fA-F]{2})|(.?))", re.DOTALL)
_SPECIAL = re.compile(rb"[\\/\[{]|^@|&$")


class Path(NamedTuple):
    names: tuple[bytes, ...]
    attribute: tuple[bytes, ...] | None = None
    """Its name, then the steps inside it. Empty for all attributes."""
    start: int = ROOT
    follows_last: bool = True

    def __str__(self) -> str:
        text = b"".join(b"/" + _escape(name) for name in self.names)
        text += b"" if self.follows_last else b"&"
        if self.attribute is not None:
            text += b"/@" + b"/".join(map(_escape, self.attribute))
        head = "/" if self.start == ROOT else f"#{format_id(self.start)}"
        return head + (text or b"/").decode(errors="backslashreplace")

    @classmethod
    def of(cls, unescaped: bytes) -> "Path":
        """Take a path that is just names between slashes, as a tree gives it."""
        return cls(tuple(filter(None, unescaped.split(b"/"))))

    @property
    def node(self) -> "Path":
        return self._replace(attribute=None)

    def child(self, name: bytes) -> "Path":
        return Path((*self.names, name), start=self.start)


def is_cypress_path(text: str) -> bool:
    return _START.match(text) is not None


def parse(text: str) -> Path:
    if not (start := _START.match(text)):
        raise InvalidRequest(f"{text!r} is not a Cypress path, which starts with //")
    steps = _STEP.findall(os.fsencode(text[start.end() :]))
    count = next((index for index, step in enumerate(steps) if step[:1] == b"@"), len(steps))
    names, inside = steps[:count], steps[count:]
    is_link_itself = bool(names) and _ESCAPE.sub(b"_", names[-1]).endswith(b"&")
    if is_link_itself:
        names[-1] = names[-1][:-1]
    return Path(
        tuple(map(_unescape, names)),
        tuple(map(_unescape, filter(None, [inside[0][1:], *inside[1:]]))) if inside else None,
        int(start[1], 16) if start[1] else ROOT,
        not is_link_itself,
    )


def _escape(name: bytes) -> bytes:
    return _SPECIAL.sub(rb"\\\g<0>", name)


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
    rest: list[bytes] = []
    """The steps after `name`, if that is a document or does not exist."""


def resolve(tree: Tree, path: Path) -> Resolved:
    here = _at(tree, path.start)
    steps = deque(path.names)
    followed = 0
    while steps and (directory := here.node) and directory.type is not NodeType.DOCUMENT:
        if directory.type is not NodeType.DIRECTORY:
            raise NotADirectory(f"{path.node}: {directory.label} is not a directory")
        name = steps.popleft()
        if name == b"..":
            here = _at(tree, directory.parent or ROOT)
        elif name not in (b"", b"."):
            here = Resolved(directory.id, name, tree.child(directory.id, name))
        if here.node and here.node.target and (steps or path.follows_last):
            followed += 1
            if followed > _MAX_LINKS_FOLLOWED:
                raise InvalidRequest(f"{path.node}: its links go round in a loop")
            start, target = _destination(here.node, here.parent)
            steps.extendleft(reversed(target))
            here = _at(tree, start)
    here.rest = list(steps)
    return here


def _at(tree: Tree, node_id: int) -> Resolved:
    node = tree.node(node_id)
    return Resolved(node.parent or ROOT, node.name, node)


def _destination(link: Node, directory: int) -> tuple[int, list[bytes]]:
    if link.type is NodeType.LINK:
        return ROOT, link.target.split(b"/")
    if link.target.startswith(b"/"):
        raise NotFound(f"{link.label} is a symlink to a path outside the cluster")
    return directory, link.target.split(b"/")
