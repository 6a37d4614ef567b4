"""A cell behind gRPC. The single calls are each a batch of one."""

from collections.abc import Iterator
from typing import TypeVar

from google.protobuf.message import DecodeError, Message

from kv import kv_pb2 as pb
from kv import rows
from kv.cell import Catalog, Cell
from kv.names import SERVICE
from yfs.errors import InvalidRequest, from_failure
from yfs.home import Home
from yfs.periodic import Periodic
from yfs.rpc import server
from yfs.store.lmdb_engine import LmdbEngine
from yfs.store.writer import Store

M = TypeVar("M", bound=Message)

_UPKEEP_INTERVAL_S = 1.0


class KvService:
    def __init__(self, home: Home, cluster_id: str, catalog: Catalog) -> None:
        # Row set ids mean something only in one cluster, so its id is part of the layout.
        self._store = Store(LmdbEngine(home.rows), f"{rows.LAYOUT} of cluster {cluster_id}")
        self.cell = Cell(self._store, catalog)
        self._periodic = Periodic("cell upkeep", self.cell.upkeep, _UPKEEP_INTERVAL_S)

    def methods(self) -> server.Methods:
        return {
            f"{SERVICE}/Get": server.unary(self._get),
            f"{SERVICE}/Put": server.unary(self._put),
            f"{SERVICE}/Delete": server.unary(self._delete),
            f"{SERVICE}/Lookup": server.unary(self._lookup),
            f"{SERVICE}/Write": server.unary(
                lambda user, data: self._write(user, _parse(pb.WriteRequest, data))
            ),
            f"{SERVICE}/Describe": server.unary(self._describe),
            f"{SERVICE}/Scan": server.streaming(self._scan),
            f"{SERVICE}/Pipeline": server.round_trips(self._pipeline),
        }

    def close(self) -> None:
        self._periodic.stop()
        self._store.close()

    def _get(self, user: str, data: bytes) -> bytes:
        request = _parse(pb.GetRequest, data)
        lookup = pb.LookupRequest(table=request.table, keys=[request.key])
        found = self._one(user, pb.Call(lookup=lookup)).lookup
        return pb.GetResponse(value=found.values[0] if found.found[0] else None).SerializeToString()

    def _put(self, user: str, data: bytes) -> bytes:
        put = _parse(pb.PutRequest, data)
        return self._write(
            user, pb.WriteRequest(table=put.table, keys=[put.key], values=[put.value], id=put.id)
        )

    def _delete(self, user: str, data: bytes) -> bytes:
        delete = _parse(pb.DeleteRequest, data)
        return self._write(
            user, pb.WriteRequest(table=delete.table, deletes=[delete.key], id=delete.id)
        )

    def _write(self, user: str, request: pb.WriteRequest) -> bytes:
        return self._one(user, pb.Call(write=request), request.id).write.SerializeToString()

    def _lookup(self, user: str, data: bytes) -> bytes:
        return self._one(
            user, pb.Call(lookup=_parse(pb.LookupRequest, data))
        ).lookup.SerializeToString()

    def _describe(self, user: str, data: bytes) -> bytes:
        call = pb.Call(describe=_parse(pb.DescribeRequest, data))
        return self._one(user, call).describe.SerializeToString()

    def _scan(self, user: str, data: bytes) -> Iterator[bytes]:
        for response in self.cell.scan(user, _parse(pb.ScanRequest, data)):
            yield response.SerializeToString()

    def _pipeline(self, user: str, data: bytes) -> bytes:
        return self.cell.answer(user, _parse(pb.Batch, data)).SerializeToString()

    def _one(self, user: str, call: pb.Call, request_id: pb.RequestId | None = None) -> pb.Result:
        (result,) = self.cell.answer(user, pb.Batch(calls=[call], id=request_id)).results
        if result.HasField("error"):
            raise from_failure((result.error.kind, result.error.message))
        return result


def _parse(message: type[M], data: bytes) -> M:
    try:
        return message.FromString(data)
    except DecodeError as error:
        raise InvalidRequest(f"this is not a {message.__name__}: {error}") from None
