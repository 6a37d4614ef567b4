"""Requests about sessions and the cluster as a whole, which any user may make."""

from contextlib import suppress
from typing import Any

from yfs.cypress.nodes import ROOT_ACCOUNT
from yfs.errors import InvalidRequest, QuotaExceeded
from yfs.ids import TRUNK
from yfs.master import protocol as p
from yfs.master.commands.command import Command
from yfs.master.state import STEP_KEYS


def serve(command: Command, request: p.Request[Any]) -> object:
    state, session, user = command.state, command.call.session, command.identity.user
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
                return request.disk_bytes <= state.disk.space()[1]
            return False
        case p.OpenSession():
            return state.sessions.open(request.process, user)
        case p.ReserveIds():
            return state.sessions.reserve_ids(session, user)
        case p.CloseSession():
            state.sessions.get(session, user)
            command.debts += state.close_session(session)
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
