"""A master and its data node in one process: their files, their upkeep and their gRPC methods."""

import os
from collections.abc import Iterator
from functools import partial

import msgspec
from msgspec.msgpack import encode

from yfs.chunks import grants
from yfs.chunks.directory import ChunkDirectory, Disk
from yfs.chunks.medium import Chunks
from yfs.cypress import fsck, keys, principals
from yfs.cypress.access import ROOT_USER
from yfs.errors import Damaged, InvalidRequest
from yfs.home import Home
from yfs.ids import format_id
from yfs.master import protocol as p
from yfs.master import upkeep
from yfs.master.master import Master
from yfs.master.state import MasterState
from yfs.periodic import Periodic
from yfs.rpc import server, wire
from yfs.store.lmdb_engine import LmdbEngine
from yfs.store.view import unpack
from yfs.store.writer import Store

_decode_call = msgspec.msgpack.Decoder(p.Call).decode
_decode_renewal = msgspec.msgpack.Decoder(p.Renewal).decode
_decode_ping = msgspec.msgpack.Decoder(p.Ping).decode
_decode_read = msgspec.msgpack.Decoder(tuple[int, int, int, bytes]).decode


class MasterService:
    def __init__(self, home: Home, root_token: str) -> None:
        self._root_digest = principals.digest(root_token)
        self._store = Store(LmdbEngine(home.cypress), keys.LAYOUT)
        self._state = MasterState(self._store, Disk(home.cypress))
        self.cluster_id = self._state.cluster_id
        self._directory = ChunkDirectory.create(home.chunks, self.cluster_id)
        self._master = Master(self._state)
        self._upkeep = upkeep.Upkeep(self._state, self._directory)
        self._periodic = Periodic("master upkeep", self._upkeep.step, upkeep.INTERVAL_S)

    def methods(self) -> server.Methods:
        master = self._master
        return {
            wire.HELLO: server.unary(self._hello),
            p.CALLS: server.round_trips(
                lambda u, data: encode(master.answer(u, _decode_call(data)))
            ),
            p.RENEWALS: server.round_trips(
                lambda u, data: encode(master.renew(u, _decode_renewal(data)))
            ),
            p.PING: server.unary(lambda u, data: encode(master.ping(u, _decode_ping(data)))),
            p.PUT_CHUNK: server.unary(self._put_chunk),
            p.READ_CHUNK: server.unary(self._read_chunk),
        }

    def user_of(self, token: str) -> str | None:
        state, digest = self._state, principals.digest(token)

        def look_up() -> str | None:
            if user := state.principals.user_of(digest):
                state.known_tokens[digest] = user
            return user

        if digest == self._root_digest:
            return ROOT_USER
        return state.known_tokens.get(digest) or self._store.run(look_up)

    def ask(self, user: str, scope: p.Scope, request: p.Request[p.Result]) -> p.Result:
        """Answer a request from another role in this process, made for a user."""
        (reply,) = self._master.answer(user, p.Call(0, 0, [(scope, request)])).replies
        return reply.unwrap(request)

    def check(self) -> Iterator[str]:
        """Yield a sentence for each fault in the namespace or in the chunks that it uses."""
        chunks, store = Chunks(self._directory), self._store
        accounts, commit = store.run(lambda: (self._state.accounts.all(), store.versions.cut()))
        with self._upkeep.pins.pin(commit) as snapshot:
            yield from fsck.check(snapshot, accounts)
            for chunk, path in fsck.chunks_in_use(snapshot):
                try:
                    chunks.read(chunk)
                except Damaged as error:
                    if store.run(partial(self._state.ledger.knows, chunk)):  # Or else it just went.
                        yield f"{path}: {error}"

    def close(self) -> None:
        self._periodic.stop()
        self._store.close()

    def _hello(self, user: str, _: bytes) -> bytes:
        directory = os.fsencode(self._directory.path) if user == ROOT_USER else b""
        return encode(wire.Hello(wire.PROTOCOL_VERSION, self.cluster_id, user, directory))

    def _put_chunk(self, user: str, data: bytes) -> bytes:
        """The message is the session's id, the chunk's id, and the frame."""
        state, session, chunk = self._state, unpack(data), unpack(data, 8)

        def admit() -> None:
            state.sessions.require_owner(session, user, [chunk])
            if state.ledger.knows(chunk):
                raise InvalidRequest(f"chunk {format_id(chunk)} is in use, and chunks never change")

        self._store.run(admit)
        self._directory.put(chunk, [memoryview(data)[16:]])
        return b""

    def _read_chunk(self, user: str, data: bytes) -> bytes:
        chunk, offset, size, grant = _decode_read(data)
        if user != ROOT_USER:
            grants.verify(self._state.grant_secret, user, chunk, grant)
        return self._directory.read(chunk, offset, min(size, wire.MAX_MESSAGE_BYTES))
