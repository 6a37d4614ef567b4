"""A dynamic table's rows live outside Cypress, yet answer to its snapshots, locks and history."""

import pytest
from support.processes import wait_until

import kv
import yfs
from yfs.errors import LockConflict


@pytest.fixture
def table(cluster, here):
    with cluster.connect(kv) as client:
        table = client.create(f"//{here.name}/t")
        table.put("old", "1")
        yield table


def test_a_snapshot_of_the_namespace_holds_its_rows_too(cluster, here, table):
    with cluster.connect(yfs) as client, client.snapshot() as past:
        table.write({"old": "2", "new": "3"})
        rows = past.read_table(f"//{here.name}/t").read_all().to_pylist()
    assert rows == [{"key": b"old", "value": b"1"}]


def test_undelete_at_a_time_gives_the_rows_of_that_time(sh, table):
    script = 'then=$(date +%s.%N); yfs kv put t old 2; yfs undelete t --at "$then"; cat t'
    assert sh(script) == "old\t1\n"


def test_a_locked_table_takes_no_rows(cluster, here, table):
    with cluster.connect(yfs) as client, client.transaction() as inside:
        inside.lock(f"//{here.name}/t")
        with pytest.raises(LockConflict):
            table.put("new", "2")
    assert list(table.scan()) == [(b"old", b"1")]


def test_a_deposed_lock_holder_cannot_put(sh, table):
    ended = sh("t=$(yfs txn begin); yfs txn abort $t; echo $t").strip()
    assert "has ended" in sh.refused("yfs kv put t old 2", YFS_LOCKS=ended)
    assert table.get("old") == b"1"


def test_a_table_that_a_user_cannot_read_does_not_break_her_listing(cluster, sh, here, table):
    token = sh("yfs user add lister").strip()
    sh("""yfs set ./@acl '[{"action": "allow", "subjects": ["lister"], "permissions": ["read"]}]'
          yfs set t/@inherit_acl false""")
    script = 'yfs mount "$LOCAL/m"; ls "$LOCAL/m/$1"; yfs unmount "$LOCAL/m"'
    assert sh(script, here.name, YFS_TOKEN=token) == "t\n"


def test_the_holder_of_its_lock_can_put(sh, table):
    sh("yfs lock t -- yfs kv put t old 2")
    assert table.get("old") == b"2"


def test_rows_loaded_in_a_transaction_are_charged_once_it_commits(cluster, sh, here):
    sh("yfs account set loaded; yfs set ./@account loaded")
    sh("yfs atomic . -- sh -c 'yfs kv create new; yfs kv put new key value; sleep 1.5'")
    with cluster.connect(yfs) as client:

        def usage():
            return next(each.usage for each in client.admin.accounts() if each.name == "loaded")

        wait_until(lambda: usage().disk_bytes == len("key\tvalue\n"), "the rows are charged")
