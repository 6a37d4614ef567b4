"""YT's lock table, and how long a transaction keeps its locks."""

from contextlib import nullcontext

import pytest

from yfs.api import coordination
from yfs.api.client import Client
from yfs.cypress import locks
from yfs.errors import InvalidRequest, LockConflict, NoSuchTransaction, NotFound, YfsError
from yfs.master import protocol as p

KINDS = {
    "snapshot": {"mode": "snapshot"},
    "shared": {"mode": "shared"},
    "child-a": {"mode": "shared", "child_key": "a"},
    "child-b": {"mode": "shared", "child_key": "b"},
    "attribute-a": {"mode": "shared", "attribute_key": "a"},
    "exclusive": {"mode": "exclusive"},
}
BLOCKED_BY = {
    "snapshot": [],
    "shared": ["exclusive"],
    "child-a": ["child-a", "exclusive"],
    "child-b": ["child-b", "exclusive"],
    "attribute-a": ["attribute-a", "exclusive"],
    "exclusive": ["shared", "child-a", "child-b", "attribute-a", "exclusive"],
}


@pytest.fixture
def client(local):
    client = local.connect()
    client.write_file("//d/f", b"old", recursive=True)
    return client


def begin(client, **fields):
    """Nobody pings it."""
    return Client(client.cypress.within(client.cypress.begin(**fields).id))


def end(inside, commit=True):
    inside.cypress.within(0).ask(p.End(inside.cypress.scope.transaction, commit=commit))


def is_granted(inside, claim=locks.EXCLUSIVE):
    """Queue for the lock on //d, or ask about a place in its queue."""
    return bool(inside.cypress.ask(p.Acquire(int(inside.get("//d/@id"), 16), claim, wait=True)))


@pytest.mark.parametrize("wanted", KINDS)
def test_locks_of_strangers_conflict_as_in_yt(client, wanted):
    for held in KINDS:
        with client.transaction() as first, client.transaction() as second:
            first.lock("//d", **KINDS[held])
            with pytest.raises(LockConflict) if held in BLOCKED_BY[wanted] else nullcontext():
                second.lock("//d", **KINDS[wanted])


@pytest.mark.parametrize("wanted", KINDS)
def test_an_ancestors_lock_never_conflicts(client, wanted):
    (top := begin(client)).lock("//d")
    begin(begin(top)).lock("//d", **KINDS[wanted])


def test_keys_guard_one_child_and_one_attribute(client):
    holder = begin(client)
    holder.lock("//d", "shared", child_key="a")
    holder.lock("//d", "shared", attribute_key="b")
    client.create("file", "//d/b")
    client.set("//d/@a", 1)
    for change in (
        lambda: client.create("file", "//d/a"),
        lambda: client.move("//d/f", "//d/a"),
        lambda: client.set("//d/@b", 1),
        lambda: client.remove("//d", recursive=True),
    ):
        with pytest.raises(LockConflict):
            change()
    assert client.list("//d") == ["b", "f"]


def test_appends_in_two_transactions_take_turns(client):
    first, second = begin(client), begin(client)
    first.write_file("//d/f", b"1", append=True)
    with pytest.raises(LockConflict):
        second.write_file("//d/f", b"2", append=True)
    end(first)
    second.write_file("//d/f", b"2", append=True)
    end(second)
    assert client.read_file("//d/f") == b"old12"


def test_nested_commit_hands_locks_over_and_abort_frees_them(client):
    parent = begin(client)
    kept, dropped = begin(parent), begin(parent)
    kept.lock("//d/f")
    dropped.lock("//d")
    for blocked in parent, dropped:
        with pytest.raises(LockConflict):
            blocked.lock("//d/f")
    end(kept)
    end(dropped, commit=False)
    assert client.get("//d/@locks") == []
    assert client.get("//d/f/@locks") == [
        {"transaction_id": parent.transaction_id, "mode": "exclusive", "state": "acquired"}
    ]


def test_committing_a_parent_aborts_its_open_children(client):
    child = begin(parent := begin(client))
    child.write_file("//d/f", b"new")
    end(parent)
    assert client.read_file("//d/f") == b"old"
    for ended in child, parent:
        with pytest.raises(NoSuchTransaction):
            end(ended)


def test_waiters_are_served_in_order_across_a_restart(local, client):
    holder, first, second = (begin(client) for _ in range(3))
    assert [is_granted(each) for each in (holder, first, second)] == [True, False, False]
    local.restart()
    end(holder)
    assert [is_granted(second), is_granted(first)] == [False, True]
    end(first)
    assert is_granted(second)


def test_readers_do_not_starve_a_waiting_writer(client):
    reader, writer, late = (begin(client) for _ in range(3))
    assert is_granted(reader, locks.SHARED)
    assert not is_granted(writer)
    assert not is_granted(late, locks.SHARED)
    end(writer, commit=False)
    assert is_granted(late, locks.SHARED)


def test_a_holder_is_not_queued_behind_those_who_wait_for_it(client):
    holder, waiter = begin(client), begin(client)
    assert [is_granted(holder), is_granted(waiter)] == [True, False]
    assert is_granted(holder)
    assert is_granted(begin(holder))


def test_nested_commit_hands_over_a_place_in_the_queue(client):
    holder, parent, late = (begin(client) for _ in range(3))
    child = begin(parent)
    assert [is_granted(each) for each in (holder, child, late)] == [True, False, False]
    end(child)
    end(holder)
    assert [is_granted(late), is_granted(parent)] == [False, True]


def test_a_waiter_that_gives_up_leaves_the_queue(client, monkeypatch):
    monkeypatch.setattr(coordination, "_POLL_S", 0.001)
    begin(client).lock("//d")
    with pytest.raises(LockConflict):
        begin(client).lock("//d", wait_s=0.05)
    assert [lock["state"] for lock in client.get("//d/@locks")] == ["acquired"]


def test_unlock_frees_only_an_unchanged_node(client):
    holder = begin(client)
    holder.lock("//d/f")
    holder.unlock("//d/f")
    client.write_file("//d/f", b"free")
    with holder.transaction() as child:
        child.write_file("//d/f", b"mine")
    with pytest.raises(InvalidRequest):
        holder.unlock("//d/f")
    with pytest.raises(LockConflict):
        client.write_file("//d/f", b"theirs")


def test_unlock_keeps_the_lock_that_guards_a_change_below(client):
    holder = begin(client)
    holder.create("file", "//d/new")
    with pytest.raises(InvalidRequest):
        holder.unlock("//d")


def test_a_snapshot_lock_pins_the_node_and_not_its_path(local, client):
    client.set("//@undelete_window_seconds", 0)
    client.write_file("//d/f", b"x" * 100_000)
    with client.transaction() as reader:
        by_id = reader.lock("//d/f", "snapshot")
        client.write_file("//d/f", b"new")
        assert reader.get("//d/f/@size") == 100_000
        client.remove("//d/f")
        local.restart()
        local.pass_time(100, steps=10)
        assert reader.read_file(by_id) == b"x" * 100_000
        with pytest.raises(NotFound):
            reader.read_file("//d/f")


def test_a_snapshot_lock_forbids_writing_until_it_is_dropped(client):
    reader = begin(client)
    reader.lock("//d/f", "snapshot")
    for inside in reader, begin(reader):
        with pytest.raises(YfsError, match="snapshot"):
            inside.write_file("//d/f", b"new")
        with pytest.raises(YfsError, match="snapshot"):
            inside.lock("//d/f", "shared")
    reader.unlock("//d/f")
    reader.write_file("//d/f", b"new")


def test_a_lock_needs_a_transaction(client):
    for mode in "exclusive", "shared", "snapshot":
        with pytest.raises(InvalidRequest):
            client.lock("//d", mode)


def test_a_timeout_runs_from_the_last_ping_and_survives_a_restart(local, client):
    holder = begin(client, timeout_s=30)
    holder.write_file("//d/f", b"new")
    local.restart()
    for _ in range(3):
        local.pass_time(20)
        client.cypress.ask(p.PingTransaction(holder.cypress.scope.transaction))
    assert holder.read_file("//d/f") == b"new"
    local.pass_time(40)
    with pytest.raises(NoSuchTransaction):
        end(holder)
    assert (client.read_file("//d/f"), client.get("//d/f/@locks")) == (b"old", [])
