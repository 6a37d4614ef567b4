"""A node's record, and how two concurrent changes to it combine."""

import os
from enum import StrEnum

import msgspec

from yfs.cypress.access import ROOT_USER, Ace
from yfs.errors import InvalidRequest, NameTooLong

STATIC = "static"
"""The kind of table whose rows are extents of the node itself."""
ROOT_ACCOUNT = "root"
MAX_NAME_BYTES = 255
SNAPSHOTS = b".snap"
RESERVED_NAMES = frozenset({b".", b"..", b".txn", b".tables", SNAPSHOTS})


class NodeType(StrEnum):
    DIRECTORY = "map_node"
    FILE = "file"
    TABLE = "table"
    DOCUMENT = "document"
    """One JSON value, whose parts have paths."""
    LINK = "link"
    """Points to a Cypress path."""
    SYMLINK = "symlink"
    """Made through a mount, and kept as it was spelled."""
    SPECIAL = "special"
    """A FIFO, socket or device. Its `mode` includes the type bits."""


class Node(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    id: int
    type: NodeType
    parent: int = 0
    """With `name`, the node's place. Of several names it is the oldest, and gives the ACL."""
    name: bytes = b""
    mode: int = 0
    uid: int = 0
    gid: int = 0
    links: int = 0
    """As in POSIX. Zero for an orphan, which lives only while a client holds it open."""
    size: int = 0
    """A file's bytes, the bytes of a static table's text, or a directory's entries."""
    filled_bytes: int = 0
    """The part of the size that is not holes."""
    created_ns: int = 0
    accessed_ns: int = 0
    modified_ns: int = 0
    changed_ns: int = 0
    revision: int = 0
    """Rises with every change, so within one view it identifies the node's contents."""
    waste_bytes: int = 0
    """Roughly what compaction would save."""
    overwritten_by: int = 0
    """Tells apart the writers that destroyed contents. `undelete` goes back to before the last."""
    last_writer: int = 0
    """The session that last wrote it, or opened it to write."""
    layout: int = 0
    """Rises when compaction changes the extents, and so nothing else."""
    attribute_count: int = 0
    attribute_bytes: int = 0
    owner: str = ROOT_USER
    account: str = ROOT_ACCOUNT
    is_hard_linked: bool = False
    """It has had two names at once."""
    was_scratch: bool = False
    """The last name that it lost was a program's scratch file."""
    is_frozen: bool = False
    """It belongs to a snapshot."""
    snapshots: int = 0
    """The directory that holds this one's snapshots."""
    target: bytes = b""
    device: int = 0
    kind: str = ""
    schema: str = ""
    row_count: int = 0
    row_set: int = 0
    row_set_bytes: int = 0
    """What its keeper last reported."""
    acl: tuple[Ace, ...] = ()
    inherit_acl: bool = True
    expires_ns: int = 0
    idle_timeout_ns: int = 0

    @property
    def label(self) -> str:
        """What to call the node in a message."""
        return quote(self.name or b"/")


encode_node = msgspec.msgpack.Encoder().encode
decode_node = msgspec.msgpack.Decoder(Node).decode

_COUNTERS = frozenset({"links", "size", "revision", "attribute_count", "attribute_bytes"})


def rebase(base: Node, mine: Node, theirs: Node) -> Node:
    """Carry a transaction's change from `base` to `mine` over to what others made of `base`.

    Locks keep two writers off the same entry or attribute, but both still touch the node: two
    transactions that each add a file to a directory both raise its size.
    """
    merged = {}
    for field in Node.__struct_fields__:
        before, after = getattr(base, field), getattr(mine, field)
        if before == after:
            continue
        current = getattr(theirs, field)
        if field in _COUNTERS:
            merged[field] = current + after - before
        elif field in ("modified_ns", "changed_ns") and current != before:
            merged[field] = max(current, after)
        else:
            merged[field] = after
    return msgspec.structs.replace(theirs, **merged)


def quote(name: bytes) -> str:
    return repr(os.fsdecode(name))


def check_name(name: bytes) -> None:
    if len(name) > MAX_NAME_BYTES:
        raise NameTooLong(f"a name is at most {MAX_NAME_BYTES} bytes, not {len(name)}")
    if not name or b"/" in name or b"\0" in name:
        raise InvalidRequest(f"{quote(name)} cannot be a name")
