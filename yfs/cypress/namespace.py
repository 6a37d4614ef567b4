"""Applies mutations to a tree. Each takes its locks and checks its permissions as it goes."""

import stat
from typing import assert_never

import msgspec

from yfs.cypress import contents, copying, entries, keys, locks, settings
from yfs.cypress import mutations as m
from yfs.cypress.access import Permission
from yfs.cypress.nodes import check_name, quote
from yfs.cypress.tree import EditableTree
from yfs.errors import NoSuchAttribute, NotPermitted, PermissionDenied, TooLarge
from yfs.ids import ROOT

MAX_ATTRIBUTE_BYTES = 1 << 20
MAX_ATTRIBUTES = 256


def apply(tree: EditableTree, mutation: m.Mutation) -> None:
    match mutation:
        case m.Create():
            entries.create(tree, mutation.node)
        case m.Write():
            contents.write(tree, mutation)
        case m.Unlink():
            entries.unlink(tree, mutation)
        case m.Rename():
            entries.rename(tree, mutation)
        case m.SetStat():
            _set_stat(tree, mutation)
        case m.Lock():
            tree.lock(mutation.node, locks.EXCLUSIVE)
        case m.Truncate():
            contents.truncate(tree, mutation)
        case m.Link():
            entries.link(tree, mutation)
        case m.SetAttribute():
            _set_attribute(tree, mutation)
        case m.SetPolicy():
            _set_policy(tree, mutation)
        case m.SetDocument():
            contents.set_document(tree, mutation)
        case m.WriteRows():
            contents.write_rows(tree, mutation)
        case m.Concatenate():
            contents.concatenate(tree, mutation)
        case m.Compact():
            contents.compact(tree, mutation)
        case m.Copy():
            copying.copy(tree, mutation)
        case m.AddSnapshots():
            copying.add_snapshots(tree, mutation)
        case _:
            assert_never(mutation)


def _set_stat(tree: EditableTree, change: m.SetStat) -> None:
    node = tree.lock(change.node, locks.STAT)
    fields = _given_fields(change)
    if change.mode is not None:
        fields["mode"] = stat.S_IFMT(node.mode) | stat.S_IMODE(change.mode)
    tree.update(node.id, **fields)


def _set_policy(tree: EditableTree, change: m.SetPolicy) -> None:
    if change.account is not None and not tree.identity.is_root:
        raise PermissionDenied("only root can choose a node's account")
    if change.node == ROOT and (change.expires_ns or change.idle_timeout_ns):
        raise NotPermitted("the root cannot expire")
    # Any other change might alter what the node is charged, and to the old account.
    claim = locks.POLICY if change.account is None else locks.EXCLUSIVE
    tree.lock(change.node, claim, Permission.ADMINISTER)
    tree.update(change.node, **_given_fields(change))
    node = tree.node(change.node)
    tree.mark(keys.EXPIRING, node.id, bool(node.expires_ns or node.idle_timeout_ns))


def _set_attribute(tree: EditableTree, change: m.SetAttribute) -> None:
    check_name(change.name.replace(b"/", b"_"))
    node = tree.lock(change.node, locks.attribute(change.name))
    if node.id == ROOT and change.name in settings.NAMES:
        tree.require(Permission.ADMINISTER, ROOT)
        if change.value is not None:
            settings.decode(change.name, change.value)
    old = tree.attribute(node.id, change.name)
    was_set = old is not None
    if change.value is None and not was_set:
        raise NoSuchAttribute(f"{node.label} has no attribute {quote(change.name)}")
    count = node.attribute_count + (change.value is not None) - was_set
    if len(change.value or b"") > MAX_ATTRIBUTE_BYTES or (count > MAX_ATTRIBUTES and not was_set):
        raise TooLarge(
            f"a node has at most {MAX_ATTRIBUTES} attributes, of {MAX_ATTRIBUTE_BYTES} bytes each"
        )
    tree.put_attribute(node.id, change.name, change.value)
    size_bytes = node.attribute_bytes + len(change.value or b"") - len(old or b"")
    tree.update(node.id, attribute_count=count, attribute_bytes=size_bytes)


def _given_fields(change: m.SetStat | m.SetPolicy) -> dict[str, object]:
    fields = msgspec.structs.asdict(change)
    return {name: value for name, value in fields.items() if value is not None and name != "node"}
