"""A cell: one row store with its writer, answering the calls of `kv.proto`.

Tables are looked up in Cypress on every call, so a table that has been moved or removed is never
served under its old name. That happens before the cell takes its turn at the store, so neither
store waits for the other.
"""

from collections import Counter, deque
from collections.abc import Container, Iterator
from typing import NamedTuple, Protocol

from kv import kv_pb2 as pb
from kv import rows
from kv.names import KIND, parse_name
from yfs.cypress.access import ROOT_USER, Permission
from yfs.cypress.ledger import Garbage
from yfs.cypress.nodes import Node
from yfs.errors import InvalidRequest, NotFound, TooLarge, Unavailable, YfsError, to_failure
from yfs.master import protocol as p
from yfs.store.pins import Pins
from yfs.store.receipts import Receipt, ReceiptSweeper
from yfs.store.versions import Versions
from yfs.store.view import View
from yfs.store.writer import Store

RETENTION_S = 1800
"""How long a timestamp can still be read at, once no scan holds it."""

_STEP_KEYS = 1024
_MAX_CLIENT_BYTES = 64
_MAX_LOOKUP_BYTES = 240 << 20
_BATCH_RESULT_BYTES = 64 << 20


class _Table(NamedTuple):
    node: Node
    commit: int
    """The snapshot of Cypress that it was named in, if any."""


_Tables = dict[tuple[str, Permission], _Table | YfsError]


class Catalog(Protocol):
    def ask(self, user: str, scope: p.Scope, request: p.Request[p.Result]) -> p.Result: ...


class Cell:
    def __init__(self, store: Store, catalog: Catalog) -> None:
        self._store = store
        self._catalog = catalog
        self._pins = Pins(store, RETENTION_S)
        self._receipts = ReceiptSweeper(store)
        self._drained: deque[int] = deque(maxlen=1024)
        """A write that found its table just before the drain must not refill it."""
        self._unreported: dict[int, int] = {}
        """The row set of each table that has changed since its account was last told."""

    def answer(self, user: str, batch: pb.Batch) -> pb.BatchResult:
        if len(batch.id.client) > _MAX_CLIENT_BYTES:
            raise InvalidRequest(f"a client id is at most {_MAX_CLIENT_BYTES} bytes")
        growth: Counter[tuple[str, Permission]] = Counter()
        for call in batch.calls:
            growth[_use_of(call)] += call.write.ByteSize() if call.write.keys else 0
        tables: _Tables = {}
        for use, growth_bytes in growth.items():
            try:
                tables[use] = self._find(user, *use, growth_bytes)
            except YfsError as error:
                tables[use] = error
        turn = _Turn(self._store, user, batch, tables, self._drained, self._unreported)
        return self._store.run(turn.run)

    def scan(self, user: str, request: pb.ScanRequest) -> Iterator[pb.ScanResponse]:
        stop = request.stop if request.HasField("stop") else None
        limit = request.limit if request.HasField("limit") else None
        table = self._find(user, request.table, Permission.READ)
        bounds = rows.key_range(table.node.row_set, request.prefix, request.start, stop)
        timestamp = request.timestamp or self._store.run(
            lambda: _timestamp(self._store.versions, table)
        )
        with self._pins.pin(timestamp) as snapshot:
            for page in snapshot.pages(*bounds, limit):
                yield pb.ScanResponse(
                    keys=[key[rows.ROW_PREFIX_BYTES :] for key, _ in page],
                    values=[value for _, value in page],
                    timestamp=snapshot.commit,
                )

    def upkeep(self) -> bool:
        """Trim history, report sizes, and drain removed tables. Is there more to do?"""
        store = self._store
        store.run(lambda: self._receipts.step(64))
        has_more = store.run(lambda: store.versions.trim(self._pins.horizon(), _STEP_KEYS))
        if sizes := store.run(self._unreported_sizes):
            charged = self._catalog.ask(ROOT_USER, p.Scope(), p.ReportRows(sizes))
            store.run(lambda: self._forget_reported({each: sizes[each] for each in charged}))
        removed = self._collect([])
        if removed and removed[0] not in self._drained:
            store.run(lambda: self._drained.append(removed[0]))
        if removed and not store.run(lambda: rows.drain(store.versions, removed[0], _STEP_KEYS)):
            self._collect(removed[:1])
        return has_more or bool(removed)

    def check(self) -> Iterator[str]:
        with self._pins.pin() as snapshot:
            yield from rows.check(snapshot)

    def _collect(self, done: list[int]) -> list[int]:
        return self._catalog.ask(ROOT_USER, p.Scope(), p.Collect(Garbage.ROW_SET, done))

    def _unreported_sizes(self) -> dict[int, int]:
        versions = self._store.versions
        return {n: rows.figures(versions, each).text_bytes for n, each in self._unreported.items()}

    def _forget_reported(self, charged: dict[int, int]) -> None:
        for node, size_bytes in self._unreported_sizes().items():
            if charged.get(node) == size_bytes or self._unreported[node] in self._drained:
                del self._unreported[node]

    def _find(self, user: str, name: str, permission: Permission, growth_bytes: int = 0) -> _Table:
        scope, path = parse_name(name)
        if scope.commit and permission is Permission.WRITE:
            raise InvalidRequest("a snapshot cannot be changed")
        node = self._catalog.ask(user, scope, p.Access(path.node, permission, growth_bytes))
        if node.kind != KIND or path.attribute is not None:
            raise InvalidRequest(f"{path} is not a dynamic table; `yfs kv create` makes one")
        return _Table(node, scope.commit)


class _Turn:
    """One batch's turn at the store."""

    def __init__(
        self,
        store: Store,
        user: str,
        batch: pb.Batch,
        tables: _Tables,
        drained: Container[int],
        unreported: dict[int, int],
    ) -> None:
        self._store = store
        self._user = user
        self._batch = batch
        self._tables = tables
        self._drained = drained
        self._unreported = unreported
        self._receipt: Receipt | None = None
        self._result_bytes = 0

    def run(self) -> pb.BatchResult:
        self._store.versions.cut()  # Or these writes would show in a snapshot taken before them.
        answer = pb.BatchResult()
        for call in self._batch.calls:
            result = answer.results.add()
            try:
                if call.HasField("write"):
                    self._write(call.write)
                    result.write.SetInParent()
                elif call.HasField("lookup"):
                    self._lookup(call.lookup, result.lookup)
                else:
                    self._describe(call.describe, result.describe)
            except YfsError as error:
                result.error.kind, result.error.message = to_failure(error)
        if self._receipt and self._batch.id.client:
            self._receipt.save()
        return answer

    def _write(self, request: pb.WriteRequest) -> None:
        client = self._user.encode() + b"\0" + self._batch.id.client
        self._receipt = self._receipt or Receipt(self._store, client, self._batch.id.sequence)
        self._receipt.apply(lambda: self._apply(request))

    def _apply(self, request: pb.WriteRequest) -> None:
        node = self._table(request.table, Permission.WRITE).node
        if node.row_set in self._drained:
            raise NotFound("the table has been removed")
        rows.write(
            self._store.versions, node.row_set, request.keys, request.values, request.deletes
        )
        self._unreported[node.id] = node.row_set

    def _lookup(self, request: pb.LookupRequest, response: pb.LookupResponse) -> None:
        if self._result_bytes > _BATCH_RESULT_BYTES:
            raise Unavailable("this batch's results are already large; send the call again")
        table, values, size_bytes = self._table(request.table), [], 0
        view = self._view(table)
        for key in request.keys:
            values.append(value := rows.get(view, table.node.row_set, key))
            size_bytes += len(value or b"")
            if size_bytes > _MAX_LOOKUP_BYTES:
                raise TooLarge(f"one lookup returns at most {_MAX_LOOKUP_BYTES >> 20} MiB")
        self._result_bytes += size_bytes
        response.SetInParent()
        response.values.extend([value or b"" for value in values])
        response.found.extend([value is not None for value in values])

    def _describe(self, request: pb.DescribeRequest, response: pb.DescribeResponse) -> None:
        table, versions = self._table(request.table), self._store.versions
        figures = rows.figures(self._view(table), table.node.row_set)
        response.row_count, response.text_bytes, response.modified = figures
        response.timestamp = _timestamp(versions, table) or versions.cut()

    def _view(self, table: _Table) -> View:
        versions = self._store.versions
        return versions.at(timestamp) if (timestamp := _timestamp(versions, table)) else versions

    def _table(self, name: str, permission: Permission = Permission.READ) -> _Table:
        found = self._tables[name, permission]
        if isinstance(found, YfsError):
            raise found
        return found


def _timestamp(versions: Versions, table: _Table) -> int:
    """Return when to read a table, or 0 for now. One that is unchanged needs no history."""
    if not table.commit:
        return 0
    has_changed = rows.figures(versions, table.node.row_set).modified > table.commit
    return table.commit if has_changed else versions.cut()


def _use_of(call: pb.Call) -> tuple[str, Permission]:
    if call.HasField("write"):
        return call.write.table, Permission.WRITE
    return call.lookup.table or call.describe.table, Permission.READ
