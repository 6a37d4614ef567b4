"""Upkeep that works as a client does, since it reads whole subtrees and files: it removes the
nodes that have expired, and compacts the files that writes have fragmented.
"""

import logging
import time
from collections.abc import Callable, Iterator

from yfs.client import subtrees
from yfs.client.cypress import Cypress
from yfs.client.files import CHUNK_BYTES, Upload
from yfs.cypress import mutations as m
from yfs.cypress.extents import Extent, fingerprint, inline
from yfs.cypress.nodes import Node
from yfs.errors import YfsError
from yfs.master import protocol as p

INTERVAL_S = 0.5
_QUIET_S = 5
_log = logging.getLogger(__name__)


class Chore:
    """Goes round one of the master's lists, a page at a step."""

    def __init__(self, cypress: Cypress, *, is_expiry: bool) -> None:
        self._cypress = cypress
        self._is_expiry = is_expiry
        self._start = 0

    def step(self) -> bool:
        act: Callable[[Cypress, Node], None] = _expire if self._is_expiry else _compact
        chores = self._cypress.ask(p.ListChores(self._is_expiry, self._start))
        self._start = chores.next_start
        for node in chores.nodes:
            try:
                act(self._cypress, node)
            except YfsError as error:  # Such as a lock. Its turn will come again.
                _log.debug("left %s for later: %s", node.label, error)
        return False


def _expire(cypress: Cypress, node: Node) -> None:
    named = cypress.ask(p.Lookup(node.parent, node.name))
    if named and named.id == node.id:
        unchanged = cypress.rescoped(revisions=((node.id, node.revision),))
        with subtrees.atomically(unchanged, f"expire {node.label}") as changes:
            changes.add(subtrees.removal(cypress, node.parent, node.name, node))


def _compact(cypress: Cypress, node: Node) -> None:
    is_busy = time.time_ns() - node.changed_ns < _QUIET_S * 10**9
    if is_busy and node.waste_bytes < 4 * max(node.filled_bytes, CHUNK_BYTES):
        return
    with cypress.snapshot() as snapshot:
        for run in _scraps(snapshot.extents(node)):
            pieces = [
                inline(each.offset, bytes(snapshot.read_chunk(node.id, each)))
                if each.chunk
                else each
                for each in run
            ]
            with Upload(cypress) as upload:
                upload.attach(m.Compact(node.id, upload.store_pieces(pieces), fingerprint(run)))
    cypress.change(m.Compact(node.id, [], b""))


def _scraps(extents: Iterator[Extent]) -> Iterator[list[Extent]]:
    """Yield runs, of about a chunk each, of the extents that use less than half of one."""
    run: list[Extent] = []
    run_bytes = 0
    for extent in extents:
        if is_scrap := extent.length < CHUNK_BYTES // 2:
            run.append(extent)
            run_bytes += extent.length
        if run and (not is_scrap or run_bytes >= CHUNK_BYTES):
            yield run
            run, run_bytes = [], 0
    if run:
        yield run
