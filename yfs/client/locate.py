"""Turns what a user typed, a Cypress path or a path inside a mount, into a place in Cypress."""

import os
from typing import NamedTuple

import msgspec

from yfs.cypress.paths import Path, is_cypress_path, parse
from yfs.errors import InvalidRequest
from yfs.ids import TRUNK, parse_id
from yfs.master.protocol import Scope

PathLike = str | os.PathLike[str]

LOCATION_XATTR = b"user.yfs.location"
"""Each directory of a mount answers this with a `MountedDirectory`, as MessagePack."""


class MountedDirectory(msgspec.Struct):
    cluster_id: str
    transaction: int
    path: bytes


class Location(NamedTuple):
    path: Path
    transaction: int
    """The one that the path leads into through `.txn`, or else the trunk."""


def scope_from_environment() -> Scope:
    """Clients join the transaction in `$YFS_TXN`, and write only while `$YFS_LOCKS` are held."""
    joined, locks = os.environ.get("YFS_TXN"), os.environ.get("YFS_LOCKS", "")
    prerequisites = tuple(map(parse_id, locks.split()))
    return Scope(parse_id(joined) if joined else TRUNK, prerequisites=prerequisites)


def locate(typed: PathLike, cluster_id: str) -> Location:
    text = os.fspath(typed)
    if is_cypress_path(text):
        return Location(parse(text), TRUNK)
    local, attribute = text, None
    if "/@" in text and not os.path.lexists(text):
        local, _, attribute = text.partition("/@")
    found = _ask_mount(local) or (os.path.islink(local) and _ask_mount(os.path.realpath(local)))
    if not found and ".tables" in local.split("/"):
        raise InvalidRequest(f"{text!r} is a table in a format; name the table, and use --format")
    if not found and not os.path.isabs(local) and not os.path.isdir("."):
        raise InvalidRequest("the working directory is gone, as after an unmount; cd to it again")
    if not found:
        raise InvalidRequest(
            f"{text!r} is not inside a yfs mount, nor a Cypress path, which starts with //"
        )
    directory, names = found
    if directory.cluster_id != cluster_id:
        raise InvalidRequest(f"{text!r} is in a mount of another cluster; check YFS_HOME")
    steps = (*Path.of(directory.path).names, *names)
    path = Path(steps, None if attribute is None else parse("//@" + attribute).attribute)
    return Location(path, directory.transaction)


def _ask_mount(local: str) -> tuple[MountedDirectory, list[bytes]] | None:
    """Find the deepest directory on the path, and ask it where it is."""
    if not local or not hasattr(os, "getxattr"):
        return None
    head = os.fsencode(local).rstrip(b"/") or b"/"
    names: list[bytes] = []
    while head and (not os.path.isdir(head) or (not names and os.path.islink(head))):
        head, name = os.path.split(head)
        names.insert(0, name)
    try:
        answer = os.getxattr(head or b".", LOCATION_XATTR)
    except OSError:
        return None
    return msgspec.msgpack.decode(answer, type=MountedDirectory), names
