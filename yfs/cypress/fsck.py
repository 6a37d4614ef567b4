"""Checks one snapshot of the Cypress store against itself."""

import os
from collections import Counter
from collections.abc import Iterator

from yfs.cypress import keys, transactions
from yfs.cypress.layers import value_in_overlay
from yfs.cypress.ledger import decode_blob, reference_in
from yfs.cypress.nodes import STATIC, Node, NodeType, decode_node
from yfs.cypress.tree import Tree
from yfs.ids import ROOT, TRUNK, format_id
from yfs.store.view import View, pack, scan_prefix, unpack


def check(snapshot: View) -> Iterator[str]:
    """Yield a sentence for each fault."""
    yield from _check_references(snapshot)
    yield from _check_tree(transactions.view_of(snapshot, TRUNK))


def chunks_in_use(snapshot: View) -> Iterator[tuple[int, str]]:
    """Yield each chunk that the trunk uses, once, with the path of a node that uses it."""
    view = transactions.view_of(snapshot, TRUNK)
    seen = {0}
    for key, value in scan_prefix(view, keys.NODES):
        if keys.section_of(key) == keys.EXTENT and (chunk := reference_in(key, value)) not in seen:
            seen.add(chunk)
            yield chunk, os.fsdecode(Tree(view).path(unpack(key, 1)))


def _check_references(snapshot: View) -> Iterator[str]:
    counted = Counter(reference_in(*item) for item in scan_prefix(snapshot, keys.NODES))
    counted.update(
        reference_in(key[9:], value_in_overlay(stored))
        for key, stored in scan_prefix(snapshot, keys.OVERLAYS)
    )
    del counted[0]
    for key, stored in scan_prefix(snapshot, keys.BLOBS):
        recorded, found = decode_blob(stored).references, counted.pop(unpack(key, 1), 0)
        if recorded != found:
            yield f"blob {key[1:].hex()} has {found} references, but counts {recorded}"
    for blob in counted:
        yield f"blob {format_id(blob)} is in use, but not in the ledger"


def _check_tree(view: View) -> Iterator[str]:
    names = Counter({ROOT: 1})
    directories = [ROOT]
    while directories:
        directory = directories.pop()
        for key, stored in scan_prefix(view, keys.of_node(directory, keys.ENTRY)):
            child, name = Tree(view).find(unpack(stored)), key[keys.NODE_PREFIX_BYTES :]
            if child is None:
                yield f"entry {name!r} of node {format_id(directory)} leads nowhere"
                continue
            names[child.id] += 1
            if child.type is NodeType.DIRECTORY and (child.parent, child.name) == (directory, name):
                directories.append(child.id)
    current = None
    for key, stored in scan_prefix(view, keys.NODES):
        if keys.section_of(key) == keys.RECORD:
            node = decode_node(stored)
            current = node.id
            for fault in _check_node(view, node, names[node.id]):
                yield f"node {format_id(node.id)} ({node.label}) {fault}"
        elif unpack(key, 1) != current:
            yield f"key {key!r} belongs to no node"


def _check_node(view: View, node: Node, names: int) -> Iterator[str]:
    is_orphan = view.get(keys.ORPHANS + pack(node.id)) is not None
    if is_orphan != (names == 0):
        yield "is marked as removed, but has a name" if is_orphan else "cannot be reached"
    links = names
    if node.type is NodeType.DIRECTORY:
        entries = scan_prefix(view, keys.of_node(node.id, keys.ENTRY))
        children = (Tree(view).find(unpack(stored)) for _, stored in entries)
        types = Counter(child and child.type for child in children)
        links = names and names + 1 + types[NodeType.DIRECTORY]
        if types.total() != node.size:
            yield f"has {types.total()} entries, but counts {node.size}"
    elif not is_orphan:  # An orphan may be half destroyed.
        yield from _check_extents(view, node)
    if links != node.links:
        yield f"has {links} links, but counts {node.links}"


def _check_extents(view: View, node: Node) -> Iterator[str]:
    end = filled = rows = 0
    for extent in Tree(view).extents(node.id):
        if extent.offset < end:
            yield f"has extents that overlap at {extent.offset}"
        end, filled, rows = extent.end, filled + extent.length, rows + extent.row_count
    if end > node.size or (node.kind == STATIC and filled != node.size):
        yield f"has extents that do not fit its size, {node.size}"
    if (filled, rows) != (node.filled_bytes, node.row_count):
        yield f"holds {filled} bytes and {rows} rows, which is not what it counts"
