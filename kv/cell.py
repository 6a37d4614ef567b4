"""A cell: one row store with its writer, answering the calls of `kv.proto`.

Tables are looked up in Cypress on every call, so a table that has been moved or removed is never
served under its old name. That happens before the cell takes its turn at the store, so neither
store waits for the other.
"""

from collections import deque
from collections.abc import Container, Iterator
from typing import Protocol

from kv import kv_pb2 as pb
from kv import rows
from kv.names import KIND, parse_name
from yfs.cypress.access import ROOT_USER, Permission
from yfs.cypress.ledger import Garbage
from yfs.errors import InvalidRequest, NotFound, TooLarge, Unavailable, YfsError, to_failure
from yfs.master import protocol as p
from yfs.store.pins import Pins
from yfs.store.receipts import Receipt, ReceiptSweeper
from yfs.store.writer import Store

RETENTION_S = 1800
"""How long a timestamp can still be read at, once no scan holds it."""

_STEP_KEYS = 1024
_MAX_CLIENT_BYTES = 64
_MAX_LOOKUP_BYTES = 240 << 20
_BATCH_RESULT_BYTES = 64 << 20

_RowSets = dict[tuple[str, Permission], int | YfsError]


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

    def answer(self, user: str, batch: pb.Batch) -> pb.BatchResult:
        if len(batch.id.client) > _MAX_CLIENT_BYTES:
            raise InvalidRequest(f"a client id is at most {_MAX_CLIENT_BYTES} bytes")
        row_sets: _RowSets = {}
        for call in batch.calls:
            if (use := _use_of(call)) not in row_sets:
                try:
                    row_sets[use] = self._row_set(user, *use)
                except YfsError as error:
                    row_sets[use] = error
        return self._store.run(_Turn(self._store, user, batch, row_sets, self._drained).run)

    def scan(self, user: str, request: pb.ScanRequest) -> Iterator[pb.ScanResponse]:
        stop = request.stop if request.HasField("stop") else None
        limit = request.limit if request.HasField("limit") else None
        row_set = self._row_set(user, request.table, Permission.READ)
        bounds = rows.key_range(row_set, request.prefix, request.start, stop)
        with self._pins.pin(request.timestamp) as snapshot:
            for page in snapshot.pages(*bounds, limit):
                yield pb.ScanResponse(
                    keys=[key[rows.ROW_PREFIX_BYTES :] for key, _ in page],
                    values=[value for _, value in page],
                    timestamp=snapshot.commit,
                )

    def upkeep(self) -> bool:
        """Trim history, and drain the rows of removed tables. Is there more to do?"""
        store = self._store
        store.run(lambda: self._receipts.step(64))
        has_more = store.run(lambda: store.versions.trim(self._pins.horizon(), _STEP_KEYS))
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

    def _row_set(self, user: str, table: str, permission: Permission) -> int:
        scope, path = parse_name(table)
        if scope.commit and permission is Permission.WRITE:
            raise InvalidRequest("a snapshot cannot be changed")
        node = self._catalog.ask(user, scope, p.Access(path.node, permission))
        if node.kind != KIND or path.attribute is not None:
            raise InvalidRequest(f"{path} is not a dynamic table; `yfs kv create` makes one")
        return node.row_set


class _Turn:
    """One batch's turn at the store."""

    def __init__(
        self, store: Store, user: str, batch: pb.Batch, row_sets: _RowSets, drained: Container[int]
    ) -> None:
        self._store = store
        self._user = user
        self._batch = batch
        self._row_sets = row_sets
        self._drained = drained
        self._receipt: Receipt | None = None
        self._result_bytes = 0

    def run(self) -> pb.BatchResult:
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
        self._receipt.apply(
            lambda: rows.write(
                self._store.versions,
                self._row_set(request.table, Permission.WRITE),
                request.keys,
                request.values,
                request.deletes,
            )
        )

    def _lookup(self, request: pb.LookupRequest, response: pb.LookupResponse) -> None:
        if self._result_bytes > _BATCH_RESULT_BYTES:
            raise Unavailable("this batch's results are already large; send the call again")
        row_set, values, size_bytes = self._row_set(request.table), [], 0
        for key in request.keys:
            values.append(value := rows.get(self._store.versions, row_set, key))
            size_bytes += len(value or b"")
            if size_bytes > _MAX_LOOKUP_BYTES:
                raise TooLarge(f"one lookup returns at most {_MAX_LOOKUP_BYTES >> 20} MiB")
        self._result_bytes += size_bytes
        response.SetInParent()
        response.values.extend([value or b"" for value in values])
        response.found.extend([value is not None for value in values])

    def _describe(self, request: pb.DescribeRequest, response: pb.DescribeResponse) -> None:
        figures = rows.figures(self._store.versions, self._row_set(request.table))
        response.row_count, response.text_bytes, response.modified = figures
        response.timestamp = self._store.versions.cut()

    def _row_set(self, table: str, permission: Permission = Permission.READ) -> int:
        found = self._row_sets[table, permission]
        if isinstance(found, YfsError):
            raise found
        if permission is Permission.WRITE and found in self._drained:
            raise NotFound("the table has been removed")
        return found


def _use_of(call: pb.Call) -> tuple[str, Permission]:
    if call.HasField("write"):
        return call.write.table, Permission.WRITE
    return call.lookup.table or call.describe.table, Permission.READ
