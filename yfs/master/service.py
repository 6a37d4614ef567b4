"""A master and its data node in one process: their files, their upkeep and their gRPC methods."""

import os
from collections.abc import Iterator

import msgspec
from msgspec.msgpack import encode

from yfs.chunks.directory import ChunkDirectory
from yfs.chunks.medium import Chunks
from yfs.cypress import fsck, keys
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
_decode_read = msgspec.msgpack.Decoder(tuple[int, int, int]).decode


class MasterService:
    def __init__(self, home: Home) -> None:
        self._store = Store(LmdbEngine(home.cypress), keys.LAYOUT)
        self._state = MasterState(self._store)
        self._directory = ChunkDirectory.create(home.chunks, self._state.cluster_id)
        self._upkeep = upkeep.Upkeep(self._state, self._directory)
        self._periodic = Periodic("master upkeep", self._upkeep.step, upkeep.INTERVAL_S)
        self._master = Master(self._state, home.chunks)
        self.hello = wire.Hello(
            wire.PROTOCOL_VERSION, self._state.cluster_id, os.fsencode(home.chunks)
        )

    def methods(self) -> server.Methods:
        master = self._master
        return {
            wire.HELLO: server.unary(lambda _: encode(self.hello)),
            p.CALLS: server.round_trips(lambda data: encode(master.answer(_decode_call(data)))),
            p.RENEWALS: server.round_trips(
                lambda data: encode(master.renew(_decode_renewal(data)))
            ),
            p.PING: server.unary(lambda data: encode(master.ping(_decode_ping(data)))),
            p.PUT_CHUNK: server.unary(self._put_chunk),
            p.READ_CHUNK: server.unary(lambda data: self._directory.read(*_decode_read(data))),
        }

    def ask(self, request: p.Request[p.Result]) -> p.Result:
        """Answer a query from another role in this process."""
        (reply,) = self._master.answer(p.Call(0, 0, [p.Scope().wrap(request)])).replies
        return reply.unwrap(request)

    def check(self) -> Iterator[str]:
        """Yield a sentence for each fault in the namespace or in the chunks that it uses."""
        chunks = Chunks(self._directory)
        with self._upkeep.pins.pin() as snapshot:
            yield from fsck.check(snapshot)
            for chunk, path in fsck.chunks_in_use(snapshot):
                try:
                    chunks.read(chunk)
                except Damaged as error:
                    yield f"{path}: {error}"

    def close(self) -> None:
        self._periodic.stop()
        self._store.close()

    def _put_chunk(self, data: bytes) -> bytes:
        """The message is the chunk's id, then its frame."""
        chunk = unpack(data)
        if self._store.run(lambda: self._state.ledger.knows(chunk)):
            raise InvalidRequest(f"chunk {format_id(chunk)} is in use, and chunks never change")
        self._directory.put(chunk, [memoryview(data)[8:]])
        return b""
