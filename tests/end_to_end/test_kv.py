"""Dynamic tables: by command, from Python, over plain gRPC, in the mount and in jobs."""

import random
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import kv
from kv import kv_pb2 as pb
from yfs.errors import NotFound, TooLarge


@pytest.fixture
def table(cluster, here):
    with cluster.connect(kv) as client:
        yield client.create(here / "t")


@pytest.fixture
def channel(cluster):
    with grpc.insecure_channel(cluster.address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield channel


@pytest.fixture
def call(cluster, channel):
    """Calls a method as any program would that knows only kv.proto and the token."""

    def call(method, request, response, token=cluster.token):
        shape = channel.unary_stream if method == "Scan" else channel.unary_unary
        stub = shape(
            f"/yfs.kv.v1.Kv/{method}", type(request).SerializeToString, response.FromString
        )
        return stub(request, metadata=[("authorization", f"Bearer {token}")] if token else [])

    return call


def test_get_exits_1_only_on_a_miss(sh):
    sh("yfs kv create t; yfs kv put t ann 42; yfs kv put $HERE/t empty ''; touch file")
    assert sh("yfs kv get t ann; yfs kv get t empty") == "42\n\n"
    assert sh.run("yfs kv delete t ann; yfs kv get t ann") == (1, "", "")
    assert "does not exist" in sh.refused("yfs kv get nothing ann")
    assert "not a dynamic table" in sh.refused("yfs kv get file ann")
    assert "already exists" in sh.refused("yfs kv create t")
    assert "-1" in sh.refused("yfs kv scan t --limit -1")


def test_scan_prints_the_tables_text_in_byte_order(sh, table):
    table.write({"b": "2", "ab": "x\ty\n", "a": "1", "B": "0"})
    sh(r"yfs kv put t $'\xff' -- -5")
    text = "B\t0\na\t1\nab\tx\\ty\\n\nb\t2\n\udcff\t-5\n"
    assert sh("yfs kv scan t") == sh("cat t") == sh("yfs read t") == text
    assert sh("stat -c %s t") == "27\n"
    assert sh("yfs kv scan t --prefix a --limit 1; yfs kv scan t --start b --stop c") == (
        "a\t1\nb\t2\n"
    )


def test_five_large_values_scan_whole_with_and_without_a_limit(table):
    rows = [(b"p%d" % number, b"%d" % number * (1 << 20)) for number in range(5)]
    table.write([*rows, (b"q", b"outside")])
    assert list(table.scan("p")) == rows
    assert list(table.scan("p", limit=1)) == rows[:1]
    assert list(table.scan("p", limit=0)) == []


def test_long_keys_stay_in_order(table):
    keys = {
        b"k" * length + tail
        for length in (0, 1, 480, 486, 487, 495, 496, 511, 512, 1000, 16_382)
        for tail in (b"", b"\0", b"\0\0", b"a", b"\xff", b"\xff\xff")
    }
    table.write((key, key[-3:]) for key in random.Random(1).sample(sorted(keys), len(keys)))
    assert list(table.scan()) == [(key, key[-3:]) for key in sorted(keys)]
    prefix = b"k" * 511
    assert [key for key, _ in table.scan(prefix)] == sorted(k for k in keys if k.startswith(prefix))


def test_a_write_past_a_limit_changes_nothing(table):
    table.put(b"k" * (16 << 10), b"v" * (16 << 20))
    with pytest.raises(TooLarge, match="16384"):
        table.write([("innocent", "v"), (b"k" * ((16 << 10) + 1), "v")])
    with pytest.raises(TooLarge, match="16777216"):
        table.write([("innocent", "v"), ("k", b"v" * ((16 << 20) + 1))])
    assert [(len(key), len(value)) for key, value in table.scan()] == [(16_384, 16_777_216)]


def test_threads_that_share_a_client_get_their_own_answers(table):
    def work(thread):
        for number in range(100):
            table.put(f"{thread}", f"{thread}:{number}")
            assert table.get(f"{thread}") == f"{thread}:{number}".encode()
            if thread == 0:
                with pytest.raises(TooLarge):
                    table.put("k" * 20_000, "")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert table.describe().row_count == 8


def test_a_scan_and_a_reader_keep_their_snapshots(table, here):
    table.write((f"{number:03}", "o" * 100_000) for number in range(100))
    rows = table.scan()
    next(rows)
    with (here / "t").open() as reader:
        table.write({"099": "new"}, deletes=["050"])
        assert [len(value) for _, value in rows] == [100_000] * 99
        assert [len(line) for line in reader] == [100_005] * 100


def test_rows_follow_a_rename_and_a_new_table_starts_empty(sh, table):
    table.put("k", "v")
    assert sh("mv t u; yfs kv get u k") == "v\n"
    with pytest.raises(NotFound):
        table.get("k")
    sh("rm u; yfs kv create t")
    assert table.get("k") is None


def test_a_plain_grpc_client_reads_and_writes(call, table, here):
    name = f"//{here.name}/t"
    first = pb.PutRequest(table=name, key=b"k", value=b"1", id={"client": b"c", "sequence": 1})
    call("Put", first, pb.WriteResponse)
    table.put("k", "2")
    call("Put", first, pb.WriteResponse)  # Resent, so it must not undo the later write.
    assert call("Get", pb.GetRequest(table=name, key=b"k"), pb.GetResponse).value == b"2"
    call("Write", pb.WriteRequest(table=name, keys=[b"a"], values=[b""]), pb.WriteResponse)
    call("Delete", pb.DeleteRequest(table=name, key=b"k"), pb.WriteResponse)
    assert not call("Get", pb.GetRequest(table=name, key=b"k"), pb.GetResponse).HasField("value")
    pages = call("Scan", pb.ScanRequest(table=name), pb.ScanResponse)
    assert [key for page in pages for key in page.keys] == [b"a"]


def test_a_plain_grpc_client_gets_the_documented_codes(call, table, here):
    def code(table=f"//{here.name}/t", values=(b"v",), **token):
        request = pb.WriteRequest(table=table, keys=[b"k"], values=values)
        with pytest.raises(grpc.RpcError) as failure:
            call("Write", request, pb.WriteResponse, **token)
        return failure.value.code()

    assert code(token="wrong") == code(token=None) == grpc.StatusCode.UNAUTHENTICATED
    assert code(f"//{here.name}/nothing") == grpc.StatusCode.NOT_FOUND
    assert code(f"//{here.name}") == code("") == grpc.StatusCode.INVALID_ARGUMENT
    assert code(values=[]) == grpc.StatusCode.INVALID_ARGUMENT
    assert table.get("k") is None


def test_appending_in_the_mount_upserts_and_replacing_is_refused(sh, table):
    sh(r"printf 'b\t1\na\t1\n' > t; printf 'b\t2\n' >> t")
    assert list(table.scan()) == [(b"a", b"1"), (b"b", b"2")]
    assert "Operation not permitted" in sh.fails(r"printf 'c\t3\n' > t")
    assert "Invalid argument" in sh.fails("echo no-value >> t")
    assert sh("cat .tables/t.csv") == "key,value\na,1\nb,2\n"


def test_the_mount_shows_a_put_at_once(table, here):
    for number in range(1, 20):
        table.put("k", "v" * number)
        assert (here / "t").stat().st_size == number + 3
        assert (here / "t").read_text() == f"k\t{'v' * number}\n"


def test_row_writes_in_a_transaction_are_refused_since_it_could_not_undo_them(sh, table):
    sh("mkdir .txn/x")
    assert "Operation not permitted" in sh.fails(r"printf 'k\tv\n' >> .txn/x/t")
    assert "transaction" in sh.refused("yfs kv put .txn/x/t k v")
    assert sh("rmdir .txn/x; cat t") == ""


def test_a_dynamic_table_feeds_jobs_and_is_replaced_only_with_overwrite(sh, table):
    table.write((f"{number:04}", "v") for number in range(5000))
    sh("yfs map cat --src t --dst copy --jobs 3; cmp copy t")
    assert "--overwrite" in sh.refused("yfs map 'head -1' --src copy --dst t")
    assert sh("wc -l < t; yfs map 'head -1' --src copy --dst t --overwrite; cat t") == (
        "5000\n0000\tv\n"
    )
