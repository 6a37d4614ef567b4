"""Requests that only root may make: the owner's, and those of the cluster's own roles."""

from itertools import islice

from yfs.cypress import branches, keys, locks
from yfs.ids import TRUNK
from yfs.master import protocol as p
from yfs.master.commands.command import Command
from yfs.master.state import STEP_KEYS
from yfs.store.view import pack, prefix_end, unpack


def serve(command: Command, request: p.ForRoot) -> object:
    state, principals = command.state, command.state.principals
    match request:
        case p.Collect():
            state.ledger.drop_tombstones(request.kind, request.done)
            return state.ledger.tombstones(request.kind, STEP_KEYS)
        case p.ReportRows():
            return _note_row_set_sizes(command, request.sizes)
        case p.ListChores():
            return _chores(command, request)
        case p.ListPrincipals():
            return principals.subjects(), principals.tokens()
        case p.AddSubject():
            principals.add(request.name, request.is_group)
        case p.RemoveSubject():
            principals.remove(request.name, request.is_group)
        case p.SetMembership():
            principals.set_membership(request.group, request.member, request.is_member)
        case p.AddToken():
            principals.add_token(request.user, request.digest)
        case p.RevokeToken():
            principals.revoke_token(request.id)
        case p.DefineAccount():
            state.accounts.define(request.account)
        case p.RemoveAccount():
            state.accounts.remove(request.name)
    state.known_tokens.clear()
    return None


def _note_row_set_sizes(command: Command, sizes: dict[int, int]) -> list[int]:
    state = command.state
    tree = branches.Branch(state.transactions, TRUNK).edit()
    for node in filter(None, map(tree.find, sizes)):
        # A transaction that has removed the table has already counted what that frees.
        if not state.transactions.locks.blocker(node.id, locks.SHARED, []):
            tree.amend(node, row_set_bytes=sizes[node.id])
    state.accounts.charge(TRUNK, tree.charges, is_fact=True)
    return list(tree.touched)


def _chores(command: Command, request: p.ListChores) -> p.Chores:
    state = command.state
    tree = branches.read(state.transactions, TRUNK)
    kind = keys.EXPIRING if request.is_expiry else keys.FRAGMENTED
    marks = state.store.versions.scan(kind + pack(request.start), prefix_end(kind))
    ids = [unpack(key, 1) for key, _ in islice(marks, STEP_KEYS)]
    nodes = [node for node in map(tree.find, ids) if node and node.links]
    if request.is_expiry and nodes:
        open_nodes = state.sessions.open_nodes()
        nodes = [node for node in nodes if state.expiry.is_due(node, open_nodes)]
    return p.Chores(nodes, ids[-1] + 1 if len(ids) == STEP_KEYS else 0)
