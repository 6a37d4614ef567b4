"""Expiry and compaction."""

from types import SimpleNamespace

import pytest

from yfs.client import janitor
from yfs.client.files import Upload
from yfs.cypress import mutations as m
from yfs.cypress.extents import inline

LOG = b"".join(b"%04d" % number * 500 for number in range(300))


@pytest.fixture
def client(local):
    client = local.connect()
    client.write_file("//d/f", b"", recursive=True)
    return client


@pytest.fixture
def wait(local, monkeypatch):
    """Let time pass, with the janitor at work."""
    monkeypatch.setattr(janitor, "time", SimpleNamespace(time_ns=lambda: local.now_us * 1000))
    chores = [janitor.Chore(local.connect().cypress, is_expiry=each) for each in (True, False)]

    def wait(seconds):
        for _ in range(4):
            local.pass_time(seconds / 4, steps=1)
            for chore in chores:
                chore.step()

    return wait


@pytest.fixture
def fragmented(client):
    for start in range(0, len(LOG), 2000):
        client.write_file("//d/f", LOG[start : start + 2000], append=True)
    return int(client.get("//d/f/@id"), 16)


def extent_count(client):
    cypress, where = client.locate("//d/f")
    return len(list(cypress.extents(cypress.node_at(where))))


def test_a_subtree_goes_at_its_time_and_a_copy_stays(local, client, wait):
    client.set("//d/@expiration_time", local.now_us // 1000 + 60_000)
    client.copy("//d", "//copy")
    local.restart()
    wait(50)
    assert client.list("//") == ["copy", "d"]
    wait(20)
    assert client.list("//") == ["copy"]


def test_what_expired_can_be_undeleted_and_stays(client, wait):
    client.set("//d/@expiration_time", "2020-01-01T00:00:00Z")
    wait(4)
    assert client.undelete("//d") == 2
    wait(4)
    assert client.list("//") == ["d"]


def test_reading_renews_an_idle_timeout(client, wait):
    client.set("//d/f/@expiration_timeout", 60_000)
    for _ in range(3):
        wait(40)
        client.read_file("//d/f")
    wait(100)
    assert client.list("//d") == []


def test_only_a_committed_expiry_counts_and_it_can_be_removed(client, wait):
    with client.transaction() as inside:
        inside.set("//d/@expiration_time", 1)
        wait(20)
    client.remove("//d/@expiration_time")
    wait(20)
    assert client.list("//") == ["d"]


@pytest.mark.parametrize(
    ("path", "mode", "left"),
    [("//d", "shared", ["d"]), ("//d/f", "exclusive", ["d"]), ("//d", "snapshot", [])],
)
def test_any_lock_but_a_snapshot_delays_expiry(client, wait, path, mode, left):
    client.set("//d/@expiration_time", 1)
    with client.transaction() as inside:
        inside.lock(path, mode)
        wait(20)
        assert client.list("//") == left
    wait(4)
    assert client.list("//") == []


def test_nothing_in_a_snapshot_expires(client, wait):
    client.set("//d/f/@expiration_time", 1)
    client.take_snapshot("//d", "s")
    wait(4)
    assert (client.list("//d"), client.list("//d/.snap/s")) == ([], ["f"])


def test_compaction_changes_nothing_that_shows(client, wait, fragmented):
    before = client.get("//d/f/@")
    assert extent_count(client) == 300
    wait(20)
    assert extent_count(client) == 1
    assert (client.read_file("//d/f"), client.get("//d/f/@")) == (LOG, before)


def test_a_watcher_does_not_hear_of_compaction(client, wait, fragmented):
    events = client.watch("//d", timeout_s=0)
    wait(20)
    assert (extent_count(client), list(events)) == (1, [])


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda node: m.Write(node, [inline(4, b"new")]), LOG[:4] + b"new" + LOG[7:]),
        (lambda node: m.Write(node, [inline(0, b"new")], append=True), LOG + b"new"),
        (lambda node: m.Truncate(node, 5), b"00000"),
    ],
    ids=["overwrite", "append", "truncate"],
)
def test_a_write_during_compaction_is_kept(client, wait, fragmented, monkeypatch, change, expected):
    attach, races = Upload.attach, [change(fragmented)]

    def attach_late(upload, *mutations):
        if races:
            client.cypress.change(races.pop())
        attach(upload, *mutations)

    monkeypatch.setattr(Upload, "attach", attach_late)
    wait(20)
    assert (races, client.read_file("//d/f")) == ([], expected)


def test_compaction_waits_for_a_transaction_that_has_written(client, wait, fragmented):
    with client.transaction() as inside:
        inside.cypress.change(m.Write(fragmented, [inline(0, b"new")]))
        wait(20)
    wait(20)
    assert (client.read_file("//d/f"), extent_count(client)) == (b"new" + LOG[3:], 1)
