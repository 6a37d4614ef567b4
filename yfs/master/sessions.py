"""Client sessions: the id blocks that each owns, and what it keeps alive.

A session's record is durable, so its uploads outlive a restart of the master. What it holds is
kept in memory and repeated in each ping. It ends when it is closed, after `SESSION_TTL_S` of
silence, or as soon as its process is seen to be gone from the master's own machine.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from yfs.cypress import keys
from yfs.cypress.ledger import Garbage, Ledger
from yfs.errors import SessionExpired
from yfs.ids import IDS_PER_BLOCK, block_of
from yfs.store.view import WritableView, pack, scan_prefix, unpack

SESSION_TTL_S = 3600.0
PING_INTERVAL_S = 3.0


class Process(msgspec.Struct, array_like=True):
    pid: int
    machine: str
    """The kernel and pid namespace in which `pid` has meaning. Empty if unknown."""
    started: str
    roles: list[str] = []
    mount_point: bytes = b""
    """Set for a mount, which is the one kind of client that caches."""

    @classmethod
    def this(cls, roles: list[str], mount_point: bytes = b"") -> "Process":
        return cls(os.getpid(), _this_machine(), _start_time(os.getpid()), roles, mount_point)

    def is_known_dead(self) -> bool:
        if not self.machine or self.machine != _this_machine():
            return False
        try:
            os.kill(self.pid, 0)
        except ProcessLookupError:
            return True
        except PermissionError:
            return False  # Another user's, whose /proc entry may be hidden.
        return _start_time(self.pid) != self.started


class Holds(msgspec.Struct, array_like=True):
    transactions: list[int] = []
    snapshots: list[int] = []
    open_nodes: list[int] = []


class Session(msgspec.Struct, array_like=True):
    process: Process
    user: str
    blocks: list[int]


_decode = msgspec.msgpack.Decoder(Session).decode


class Sessions:
    def __init__(self, raw: WritableView, ledger: Ledger) -> None:
        self._raw = raw
        self._ledger = ledger
        self._heard_at: dict[int, float] = {}
        self._holds: dict[int, Holds] = {}

    def open(self, process: Process, user: str) -> int:
        block = self._next_block()
        self._save(block * IDS_PER_BLOCK, Session(process, user, [block]))
        return block * IDS_PER_BLOCK

    def reserve_ids(self, session_id: int, user: str) -> int:
        session = self.get(session_id, user)
        session.blocks.append(self._next_block())
        self._save(session_id, session)
        return session.blocks[-1] * IDS_PER_BLOCK

    def get(self, session_id: int, user: str | None) -> Session:
        """Return a session, which must be this user's, if one is given."""
        stored = self._raw.get(keys.SESSIONS + pack(session_id))
        if stored and user in (None, (session := _decode(stored)).user):
            return session
        raise SessionExpired("this client was silent for so long that its session ended")

    def require_owner(self, session_id: int, user: str, ids: list[int]) -> None:
        if not {block_of(each) for each in ids} <= set(self.get(session_id, user).blocks):
            raise SessionExpired("these ids or chunks belong to another session, or an ended one")

    def close(self, session_id: int) -> None:
        for block in self.get(session_id, None).blocks:
            self._ledger.add_tombstone(Garbage.ID_BLOCK, block)
        self._raw.put(keys.SESSIONS + pack(session_id), None)
        self._heard_at.pop(session_id, None)
        self._holds.pop(session_id, None)

    def ping(self, session_id: int, user: str, holds: Holds, now: float) -> None:
        self.get(session_id, user)
        self._heard_at[session_id] = now
        self._holds[session_id] = holds

    def all(self) -> Iterator[tuple[int, Session]]:
        for key, stored in scan_prefix(self._raw, keys.SESSIONS):
            yield unpack(key, 1), _decode(stored)

    def departed(self, now: float) -> list[int]:
        return [
            session_id
            for session_id, session in self.all()
            if now - self._heard_at.setdefault(session_id, now) > SESSION_TTL_S
            or session.process.is_known_dead()
        ]

    def snapshots(self) -> set[int]:
        return {commit for holds in self._holds.values() for commit in holds.snapshots}

    def open_nodes(self) -> set[int]:
        return {node for holds in self._holds.values() for node in holds.open_nodes}

    def _next_block(self) -> int:
        block = unpack(self._raw.get(keys.LAST_ID_BLOCK) or b"") + 1
        self._raw.put(keys.LAST_ID_BLOCK, pack(block))
        return block

    def _save(self, session_id: int, session: Session) -> None:
        self._raw.put(keys.SESSIONS + pack(session_id), msgspec.msgpack.encode(session))


def _this_machine() -> str:
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return ""


def _start_time(pid: int) -> str:
    """Return what tells a running process from a later one with its pid. Empty for a zombie."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return ""
    return "" if state == b"Z" else fields[18].decode()
