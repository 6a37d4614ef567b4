"""Answers clients' calls, and waits for other mounts when a call needs them to know something.

A call's requests run in one turn of the store. The answer leaves once their writes are durable
and every other mount has forgotten what they changed.
"""

import time

from yfs.errors import PermissionDenied
from yfs.master import protocol as p
from yfs.master.leases import Debt, Recall
from yfs.master.openings import RivalsFound
from yfs.master.state import MasterState
from yfs.master.turn import Turn

_RENEWAL_WAIT_S = 2.0
# `close` returns a moment before its mount hears of it, so one look is not enough.
_RIVAL_PAUSES_S = (0, 0.005, 0.02, 0.1, 0.2)


class Master:
    def __init__(self, state: MasterState) -> None:
        self._state = state

    def answer(self, user: str, call: p.Call) -> p.Answer:
        state, pauses_s = self._state, list(_RIVAL_PAUSES_S)
        while True:
            turn = Turn(state, user, call, may_retry=bool(pauses_s))
            try:
                answer = state.store.run(turn.run)
                break
            except RivalsFound as found:
                time.sleep(pauses_s.pop(0))
                with state.lease_news:
                    debts = state.leases.question_rivals(found.wanted, call.session, state.clock())
                    state.lease_news.notify_all()
                self._await(debts)
        # The caller's own cache is put right by the answer itself.
        self._await([debt for debt in turn.debts if debt.holder is not turn.holder])
        return answer

    def renew(self, user: str, renewal: p.Renewal) -> Recall:
        """Extend a mount's leases, and wait a while for something to recall."""
        state = self._state
        with state.lease_news:
            holder = state.leases.holder(renewal.session, state.clock())
        if holder is None:
            # A master that restarts waits only for the holders that have a session.
            state.store.run(lambda: state.sessions.get(renewal.session, user))
        elif holder.user != user:
            raise PermissionDenied("this session is another user's")
        with state.lease_news:
            holder = state.leases.renew(
                renewal.session, renewal.generation, renewal.acknowledged, state.clock(), user
            )
            state.leases.update_openings(
                holder, renewal.open, renewal.opening, renewal.last_call, state.clock()
            )
            state.lease_news.notify_all()
            state.lease_news.wait_for(
                lambda: holder.recalling, min(renewal.wait_s, _RENEWAL_WAIT_S)
            )
            return holder.outstanding()

    def ping(self, user: str, ping: p.Ping) -> list[int]:
        state = self._state

        def note() -> list[int]:
            state.sessions.ping(ping.session, user, ping.holds, state.clock())
            return [each for each in ping.holds.transactions if not state.keep_alive(each, user)]

        return state.store.run(note)

    def _await(self, debts: list[Debt]) -> None:
        state = self._state
        for debt in debts:
            with state.lease_news:
                while not debt.is_settled(now := state.clock()):
                    state.lease_news.wait(debt.lapses_at - now)
