"""What each mutation does to the tree, and which locks it takes.

    create, link     the name in the parent
    unlink, rename   each name in its parent, and the node itself exclusively
    attributes       that attribute
    contents         the node exclusively

Moving a directory also shares a lock on everything above its destination. Otherwise two
transactions could each move a directory under the other's, and commit a loop.

A node that loses its last name becomes an orphan, which open files can still use. The master
destroys it later, in bounded steps.
"""

import stat
from typing import assert_never

import msgspec

from yfs.cypress import contents, locks
from yfs.cypress import mutations as m
from yfs.cypress.nodes import Node, NodeType, quote
from yfs.cypress.tree import EditableTree
from yfs.errors import (
    AlreadyExists,
    InvalidRequest,
    IsADirectory,
    NameTooLong,
    NoSuchAttribute,
    NotADirectory,
    NotEmpty,
    NotFound,
    NotPermitted,
    TooLarge,
)
from yfs.ids import format_id

MAX_NAME_BYTES = 255
MAX_ATTRIBUTE_BYTES = 1 << 20
RESERVED_NAMES = frozenset({b".", b"..", b".txn", b".snap", b".tables"})


def apply(tree: EditableTree, mutation: m.Mutation) -> None:
    match mutation:
        case m.Create():
            _create(tree, mutation.node)
        case m.Write():
            contents.write(tree, mutation)
        case m.Unlink():
            _unlink(tree, mutation)
        case m.Rename():
            _rename(tree, mutation)
        case m.SetStat():
            _set_stat(tree, mutation)
        case m.Truncate():
            contents.truncate(tree, mutation)
        case m.SetAttribute():
            _set_attribute(tree, mutation)
        case m.Link():
            _link(tree, mutation)
        case m.WriteRows():
            contents.write_rows(tree, mutation)
        case m.Concatenate():
            contents.concatenate(tree, mutation)
        case m.Copy():
            _copy(tree, mutation)
        case m.Lock():
            tree.lock(mutation.node, locks.EXCLUSIVE)
        case _:
            assert_never(mutation)


def check_name(name: bytes) -> None:
    if len(name) > MAX_NAME_BYTES:
        raise NameTooLong(f"a name is at most {MAX_NAME_BYTES} bytes, not {len(name)}")
    if not name or b"/" in name or b"\0" in name:
        raise InvalidRequest(f"{quote(name)} cannot be a name")


def _create(tree: EditableTree, node: Node) -> None:
    if tree.find(node.id):
        raise InvalidRequest(f"id {format_id(node.id)} is already in use")
    is_directory = node.type is NodeType.DIRECTORY
    mode, gid, links = node.mode, node.gid, 0
    if node.parent:
        parent = _claim_free_name(tree, node.parent, node.name)
        links = 2 if is_directory else 1
        if parent.mode & stat.S_ISGID:
            gid = parent.gid
            mode |= stat.S_ISGID if is_directory else 0
        _set_entry(tree, parent.id, node.name, None, node)
    else:
        tree.mark_orphan(node.id)
    times = dict.fromkeys(("created_ns", "accessed_ns", "modified_ns", "changed_ns"), tree.now_ns)
    empty = dict.fromkeys(("size", "filled_bytes", "row_count"), 0)
    tree.insert(
        msgspec.structs.replace(node, mode=mode, gid=gid, links=links, revision=1, **times, **empty)
    )
    if node.row_set:
        tree.put_row_set(node.id, node.row_set)


def _copy(tree: EditableTree, change: m.Copy) -> None:
    past = tree.past(change.commit)
    source = past.node(change.source)
    if source.row_set:
        raise NotPermitted(f"{source.label} is a dynamic table, which cannot be copied")
    _create(
        tree,
        msgspec.structs.replace(source, id=change.node, parent=change.parent, name=change.name),
    )
    for name, value in past.attributes(source.id).items():
        tree.put_attribute(change.node, name, value)
    for extent in list(past.extents(source.id)):
        tree.put_extent(change.node, extent)
    size = 0 if source.type is NodeType.DIRECTORY else source.size
    tree.update(
        change.node, size=size, filled_bytes=source.filled_bytes, row_count=source.row_count
    )


def _link(tree: EditableTree, change: m.Link) -> None:
    node = tree.lock(change.node, locks.EXCLUSIVE)
    if node.type is NodeType.DIRECTORY:
        raise NotPermitted(f"{node.label} is a directory, which can have only one name")
    if not node.links:
        raise NotFound(f"{node.label} has been removed")
    _claim_free_name(tree, change.parent, change.name)
    _set_entry(tree, change.parent, change.name, None, node)
    tree.update(node.id, links=node.links + 1, parent=change.parent, name=change.name)


def _unlink(tree: EditableTree, change: m.Unlink) -> None:
    node = _claim_taken_name(tree, change.parent, change.name)
    _drop_name(tree, node, change.is_directory)
    _set_entry(tree, change.parent, change.name, node, None)


def _rename(tree: EditableTree, change: m.Rename) -> None:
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
    _relocate(tree, node, change.new_parent, change.new_name)
    left_behind = None
    if other and change.on_existing is m.OnExisting.EXCHANGE:
        _relocate(tree, other, change.parent, change.name)
        left_behind = other
    elif other:
        if other.type is NodeType.TABLE and node.type is NodeType.FILE:
            raise NotPermitted(f"{other.label} is a table; a plain file cannot take its place")
        _drop_name(tree, other, node.type is NodeType.DIRECTORY)
    _set_entry(tree, change.parent, change.name, node, left_behind)
    _set_entry(tree, change.new_parent, change.new_name, other, node)


def _relocate(tree: EditableTree, node: Node, parent: int, name: bytes) -> None:
    if node.type is NodeType.DIRECTORY and parent != node.parent:
        for ancestor in list(tree.ancestry(parent)):
            if ancestor.id == node.id:
                raise InvalidRequest(f"{node.label} cannot be moved into itself")
            tree.lock(ancestor.id, locks.SHARED)
    tree.lock(node.id, locks.EXCLUSIVE)
    tree.update(node.id, parent=parent, name=name)


def _drop_name(tree: EditableTree, node: Node, expect_directory: bool) -> None:
    is_directory = node.type is NodeType.DIRECTORY
    if is_directory and not expect_directory:
        raise IsADirectory(f"{node.label} is a directory")
    if expect_directory and not is_directory:
        raise NotADirectory(f"{node.label} is not a directory")
    if is_directory and node.size:
        raise NotEmpty(f"{node.label} is not empty")
    tree.lock(node.id, locks.EXCLUSIVE)
    links = 0 if is_directory else node.links - 1
    tree.update(node.id, links=links)
    if not links:
        tree.mark_orphan(node.id)


def _claim_name(tree: EditableTree, parent: int, name: bytes) -> Node | None:
    check_name(name)
    if name in RESERVED_NAMES:
        raise NotPermitted(f"the name {quote(name)} is reserved")
    directory = tree.directory(parent)
    if not directory.links:
        raise NotFound(f"{directory.label} has been removed")
    tree.lock(parent, locks.child(name))
    return tree.child(parent, name)


def _claim_free_name(tree: EditableTree, parent: int, name: bytes) -> Node:
    if _claim_name(tree, parent, name):
        raise AlreadyExists(f"{quote(name)} already exists in {quote(tree.path(parent))}")
    return tree.node(parent)


def _claim_taken_name(tree: EditableTree, parent: int, name: bytes) -> Node:
    if node := _claim_name(tree, parent, name):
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
    tree.update(parent, size=size, links=links, modified_ns=tree.now_ns)


def _set_stat(tree: EditableTree, change: m.SetStat) -> None:
    node = tree.lock(change.node, locks.STAT)
    fields = {k: v for k, v in msgspec.structs.asdict(change).items() if v is not None}
    del fields["node"]
    if change.mode is not None:
        fields["mode"] = stat.S_IFMT(node.mode) | stat.S_IMODE(change.mode)
    tree.update(node.id, **fields)


def _set_attribute(tree: EditableTree, change: m.SetAttribute) -> None:
    check_name(change.name.replace(b"/", b"_"))
    node = tree.lock(change.node, locks.attribute(change.name))
    if change.value is None:
        if tree.attribute(node.id, change.name) is None:
            raise NoSuchAttribute(f"{node.label} has no attribute {quote(change.name)}")
    elif len(change.value) > MAX_ATTRIBUTE_BYTES:
        raise TooLarge(f"an attribute holds at most {MAX_ATTRIBUTE_BYTES} bytes")
    tree.put_attribute(node.id, change.name, change.value)
    tree.update(node.id)
