"""A watch reports committed changes in order, or says that it has missed some."""

import pytest


@pytest.fixture
def client(local):
    client = local.connect()
    client.create("directory", "//top/d", recursive=True)
    return client


def heard(events):
    return [" ".join(event) for event in events]


def test_changes_below_the_path_come_in_order(client):
    events = client.watch("//top/d", timeout_s=0)
    client.write_file("//top/d/b", b"1")
    client.write_file("//top/d2", b"1")
    client.set("//top/d/a", 1)
    client.write_file("//top/d/b", b"2")
    client.set("//top/d/@x", 1)
    client.move("//top/d/a", "//a")
    client.move("//top", "//moved")
    assert heard(events) == [
        "created //top/d/b",
        "created //top/d/a",
        "changed //top/d/b",
        "changed //top/d",
        "removed //top/d/a",
        "removed //top",
    ]


def test_a_transaction_is_heard_only_when_the_outermost_commits(client):
    events = client.watch("//top/d", timeout_s=0)
    with client.transaction() as outer:
        with outer.transaction() as inner:
            inner.create("file", "//top/d/late")
        client.create("file", "//top/d/early")
    with pytest.raises(KeyError), client.transaction() as aborted:  # noqa: PT012
        aborted.create("file", "//top/d/never")
        raise KeyError
    assert heard(events) == ["created //top/d/early", "created //top/d/late"]


def test_a_path_that_does_not_exist_yet_can_be_watched(client):
    events = client.watch("//top/x/y", timeout_s=0)
    client.set("//top/x/y", 1, recursive=True)
    assert "created //top/x/y" in heard(events)


def test_a_directory_is_heard_of_before_what_is_in_it(client):
    events = client.watch("//top", timeout_s=0)
    client.write_file("//top/x/y", b"1", recursive=True)
    assert heard(events) == ["created //top/x", "created //top/x/y"]


def test_a_watch_catches_up_before_it_times_out(client):
    events = client.watch("//top/d", timeout_s=0)
    for number in range(1100):
        client.set("//top/@n", number)
    client.create("file", "//top/d/f")
    assert heard(events) == ["created //top/d/f"]


def test_a_reported_path_leads_to_its_node(client):
    events = client.watch("//top/d", timeout_s=0)
    client.write_file(r"//top/d/\@a\&", b"x")
    assert [client.read_file(event.path) for event in events] == [b"x"]


@pytest.mark.parametrize("gap", ["restart", "silence"])
def test_a_watcher_that_may_have_missed_changes_is_reset(local, client, gap):
    events = client.watch("//top/d", timeout_s=0)
    local.restart() if gap == "restart" else local.pass_time(100)
    client.create("file", "//top/d/missed")
    assert next(events) == ("reset", "//top/d")
    client.create("file", "//top/d/f")
    assert heard(events) == ["created //top/d/f"]
