"""One request in progress: who made it, where, and what its answer must wait for."""

from dataclasses import dataclass, field

from yfs.cypress.access import Identity
from yfs.cypress.nodes import quote
from yfs.cypress.tree import EditableTree, Facts
from yfs.errors import LockConflict
from yfs.master import openings
from yfs.master import protocol as p
from yfs.master.leases import Debt, Holder
from yfs.master.state import MasterState


@dataclass
class Command:
    state: MasterState
    identity: Identity
    scope: p.Scope
    call: p.Call
    holder: Holder | None
    may_retry: bool
    """The turn can still be undone, so that other mounts are asked what they have open."""
    debts: list[Debt] = field(default_factory=list)
    facts: Facts | None = None

    def refuse_second_writer(self, tree: EditableTree, wanted: list[openings.Opening]) -> None:
        state = self.state
        with state.lease_news:
            found = list(state.leases.rivals(wanted, self.call.session, state.clock()))
            is_unsure = bool(wanted and state.leases.unheard(state.clock()))
        rivals = [rival for _, rival in found if state.transactions.is_open(rival.transaction)]
        if self.may_retry and (rivals or is_unsure):
            raise openings.RivalsFound(wanted)
        if rivals:
            raise LockConflict(f"{quote(tree.path(rivals[0].node))} is open for writing elsewhere")

    def require_own_ids(self, ids: list[int]) -> None:
        if ids:
            self.state.sessions.require_owner(self.call.session, self.identity.user, ids)
