"""Documents and structured attributes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import yfs
from yfs.errors import InvalidRequest, NotFound, NotPermitted


@pytest.fixture
def client(local):
    client = local.connect()
    client.create("directory", "//d")
    return client


@pytest.fixture(params=["//d/doc", "//d/@value"])
def path(request):
    return request.param


@pytest.mark.parametrize("value", [None, False, -(2**63), 2**64 - 1, 0.1, "é\0", [{"a": []}]])
def test_a_value_reads_back_with_its_type(client, path, value):
    client.set(path, value)
    assert repr(client.get(path)) == repr(value)


def test_parts_are_read_set_inserted_and_removed(client, path):
    client.set(path, {"list": [1, 2], "a/b": {}, "gone": 0})
    for step, value in ("end", 3), ("begin", 0), ("before:1", "b"), ("after:-1", "a"), ("2", "x"):
        client.set(f"{path}/list/{step}", value)
    client.set(path + r"/a\/b/c", None)
    client.remove(f"{path}/gone")
    client.remove(f"{path}/list/0")
    assert client.get(path) == {"list": ["b", "x", 2, 3, "a"], "a/b": {"c": None}}
    assert client.get(f"{path}/list/-1") == "a"
    assert [client.exists(f"{path}/list/{step}") for step in (4, 5, "0/x")] == [True, False, False]


def test_a_refused_change_leaves_the_value(client, path):
    client.set(path, {"list": [1]})
    for step, value, error in (
        ("list/1", 0, NotFound),
        ("no/such", 0, NotFound),
        ("list/0/x", 0, InvalidRequest),
        ("x", object(), InvalidRequest),
    ):
        with pytest.raises(error):
            client.set(f"{path}/{step}", value)
    assert client.get(path) == {"list": [1]}


def test_a_recursive_set_makes_the_maps_on_its_way(client, path):
    client.set(path, {})
    client.set(f"{path}/a/b", 1, recursive=True)
    assert client.get(path) == {"a": {"b": 1}}


def test_system_attributes_cannot_be_changed(client):
    for name in "id", "type", "revision", "count":
        with pytest.raises(NotPermitted):
            client.set(f"//d/@{name}", 1)


def test_transactions_that_set_different_attributes_both_land(client):
    with client.transaction() as first, client.transaction() as second:
        first.set("//d/@a", 1)
        second.set("//d/@b", 2)
        assert not client.exists("//d/@a")
    assert {"a": 1, "b": 2}.items() <= client.get("//d/@").items()


def test_a_part_is_changed_inside_a_transaction(client, path):
    client.set(path, [0])
    with client.transaction() as inside:
        inside.set(f"{path}/end", 1)
        client.set("//d/@other", 1)
        inside.set(f"{path}/end", 2)
        assert client.get(path) == [0]
    assert client.get(path) == [0, 1, 2]


@pytest.mark.parametrize("name", ["doc", "@value"])
def test_concurrent_changes_to_parts_lose_nothing(cluster, here, name):
    path = f"//{here.name}/{name}"
    with cluster.connect(yfs) as client, ThreadPoolExecutor(4) as pool:
        client.set(path, [])
        list(pool.map(lambda number: client.set(f"{path}/end", number), range(40)))
        assert sorted(client.get(path)) == list(range(40))
