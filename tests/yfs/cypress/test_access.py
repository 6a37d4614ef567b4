"""Users, groups and access control lists, as the master enforces them."""

from datetime import UTC, datetime

import pytest

from yfs.cypress import mutations as m
from yfs.errors import (
    AlreadyExists,
    InvalidRequest,
    NotFound,
    PermissionDenied,
    SessionExpired,
    SnapshotExpired,
)
from yfs.ids import parse_id
from yfs.master import protocol as p

ALL = "read write remove administer"
LARGE = bytes(range(256)) * 4096


def ace(action, subject, permissions, mode="object_and_descendants"):
    entry = {"action": action, "subjects": [subject], "permissions": permissions.split()}
    return entry | {"inheritance_mode": mode}


def may(action, *arguments):
    try:
        action(*arguments)
    except PermissionDenied:
        return False
    return True


@pytest.fixture
def root(local):
    """Ann may do anything in //ann, and nothing in //d."""
    root = local.connect()
    for user in "ann", "bob":
        root.admin.add_user(user)
    root.create("directory", "//ann")
    root.set("//ann/@acl", [ace("allow", "ann", ALL)])
    root.write_file("//d/f", LARGE, recursive=True)
    root.write_file("//d/sub/g", b"deep", recursive=True)
    root.set("//d/f/@note", "private")
    return root


@pytest.fixture
def ann(local, root):
    return local.connect("ann")


@pytest.mark.parametrize(
    ("mode", "readable"),
    [
        ("object_and_descendants", [True, True, True]),
        ("object_only", [True, False, False]),
        ("descendants_only", [False, True, True]),
        ("immediate_descendants_only", [False, True, False]),
    ],
)
def test_an_entry_reaches_as_far_as_its_mode_says(root, ann, mode, readable):
    root.set("//d/@acl", [ace("allow", "ann", "read", mode)])
    assert [may(ann.get, f"{path}/@") for path in ("//d", "//d/sub", "//d/sub/g")] == readable


@pytest.mark.parametrize(("denied", "allowed"), [("//d", "//d/f"), ("//d/f", "//d")])
def test_a_deny_wins_wherever_it_stands_but_never_binds_root(root, ann, denied, allowed):
    root.set(f"{allowed}/@acl", [ace("allow", "ann", "read")])
    root.set(f"{denied}/@acl", [ace("deny", "everyone", "read")])
    assert [may(each.read_file, "//d/f") for each in (ann, root)] == [False, True]


def test_inherit_acl_cuts_off_allows_and_denies_alike(root, ann):
    root.set("//d/@acl", [ace("allow", "ann", "read"), ace("deny", "ann", "write")])
    root.set("//d/sub/@acl", [ace("allow", "ann", "write")])
    root.set("//d/sub/@inherit_acl", False)
    ann.write_file("//d/sub/new", b"x")
    assert not may(ann.read_file, "//d/sub/g")


def test_owner_means_the_owner_of_the_node_in_question(local, root, ann):
    drop_box = [ace("allow", "everyone", "write", "object_only"), ace("allow", "owner", ALL)]
    root.set("//d/@acl", drop_box)
    bob = local.connect("bob")
    ann.write_file("//d/mine", b"x")
    assert ann.get("//d/mine/@owner") == "ann"
    assert [may(bob.read_file, "//d/mine"), may(bob.remove, "//d/mine")] == [False, False]
    ann.set("//d/mine/@owner", "bob")
    assert [may(each.read_file, "//d/mine") for each in (ann, bob)] == [False, True]


@pytest.mark.parametrize(
    ("permissions", "outcomes"),
    [
        ("read", [True, False, False, False]),
        ("write", [False, True, False, False]),
        ("read administer", [True, False, True, False]),
        ("write remove", [False, True, False, True]),
    ],
)
def test_each_permission_gives_only_its_own_power(root, ann, permissions, outcomes):
    root.set("//d/@acl", [ace("allow", "ann", permissions)])
    assert [
        may(ann.read_file, "//d/f"),
        may(ann.write_file, "//d/f", b"x"),
        may(ann.set, "//d/f/@acl", []),
        may(ann.remove, "//d/f"),
    ] == outcomes


def test_groups_nest_without_cycles_and_leaving_takes_effect_at_once(root, ann):
    for group, member in ("team", "ann"), ("staff", "team"):
        root.admin.add_group(group)
        root.admin.add_member(group, member)
    root.set("//d/@acl", [ace("allow", "staff", "read")])
    assert ann.read_file("//d/sub/g") == b"deep"
    for member in "staff", "team":
        with pytest.raises(InvalidRequest, match="already within"):
            root.admin.add_member("team", member)
    root.admin.remove_group("team")
    assert not may(ann.read_file, "//d/sub/g")


def test_a_removed_name_is_never_given_out_again(root):
    root.admin.remove_user("bob")
    for name in "bob", "root", "everyone", "owner":
        with pytest.raises(AlreadyExists):
            root.admin.add_group(name)


def test_an_acl_can_still_be_added_to_after_a_user_in_it_is_removed(root, ann):
    root.set("//d/@acl", [ace("allow", "bob", "read")])
    root.admin.remove_user("bob")
    root.set("//d/@acl/end", ace("allow", "ann", "read"))
    assert ann.read_file("//d/sub/g") == b"deep"


@pytest.mark.parametrize(
    ("entry", "error"),
    [
        (ace("deny", "anne", "read"), NotFound),
        (ace("deny", "ann", "reed"), InvalidRequest),
        (ace("refuse", "ann", "read"), InvalidRequest),
        (ace("deny", "ann", "read") | {"inheritance": "object_only"}, InvalidRequest),
    ],
)
def test_a_mistyped_entry_is_refused(root, entry, error):
    with pytest.raises(error):
        root.set("//d/@acl", [entry])
    assert root.get("//d/@acl") == []


REFUSED = {
    "list": lambda ann: ann.list("//d"),
    "attribute": lambda ann: ann.get("//d/f/@note"),
    "copy": lambda ann: ann.copy("//d", "//ann/x"),
    "move": lambda ann: ann.move("//d/sub", "//ann/x"),
    "concatenate": lambda ann: ann.concatenate(["//d/f"], "//ann/x"),
    "snapshot": lambda ann: ann.take_snapshot("//d", "s"),
    "create": lambda ann: ann.create("file", "//x"),
    "expire": lambda ann: ann.set("//d/@expiration_timeout", 1),
    "lease": lambda ann: ann.lease("//d", wait_s=0).__enter__(),
    "account": lambda ann: ann.set("//ann/@account", "root"),
    "add user": lambda ann: ann.admin.add_user("eve"),
    "add token": lambda ann: ann.admin.add_token("bob"),
    "list tokens": lambda ann: ann.admin.tokens(),
    "set quota": lambda ann: ann.admin.set_account("root"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_no_entry_allows_is_refused(root, ann, name):
    assert not may(REFUSED[name], ann)
    assert (root.list("//ann"), root.list("//d")) == ([], ["f", "sub"])


def test_a_link_lends_no_access_to_its_target(root, ann):
    root.link("//d/f", "//ann/link")
    assert [may(ann.read_file, "//ann/link"), may(ann.write_file, "//ann/link", b"")] == [False] * 2


def test_a_hard_link_cannot_bring_a_readable_file_under_a_looser_acl(root, ann):
    root.set("//d/@acl", [ace("allow", "ann", "read")])
    file, home = (parse_id(root.get(f"{path}/@id")) for path in ("//d/f", "//ann"))
    assert not may(ann.cypress.change, m.Link(file, home, b"x"))


def test_a_hard_linked_file_is_guarded_by_a_directory_that_still_holds_it(root, ann):
    file, home = (parse_id(root.get(f"{path}/@id")) for path in ("//d/f", "//ann"))
    root.cypress.change(m.Link(file, home, b"x"))
    root.remove("//ann/x")
    assert not may(ann.read_file, "//d/f")


def test_one_forbidden_file_fails_a_whole_copy_or_removal(root, ann):
    root.set("//d/@acl", [ace("allow", "ann", ALL)])
    root.set("//d/sub/g/@inherit_acl", False)
    assert not may(ann.copy, "//d", "//ann/x")
    assert not may(lambda: ann.remove("//d/sub", recursive=True))
    assert (root.list("//ann"), root.list("//d/sub")) == ([], ["g"])


def test_undelete_gives_back_only_what_the_user_could_read(root, ann):
    root.write_file("//ann/secret", b"x")
    root.set("//ann/secret/@acl", [ace("deny", "ann", "read")])
    ann.write_file("//ann/own", b"own")
    for path in "//d/f", "//ann/secret", "//ann/own":
        root.remove(path)
    assert not may(lambda: ann.undelete("//d/f", to="//ann/x"))
    assert not may(ann.undelete, "//ann/secret")
    ann.undelete("//ann/own")
    assert ann.read_file("//ann/own") == b"own"


@pytest.mark.parametrize("is_removed", [False, True])
def test_the_past_does_not_give_back_access_that_was_taken_away(local, root, ann, is_removed):
    root.set("//d/@acl", [ace("allow", "ann", "read")])
    local.pass_time(1)
    then = datetime.fromtimestamp(local.now_us / 10**6, UTC)
    local.pass_time(1)
    with ann.snapshot() as past:
        root.set("//d/@acl", [])
        if is_removed:
            root.remove("//d/f")
        assert not may(past.read_file, "//d/f")
    assert not may(lambda: ann.undelete("//d/f", at=then, to="//ann/x"))


def test_a_snapshot_follows_its_directorys_acl(root, ann):
    root.set("//d/@acl", [ace("allow", "ann", "read")])
    root.take_snapshot("//d", "s")
    assert ann.read_file("//d/.snap/s/sub/g") == b"deep"
    assert not may(ann.remove, "//d/.snap/s")
    root.set("//d/@acl", [])
    assert not may(ann.read_file, "//d/.snap/s/sub/g")


def test_a_watch_tells_only_of_what_the_user_may_read(root, ann):
    events = ann.watch("//", timeout_s=0)
    root.write_file("//d/hidden", b"x")
    root.remove("//d/sub", recursive=True)
    root.write_file("//ann/shown", b"x")
    assert {event.path for event in events} == {"//ann/shown"}


def test_a_transaction_is_closed_to_other_users(local, root, ann):
    root.set("//ann/@acl/end", ace("allow", "bob", ALL))
    bob = local.connect("bob").cypress
    with ann.transaction() as inside:
        inside.write_file("//ann/draft", b"x")
        hers, home = parse_id(inside.transaction_id), parse_id(root.get("//ann/@id"))
        assert not may(bob.within(hers).ask, p.ListEntries(home))
        assert not may(bob.within(hers).begin)
        for request in p.End(hers, True), p.End(hers, False), p.PingTransaction(hers):
            assert not may(bob.ask, request)
        assert bob.ask(p.ListTransactions()) == []


def test_an_open_transaction_does_not_keep_access_that_was_taken_away(root, ann):
    with ann.transaction() as inside:
        inside.write_file("//ann/first", b"x")
        root.set("//ann/@acl", [])
        assert not may(inside.write_file, "//ann/second", b"x")


def test_a_chunks_id_is_not_enough_to_attach_it_or_get_a_grant(root, ann):
    secret = root.cypress.ask(p.GetNode(parse_id(root.get("//d/f/@id"))))
    extent = next(root.cypress.extents(secret))
    own = parse_id(ann.create("file", "//ann/x"))
    with pytest.raises(SessionExpired, match="another session"):
        ann.cypress.change(m.Write(own, [extent]))
    assert not may(ann.cypress.change, m.Concatenate(own, secret.id))
    assert not may(ann.cypress.ask, p.GetGrant(secret.id, 0, extent.chunk))
    with pytest.raises(SnapshotExpired):
        ann.cypress.ask(p.GetGrant(own, 0, extent.chunk))
    assert ann.read_file("//ann/x") == b""
