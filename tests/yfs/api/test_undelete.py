"""What `undelete` brings back, and for how long."""

from datetime import UTC, datetime

import pytest
from support.local import listing

from yfs.errors import AlreadyExists, NotFound, SnapshotExpired

TREE = {"a": b"1", "sub": {"b": b"2"}}


@pytest.fixture
def client(local):
    client = local.connect()
    client.write_file("//d/a", b"1", recursive=True)
    client.write_file("//d/sub/b", b"2", recursive=True)
    local.pass_time(60)
    return client


def now(local):
    moment = datetime.fromtimestamp(local.now_us / 10**6 + 1, UTC)
    local.pass_time(2)
    return moment


def test_a_tree_comes_back_after_a_restart_without_what_went_long_before(local, client):
    client.write_file("//d/stale", b"x")
    client.remove("//d/stale")
    client.set("//d/a/@colour", "red")
    local.pass_time(600)
    client.remove("//d", recursive=True)
    local.restart()
    local.pass_time(23 * 3600, steps=30)
    assert client.undelete("//d") == 4
    assert (listing(client, "//d"), client.get("//d/a/@colour")) == (TREE, "red")


def test_undeleting_an_overwrite_can_itself_be_undone(client):
    client.write_file("//d/a", b"new")
    for expected in b"1", b"new":
        client.undelete("//d/a")
        assert client.read_file("//d/a") == expected


def test_a_file_that_was_moved_in_comes_back_with_its_directory(client):
    client.move("//d/sub", "//d/renamed")
    client.move("//d/a", "//d/renamed/a")
    client.remove("//d", recursive=True)
    client.undelete("//d")
    assert listing(client, "//d") == {"renamed": {"a": b"1", "b": b"2"}}


@pytest.mark.parametrize("command", ["copy", "move"])
def test_a_directory_that_was_replaced_comes_back_elsewhere(client, command):
    client.write_file("//other/a", b"other", recursive=True)
    getattr(client, command)("//other", "//d", force=True)
    client.undelete("//d", to="//old")
    assert listing(client, "//old") == TREE


def test_what_a_transaction_renamed_and_then_removed_comes_back(client):
    with client.transaction() as inside:
        inside.move("//d/a", "//d/trash")
        inside.remove("//d/trash")
    client.undelete("//d/a")
    assert listing(client, "//d") == TREE


@pytest.mark.parametrize("is_folded", [False, True])
def test_a_large_transactional_removal_comes_back(local, client, is_folded):
    for number in range(400):
        client.write_file(f"//d/sub/{number}", b"%d" % number)
    before = listing(client, "//d")
    client.remove("//d", recursive=True)
    if is_folded:
        local.pass_time(60)
    assert client.undelete("//d") == 404
    assert listing(client, "//d") == before


@pytest.mark.parametrize("is_folded", [False, True])
def test_a_large_transactional_overwrite_comes_back(local, client, is_folded):
    for number in range(300):
        client.write_file(f"//d/{number}", b"old")
    with client.transaction() as inside:
        for number in range(300):
            inside.write_file(f"//d/{number}", b"newer")
    if is_folded:
        local.pass_time(60)
    for path in "//d/0", "//d/299":
        client.undelete(path)
        assert client.read_file(path) == b"old"


def test_a_time_just_after_a_large_commit_sees_all_of_it(local, client):
    for number in range(400):
        client.write_file(f"//d/sub/{number}", b"old")
    client.copy("//d", "//e")
    then = datetime.fromtimestamp((local.now_us + 10) / 10**6, UTC)
    local.pass_time(60)
    client.remove("//e", recursive=True)
    assert client.undelete("//e", at=then) == 404


def test_a_time_restores_what_changed_and_keeps_what_was_added(local, client):
    then = now(local)
    client.write_file("//d/a", b"9")
    client.remove("//d/sub", recursive=True)
    client.write_file("//d/added", b"3")
    client.undelete("//d", at=then, to="//copy")
    client.undelete("//d", at=then)
    assert listing(client) == {"copy": TREE, "d": {**TREE, "added": b"3"}}
    with pytest.raises(NotFound):
        client.undelete("//d/added", at=then)
    with pytest.raises(AlreadyExists):
        client.undelete("//d", at=then, to="//copy")


def test_history_ends_at_the_window(local, client):
    client.set("//@undelete_window_seconds", 600)
    then = now(local)
    client.remove("//d/a")
    local.pass_time(500)
    client.remove("//d/sub/b")
    local.pass_time(500)
    client.undelete("//d/sub/b")
    with pytest.raises(NotFound):
        client.undelete("//d/a")
    with pytest.raises(SnapshotExpired):
        client.undelete("//d/a", at=then)
