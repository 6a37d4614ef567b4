from contextlib import closing, suppress

import pytest

from kv import kv_pb2 as pb
from kv import rows
from kv.cell import RETENTION_S, Cell
from kv.names import KIND
from yfs.cypress.nodes import Node, NodeType
from yfs.errors import InvalidRequest, NotFound, SnapshotExpired
from yfs.master import protocol as p
from yfs.store.lmdb_engine import LmdbEngine
from yfs.store.writer import Store

MANY = {b"%05d" % number: b"v" for number in range(5000)}


class Rig:
    """A cell, with the catalog and the clock that it is handed."""

    def __init__(self, directory):
        self.now_us = 10**15
        self.nodes = {
            b"t": Node(2, NodeType.TABLE, kind=KIND, row_set=10),
            b"u": Node(3, NodeType.TABLE, kind=KIND, row_set=11),
            b"file": Node(4, NodeType.FILE),
        }
        self.tombstones = []
        self.after_resolving = lambda: None
        self.store = Store(LmdbEngine(directory), rows.LAYOUT, lambda: self.now_us)
        self.cell = Cell(self.store, self)

    def ask(self, user, scope, request):
        match request:
            case p.Access(path=path):
                by_id = {(node.id, ()): node for node in self.nodes.values()}
                by_name = {(1, (name,)): node for name, node in self.nodes.items()}
                node = (by_id | by_name).get((path.start, path.names))
                self.after_resolving()
                if node is None:
                    raise NotFound(str(path))
                return node
            case p.ReportRows(sizes=sizes):
                return list(sizes)
            case p.Collect(done=done):
                self.tombstones = [each for each in self.tombstones if each not in done]
                return self.tombstones

    def send(self, *calls, **request_id):
        batch = pb.Batch(calls=calls, id=pb.RequestId(**request_id))
        return list(self.cell.answer("root", batch).results)

    def scan(self, table="//t", **options):
        return self.cell.scan("root", pb.ScanRequest(table=table, **options))

    def remove(self, name):
        self.tombstones.append(self.nodes.pop(name).row_set)

    def settle(self, after_s=0):
        self.now_us += after_s * 10**6
        while self.cell.upkeep():
            pass

    def stored_keys(self):
        return self.store.run(lambda: [key for key, _ in self.store.versions.scan(b"", b"\xff")])


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    with closing(rig.store):
        yield rig
        assert list(rig.cell.check()) == []


def write(puts, deletes=(), table="//t"):
    request = pb.WriteRequest(table=table, keys=puts, values=puts.values(), deletes=deletes)
    return pb.Call(write=request)


def lookup(*keys, table="//t"):
    return pb.Call(lookup=pb.LookupRequest(table=table, keys=keys))


def describe():
    return pb.Call(describe=pb.DescribeRequest(table="//t"))


def items(pages):
    return [item for page in pages for item in zip(page.keys, page.values, strict=True)]


def test_calls_in_a_batch_see_those_before_them_and_fail_alone(rig):
    results = rig.send(
        write({b"a": b"1", b"empty": b""}),
        write({b"b": b"2", bytes(16_385): b""}),
        write({b"c": b"3"}, table="//absent"),
        write({b"a": b"other"}, table="//u"),
        lookup(b"a", b"b", b"empty"),
        describe(),
    )
    assert [result.error.kind for result in results] == ["", "TooLarge", "NotFound", "", "", ""]
    assert results[4].lookup == pb.LookupResponse(values=[b"1", b"", b""], found=[1, 0, 1])
    assert (results[5].describe.row_count, results[5].describe.text_bytes) == (2, 11)


@pytest.mark.parametrize("table", ["//file", "//t/@schema", "t", "", "#10"])
def test_what_names_no_dynamic_table_is_refused(rig, table):
    assert rig.send(lookup(b"a", table=table))[0].error.kind == "InvalidRequest"
    with pytest.raises(InvalidRequest):
        next(rig.scan(table))


def test_a_resent_batch_does_not_undo_a_later_write(rig):
    batch = write({bytes(16_385): b""}), lookup(b"k"), write({b"k": b"ann"})
    rig.send(*batch, client=b"ann", sequence=1)
    rig.send(write({b"k": b"bob"}), client=b"bob", sequence=1)
    results = rig.send(*batch, client=b"ann", sequence=1)
    assert [result.WhichOneof("outcome") for result in results] == ["error", "lookup", "write"]
    assert items(rig.scan()) == [(b"k", b"bob")]


def test_writes_without_a_client_id_all_apply(rig):
    for value in b"1", b"2":
        rig.send(write({b"k": value}))
    assert items(rig.scan()) == [(b"k", b"2")]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [b"", b"a", b"a\xff", b"a\xff\xff", b"b"]),
        ({"prefix": b"a\xff"}, [b"a\xff", b"a\xff\xff"]),
        ({"prefix": b"a", "start": b"a\0", "limit": 1}, [b"a\xff"]),
        ({"start": b"a", "stop": b"a\xff"}, [b"a"]),
        ({"start": b"b", "stop": b"a"}, []),
        ({"stop": b""}, []),
        ({"limit": 0}, []),
    ],
)
def test_a_scan_keeps_within_its_bounds(rig, options, expected):
    rig.send(write(dict.fromkeys([b"b", b"a\xff\xff", b"", b"a", b"a\xff"], b"v")))
    rig.send(write({b"a": b"v"}, table="//u"))
    assert [key for key, _ in items(rig.scan(**options))] == expected


def test_a_scan_outlasts_writes_removal_and_the_retention(rig):
    rig.send(write(MANY))
    pages = rig.scan()
    first = next(pages)
    rig.send(write({b"04000": b"changed", b"04000+": b"added"}, [b"04999"]))
    rig.remove(b"t")
    rig.settle()
    rig.settle(after_s=2 * RETENTION_S)
    assert len(first.keys) < 4000
    assert items([first, *pages]) == list(MANY.items())


def test_a_timestamp_can_be_read_again_until_the_retention_ends(rig):
    _, described, _ = rig.send(write({b"k": b"old"}), describe(), write({b"k": b"new"}))
    timestamp = described.describe.timestamp
    rig.settle(after_s=RETENTION_S - 1)
    assert items(rig.scan(timestamp=timestamp)) == [(b"k", b"old")]
    rig.settle(after_s=2)
    with pytest.raises(SnapshotExpired):
        next(rig.scan(timestamp=timestamp))


@pytest.mark.parametrize("timestamp", [2 * 10**15, 2**64 - 1])
def test_a_scan_at_a_future_timestamp_is_refused_or_is_one_snapshot(rig, timestamp):
    rig.send(write(MANY))
    with suppress(InvalidRequest), closing(rig.scan(timestamp=timestamp)) as pages:
        first = next(pages)
        rig.send(write({b"00000": b"changed", b"04999": b"changed"}))
        assert items([first, *pages])[-1] == (b"04999", b"v")


def test_a_removed_table_is_served_under_no_name_and_then_drained(rig):
    rig.send(write(MANY), write({b"k": b"v"}, table="//u"))
    assert len(items(rig.scan("#0000000000000002"))) == 5000
    rig.remove(b"t")
    for table in "//t", "#0000000000000002":
        with pytest.raises(NotFound):
            next(rig.scan(table))
    rig.settle()
    assert (rig.tombstones, len(rig.stored_keys())) == ([], 2)
    assert items(rig.scan("//u")) == [(b"k", b"v")]


def test_a_write_that_races_with_its_tables_removal_leaves_no_rows(rig):
    def remove_and_drain():
        rig.after_resolving = lambda: None
        rig.remove(b"t")
        rig.settle()

    rig.after_resolving = remove_and_drain
    rig.send(write({b"k": b"v"}))
    rig.settle(after_s=2 * RETENTION_S)
    assert rig.stored_keys() == []
