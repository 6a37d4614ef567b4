"""What the kept versions of the trunk say about removed and overwritten nodes."""

from collections.abc import Iterator
from itertools import groupby

import msgspec

from yfs.cypress import keys
from yfs.cypress.nodes import Node, decode_node
from yfs.store.versions import Version, Versions
from yfs.store.view import prefix_end, unpack


class Former(msgspec.Struct, array_like=True):
    """A node as it was before it was removed or overwritten."""

    name: bytes
    node: Node
    commit: int
    """Where it can be read."""
    lost_at: int
    """The commit that took it away."""
    was_scratch: bool = False


def removed(
    versions: Versions, directory: int, start: bytes
) -> Iterator[tuple[bytes, Former | None]]:
    """Yield each name from `start` on that has a history, with the last node to be removed there.

    A node that was only renamed does not count.
    """
    prefix = keys.of_node(directory, keys.ENTRY)
    past = versions.history(prefix + start, prefix_end(prefix))
    for key, entries in groupby(past, lambda version: version.key):
        name = key.removeprefix(prefix)
        formers = (
            _if_removed(versions, entry, directory, name) for entry in reversed(list(entries))
        )
        yield name, next(filter(None, formers), None)


def overwritten(versions: Versions, node: Node) -> Former | None:
    """Return a node as it was before the last change that destroyed some of its contents."""
    record, last = keys.of_node(node.id, keys.RECORD), None
    for version in versions.history(record, record + b"\0"):
        if (earlier := decode_node(version.value)).overwritten_by != node.overwritten_by:
            # Not just before it was replaced: a large transaction shows before it is folded in.
            commit = max(version.written_at, versions.horizon)
            last = Former(node.name, earlier, commit, version.replaced_at)
    return last


def _if_removed(versions: Versions, entry: Version, directory: int, name: bytes) -> Former | None:
    record, lost_at = keys.of_node(unpack(entry.value), keys.RECORD), entry.replaced_at
    before, after = (versions.at(commit).get(record) for commit in (lost_at - 1, lost_at))
    if not (before and after):
        return None
    # A large transaction folds the record in at another commit than the entry.
    final = decode_node(
        versions.get(record) or list(versions.history(record, record + b"\0"))[-1].value
    )
    ended_here = not final.links and (final.parent, final.name) == (directory, name)
    if ended_here or final.is_hard_linked or not decode_node(after).links:
        was_scratch = (final if ended_here else decode_node(after)).was_scratch
        return Former(name, decode_node(before), lost_at - 1, lost_at, was_scratch)
    return None
