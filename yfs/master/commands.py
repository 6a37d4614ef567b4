"""Carries out the requests that are not queries of a tree."""

from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from yfs.cypress import branches, keys, locks, namespace
from yfs.cypress import mutations as m
from yfs.cypress.access import Identity
from yfs.cypress.ledger import Garbage
from yfs.cypress.nodes import ROOT_ACCOUNT, Node, quote
from yfs.cypress.transactions import State, Transaction, lineage
from yfs.cypress.tree import EditableTree, Facts
from yfs.errors import InvalidRequest, LockConflict, QuotaExceeded
from yfs.ids import TRUNK
from yfs.master import openings
from yfs.master import protocol as p
from yfs.master.leases import Debt, Holder
from yfs.master.state import STEP_KEYS, MasterState
from yfs.store.view import pack, prefix_end, unpack


class Command:
    def __init__(
        self,
        state: MasterState,
        identity: Identity,
        scope: p.Scope,
        call: p.Call,
        holder: Holder | None,
        may_retry: bool,
    ) -> None:
        self._may_retry = may_retry
        self._state = state
        self._identity = identity
        self._scope = scope
        self._call = call
        self._holder = holder
        self.debts: list[Debt] = []
        self.facts: Facts | None = None

    def run(self, request: p.Request[Any]) -> object:
        match request:
            case p.Change():
                self._change(request)
                return None
            case p.AddChunks():
                self._require_own_ids(list(request.sizes))
                for chunk, size_bytes in request.sizes.items():
                    self._state.ledger.add(chunk, Garbage.CHUNK, size_bytes)
                return None
            case p.ForRoot():
                return self._for_root(request)
            case p.OnTransactions():
                return self._on_transactions(request)
        return self._on_cluster(request)

    def _change(self, change: p.Change) -> None:
        state, transaction = self._state, self._scope.transaction
        tree = branches.Branch(state.transactions, transaction).edit(self._identity)
        for mutation in change.mutations:
            self._admit(tree, mutation, is_opening=change.opening is not None)
            namespace.apply(tree, mutation)
        wanted = list(openings.implied_by(change.mutations, transaction, change.opening))
        for node in map(tree.node, {opening.node for opening in wanted}):
            if node.last_writer != self._call.session:
                tree.amend(node, last_writer=self._call.session)
        if transaction != TRUNK:
            wanted += [openings.Opening(node, transaction, None) for node in tree.touched]
        self._refuse_second_writer(tree, wanted)
        self._charge(tree)
        if transaction == TRUNK:
            state.feed.publish(tree, tree.written)
        state.keep_alive(transaction, self._identity.user)
        if change.opening and self._holder:
            with state.lease_news:
                self._holder.openings.add(change.opening, self._call.sequence)
        self.facts = tree.facts
        self.debts += state.recall(tree.touched, self._holder if self._scope.is_leased else None)

    def _admit(self, tree: EditableTree, mutation: m.Mutation, is_opening: bool) -> None:
        """Check what a mutation names outside the tree."""
        state, ids, row_set = self._state, [], 0
        match mutation:
            case (
                m.Create(node=Node(id=node_id, row_set=row_set))
                | m.Copy(node=node_id, row_set=row_set)
            ):
                ids = [node_id, row_set]
            case m.AddSnapshots():
                ids = [mutation.node]
            case m.Write() | m.WriteRows():
                # Naming a chunk would otherwise be a way to read it.
                ids = [extent.chunk for extent in mutation.extents]
                if self._scope.is_leased and not mutation.append:
                    self._require_last_writer(tree.node(mutation.node))
            case m.Truncate() if mutation.writer and not is_opening:
                self._require_last_writer(tree.node(mutation.node))
            case m.SetPolicy():
                if mutation.account is not None:
                    state.accounts.get(mutation.account)
                named = [each for ace in mutation.acl or () for each in ace.subjects]
                for subject in named if mutation.owner is None else [*named, mutation.owner]:
                    state.principals.require_known(subject)
        if not self._identity.is_root:
            self._require_own_ids([each for each in ids if each])
        if row_set:
            state.ledger.add(row_set, Garbage.ROW_SET)

    def _require_last_writer(self, node: Node) -> None:
        """A mount that was cut off may still have a file open which others have since rewritten."""
        if node.last_writer != self._call.session:
            raise LockConflict(f"{node.label} has been written elsewhere since it was opened here")

    def _refuse_second_writer(self, tree: EditableTree, wanted: list[openings.Opening]) -> None:
        state = self._state
        with state.lease_news:
            found = list(state.leases.rivals(wanted, self._call.session, state.clock()))
            is_unsure = bool(wanted and state.leases.unheard(state.clock()))
        rivals = [rival for _, rival in found if state.transactions.is_open(rival.transaction)]
        if self._may_retry and (rivals or is_unsure):
            raise openings.RivalsFound(wanted)
        if rivals:
            raise LockConflict(f"{quote(tree.path(rivals[0].node))} is open for writing elsewhere")

    def _charge(self, tree: EditableTree) -> None:
        state = self._state
        transaction = self._scope.transaction
        above = lineage(state.store.versions, transaction)[1:-1] if transaction else []
        state.accounts.charge(transaction, tree.charges, [each.id for each in above])
        for node in tree.grown_orphans:
            state.accounts.require_room(node.account, node.filled_bytes)
        is_growing = any(any(charge.growth()) for charge in tree.charges.values())
        if is_growing:
            state.disk.require_room_for_metadata()

    def _on_transactions(self, request: p.OnTransactions) -> object:
        state, identity = self._state, self._identity
        transactions = state.transactions
        match request:
            case p.Begin(transaction=wanted):
                self._begin(wanted)
            case p.End():
                state.require_own(request.transaction, identity)
                outcome = State.COMMITTED if request.commit else State.ABORTED
                self.debts += state.end_transaction(request.transaction, outcome)
            case p.Spoil() if self._scope.transaction != TRUNK:
                spoiled = transactions.get(self._scope.transaction)
                spoiled.spoiled_by = spoiled.spoiled_by or request.reason
                transactions.save(spoiled)
            case p.PingTransaction():
                state.require_own(request.transaction, identity)
                state.keep_alive(transactions.get(request.transaction).id, identity.user)
            case p.ListTransactions():
                place = (self._scope.transaction, request.directory) if request.directory else ()
                found = transactions.opened_in(*place)
                return [each for each in found if identity.is_root or each.user == identity.user]
            case p.Acquire() | p.Pin() | p.Unlock():
                return self._on_locks(request)
        return None

    def _begin(self, wanted: Transaction) -> None:
        self._require_own_ids([wanted.id])
        if wanted.session not in (0, self._call.session):
            raise InvalidRequest("a transaction can be tied only to its own client's session")
        chosen = {"parent": self._scope.transaction, "user": self._identity.user}
        self._state.transactions.begin(msgspec.structs.replace(wanted, **chosen))

    def _on_locks(self, request: p.Acquire | p.Pin | p.Unlock) -> int | None:
        state, transaction = self._state, self._scope.transaction
        branch = branches.Branch(state.transactions, transaction)
        tree = branch.edit(self._identity)
        state.keep_alive(transaction, self._identity.user)
        if isinstance(request, p.Acquire):
            try:
                with state.store.raw:
                    return self._acquire(branch, tree, request)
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
            self.debts += state.recall([request.node])
        return None

    def _acquire(self, branch: branches.Branch, tree: EditableTree, request: p.Acquire) -> int:
        if not branch.acquire(tree, request.node, request.claim, request.wait):
            return 0
        opening = openings.Opening(request.node, self._scope.transaction, None)
        self._refuse_second_writer(tree, [opening])
        for directory in list(tree.ancestry(request.node))[1:] if request.keeps_path else ():
            branch.lock(tree, directory.id, locks.SHARED)
        # A commit number of its own, so that each holder's is above the last one's.
        self._state.store.versions.cut()
        return self._state.store.versions.open_commit()

    def _on_cluster(self, request: p.Request[Any]) -> object:
        state, session, user = self._state, self._call.session, self._identity.user
        match request:
            case p.TakeSnapshot():
                return state.store.moment()
            case p.Fold():
                for unfolded in state.transactions.get(TRUNK).unfolded[:1]:
                    state.transactions.clear(unfolded, STEP_KEYS)
                return bool(state.transactions.get(TRUNK).unfolded)
            case p.HasRoom():
                with suppress(QuotaExceeded):
                    state.accounts.require_room(request.account, request.disk_bytes)
                    return True
                return False
            case p.OpenSession():
                return state.sessions.open(request.process, user)
            case p.ReserveIds():
                return state.sessions.reserve_ids(session, user)
            case p.CloseSession():
                state.sessions.get(session, user)
                self.debts += state.close_session(session)
                return None
            case p.ListProcesses():
                processes = (each.process for _, each in state.sessions.all())
                return [each for each in processes if each.roles and not each.is_known_dead()]
            case p.GetSpace():
                nodes = state.accounts.get(ROOT_ACCOUNT).usage.nodes
                return p.Space(*state.disk.space(), nodes, state.history_bytes())
            case p.ListAccounts():
                return state.accounts.all()
        raise InvalidRequest(f"{type(request).__name__} is not a command")

    def _for_root(self, request: p.ForRoot) -> object:
        state, principals = self._state, self._state.principals
        match request:
            case p.Collect():
                state.ledger.drop_tombstones(request.kind, request.done)
                return state.ledger.tombstones(request.kind, STEP_KEYS)
            case p.ReportRows():
                return self._note_row_set_sizes(request.sizes)
            case p.ListChores():
                return self._chores(request)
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

    def _note_row_set_sizes(self, sizes: dict[int, int]) -> list[int]:
        state = self._state
        tree = branches.Branch(state.transactions, TRUNK).edit()
        for node in filter(None, map(tree.find, sizes)):
            # A transaction that has removed the table has already counted what that frees.
            if not state.transactions.locks.blocker(node.id, locks.SHARED, []):
                tree.amend(node, row_set_bytes=sizes[node.id])
        state.accounts.charge(TRUNK, tree.charges, is_fact=True)
        return list(tree.touched)

    def _chores(self, request: p.ListChores) -> p.Chores:
        state = self._state
        tree = branches.read(state.transactions, TRUNK)
        kind = keys.EXPIRING if request.is_expiry else keys.FRAGMENTED
        marks = state.store.versions.scan(kind + pack(request.start), prefix_end(kind))
        ids = [unpack(key, 1) for key, _ in islice(marks, STEP_KEYS)]
        nodes = [node for node in map(tree.find, ids) if node and node.links]
        if request.is_expiry and nodes:
            open_nodes = state.sessions.open_nodes()
            nodes = [node for node in nodes if state.expiry.is_due(node, open_nodes)]
        return p.Chores(nodes, ids[-1] + 1 if len(ids) == STEP_KEYS else 0)

    def _require_own_ids(self, ids: list[int]) -> None:
        if ids:
            self._state.sessions.require_owner(self._call.session, self._identity.user, ids)
