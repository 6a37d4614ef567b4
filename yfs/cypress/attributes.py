"""The attributes that every node has, under YT's names where YT has them."""

import os
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import msgspec

from yfs.cypress.mutations import SetPolicy
from yfs.cypress.nodes import STATIC, Node, NodeType
from yfs.cypress.paths import Path
from yfs.errors import InvalidRequest
from yfs.ids import ROOT, format_id

POLICY_NAMES = frozenset(
    {"owner", "account", "acl", "inherit_acl", "expiration_time", "expiration_timeout"}
)
"""The system attributes that can be set."""
SYSTEM_NAMES = POLICY_NAMES | {
    *("id", "type", "path", "key", "parent_id", "revision", "mode", "uid", "gid", "locks"),
    *("creation_time", "modification_time", "access_time"),
    *("count", "size", "target_path", "broken", "dynamic", "schema", "row_count"),
}

_Milliseconds = Annotated[int, msgspec.Meta(gt=0, lt=(1 << 63) // 10**6)]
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
        "owner": node.owner,
        "account": node.account,
        "acl": msgspec.json.decode(msgspec.json.encode(node.acl)),
        "inherit_acl": node.inherit_acl,
    }
    if node.expires_ns:
        found["expiration_time"] = format_time(node.expires_ns)
    if node.idle_timeout_ns:
        found["expiration_timeout"] = node.idle_timeout_ns // 10**6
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
            found["target_path"] = str(Path.of(node.target))
        case NodeType.SYMLINK:
            found["target_path"] = os.fsdecode(node.target)
    return found


def policy_change(node_id: int, name: str, value: Any) -> SetPolicy:
    """Return the mutation that sets one of `POLICY_NAMES`, or with None clears an expiry."""
    try:
        if value is None and not name.startswith("expiration_"):
            raise ValueError("it cannot be removed")
        if name == "expiration_time":
            value = parse_time(value) // 10**6 if isinstance(value, str) else value
        if name.startswith("expiration_"):
            milliseconds = 0 if value is None else msgspec.convert(value, _Milliseconds)
            name = "expires_ns" if name == "expiration_time" else "idle_timeout_ns"
            value = milliseconds * 10**6
        field = SetPolicy.__annotations__[name]
        return SetPolicy(node_id, **{name: msgspec.convert(value, field)})
    except (ValueError, msgspec.ValidationError) as error:
        raise InvalidRequest(f"@{name} cannot be set to {value!r}: {error}") from None


def parse_time(text: str) -> int:
    """Return the nanoseconds of an ISO 8601 time, which is local unless it names a zone."""
    try:
        return (
            (datetime.fromisoformat(text).astimezone() - _EPOCH) // timedelta(microseconds=1) * 1000
        )
    except (ValueError, OverflowError):
        raise InvalidRequest(f"{text!r} is not a time such as 2030-01-31T18:30:00") from None


def format_time(time_ns: int) -> str:
    return f"{_EPOCH + timedelta(microseconds=time_ns // 1000):%Y-%m-%dT%H:%M:%S.%fZ}"
