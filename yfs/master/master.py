"""Answers clients' calls.

A call's requests run in one turn of the store, each all or nothing. The answer leaves once their
writes are durable and every other mount has forgotten what they changed.
"""

import shutil
from pathlib import Path

import msgspec

from yfs.cypress import mutations, namespace
from yfs.cypress.ledger import Garbage
from yfs.cypress.transactions import State
from yfs.cypress.tree import Facts
from yfs.errors import InvalidRequest, YfsError, to_failure
from yfs.master import protocol as p
from yfs.master import queries
from yfs.master.leases import EVERYTHING, Debt, Holder, Recall
from yfs.master.state import STEP_KEYS, MasterState
from yfs.store.receipts import Receipt
from yfs.store.view import pack

_RENEWAL_WAIT_S = 2.0
_NOTHING = msgspec.Raw(msgspec.msgpack.encode(None))


class Master:
    def __init__(self, state: MasterState, chunk_directory: Path) -> None:
        self._state = state
        self._chunk_directory = chunk_directory

    def answer(self, call: p.Call) -> p.Answer:
        state = self._state
        turn = _Turn(state, call, self._chunk_directory)
        answer = state.store.run(turn.run)
        for debt in turn.debts:
            # The caller's own cache is put right by the answer itself.
            if debt.holder is not turn.holder:
                with state.lease_news:
                    while not debt.is_settled(now := state.clock()):
                        state.lease_news.wait(debt.holder.expires_at - now)
        return answer

    def renew(self, renewal: p.Renewal) -> Recall:
        """Extend a mount's leases, and wait a while for something to recall."""
        state = self._state
        with state.lease_news:
            is_holder = state.leases.holder(renewal.session, state.clock()) is not None
        if not is_holder:
            # A master that restarts waits only for the holders that have a session.
            state.store.run(lambda: state.sessions.get(renewal.session))
        with state.lease_news:
            holder = state.leases.renew(
                renewal.session, renewal.generation, renewal.acknowledged, state.clock()
            )
            state.lease_news.notify_all()
            state.lease_news.wait_for(lambda: holder.recalling, _RENEWAL_WAIT_S)
            return holder.outstanding()

    def ping(self, ping: p.Ping) -> list[int]:
        state = self._state

        def note() -> list[int]:
            state.sessions.ping(ping.session, ping.holds, state.clock())
            for transaction_id in ping.holds.transactions:
                state.ping_transaction(transaction_id)
            return [t for t in ping.holds.transactions if not state.transactions.is_open(t)]

        return state.store.run(note)


class _Turn:
    """One call's turn at the store."""

    def __init__(self, state: MasterState, call: p.Call, chunk_directory: Path) -> None:
        self._state = state
        self._call = call
        self._chunk_directory = chunk_directory
        self._receipt: Receipt | None = None
        self._facts: Facts | None = None
        self.debts: list[Debt] = []
        self.holder: Holder | None = None

    def run(self) -> p.Answer:
        with self._state.lease_news:
            holder = self._state.leases.holder(self._call.session, self._state.clock())
        # Nobody reads the answer to a call that was given up on, so it counts as a stranger's.
        if holder and holder.last_call <= self._call.sequence:
            holder.last_call = self._call.sequence
            self.holder = holder
        facts_as_of = self.holder.issued if self.holder else 0
        replies = [self._reply(scope, request) for scope, request in self._call.requests]
        if self._receipt:
            self._receipt.save()
        with self._state.lease_news:
            return p.Answer(
                replies, facts_as_of, self.holder.outstanding() if self.holder else None
            )

    def _reply(self, scope: p.Scope, request: p.AnyRequest) -> p.Reply:
        self._facts = None
        try:
            if isinstance(request, p.Write):
                self._write_once(scope, request)
                result = _NOTHING
            else:
                result = msgspec.Raw(msgspec.msgpack.encode(self._read(scope, request)))
        except YfsError as error:
            return p.Reply(_NOTHING, to_failure(error))
        if not (scope.is_leased and self._facts):
            return p.Reply(result)
        if self.holder:
            view = [scope.transaction] if scope.transaction else []
            with self._state.lease_news:
                self._state.leases.grant(self.holder, [*self._facts.nodes, *view])
        return p.Reply(result, facts=self._facts)

    def _write_once(self, scope: p.Scope, request: p.Write) -> None:
        if scope.commit:
            raise InvalidRequest("a snapshot cannot be changed")
        if self._receipt is None:
            self._state.sessions.get(self._call.session)
            self._receipt = Receipt(
                self._state.store, pack(self._call.session), self._call.sequence
            )
        if self._receipt.is_replay:
            # Nobody knows any more what the first attempt touched, or who has yet to forget it.
            self.debts += self._state.recall([EVERYTHING])
        self._receipt.apply(lambda: self._write(scope, request))

    def _write(self, scope: p.Scope, request: p.Write) -> None:
        state = self._state
        match request:
            case p.Change():
                self._change(scope, request.mutations)
            case p.AddChunks():
                state.sessions.require_owner(self._call.session, request.chunks)
                for chunk in request.chunks:
                    state.ledger.add(chunk, Garbage.CHUNK)
            case p.Begin():
                state.transactions.begin(request.transaction)
            case p.End():
                outcome = State.COMMITTED if request.commit else State.ABORTED
                self.debts += state.end_transaction(request.transaction, outcome)

    def _change(self, scope: p.Scope, changes: list[mutations.Mutation]) -> None:
        state = self._state
        tree = state.transactions.edit(scope.transaction)
        for mutation in changes:
            if isinstance(mutation, mutations.Create) and mutation.node.row_set:
                state.ledger.add(mutation.node.row_set, Garbage.ROW_SET)
            namespace.apply(tree, mutation)
        state.ping_transaction(scope.transaction)
        self._facts = tree.facts
        self.debts += state.recall(tree.touched, self.holder if scope.is_leased else None)

    def _read(self, scope: p.Scope, request: p.AnyRequest) -> object:
        """Answer a request that does no harm when it is repeated."""
        state, session = self._state, self._call.session
        if isinstance(request, queries.Query):
            tree = state.transactions.read(scope.transaction, scope.commit)
            self._facts = tree.facts
            return queries.answer(tree, request)
        match request:
            case p.TakeSnapshot():
                return state.store.versions.cut()
            case p.GetTransaction():
                return state.transactions.get(request.transaction)
            case p.ListTransactions(directory=0):
                return state.transactions.opened_in()
            case p.ListTransactions():
                return state.transactions.opened_in(scope.transaction, request.directory)
            case p.OpenSession():
                return state.sessions.open(request.process)
            case p.ReserveIds():
                return state.sessions.reserve_ids(session)
            case p.CloseSession():
                self.debts += state.close_session(session)
            case p.ListProcesses():
                processes = (process for _, process in state.sessions.all() if process.roles)
                return [process for process in processes if not process.is_known_dead()]
            case p.GetSpace():
                usage = shutil.disk_usage(self._chunk_directory)
                return p.Space(usage.total, usage.free)
            case p.Collect():
                state.ledger.drop_tombstones(request.kind, request.done)
                return state.ledger.tombstones(request.kind, STEP_KEYS)
            case p.IsAlive():
                return state.ledger.knows(request.blob)
        return None
