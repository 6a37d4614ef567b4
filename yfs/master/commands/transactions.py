"""Requests that begin and end transactions, and take locks in them."""

import msgspec

from yfs.cypress import branches, locks
from yfs.cypress.transactions import State, Transaction
from yfs.cypress.tree import EditableTree
from yfs.errors import InvalidRequest, LockConflict
from yfs.ids import TRUNK
from yfs.master import openings
from yfs.master import protocol as p
from yfs.master.commands.command import Command


def serve(command: Command, request: p.OnTransactions) -> object:
    state, identity = command.state, command.identity
    transactions = state.transactions
    match request:
        case p.Begin(transaction=wanted):
            _begin(command, wanted)
        case p.End():
            state.require_own(request.transaction, identity)
            outcome = State.COMMITTED if request.commit else State.ABORTED
            command.debts += state.end_transaction(request.transaction, outcome)
        case p.Spoil() if command.scope.transaction != TRUNK:
            spoiled = transactions.get(command.scope.transaction)
            spoiled.spoiled_by = spoiled.spoiled_by or request.reason
            transactions.save(spoiled)
        case p.PingTransaction():
            state.require_own(request.transaction, identity)
            state.keep_alive(transactions.get(request.transaction).id, identity.user)
        case p.ListTransactions():
            place = (command.scope.transaction, request.directory) if request.directory else ()
            found = transactions.opened_in(*place)
            return [each for each in found if identity.is_root or each.user == identity.user]
        case p.Acquire() | p.Pin() | p.Unlock():
            return _on_locks(command, request)
    return None


def _begin(command: Command, wanted: Transaction) -> None:
    command.require_own_ids([wanted.id])
    if wanted.session not in (0, command.call.session):
        raise InvalidRequest("a transaction can be tied only to its own client's session")
    chosen = {"parent": command.scope.transaction, "user": command.identity.user}
    command.state.transactions.begin(msgspec.structs.replace(wanted, **chosen))


def _on_locks(command: Command, request: p.Acquire | p.Pin | p.Unlock) -> int | None:
    state, transaction = command.state, command.scope.transaction
    branch = branches.Branch(state.transactions, transaction)
    tree = branch.edit(command.identity)
    state.keep_alive(transaction, command.identity.user)
    if isinstance(request, p.Acquire):
        try:
            with state.store.raw:
                return _acquire(command, branch, tree, request)
        except LockConflict:
            if not request.wait or branch.is_pinned(request.node):
                raise
            return 0  # What is in the way has no queue, so the client just asks again.
    if isinstance(request, p.Pin):
        branch.pin(tree, request.node)
    elif request.only_queued:
        state.transactions.locks.release(request.node, transaction, request.only_queued)
    else:
        branch.unlock(tree, request.node)
        command.debts += state.recall([request.node])
    return None


def _acquire(
    command: Command, branch: branches.Branch, tree: EditableTree, request: p.Acquire
) -> int:
    if not branch.acquire(tree, request.node, request.claim, request.wait):
        return 0
    opening = openings.Opening(request.node, command.scope.transaction, None)
    command.refuse_second_writer(tree, [opening])
    for directory in list(tree.ancestry(request.node))[1:] if request.keeps_path else ():
        branch.lock(tree, directory.id, locks.SHARED)
    # A commit number of its own, so that each holder's is above the last one's.
    command.state.store.versions.cut()
    return command.state.store.versions.open_commit()
