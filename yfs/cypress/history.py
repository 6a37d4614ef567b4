"""What the kept versions of the trunk say about removed and overwritten nodes."""

from collections.abc import Iterator
from itertools import groupby

import msgspec

from yfs.cypress import keys
from yfs.cypress.nodes import Node, decode_node
from yfs.store.versions import Versions
from yfs.store.view import prefix_end, unpack


class Former(msgspec.Struct, array_like=True):
    """A node as it was before it was removed or overwritten."""

    name: bytes
    node: Node
    commit: int
    """Where it can be read."""
    lost_at: int
    """The commit that took it away."""


def removed(
    versions: Versions, directory: int, start: bytes
) -> Iterator[tuple[bytes, Former | None]]:
    """Yield each name from `start` on that has a history, with the last node to be removed there.

    A node that was only renamed does not count.
    """
    prefix = keys.of_node(directory, keys.ENTRY)
    past = versions.history(prefix + start, prefix_end(prefix))
    for key, entries in groupby(past, lambda version: version.key):
        name, last = key.removeprefix(prefix), None
        for entry in reversed(list(entries)):
            record = keys.of_node(unpack(entry.value), keys.RECORD)
            before, after = (versions.at(entry.replaced_at - 1).get(record), versions.get(record))
            if before and _was_removed(
                decode_node(after or _last(versions, record)), directory, name
            ):
                last = Former(name, decode_node(before), entry.replaced_at - 1, entry.replaced_at)
                break
        yield name, last


def overwritten(versions: Versions, node: Node) -> Former | None:
    """Return a node as it was before the last change that destroyed some of its contents."""
    record, last = keys.of_node(node.id, keys.RECORD), None
    for version in versions.history(record, record + b"\0"):
        if (earlier := decode_node(version.value)).overwrites < node.overwrites:
            # Not just before it was replaced: a large transaction shows before it is folded in.
            commit = max(version.written_at, versions.horizon)
            last = Former(node.name, earlier, commit, version.replaced_at)
    return last


def _last(versions: Versions, record: bytes) -> bytes:
    *_, version = versions.history(record, record + b"\0")
    return version.value


def _was_removed(final: Node, directory: int, name: bytes) -> bool:
    return final.is_hard_linked or (
        not final.links and (final.parent, final.name) == (directory, name)
    )
