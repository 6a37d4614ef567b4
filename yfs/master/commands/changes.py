"""Applies a change: its mutations, and all that the tree itself cannot check."""

from yfs.cypress import branches, namespace
from yfs.cypress import mutations as m
from yfs.cypress.ledger import Garbage
from yfs.cypress.nodes import Node
from yfs.cypress.transactions import lineage
from yfs.cypress.tree import EditableTree
from yfs.errors import LockConflict
from yfs.ids import TRUNK
from yfs.master import openings
from yfs.master import protocol as p
from yfs.master.commands.command import Command


def apply(command: Command, change: p.Change) -> None:
    state, transaction = command.state, command.scope.transaction
    tree = branches.Branch(state.transactions, transaction).edit(command.identity)
    for mutation in change.mutations:
        _admit(command, tree, mutation, is_opening=change.opening is not None)
        namespace.apply(tree, mutation)
    wanted = list(openings.implied_by(change.mutations, transaction, change.opening))
    for node in map(tree.node, {opening.node for opening in wanted}):
        if node.last_writer != command.call.session:
            tree.amend(node, last_writer=command.call.session)
    if transaction != TRUNK:
        wanted += [openings.Opening(node, transaction, None) for node in tree.touched]
    command.refuse_second_writer(tree, wanted)
    _charge(command, tree)
    if transaction == TRUNK:
        state.feed.publish(tree, tree.written)
    state.keep_alive(transaction, command.identity.user)
    if change.opening and command.holder:
        with state.lease_news:
            command.holder.openings.add(change.opening, command.call.sequence)
    command.facts = tree.facts
    command.debts += state.recall(tree.touched, command.holder if command.scope.is_leased else None)


def add_chunks(command: Command, request: p.AddChunks) -> None:
    command.require_own_ids(list(request.sizes))
    for chunk, size_bytes in request.sizes.items():
        command.state.ledger.add(chunk, Garbage.CHUNK, size_bytes)


def _admit(command: Command, tree: EditableTree, mutation: m.Mutation, is_opening: bool) -> None:
    """Check what a mutation names outside the tree."""
    state, ids, row_set = command.state, [], 0
    match mutation:
        case (
            m.Create(node=Node(id=node_id, row_set=row_set)) | m.Copy(node=node_id, row_set=row_set)
        ):
            ids = [node_id, row_set]
        case m.AddSnapshots():
            ids = [mutation.node]
        case m.Write() | m.WriteRows():
            # Naming a chunk would otherwise be a way to read it.
            ids = [extent.chunk for extent in mutation.extents]
            if command.scope.is_leased and not mutation.append:
                _require_last_writer(command, tree.node(mutation.node))
        case m.Truncate() if mutation.writer and not is_opening:
            _require_last_writer(command, tree.node(mutation.node))
        case m.SetPolicy():
            if mutation.account is not None:
                state.accounts.get(mutation.account)
            named = [each for ace in mutation.acl or () for each in ace.subjects]
            for subject in named if mutation.owner is None else [*named, mutation.owner]:
                state.principals.require_known(subject)
    if not command.identity.is_root:
        command.require_own_ids([each for each in ids if each])
    if row_set:
        state.ledger.add(row_set, Garbage.ROW_SET)


def _require_last_writer(command: Command, node: Node) -> None:
    """A mount that was cut off may still have a file open which others have since rewritten."""
    if node.last_writer != command.call.session:
        raise LockConflict(f"{node.label} has been written elsewhere since it was opened here")


def _charge(command: Command, tree: EditableTree) -> None:
    state = command.state
    transaction = command.scope.transaction
    above = lineage(state.store.versions, transaction)[1:-1] if transaction else []
    state.accounts.charge(transaction, tree.charges, [each.id for each in above])
    for node in tree.grown_orphans:
        state.accounts.require_room(node.account, node.filled_bytes)
    is_growing = any(any(charge.growth()) for charge in tree.charges.values())
    if is_growing:
        state.disk.require_room_for_metadata()
