"""The attributes that every node has, under YT's names where YT has them."""

import os
from datetime import UTC, datetime, timedelta

from yfs.cypress.nodes import STATIC, Node, NodeType
from yfs.cypress.paths import Path
from yfs.ids import ROOT, format_id

SYSTEM_NAMES = frozenset(
    {
        *("id", "type", "path", "key", "parent_id", "revision", "mode", "uid", "gid"),
        *("creation_time", "modification_time", "access_time"),
        *("count", "size", "target_path", "dynamic", "schema", "row_count"),
    }
)

_EPOCH = datetime.fromtimestamp(0, UTC)


def system_attributes(node: Node) -> dict[str, object]:
    """Return those that the record alone gives. A table's kind knows the rest."""
    found: dict[str, object] = {
        "id": format_id(node.id),
        "type": node.type.value,
        "revision": node.revision,
        "mode": f"{node.mode & 0o7777:04o}",
        "uid": node.uid,
        "gid": node.gid,
        "creation_time": format_time(node.created_ns),
        "modification_time": format_time(node.modified_ns),
        "access_time": format_time(node.accessed_ns),
    }
    if node.id != ROOT:
        found |= {"key": os.fsdecode(node.name), "parent_id": format_id(node.parent)}
    match node.type:
        case NodeType.DIRECTORY:
            found["count"] = node.size
        case NodeType.FILE:
            found["size"] = node.size
        case NodeType.TABLE:
            found["dynamic"] = node.kind != STATIC
        case NodeType.LINK:
            found["target_path"] = str(Path(tuple(filter(None, node.target.split(b"/")))))
        case NodeType.SYMLINK:
            found["target_path"] = os.fsdecode(node.target)
    return found


def format_time(time_ns: int) -> str:
    return f"{_EPOCH + timedelta(microseconds=time_ns // 1000):%Y-%m-%dT%H:%M:%S.%fZ}"
