"""Changes to what files, documents and static tables hold. Each takes an exclusive lock.

A file keeps a rough count of its waste: bytes cut out of chunks that it still uses, and a charge
for each small extent. Once that rivals its size it is marked for compaction, so the cost of
rewriting it stays in proportion to the writes that fragmented it.
"""

from collections.abc import Iterable
from itertools import takewhile

from yfs.cypress import keys, locks
from yfs.cypress import mutations as m
from yfs.cypress.extents import MAX_INLINE_BYTES, Extent, fingerprint, inline, remains
from yfs.cypress.nodes import STATIC, Node, NodeType
from yfs.cypress.tree import EditableTree
from yfs.errors import InvalidRequest, InvalidSchema, IsADirectory, NotPermitted, TooLarge

MAX_FILE_BYTES = (1 << 63) - 1
MAX_DOCUMENT_BYTES = 16 << 20
# Merging rewrites the earlier bytes, and keeps them once more in history, so it stops early.
_MERGE_UP_TO_BYTES = 1024
_WASTE_PER_EXTENT_BYTES = 4096
_LEAST_WASTE_BYTES = 1 << 20


class _Edit:
    """One change to a node's extents, and the figures that follow from it."""

    def __init__(self, tree: EditableTree, node: Node) -> None:
        self._tree = tree
        self.node = node
        self.size = node.size
        self.filled_bytes = node.filled_bytes
        self.row_count = node.row_count
        self.waste_bytes = node.waste_bytes
        self.has_overwritten = False

    def punch(self, start: int, stop: int) -> None:
        """Make [start, stop) a hole."""
        if start >= min(stop, self.size):
            return
        extents = self._tree.extents(self.node.id, start)
        covered = list(takewhile(lambda extent: extent.offset < stop, extents))
        left = remains(covered, start, stop)
        for extent in covered:
            self._tree.drop_extent(self.node.id, extent)
            self.row_count -= extent.row_count
        for extent in left:
            self._tree.put_extent(self.node.id, extent)
        cut_bytes = sum(each.length for each in covered) - sum(each.length for each in left)
        self.filled_bytes -= cut_bytes
        self.has_overwritten |= bool(covered)
        self.waste_bytes = self.waste_bytes + cut_bytes if self.filled_bytes else 0

    def put(self, extent: Extent) -> None:
        if extent.end > MAX_FILE_BYTES:
            raise TooLarge(f"{self.node.label} cannot be {extent.end} bytes long")
        is_sound = extent.chunk or extent.length == len(extent.data) <= MAX_INLINE_BYTES
        if extent.offset < 0 or extent.length <= 0 or not is_sound:
            raise InvalidRequest(f"a malformed extent for {self.node.label}")
        self.punch(extent.offset, extent.end)
        self.size = max(self.size, extent.end)
        self.filled_bytes += extent.length
        self.row_count += extent.row_count
        if previous := self._mergeable_before(extent):
            self._tree.drop_extent(self.node.id, previous)
            extent = inline(previous.offset, previous.data + extent.data)
        elif extent.length <= MAX_INLINE_BYTES:
            self.waste_bytes += _WASTE_PER_EXTENT_BYTES + len(extent.data)
        self._tree.put_extent(self.node.id, extent)

    def append(self, extents: Iterable[Extent]) -> None:
        for extent in extents:
            self.put(extent.moved(self.size - extent.offset))

    def resize(self, size: int) -> None:
        self.punch(size, self.size)
        self.size = size

    def finish(self, writer: int = 0, **fields: object) -> None:
        tree, node = self._tree, self.node
        is_wasteful = self.waste_bytes > max(_LEAST_WASTE_BYTES, self.filled_bytes // 2)
        if is_wasteful and node.type is NodeType.FILE:
            tree.mark(keys.FRAGMENTED, node.id)
        figures = {
            "size": self.size,
            "filled_bytes": self.filled_bytes,
            "row_count": self.row_count,
            "waste_bytes": self.waste_bytes,
            "overwritten_by": (writer or tree.now_ns)
            if self.has_overwritten
            else node.overwritten_by,
            "modified_ns": tree.now_ns,
        }
        tree.update(node.id, **figures | fields)

    def _mergeable_before(self, extent: Extent) -> Extent | None:
        """Keeps a file that grows a line at a time from having an extent for each line."""
        if extent.chunk or extent.offset == 0 or extent.length >= _MERGE_UP_TO_BYTES:
            return None
        previous = next(self._tree.extents(self.node.id, extent.offset - 1), None)
        if not previous or previous.chunk or previous.end != extent.offset:
            return None
        return previous if previous.length + extent.length <= _MERGE_UP_TO_BYTES else None


def write(tree: EditableTree, change: m.Write) -> None:
    edit = _edit(tree, change.node, NodeType.FILE)
    if change.append:
        edit.append(change.extents)
    else:
        for extent in change.extents:
            edit.put(extent)
    edit.finish(
        change.writer, modified_ns=tree.now_ns if change.modified_ns is None else change.modified_ns
    )


def truncate(tree: EditableTree, change: m.Truncate) -> None:
    edit = _edit(tree, change.node, NodeType.FILE)
    if not 0 <= change.size <= MAX_FILE_BYTES:
        raise TooLarge(f"{edit.node.label} cannot be {change.size} bytes long")
    edit.resize(change.size)
    edit.finish(change.writer)


def set_document(tree: EditableTree, change: m.SetDocument) -> None:
    edit = _edit(tree, change.node, NodeType.DOCUMENT)
    if len(change.json) > MAX_DOCUMENT_BYTES:
        raise TooLarge(f"a document holds at most {MAX_DOCUMENT_BYTES >> 20} MiB")
    edit.resize(0)
    for start in range(0, len(change.json), MAX_INLINE_BYTES):
        edit.put(inline(start, change.json[start : start + MAX_INLINE_BYTES]))
    edit.finish()


def write_rows(tree: EditableTree, change: m.WriteRows) -> None:
    edit = _edit(tree, change.node, NodeType.TABLE)
    if not change.append:
        edit.resize(0)
    elif change.schema != (schema := edit.node.schema):
        raise InvalidSchema(f"{edit.node.label} has the schema {schema}, not {change.schema}")
    edit.append(change.extents)
    edit.finish(schema=change.schema)


def concatenate(tree: EditableTree, change: m.Concatenate) -> None:
    origin = tree.branch.past(change.commit, tree.identity) if change.commit else tree
    source = origin.require_readable_still(change.source, tree)
    extents = list(origin.extents(source.id))
    if source.kind == STATIC:
        write_rows(tree, m.WriteRows(change.node, source.schema, extents, append=True))
    elif source.type is NodeType.FILE:
        edit = _edit(tree, change.node, NodeType.FILE)
        start = edit.size
        for extent in extents:
            edit.put(extent.moved(start))
        edit.resize(start + source.size)
        edit.finish()
    else:
        raise NotPermitted(f"{source.label} is neither a file nor a static table")


def compact(tree: EditableTree, change: m.Compact) -> None:
    """Nothing that a user can see changes, the revision included."""
    if not tree.identity.is_root:
        raise NotPermitted("only the cluster itself compacts files")
    edit = _edit(tree, change.node, NodeType.FILE)
    waste_bytes = edit.node.waste_bytes
    if change.extents:
        start, stop = change.extents[0].offset, change.extents[-1].end
        present = takewhile(lambda each: each.offset < stop, tree.extents(change.node, start))
        if fingerprint(each.clip(start, stop) for each in present) == change.replaces:
            for extent in change.extents:
                edit.put(extent)
    else:
        waste_bytes = 0
        tree.mark(keys.FRAGMENTED, change.node, is_set=False)
    tree.amend(edit.node, waste_bytes=waste_bytes, layout=edit.node.layout + 1)


def _edit(tree: EditableTree, node_id: int, expected: NodeType) -> _Edit:
    node = tree.lock(node_id, locks.EXCLUSIVE)
    if node.type is NodeType.DIRECTORY:
        raise IsADirectory(f"{node.label} is a directory")
    if node.type is not expected or node.kind not in ("", STATIC):
        actual = f"{node.kind} {node.type}".strip()
        raise NotPermitted(f"{node.label} is a {actual}, and cannot be written as a {expected}")
    return _Edit(tree, node)
