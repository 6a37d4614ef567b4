"""One call's turn at the store: its requests in order, each all or nothing."""

from typing import Any

import msgspec

from yfs.cypress import branches
from yfs.cypress.access import ROOT_IDENTITY, Permission
from yfs.cypress.tree import Facts
from yfs.errors import InvalidRequest, PermissionDenied, PrerequisiteFailed, YfsError, to_failure
from yfs.ids import format_id
from yfs.master import commands
from yfs.master import protocol as p
from yfs.master.leases import EVERYTHING, Debt, Holder
from yfs.master.queries import Reader
from yfs.master.state import MasterState
from yfs.store.receipts import Receipt
from yfs.store.view import pack

_NOTHING = msgspec.Raw(msgspec.msgpack.encode(None))


class Turn:
    def __init__(self, state: MasterState, user: str, call: p.Call, *, may_retry: bool) -> None:
        self._may_retry = may_retry
        self._state = state
        self._user = user
        self._identity = ROOT_IDENTITY
        self._call = call
        self._receipt: Receipt | None = None
        self.debts: list[Debt] = []
        self.holder: Holder | None = None

    def run(self) -> p.Answer:
        state, call = self._state, self._call
        self._identity = state.principals.identity(self._user)
        with state.lease_news:
            holder = state.leases.holder(call.session, state.clock())
        # Nobody reads the answer to a call that was given up on, so it counts as a stranger's.
        if holder and holder.user == self._user and holder.last_call <= call.sequence:
            holder.last_call = call.sequence
            self.holder = holder
        facts_as_of = self.holder.issued if self.holder else 0
        replies = [self._reply(scope, request) for scope, request in call.requests]
        if self._receipt:
            self._receipt.save()
        with state.lease_news:
            return p.Answer(
                replies, facts_as_of, self.holder.outstanding() if self.holder else None
            )

    def _reply(self, scope: p.Scope, request: p.Request[Any]) -> p.Reply:
        try:
            result, facts = self._serve(scope, request)
        except YfsError as error:
            return p.Reply(_NOTHING, to_failure(error))
        encoded = _NOTHING if result is None else msgspec.Raw(msgspec.msgpack.encode(result))
        if not (scope.is_leased and facts and self.holder):
            return p.Reply(encoded)
        view = [scope.transaction] if scope.transaction else []
        with self._state.lease_news:
            self._state.leases.grant(self.holder, [*facts.nodes, *view])
        return p.Reply(encoded, facts=facts)

    def _serve(self, scope: p.Scope, request: p.Request[Any]) -> tuple[object, Facts | None]:
        state = self._state
        if isinstance(request, p.Query):
            state.require_own(scope.transaction, self._identity)
            if isinstance(request, p.Access) and request.permission is not Permission.READ:
                self._check_prerequisites(scope)
            reader = Reader(state, self._identity, scope)
            return reader.answer(request), reader.tree.facts
        command = commands.Command(
            state, self._identity, scope, self._call, self.holder, self._may_retry
        )
        if isinstance(request, p.Write):
            self._receipt_of_call().apply(lambda: self._checked(command, scope, request))
            result = None
        else:
            with state.store.raw:
                result = self._checked(command, scope, request)
        self.debts += command.debts
        return result, command.facts

    def _receipt_of_call(self) -> Receipt:
        if self._receipt is None:
            state, call = self._state, self._call
            state.sessions.get(call.session, self._user)
            self._receipt = Receipt(state.store, pack(call.session), call.sequence)
            if self._receipt.is_replay:
                # Nobody knows any more what the first attempt touched, or who has yet to forget it.
                self.debts += state.recall([EVERYTHING])
        return self._receipt

    def _checked(
        self, command: commands.Command, scope: p.Scope, request: p.Request[Any]
    ) -> object:
        state = self._state
        if isinstance(request, p.ForRoot) and not self._identity.is_root:
            raise PermissionDenied(f"only root may do that, not {self._user!r}")
        if isinstance(request, p.Write) and scope.commit:
            raise InvalidRequest("a snapshot cannot be changed")
        state.require_own(scope.transaction, self._identity)
        if isinstance(request, p.Write) and not (isinstance(request, p.End) and not request.commit):
            self._check_prerequisites(scope)
        return commands.run(command, request)

    def _check_prerequisites(self, scope: p.Scope) -> None:
        transactions = self._state.transactions
        for transaction in scope.prerequisites:
            if not transactions.is_open(transaction):
                raise PrerequisiteFailed(f"transaction {format_id(transaction)} has ended")
        for node_id, revision in scope.revisions:
            node = branches.read(transactions, scope.transaction).find(node_id)
            if not node or node.revision != revision:
                label = node.label if node else "a node"
                raise PrerequisiteFailed(f"{label} is no longer at revision {revision}")
