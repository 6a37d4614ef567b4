"""Changes to what files and static tables hold. Each takes an exclusive lock."""

from itertools import takewhile

from yfs.cypress import locks
from yfs.cypress.extents import MAX_INLINE_BYTES, Extent, inline, remains
from yfs.cypress.mutations import Concatenate, Truncate, Write, WriteRows
from yfs.cypress.nodes import STATIC, Node, NodeType
from yfs.cypress.tree import EditableTree
from yfs.errors import InvalidRequest, InvalidSchema, IsADirectory, NotPermitted, TooLarge

MAX_FILE_BYTES = (1 << 63) - 1
# Merging rewrites the earlier bytes, and keeps them once more in history, so it stops early.
_MERGE_UP_TO_BYTES = 1024


def write(tree: EditableTree, change: Write) -> None:
    node = _lock_file(tree, change.node)
    size, filled = node.size, node.filled_bytes
    for extent in change.extents:
        if change.append:
            extent = extent.moved(size - extent.offset)
        _check(node, extent)
        filled += extent.length - _punch(tree, node.id, extent.offset, min(extent.end, size))
        tree.put_extent(node.id, _merged_with_previous(tree, node.id, extent))
        size = max(size, extent.end)
    modified_ns = tree.now_ns if change.modified_ns is None else change.modified_ns
    tree.update(node.id, size=size, filled_bytes=filled, modified_ns=modified_ns)


def truncate(tree: EditableTree, change: Truncate) -> None:
    node = _lock_file(tree, change.node)
    if not 0 <= change.size <= MAX_FILE_BYTES:
        raise TooLarge(f"{node.label} cannot be {change.size} bytes long")
    filled = node.filled_bytes - _punch(tree, node.id, change.size, node.size)
    tree.update(node.id, size=change.size, filled_bytes=filled, modified_ns=tree.now_ns)


def write_rows(tree: EditableTree, change: WriteRows) -> None:
    node = tree.lock(change.node, locks.EXCLUSIVE)
    if node.kind != STATIC:
        raise NotPermitted(f"{node.label} is not a static table")
    if not change.append:
        _punch(tree, node.id, 0, node.size)
        tree.update(node.id, schema=change.schema, size=0, filled_bytes=0, row_count=0)
    elif change.schema != node.schema:
        raise InvalidSchema(f"{node.label} has the schema {node.schema}, not {change.schema}")
    end = 0
    extents = []
    for extent in change.extents:
        extents.append(extent.moved(end - extent.offset))
        end += extent.length
    _append(tree, node.id, extents, end)


def concatenate(tree: EditableTree, change: Concatenate) -> None:
    source = tree.node(change.source)
    extents = list(tree.extents(source.id))
    if source.kind == STATIC:
        write_rows(tree, WriteRows(change.node, source.schema, extents, append=True))
    elif source.type is NodeType.FILE:
        _append(tree, _lock_file(tree, change.node).id, extents, source.size)
    else:
        raise NotPermitted(f"{source.label} is neither a file nor a static table")


def _append(tree: EditableTree, node_id: int, extents: list[Extent], size: int) -> None:
    node = tree.node(node_id)
    for extent in extents:
        tree.put_extent(node_id, extent.moved(node.size))
    tree.update(
        node_id,
        size=node.size + size,
        filled_bytes=node.filled_bytes + sum(extent.length for extent in extents),
        row_count=node.row_count + sum(extent.row_count for extent in extents),
        modified_ns=tree.now_ns,
    )


def _lock_file(tree: EditableTree, node_id: int) -> Node:
    node = tree.lock(node_id, locks.EXCLUSIVE)
    if node.type is NodeType.DIRECTORY:
        raise IsADirectory(f"{node.label} is a directory")
    if node.type is not NodeType.FILE:
        raise NotPermitted(f"{node.label} is a {node.type}, not a file")
    return node


def _check(node: Node, extent: Extent) -> None:
    if extent.end > MAX_FILE_BYTES:
        raise TooLarge(f"{node.label} cannot be {extent.end} bytes long")
    is_sound = extent.chunk or extent.length == len(extent.data) <= MAX_INLINE_BYTES
    if extent.offset < 0 or extent.length <= 0 or not is_sound:
        raise InvalidRequest(f"a malformed extent for {node.label}")


def _punch(tree: EditableTree, node_id: int, start: int, stop: int) -> int:
    """Make [start, stop) a hole. Return how many bytes it held."""
    if start >= stop:
        return 0
    covered = list(takewhile(lambda extent: extent.offset < stop, tree.extents(node_id, start)))
    left = remains(covered, start, stop)
    for extent in covered:
        tree.drop_extent(node_id, extent)
    for extent in left:
        tree.put_extent(node_id, extent)
    return sum(extent.length for extent in covered) - sum(extent.length for extent in left)


def _merged_with_previous(tree: EditableTree, node_id: int, extent: Extent) -> Extent:
    """Keep a file that grows a line at a time from having an extent for each line."""
    if extent.chunk or extent.offset == 0 or extent.length >= _MERGE_UP_TO_BYTES:
        return extent
    previous = next(tree.extents(node_id, extent.offset - 1), None)
    if not previous or previous.chunk or previous.end != extent.offset:
        return extent
    if previous.length + extent.length > _MERGE_UP_TO_BYTES:
        return extent
    tree.drop_extent(node_id, previous)
    return inline(previous.offset, previous.data + extent.data)
