"""Access control lists, as in YT.

A request needs one entry that allows it and none that denies it, among the node's own entries and
those it inherits. Order does not matter. The user `root`, who owns the cluster, always passes.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal, NamedTuple, Protocol

import msgspec

ROOT_USER = "root"
EVERYONE = "everyone"
OWNER = "owner"
"""In an entry, whoever owns the node that is being accessed."""


class Permission(StrEnum):
    READ = "read"
    WRITE = "write"
    REMOVE = "remove"
    ADMINISTER = "administer"


class Ace(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    action: Literal["allow", "deny"]
    subjects: tuple[str, ...]
    permissions: tuple[Permission, ...]
    inheritance_mode: Literal[
        "object_and_descendants", "object_only", "descendants_only", "immediate_descendants_only"
    ] = "object_and_descendants"

    def reaches(self, depth: int) -> bool:
        """Does it apply this many levels below its own node?"""
        match self.inheritance_mode:
            case "object_and_descendants":
                return True
            case "object_only":
                return depth == 0
            case "descendants_only":
                return depth > 0
            case "immediate_descendants_only":
                return depth == 1


class Identity(NamedTuple):
    user: str
    subjects: frozenset[str] = frozenset()
    """The user, and each group that it is in, directly or not."""

    @property
    def is_root(self) -> bool:
        return self.user == ROOT_USER


ROOT_IDENTITY = Identity(ROOT_USER)


class Guarded(Protocol):
    @property
    def owner(self) -> str: ...
    @property
    def acl(self) -> tuple[Ace, ...]: ...
    @property
    def inherit_acl(self) -> bool: ...


def allows(ancestry: Iterable[Guarded], identity: Identity, permission: Permission) -> bool:
    """`ancestry` starts at the node that is being accessed."""
    subjects, is_allowed = identity.subjects, False
    for depth, node in enumerate(ancestry):
        if depth == 0 and node.owner == identity.user:
            subjects |= {OWNER}
        for ace in node.acl:
            applies = permission in ace.permissions and not subjects.isdisjoint(ace.subjects)
            if applies and ace.reaches(depth):
                if ace.action == "deny":
                    return False
                is_allowed = True
        if not node.inherit_acl:
            break
    return is_allowed
