"""Changes to directories: making, linking, removing and renaming their entries.

Each name is locked in its parent, and a node that loses or changes a name is locked exclusively.
Moving a directory also shares a lock on everything above its destination. Otherwise two
transactions could each move a directory under the other's, and commit a loop.

A node that loses its last name becomes an orphan, which open files can still use.
"""

import stat
from typing import Any

from yfs.cypress import keys, locks
from yfs.cypress import mutations as m
from yfs.cypress.access import Permission
from yfs.cypress.nodes import RESERVED_NAMES, SNAPSHOTS, Node, NodeType, check_name, quote
from yfs.cypress.tree import EditableTree
from yfs.errors import (
    AlreadyExists,
    InvalidRequest,
    IsADirectory,
    NotADirectory,
    NotEmpty,
    NotFound,
    NotPermitted,
)
from yfs.ids import format_id

_CHOSEN_BY_CREATOR = ("parent", "name", "mode", "uid", "gid", "target", "device", "kind", "schema")


def create(tree: EditableTree, node: Node, *, may_be_frozen: bool = False) -> Node:
    if not node.parent:
        if not tree.identity.is_root:
            raise NotPermitted("only root can make a node with no name")
        tree.mark(keys.ORPHANS, node.id)
        return insert_new(tree, node)
    parent = _claim_free_name(tree, node.parent, node.name, may_be_frozen)
    is_directory = node.type is NodeType.DIRECTORY
    fields: dict[str, Any] = {"account": parent.account, "is_frozen": parent.is_frozen}
    if parent.mode & stat.S_ISGID:
        fields |= {"gid": parent.gid, "mode": node.mode | (stat.S_ISGID if is_directory else 0)}
    _set_entry(tree, parent.id, node.name, None, node)
    return insert_new(tree, node, links=2 if is_directory else 1, **fields)


def insert_new(tree: EditableTree, wanted: Node, **fields: Any) -> Node:
    """Insert an empty node, taking from `wanted` only what a client is free to choose."""
    if tree.find(wanted.id):
        raise InvalidRequest(f"id {format_id(wanted.id)} is already in use")
    now_ns = tree.now_ns
    node = Node(
        wanted.id,
        wanted.type,
        row_set=wanted.row_set,
        owner=tree.identity.user,
        created_ns=now_ns,
        accessed_ns=now_ns,
        modified_ns=now_ns,
        changed_ns=now_ns,
        # From the clock, so that a node that takes another's path starts above its revisions.
        revision=now_ns // 1000,
        **{field: getattr(wanted, field) for field in _CHOSEN_BY_CREATOR} | fields,
    )
    tree.insert(node)
    if node.row_set:
        tree.put_row_set(node.id, node.row_set)
    return node


def link(tree: EditableTree, change: m.Link) -> None:
    # If it outlives the others, this name gives the ACL. So a link asks as much as a move does.
    tree.require(Permission.READ, change.node)
    is_within_snapshot = tree.node(change.node).is_frozen and tree.node(change.parent).is_frozen
    if is_within_snapshot:
        tree.branch.lock(tree, change.node, locks.EXCLUSIVE)
    else:
        tree.lock(change.node, locks.EXCLUSIVE, Permission.REMOVE)
    node = tree.require(Permission.REMOVE, change.node)
    if node.type is NodeType.DIRECTORY:
        raise NotPermitted(f"{node.label} is a directory, which can have only one name")
    if not node.links:
        raise NotFound(f"{node.label} has been removed")
    _claim_free_name(tree, change.parent, change.name, is_within_snapshot)
    _set_entry(tree, change.parent, change.name, None, node)
    tree.put_other_name(node.id, change.parent, change.name, is_set=True)
    tree.update(node.id, links=node.links + 1, is_hard_linked=True)


def unlink(tree: EditableTree, change: m.Unlink) -> None:
    is_snapshot = tree.node(change.parent).name == SNAPSHOTS
    node = _claim_taken_name(tree, change.parent, change.name, may_be_frozen=is_snapshot)
    if is_snapshot:
        tree.branch.lock(tree, tree.require(Permission.REMOVE, node.id).id, locks.EXCLUSIVE)
    else:
        _claim_for_removal(tree, node, change.is_directory)
    drop_link(tree, node.id, change.parent, change.name, change.is_scratch)
    _set_entry(tree, change.parent, change.name, node, None)


def rename(tree: EditableTree, change: m.Rename) -> None:
    node = _claim_taken_name(tree, change.parent, change.name)
    other = None
    if change.on_existing is m.OnExisting.REFUSE:
        _claim_free_name(tree, change.new_parent, change.new_name)
    elif change.on_existing is m.OnExisting.EXCHANGE:
        other = _claim_taken_name(tree, change.new_parent, change.new_name)
    else:
        other = _claim_name(tree, change.new_parent, change.new_name)
    if other and other.id == node.id:
        return
    _relocate(tree, node, (change.parent, change.name), change.new_parent, change.new_name)
    left_behind = None
    if other and change.on_existing is m.OnExisting.EXCHANGE:
        _relocate(tree, other, (change.new_parent, change.new_name), change.parent, change.name)
        left_behind = other
    elif other:
        if other.type is NodeType.TABLE and node.type is NodeType.FILE:
            raise NotPermitted(f"{other.label} is a table; a plain file cannot take its place")
        _claim_for_removal(tree, other, node.type is NodeType.DIRECTORY)
        drop_link(tree, other.id, change.new_parent, change.new_name)
    _set_entry(tree, change.parent, change.name, node, left_behind)
    _set_entry(tree, change.new_parent, change.new_name, other, node)


def drop_link(
    tree: EditableTree, node_id: int, parent: int, name: bytes, is_scratch: bool = False
) -> None:
    node = tree.node(node_id)
    if node.type is not NodeType.DIRECTORY and node.links > 1:
        place = node.parent, node.name
        if place == (parent, name):
            parent, name = place = tree.other_name(node_id)
        tree.put_other_name(node_id, parent, name, is_set=False)
        links, (parent, name) = node.links - 1, place
    else:
        links = 0
        tree.mark(keys.ORPHANS, node_id)
    tree.update(node_id, links=links, parent=parent, name=name, was_scratch=is_scratch)


def _relocate(
    tree: EditableTree, node: Node, old: tuple[int, bytes], parent: int, name: bytes
) -> None:
    if node.type is NodeType.DIRECTORY and parent != node.parent:
        for ancestor in list(tree.ancestry(parent)):
            if ancestor.id == node.id:
                raise InvalidRequest(f"{node.label} cannot be moved into itself")
            tree.branch.lock(tree, ancestor.id, locks.SHARED)
    tree.require(Permission.READ, node.id)
    tree.lock(node.id, locks.EXCLUSIVE, Permission.REMOVE)
    if old == (node.parent, node.name):
        tree.update(node.id, parent=parent, name=name)
    else:
        tree.put_other_name(node.id, *old, is_set=False)
        tree.put_other_name(node.id, parent, name, is_set=True)
        tree.update(node.id)


def _claim_for_removal(tree: EditableTree, node: Node, expect_directory: bool) -> None:
    is_directory = node.type is NodeType.DIRECTORY
    if is_directory and not expect_directory:
        raise IsADirectory(f"{node.label} is a directory")
    if expect_directory and not is_directory:
        raise NotADirectory(f"{node.label} is not a directory")
    if is_directory and node.size:
        raise NotEmpty(f"{node.label} is not empty")
    tree.lock(node.id, locks.EXCLUSIVE, Permission.REMOVE)


def _claim_name(
    tree: EditableTree, parent: int, name: bytes, may_be_frozen: bool = False
) -> Node | None:
    check_name(name)
    if name in RESERVED_NAMES:
        raise NotPermitted(f"the name {quote(name)} is reserved")
    directory = tree.directory(parent)
    if not directory.links:
        raise NotFound(f"{directory.label} has been removed")
    if directory.is_frozen and may_be_frozen:
        _claim_in_snapshots(tree, directory, name)
    else:
        tree.lock(parent, locks.child(name))
    return tree.child(parent, name)


def _claim_in_snapshots(tree: EditableTree, directory: Node, name: bytes) -> None:
    """A snapshot can be filled only by the transaction that is making it."""
    if directory.name == SNAPSHOTS:
        tree.lock(directory.parent, locks.SHARED)
        tree.branch.lock(tree, directory.id, locks.child(name))
    elif not tree.branch.is_new(directory.id):
        tree.lock(directory.id, locks.child(name))  # Which refuses.


def _claim_free_name(
    tree: EditableTree, parent: int, name: bytes, may_be_frozen: bool = False
) -> Node:
    if _claim_name(tree, parent, name, may_be_frozen):
        raise AlreadyExists(f"{quote(name)} already exists in {quote(tree.path(parent))}")
    return tree.node(parent)


def _claim_taken_name(
    tree: EditableTree, parent: int, name: bytes, may_be_frozen: bool = False
) -> Node:
    if node := _claim_name(tree, parent, name, may_be_frozen):
        return node
    raise NotFound(f"there is no {quote(name)} in {quote(tree.path(parent))}")


def _set_entry(
    tree: EditableTree, parent: int, name: bytes, old: Node | None, new: Node | None
) -> None:
    directory = tree.node(parent)
    size, links = directory.size, directory.links
    for node, sign in ((old, -1), (new, +1)):
        if node:
            size += sign
            links += sign * (node.type is NodeType.DIRECTORY)
    tree.put_entry(parent, name, new.id if new else 0)
    is_copied_time = directory.is_frozen and directory.name != SNAPSHOTS
    modified_ns = directory.modified_ns if is_copied_time else tree.now_ns
    tree.update(parent, size=size, links=links, modified_ns=modified_ns)
