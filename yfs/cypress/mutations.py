"""The records that change the namespace.

A mutation holds everything its effect depends on, new ids included, and has no result but an
error. Whoever applies it to the same tree at the same time gets the same tree.
"""

from enum import Enum

import msgspec

from yfs.cypress.access import Ace
from yfs.cypress.extents import Extent
from yfs.cypress.nodes import Node


class _Record(msgspec.Struct, array_like=True, tag=True):
    pass


class Create(_Record):
    """Make an empty node at `node.parent` and `node.name`. With parent 0, an orphan."""

    node: Node


class Copy(_Record):
    """Make a node like `source` as it was at a commit, sharing its chunks. Not its children."""

    node: int
    parent: int
    name: bytes
    source: int
    commit: int
    preserve: bool = False
    """Keep its times, its owner and its ACL."""
    row_set: int = 0
    """For a dynamic table: a new, empty one, which the client then fills."""


class AddSnapshots(_Record):
    """Give a directory the place, `node`, that its snapshots are copied into."""

    directory: int
    node: int


class Link(_Record):
    node: int
    parent: int
    name: bytes


class Unlink(_Record):
    """Remove an entry. A directory must be empty, unless it is a snapshot."""

    parent: int
    name: bytes
    is_directory: bool
    is_scratch: bool = False
    """A program is tidying up after itself, so restoring the directory must leave this out."""


class OnExisting(Enum):
    REPLACE = 0
    REFUSE = 1
    EXCHANGE = 2


class Rename(_Record):
    parent: int
    name: bytes
    new_parent: int
    new_name: bytes
    on_existing: OnExisting = OnExisting.REPLACE


class SetStat(_Record):
    """Change the fields that are not None."""

    node: int
    mode: int | None = None
    uid: int | None = None
    gid: int | None = None
    accessed_ns: int | None = None
    modified_ns: int | None = None


class SetPolicy(_Record):
    """Change the fields that are not None. A time of 0 means that it does not expire."""

    node: int
    owner: str | None = None
    account: str | None = None
    acl: tuple[Ace, ...] | None = None
    inherit_acl: bool | None = None
    expires_ns: int | None = None
    idle_timeout_ns: int | None = None


class SetDocument(_Record):
    node: int
    json: bytes


class Compact(_Record):
    """Lay the same bytes over a file again, if what they replace still has this fingerprint.

    With no extents, declare the file compacted.
    """

    node: int
    extents: list[Extent]
    replaces: bytes


class SetAttribute(_Record):
    """Set a user attribute to a MessagePack value, or remove it with None."""

    node: int
    name: bytes
    value: bytes | None


class Write(_Record):
    """Lay extents over a file. With `append`, back to back at its end, whatever their offsets."""

    node: int
    extents: list[Extent]
    append: bool = False
    modified_ns: int | None = None
    writer: int = 0
    """The same for all the changes of one opening, which count as one overwrite."""


class Truncate(_Record):
    node: int
    size: int
    writer: int = 0


class WriteRows(_Record):
    """Append chunks of this schema to a static table, or replace its rows and its schema."""

    node: int
    schema: str
    extents: list[Extent]
    append: bool


class Concatenate(_Record):
    """Append one file to another, or one static table to another, sharing its chunks."""

    node: int
    source: int
    commit: int = 0
    """Take the source as it was then."""


class Lock(_Record):
    """Hold a node exclusively until the transaction ends."""

    node: int


Mutation = (
    Create
    | Copy
    | Link
    | Unlink
    | Rename
    | SetStat
    | SetAttribute
    | Write
    | Truncate
    | WriteRows
    | Concatenate
    | Lock
    | AddSnapshots
    | SetPolicy
    | SetDocument
    | Compact
)
