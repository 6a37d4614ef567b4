"""Checks one snapshot of the Cypress store against itself."""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

import msgspec

from yfs.cypress import keys, transactions
from yfs.cypress.accounts import Account, Usage
from yfs.cypress.extents import Extent, decode_extent
from yfs.cypress.layers import value_in_overlay
from yfs.cypress.ledger import Garbage, decode_blob, reference_in
from yfs.cypress.nodes import STATIC, Node, NodeType, decode_node
from yfs.cypress.tree import Tree
from yfs.ids import ROOT, TRUNK, format_id
from yfs.store.view import Item, View, scan_prefix, unpack


def check(snapshot: View, accounts: list[Account]) -> Iterator[str]:
    """Yield a sentence for each fault. `accounts` must be as they were at the snapshot."""
    yield from _check_references(snapshot)
    census = _Census(_trunk(snapshot))
    yield from census.take()
    yield from census.check_names()
    yield from census.check_usage(accounts)


def chunks_in_use(snapshot: View) -> Iterator[tuple[int, str]]:
    """Yield each chunk that is kept, once, with the path of a node that uses it, if any does."""
    view = _trunk(snapshot)
    seen = {0}
    for key, value in scan_prefix(view, keys.NODES):
        if keys.section_of(key) == keys.EXTENT and (chunk := reference_in(key, value)) not in seen:
            seen.add(chunk)
            yield chunk, os.fsdecode(Tree(view).path(unpack(key, 1)))
    for key, stored in scan_prefix(snapshot, keys.BLOBS):
        if unpack(key, 1) not in seen and decode_blob(stored).kind is Garbage.CHUNK:
            yield unpack(key, 1), "data kept for a transaction or for undelete"


def _trunk(snapshot: View) -> View:
    return transactions.view_of(snapshot, transactions.lineage(snapshot, TRUNK))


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


class _Census:
    """One pass over the nodes, which keeps a few numbers for each."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._orphans = {unpack(key, 1) for key, _ in scan_prefix(view, keys.ORPHANS)}
        self._names = Counter({ROOT: 1})
        self._named_in: dict[int, int] = {}
        self._links: dict[int, int] = {}
        self._parents: dict[int, int] = {}
        """Of directories only."""
        self._usage: dict[str, Usage] = {}

    def take(self) -> Iterator[str]:
        for prefix, items in groupby(scan_prefix(self._view, keys.NODES), lambda item: item[0][:9]):
            node_id = unpack(prefix, 1)
            for fault in self._visit(node_id, items):
                yield f"node {format_id(node_id)} {fault}"

    def check_names(self) -> Iterator[str]:
        for node_id in self._names.keys() - self._links.keys():
            yield f"node {format_id(node_id)} has a name, but does not exist"
        subdirectories = Counter(
            self._named_in[each] for each in self._parents if each in self._named_in
        )
        for node_id, links in self._links.items():
            names = expected = self._names[node_id]
            if node_id in self._parents and names:
                expected = names + 1 + subdirectories[node_id]
            if links != expected:
                yield f"node {format_id(node_id)} has {expected} links, but counts {links}"
            if (node_id in self._orphans) != (names == 0):
                state = "is marked as removed, but has a name" if names else "has no name"
                yield f"node {format_id(node_id)} {state}"
        yield from self._check_directories()

    def check_usage(self, accounts: list[Account]) -> Iterator[str]:
        for account in accounts:
            own = account.committed
            for child in accounts:
                own = own.plus(child.committed, -(child.parent == account.name))
            if own != (found := self._usage.get(account.name, Usage())):
                yield f"account {account.name!r} has {found}, but counts {own}"

    def _check_directories(self) -> Iterator[str]:
        for directory, parent in self._parents.items():
            if self._named_in.get(directory, parent) != parent:
                yield f"directory {format_id(directory)} is not in the parent that it names"
            above = {directory}
            while parent in self._parents and parent not in above:
                above.add(parent)
                parent = self._parents[parent]
            if parent in above:
                yield f"directory {format_id(directory)} is in a loop"

    def _visit(self, node_id: int, items: Iterator[Item]) -> Iterator[str]:
        node = None
        sections: Counter[bytes] = Counter()
        last, filled_bytes, row_count = Extent(0, 0), 0, 0
        for key, stored in items:
            sections[section := keys.section_of(key)] += 1
            if section == keys.RECORD:
                try:
                    node = decode_node(stored)
                except msgspec.DecodeError as error:
                    yield f"cannot be decoded: {error}"
            elif section == keys.ENTRY:
                self._names[unpack(stored)] += 1
                self._named_in[unpack(stored)] = node_id
            elif section == keys.EXTENT:
                extent = decode_extent(unpack(key, keys.NODE_PREFIX_BYTES), stored)
                if extent.offset < last.end:
                    yield f"has extents that overlap at {extent.offset}"
                last = extent
                filled_bytes, row_count = filled_bytes + last.length, row_count + last.row_count
        if node is None:
            if node_id not in self._orphans:  # Or else it is being destroyed.
                yield "has keys, but no record"
            return
        self._count(node)
        found = filled_bytes, row_count, sections[keys.ATTRIBUTE]
        if found != (recorded := (node.filled_bytes, node.row_count, node.attribute_count)):
            yield f"({node.label}) has {found} bytes, rows and attributes, but counts {recorded}"
        if node.type is NodeType.DIRECTORY and sections[keys.ENTRY] != node.size:
            yield f"({node.label}) has {sections[keys.ENTRY]} entries, but counts {node.size}"
        if node.type is not NodeType.DIRECTORY and sections[keys.OTHER_NAME] != max(
            0, node.links - 1
        ):
            yield f"({node.label}) lists other names than its {node.links} links"
        if last.end > node.size or (node.kind == STATIC and filled_bytes != node.size):
            yield f"({node.label}) has extents that do not fit its size, {node.size}"

    def _count(self, node: Node) -> None:
        self._links[node.id] = node.links
        self._usage[node.account] = self._usage.get(node.account, Usage()).plus(Usage.of(node))
        if node.type is NodeType.DIRECTORY:
            self._parents[node.id] = node.parent
        if node.snapshots:
            self._names[node.snapshots] += 1
