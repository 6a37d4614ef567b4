"""Writes that land only while a transaction is open, or a node is at a revision."""

import pytest

from yfs.errors import LockConflict, NoSuchTransaction, PrerequisiteFailed

WRITES = {
    "write": lambda client: client.write_file("//d/f", b"x" * 100_000),
    "create": lambda client: client.create("directory", "//d/new"),
    "set": lambda client: client.set("//d/f/@a", 1),
    "set-part": lambda client: client.set("//doc/a", 1),
    "remove": lambda client: client.remove("//d", recursive=True),
    "copy": lambda client: client.copy("//d", "//e"),
    "move": lambda client: client.move("//d/f", "//d/g"),
    "concatenate": lambda client: client.concatenate(["//d/f"] * 2, "//d/f"),
    "undelete": lambda client: client.undelete("//d/f"),
    "snapshot": lambda client: client.take_snapshot("//d", "s"),
}


@pytest.fixture
def client(local):
    client = local.connect()
    client.write_file("//d/f", b"older", recursive=True)
    client.write_file("//d/f", b"old")
    client.set("//doc", {})
    client.set("//guard", 0)
    return client


def at_this_revision(client, path):
    return client.requiring(revisions={path: client.get(f"{path}/@revision")})


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("condition", ["transaction", "revision"])
def test_every_write_honours_its_prerequisites(client, write, condition):
    with client.transaction() as other:
        fenced = client.requiring(transactions=[other.transaction_id])
    if condition == "revision":
        fenced = at_this_revision(client, "//guard")
        client.set("//guard", 1)
    with pytest.raises((PrerequisiteFailed, NoSuchTransaction)):
        WRITES[write](fenced)
    assert (client.list("//d"), client.read_file("//d/f")) == (["f"], b"old")
    WRITES[write](at_this_revision(client, "//guard"))


def test_compare_and_swap_lets_one_of_two_through(client):
    first, second = at_this_revision(client, "//guard"), at_this_revision(client, "//guard")
    first.set("//guard", 1)
    with pytest.raises(PrerequisiteFailed):
        second.set("//guard", 2)
    assert client.get("//guard") == 1


def test_a_revision_is_checked_again_at_commit(client):
    with pytest.raises(PrerequisiteFailed):  # noqa: PT012, SIM117
        with at_this_revision(client, "//guard").transaction() as inside:
            inside.write_file("//d/f", b"new")
            client.set("//guard", 1)
    assert client.read_file("//d/f") == b"old"


def test_a_transaction_dies_with_its_prerequisite(client):
    guard = client.transaction()
    fenced = client.requiring(transactions=[guard.__enter__().transaction_id])
    with pytest.raises((PrerequisiteFailed, NoSuchTransaction)):  # noqa: PT012, SIM117
        with fenced.transaction() as inside:
            inside.write_file("//d/f", b"new")
            guard.__exit__(None, None, None)
            assert client.get("//d/f/@locks") == []
    assert client.read_file("//d/f") == b"old"


def test_a_revision_rises_with_a_direct_child_only(client):
    root, directory = client.get("//@revision"), client.get("//d/@revision")
    with client.transaction() as inside:
        inside.create("file", "//d/g")
        assert client.get("//d/@revision") == directory
    assert client.get("//d/@revision") > directory
    assert client.get("//@revision") == root


def test_a_node_made_again_does_not_meet_the_old_ones_revision(client):
    fenced = at_this_revision(client, "//guard")
    client.remove("//guard")
    client.set("//guard", 0)
    with pytest.raises(PrerequisiteFailed):
        fenced.set("//guard", 1)


def test_a_leased_node_cannot_be_taken_away(client):
    with client.lease("//d/leader"):
        for change in (
            lambda: client.remove("//d/leader"),
            lambda: client.move("//d/leader", "//d/other"),
            lambda: client.move("//d/f", "//d/leader", force=True),
        ):
            with pytest.raises(LockConflict):
                change()


def test_renaming_the_directory_of_a_lock_does_not_make_two_leaders(client):
    with client.lease("//d/leader"), pytest.raises(LockConflict):  # noqa: PT012
        client.move("//d", "//e")
        with client.lease("//d/leader", wait_s=0):
            pass


def test_tokens_rise_across_a_restart_and_a_new_lock_file(local, client):
    tokens = []
    for disturb in local.restart, lambda: client.remove("//leader"), local.restart:
        with client.lease("//leader") as lease:
            tokens.append(lease.token)
        disturb()
    assert tokens[0] < tokens[1] < tokens[2]
