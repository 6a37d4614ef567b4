"""Typed access to the nodes in one view, for one user and the length of one request.

A tree notes each node and entry that it reads or writes. Those `facts` are what a mount may
cache, and the `touched` nodes are what other mounts must forget.
"""

from collections.abc import Iterator
from typing import Protocol

import msgspec

from yfs.cypress import keys
from yfs.cypress.access import ROOT_IDENTITY, Identity, Permission, allows
from yfs.cypress.accounts import Usage
from yfs.cypress.extents import Extent, decode_extent, encode_extent
from yfs.cypress.locks import Claim
from yfs.cypress.nodes import SNAPSHOTS, Node, NodeType, decode_node, encode_node, quote
from yfs.errors import NoSuchNode, NotADirectory, PermissionDenied, ReadOnly
from yfs.ids import ROOT, format_id
from yfs.store.view import View, pack, prefix_end, unpack


class Facts(msgspec.Struct, array_like=True):
    nodes: dict[int, Node] = {}
    entries: dict[int, dict[bytes, int]] = {}
    """For each directory, the child that each name leads to, or 0 for none."""


class Tree:
    def __init__(self, view: View, identity: Identity = ROOT_IDENTITY) -> None:
        self._view = view
        self.identity = identity
        self.facts = Facts()

    def find(self, node_id: int) -> Node | None:
        node = self.facts.nodes.get(node_id)
        if node is None and (stored := self._view.get(keys.of_node(node_id, keys.RECORD))):
            node = self.facts.nodes[node_id] = decode_node(stored)
        return node

    def node(self, node_id: int) -> Node:
        if node := self.find(node_id):
            return node
        raise NoSuchNode(f"node {format_id(node_id)} has been removed")

    def directory(self, node_id: int) -> Node:
        node = self.node(node_id)
        if node.type is not NodeType.DIRECTORY:
            raise NotADirectory(f"{node.label} is not a directory")
        return node

    def child(self, parent: int, name: bytes) -> Node | None:
        directory = self.directory(parent)
        if name == SNAPSHOTS:
            return self.find(directory.snapshots)
        child = unpack(self._view.get(keys.of_node(parent, keys.ENTRY, name)) or b"")
        self._note_entry(parent, name, child)
        return self.node(child) if child else None

    def children(self, parent: int, after: bytes = b"") -> Iterator[tuple[bytes, Node]]:
        self.directory(parent)
        for name, stored in self._section(parent, keys.ENTRY, after + b"\0"):
            self._note_entry(parent, name, unpack(stored))
            yield name, self.node(unpack(stored))

    def ancestry(self, node_id: int) -> Iterator[Node]:
        """Yield a node and the directories above it, up to the root or a destroyed one."""
        node = self.find(node_id)
        while node:
            yield node
            node = None if node.id == ROOT else self.find(node.parent)

    def path(self, node_id: int) -> bytes:
        names = [node.name for node in self.ancestry(node_id) if node.id != ROOT]
        return b"//" + b"/".join(reversed(names))

    def attribute(self, node_id: int, name: bytes) -> bytes | None:
        return self._view.get(keys.of_node(node_id, keys.ATTRIBUTE, name))

    def attributes(self, node_id: int) -> dict[bytes, bytes]:
        return dict(self._section(node_id, keys.ATTRIBUTE))

    def extents(self, node_id: int, start: int = 0) -> Iterator[Extent]:
        """Yield the extents that end after `start`."""
        for end, stored in self._section(node_id, keys.EXTENT, pack(start + 1)):
            yield decode_extent(unpack(end), stored)

    def may(self, permission: Permission, node_id: int) -> bool:
        if self.identity.is_root:
            return True
        return self._allows(list(self.ancestry(node_id)), permission)

    def require(self, permission: Permission, node_id: int) -> Node:
        node = self.node(node_id)
        if not self.may(permission, node_id):
            raise self._denial(permission, node_id)
        return node

    def require_readable_still(self, node_id: int, present: "Tree") -> Node:
        """A snapshot from before access was taken away must not give it back."""
        node = self.require(Permission.READ, node_id)
        if not self.identity.is_root:
            # What has since been removed answers to the directory that it was removed from.
            ancestry: list[Node] = []
            for past in self.ancestry(node_id):
                if (now := present.find(past.id)) and now.links:
                    ancestry += present.ancestry(past.id)
                    break
                ancestry.append(now or past)
            if not self._allows(ancestry, Permission.READ):
                raise self._denial(Permission.READ, node_id)
        return node

    def other_name(self, node_id: int) -> tuple[int, bytes]:
        """Return a directory and a name, beside its own, that lead to a node with hard links."""
        place, _ = next(self._section(node_id, keys.OTHER_NAME))
        return unpack(place), place[8:]

    def _allows(self, ancestry: list[Node], permission: Permission) -> bool:
        if ancestry and ancestry[-1].id != ROOT:
            # With no way up to the root, there is nothing to inherit.
            return ancestry[0].owner == self.identity.user
        # The entries in a snapshot cannot be changed, so its directory's must agree as well.
        living = [node for node in ancestry if not node.is_frozen]
        chains = [ancestry] if len(living) == len(ancestry) else [ancestry, living]
        return all(allows(chain, self.identity, permission) for chain in chains)

    def _denial(self, permission: Permission, node_id: int) -> PermissionDenied:
        path = quote(self.path(node_id))
        return PermissionDenied(f"user {self.identity.user!r} may not {permission} {path}")

    def _section(
        self, node_id: int, section: bytes, start: bytes = b""
    ) -> Iterator[tuple[bytes, bytes]]:
        prefix = keys.of_node(node_id, section)
        for key, stored in self._view.scan(prefix + start, prefix_end(prefix)):
            yield key[keys.NODE_PREFIX_BYTES :], stored

    def _note_entry(self, parent: int, name: bytes, child: int) -> None:
        self.facts.entries.setdefault(parent, {})[name] = child


class Branch(Protocol):
    """Where a tree's changes go: the trunk, or a transaction."""

    @property
    def view(self) -> View: ...

    def put(self, key: bytes, value: bytes | None) -> None: ...

    def lock(self, tree: Tree, node_id: int, claim: Claim) -> None: ...

    def is_new(self, node_id: int) -> bool:
        """Was this node made in this very transaction?"""

    def past(self, commit: int, identity: Identity) -> Tree: ...


class EditableTree(Tree):
    """A tree that mutations are applied to. Whoever changes a node must first `lock` it."""

    def __init__(self, branch: Branch, identity: Identity, now_ns: int) -> None:
        super().__init__(branch.view, identity)
        self.branch = branch
        self.now_ns = now_ns
        self.touched: set[int] = set()
        self.written: list[bytes] = []
        self.charges: dict[str, Usage] = {}
        self.grown_orphans: list[Node] = []

    def lock(self, node_id: int, claim: Claim, permission: Permission = Permission.WRITE) -> Node:
        node = self.require(permission, node_id)
        if node.is_frozen:
            raise ReadOnly(f"{quote(self.path(node_id))} is in a snapshot, which cannot change")
        self.branch.lock(self, node_id, claim)
        return node

    def insert(self, node: Node) -> None:
        old = self.facts.nodes.get(node.id)
        if not old or (old.account, Usage.of(old)) != (node.account, Usage.of(node)):
            for each, sign in ((old, -1), (node, +1)):
                if each:
                    charge = self.charges.get(each.account, Usage())
                    self.charges[each.account] = charge.plus(Usage.of(each), sign)
        elif not node.links and node.filled_bytes > old.filled_bytes:
            self.grown_orphans.append(node)
        self.facts.nodes[node.id] = node
        self.touched.add(node.id)
        self._put(keys.of_node(node.id, keys.RECORD), encode_node(node))

    def update(self, node_id: int, **fields: object) -> None:
        node = self.node(node_id)
        fields.update(revision=node.revision + 1, changed_ns=self.now_ns)
        self.insert(msgspec.structs.replace(node, **fields))

    def amend(self, node: Node, **fields: object) -> None:
        """Change bookkeeping that no user sees: the revision stays, and no watcher hears of it."""
        self.insert(msgspec.structs.replace(node, **fields))
        self.written.pop()

    def put_entry(self, parent: int, name: bytes, child: int) -> None:
        """Point a name to a child, or with 0 remove it."""
        self._note_entry(parent, name, child)
        self._put(keys.of_node(parent, keys.ENTRY, name), pack(child) if child else None)

    def put_attribute(self, node_id: int, name: bytes, value: bytes | None) -> None:
        self._put(keys.of_node(node_id, keys.ATTRIBUTE, name), value)

    def put_other_name(self, node_id: int, parent: int, name: bytes, is_set: bool) -> None:
        self._put(
            keys.of_node(node_id, keys.OTHER_NAME, pack(parent) + name), b"" if is_set else None
        )

    def put_row_set(self, node_id: int, row_set: int) -> None:
        self._put(keys.of_node(node_id, keys.ROW_SET), pack(row_set))

    def put_extent(self, node_id: int, extent: Extent) -> None:
        self._put(keys.of_node(node_id, keys.EXTENT, pack(extent.end)), encode_extent(extent))

    def drop_extent(self, node_id: int, extent: Extent) -> None:
        self._put(keys.of_node(node_id, keys.EXTENT, pack(extent.end)), None)

    def mark(self, kind: bytes, node_id: int, is_set: bool = True) -> None:
        """Put a node on, or take it off, one of the lists that upkeep goes through."""
        self._put(kind + pack(node_id), pack(self.now_ns) if is_set else None)

    def _put(self, key: bytes, value: bytes | None) -> None:
        self.written.append(key)
        self.branch.put(key, value)
