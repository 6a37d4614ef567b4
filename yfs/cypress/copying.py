"""Copies of nodes, which share their chunks, and the snapshots that are made of such copies.

A directory's snapshots live in a directory of their own, which its record points to and no entry
lists. They are frozen: only `Copy` can add to them, and each can be removed only as a whole.
"""

import msgspec

from yfs.cypress import entries, locks
from yfs.cypress import mutations as m
from yfs.cypress.nodes import SNAPSHOTS, Node, NodeType
from yfs.cypress.tree import EditableTree
from yfs.errors import InvalidRequest, NotFound

_CONTENT_FIELDS = ("size", "filled_bytes", "row_count", "row_set_bytes")
_PRESERVED_FIELDS = ("created_ns", "accessed_ns", "modified_ns", "acl", "inherit_acl")


def copy(tree: EditableTree, change: m.Copy) -> None:
    past = tree.branch.past(change.commit, tree.identity)
    source = past.require_readable_still(change.source, tree)
    if bool(source.row_set) != bool(change.row_set):
        raise InvalidRequest("a dynamic table's copy, and no other, needs a row set")
    place = {"id": change.node, "parent": change.parent, "name": change.name}
    node = entries.create(
        tree, msgspec.structs.replace(source, row_set=change.row_set, **place), may_be_frozen=True
    )
    attributes = past.attributes(source.id)
    for name, value in attributes.items():
        tree.put_attribute(node.id, name, value)
    for extent in list(past.extents(source.id)):
        tree.put_extent(node.id, extent)
    kept = [] if source.type is NodeType.DIRECTORY else [*_CONTENT_FIELDS]
    if change.preserve:
        kept += [*_PRESERVED_FIELDS, "owner", "mode", "gid"]
    fields = {field: getattr(source, field) for field in kept}
    tree.update(
        node.id, attribute_count=len(attributes), attribute_bytes=source.attribute_bytes, **fields
    )


def add_snapshots(tree: EditableTree, change: m.AddSnapshots) -> None:
    owner = tree.lock(tree.directory(change.directory).id, locks.child(SNAPSHOTS))
    if not owner.links:
        raise NotFound(f"{owner.label} has been removed")
    if owner.snapshots:
        raise InvalidRequest(f"{owner.label} already has a place for its snapshots")
    template = Node(change.node, NodeType.DIRECTORY, owner.id, SNAPSHOTS, owner.mode)
    entries.insert_new(
        tree, template, uid=owner.uid, gid=owner.gid, links=2, is_frozen=True, account=owner.account
    )
    tree.update(owner.id, snapshots=change.node)
