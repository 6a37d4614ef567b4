"""The client that `kv.connect()` returns."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Self

from kv import kv_pb2 as pb
from kv.names import KIND, SCHEMA, scoped_name
from kv.stub import Stub
from yfs.api.client import Client as CypressClient
from yfs.client.locate import PathLike
from yfs.cypress.nodes import NodeType
from yfs.errors import InvalidRequest

Data = bytes | str
"""A key or a value. Text stands for its UTF-8."""


class Client:
    """Safe to share between threads, whose calls it merges into one round trip."""

    def __init__(self, cypress_client: CypressClient) -> None:
        self._cypress_client = cypress_client
        self._stub = Stub(cypress_client.cypress.connection.link)

    def create(
        self, path: PathLike, *, recursive: bool = False, ignore_existing: bool = False
    ) -> "Table":
        """Make a sorted table of byte keys and byte values."""
        client = self._cypress_client
        fields = {"kind": KIND, "schema": SCHEMA, "row_set": client.cypress.connection.new_id()}
        client.create_node(NodeType.TABLE, path, recursive, ignore_existing, **fields)
        return self.table(path)

    def table(self, path: PathLike) -> "Table":
        """Return a handle on whichever table is at this path when a call is made."""
        cypress, where = self._cypress_client.locate(path)
        return Table(self._stub, scoped_name(cypress.scope, where))

    def close(self) -> None:
        self._stub.close()
        self._cypress_client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Table:
    """Each call is atomic. A write is durable when it returns, and applies once if resent."""

    def __init__(self, stub: Stub, name: str) -> None:
        self._stub = stub
        self._name = name

    def get(self, key: Data) -> bytes | None:
        return self.get_many([key])[0]

    def get_many(self, keys: Iterable[Data]) -> list[bytes | None]:
        request = pb.LookupRequest(table=self._name, keys=_keys(keys))
        response = self._stub.call(pb.Call(lookup=request)).lookup
        return [
            v if found else None for v, found in zip(response.values, response.found, strict=True)
        ]

    def put(self, key: Data, value: Data) -> None:
        self.write([(key, value)])

    def delete(self, key: Data) -> None:
        """The key need not exist."""
        self.write(deletes=[key])

    def write(
        self,
        puts: Mapping[bytes, Data] | Mapping[str, Data] | Iterable[tuple[Data, Data]] = (),
        deletes: Iterable[Data] = (),
    ) -> None:
        """Apply the deletes and then the puts, all or none."""
        pairs = list(puts.items() if isinstance(puts, Mapping) else puts)
        request = pb.WriteRequest(
            table=self._name,
            keys=[_bytes(key) for key, _ in pairs],
            values=[_bytes(value) for _, value in pairs],
            deletes=_keys(deletes),
        )
        self._stub.call(pb.Call(write=request))

    def scan(
        self,
        prefix: Data = b"",
        *,
        start: Data = b"",
        stop: Data | None = None,
        limit: int | None = None,
    ) -> Iterator[tuple[bytes, bytes]]:
        """Yield, in key order and from one snapshot, the rows with this prefix in [start, stop)."""
        for page in self.pages(prefix, start=start, stop=stop, limit=limit):
            yield from zip(page.keys, page.values, strict=True)

    def pages(
        self,
        prefix: Data = b"",
        *,
        start: Data = b"",
        stop: Data | None = None,
        limit: int | None = None,
        timestamp: int = 0,
    ) -> Iterator[pb.ScanResponse]:
        """Like `scan`, in pages of `keys` and `values`. A page's `timestamp` can be read again."""
        if limit is not None and not 0 <= limit < 1 << 64:
            raise InvalidRequest(f"a scan cannot be limited to {limit} rows")
        request = pb.ScanRequest(
            table=self._name,
            prefix=_bytes(prefix),
            start=_bytes(start),
            stop=None if stop is None else _bytes(stop),
            limit=limit,
            timestamp=timestamp,
        )
        return self._stub.scan(request)

    def describe(self) -> pb.DescribeResponse:
        """Return the table's `row_count` and `text_bytes`, without reading its rows."""
        return self._stub.call(pb.Call(describe=pb.DescribeRequest(table=self._name))).describe


def _keys(keys: Iterable[Data]) -> list[bytes]:
    if isinstance(keys, str | bytes):
        raise TypeError(f"expected several keys, not the one key {keys!r}; put it in a list")
    return [_bytes(key) for key in keys]


def _bytes(data: Data) -> bytes:
    return data.encode(errors="surrogateescape") if isinstance(data, str) else data
