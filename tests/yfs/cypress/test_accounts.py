"""Accounts: what is charged to them, when it is given back, and what their limits refuse."""

import pytest

from yfs.errors import InvalidRequest, LockConflict, NotEmpty, NotFound, QuotaExceeded


@pytest.fixture
def root(local):
    """//a and //b are charged to `a` and `b`, which share `team`'s 1,000 bytes and 10 nodes."""
    root = local.connect()
    root.admin.set_account("team", disk_limit_bytes=1000, node_limit=10)
    for name in "ab":
        root.admin.set_account(name, parent="team", disk_limit_bytes=600, node_limit=6)
        root.create("directory", f"//{name}")
        root.set(f"//{name}/@account", name)
    return root


def usage(client, name):
    return next(tuple(each.usage) for each in client.admin.accounts() if each.name == name)


def test_a_limit_can_be_reached_exactly_and_not_passed(root):
    root.write_file("//a/f", b"x" * 600)
    with pytest.raises(QuotaExceeded, match="'a' would pass its limit of 600 bytes"):
        root.write_file("//a/f", b"y", append=True)
    for name in "1234":
        root.create("file", f"//a/{name}")
    with pytest.raises(QuotaExceeded, match="6 nodes"):
        root.create("directory", "//a/5")
    assert usage(root, "a") == (600, 6)


def test_usage_counts_against_every_ancestor(root):
    root.write_file("//a/f", b"x" * 600)
    with pytest.raises(QuotaExceeded, match="'team'"):
        root.write_file("//b/f", b"x" * 401)
    assert [usage(root, name) for name in ("b", "team")] == [(0, 1), (600, 3)]


def test_a_full_account_can_overwrite_and_removal_frees_it_at_once(root):
    for byte in b"x", b"y":
        root.write_file("//a/f", byte * 600)
    root.remove("//a/f")
    root.write_file("//a/g", b"z" * 600)
    with pytest.raises(QuotaExceeded):
        root.undelete("//a/f")


def test_an_account_over_its_limit_can_shrink_and_rename(root):
    root.write_file("//a/f", b"x" * 600)
    root.admin.set_account("a", disk_limit_bytes=10, node_limit=1)
    root.write_file("//a/f", b"x" * 300)
    root.move("//a/f", "//a/g")
    assert usage(root, "a") == (300, 2)


def test_uncommitted_data_counts_through_a_restart_and_a_timeout_refunds_it(local, root):
    with local.connect().transaction() as outer:
        with outer.transaction() as inner:
            inner.write_file("//a/f", b"x" * 400)
        local.restart()
        with pytest.raises(QuotaExceeded):
            root.write_file("//a/g", b"x" * 201)
    assert usage(root, "a") == (400, 2)
    forgotten = type(root)(root.cypress.within(root.cypress.begin(timeout_s=5).id))
    forgotten.write_file("//a/g", b"x" * 200)
    assert usage(root, "a") == (600, 3)
    local.pass_time(20)
    assert usage(root, "a") == (400, 2)


def test_what_a_transaction_frees_is_free_to_others_only_at_its_commit(root):
    root.write_file("//a/f", b"x" * 600)
    with root.transaction() as inside:
        inside.remove("//a/f")
        with pytest.raises(QuotaExceeded):
            root.write_file("//a/g", b"x")
        inside.write_file("//a/h", b"x" * 500)
    assert usage(root, "a") == (500, 2)


def test_a_nested_transaction_can_use_the_room_that_its_parent_freed(root):
    root.write_file("//a/f", b"x" * 600)
    root.write_file("//b/f", b"y" * 100)
    with root.transaction() as outer:
        outer.remove("//a/f")
        with outer.transaction() as inner:
            inner.write_file("//a/g", b"x" * 100)
    assert usage(root, "a") == (100, 2)


@pytest.mark.parametrize(
    "action",
    [
        lambda root: root.copy("//a/f", "//a/g"),
        lambda root: root.copy("//a/f", "//a/g", preserve=True),
        lambda root: root.concatenate(["//a/f", "//a/f"], "//b/g"),
        lambda root: root.take_snapshot("//a", "s"),
        lambda root: root.set("//a/g", "x" * 300),
    ],
    ids=["copy", "preserve", "concatenate", "snapshot", "document"],
)
def test_every_way_of_adding_bytes_is_held_to_the_limit(root, action):
    root.write_file("//a/f", b"x" * 400)
    with pytest.raises(QuotaExceeded):
        action(root)
    assert usage(root, "team") == (400, 3)


def test_removing_a_directory_refunds_its_snapshots_too(local, root):
    root.write_file("//a/d/f", b"x" * 200, recursive=True)
    root.take_snapshot("//a/d", "s")
    root.remove("//a/d", recursive=True)
    local.pass_time(60)
    assert usage(root, "a") == (0, 1)


def test_changing_a_nodes_account_moves_its_charge(root):
    root.write_file("//a/f", b"x" * 400)
    root.set("//a/f/@account", "b")
    assert [usage(root, name) for name in ("a", "b", "team")] == [(0, 1), (400, 2), (400, 3)]
    with pytest.raises(NotFound):
        root.set("//a/f/@account", "nobody")


def test_an_account_keeps_its_parent_and_goes_only_when_empty(root):
    with pytest.raises(InvalidRequest):
        root.admin.set_account("a", parent="b")
    for name in "a", "team", "root":
        with pytest.raises(NotEmpty):
            root.admin.remove_account(name)
    root.remove("//a")
    root.admin.remove_account("a")
    assert [each.name for each in root.admin.accounts()] == ["b", "root", "team"]


def test_a_node_cannot_change_account_while_a_transaction_changes_its_charge(local):
    client = local.connect()
    client.admin.set_account("other")
    client.create("directory", "//moving")
    with client.transaction() as inside:
        inside.set("//moving/@note", "charged")
        with pytest.raises(LockConflict):
            client.set("//moving/@account", "other")
