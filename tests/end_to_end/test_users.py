"""A second user of a cluster: what she may do works, and every interface refuses the rest."""

import json
import os
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace

import pytest
from support.processes import wait_until

import kv
import yfs
from yfs.errors import PermissionDenied, SessionExpired, Unauthenticated
from yfs.ids import parse_id
from yfs.master import protocol as p

_numbers = count()


def allow(subject, permissions="read write remove"):
    return [{"action": "allow", "subjects": [subject], "permissions": permissions.split()}]


@contextmanager
def user_with_mount(cluster):
    name = f"user{next(_numbers)}"
    token, point = cluster.outside("yfs user add $1", name).strip(), cluster.root / name
    cluster.outside('yfs mount "$1"', point, YFS_TOKEN=token)
    try:
        sh = cluster.outside.exporting(YFS_TOKEN=token).at(point)
        yield SimpleNamespace(name=name, token=token, mount=point, sh=sh)
    finally:
        cluster.outside('yfs unmount --force "$1"', point)


@pytest.fixture(scope="module")
def root(cluster):
    with cluster.connect(yfs) as client:
        yield client


@pytest.fixture(scope="module")
def ann(cluster):
    with user_with_mount(cluster) as ann:
        yield ann


@pytest.fixture
def hers(root, ann, here):
    """`here`, opened to her, through her mount."""
    root.set(f"{here}/@acl", allow(ann.name))
    return ann.mount / here.name


@pytest.fixture(scope="module")
def vault(cluster, root, ann):
    """Her shell, in a directory of hers beside //vault, which is closed to her."""
    cluster.sh("""
        mkdir vault beside; cd vault; echo secret > f; head -c 1M /dev/urandom > big
        printf 'a\\nsecret\\n' > .tables/t.csv; yfs kv create k; yfs kv put k a secret
        mkdir .snap/s""")
    root.set("//beside/@acl", allow(ann.name))
    return ann.sh.at("beside")


@pytest.mark.parametrize(
    "command",
    [
        "read //vault/big",
        "read //vault/t",
        "copy //vault/k x",
        "kv get //vault/k a",
        "kv scan //vault/k",
        "kv put //vault/k a b",
        "map 'echo ran' --src //beside --dst //beside/out",
        "fsck",
        "user add eve",
        "group add eves",
        "account set root --disk 1",
    ],
)
def test_commands_refuse_her(vault, command):
    message = vault.refused(f"yfs {command}")
    assert any(word in message for word in ("permission", "may", "only")), message


@pytest.mark.parametrize(
    "script",
    [
        "ls ../vault",
        "cat ../vault/f",
        "cat ../vault/k",
        "cat ../vault/.tables/t.csv",
        "cat ../vault/.snap/s/f",
        "ls ../vault/.snap",
        "mkdir ../vault/.snap/mine",
        "mkdir ../.txn/t; trap 'rmdir ../.txn/t' EXIT; cat ../.txn/t/vault/f",
        "ln -s ../vault/f soft; cat soft",
        "ln ../vault/f hard",
        "mv ../vault taken",
        "touch ../vault/new",
        "chmod 777 ../vault",
        "printf 'a\\nb\\n' | cp /dev/stdin ../vault/.tables/new.csv",
    ],
)
def test_her_mount_refuses_her(vault, script):
    assert "Permission denied" in vault.fails(script)


@pytest.mark.parametrize(
    "script", ["echo x >> f", ": > f", "rm -f f", "echo x >> t", ": > t", "echo $'a\\tb' >> k"]
)
def test_a_reader_is_told_that_she_cannot_write(cluster, root, ann, here, script):
    (here / "f").write_text("kept\n")
    (here / ".tables/t.csv").write_text("a\nkept\n")
    with cluster.connect(kv) as client:
        client.create(here / "k").put("a", "kept")
    root.set(f"{here}/@acl", allow(ann.name, "read"))
    assert "Permission denied" in ann.sh.at(here.name).fails(script)
    assert ann.sh.at(here.name)("cat f t k") == "kept\nkept\na\tkept\n"


def test_what_she_is_allowed_works_everywhere(ann, hers, here, tmp_path):
    (tmp_path / "big").write_bytes(data := os.urandom(10 << 20))
    script = """
        cp $1 big; yfs write second < $1; yfs copy big third; cmp $1 second; yfs read third | cmp $1
        { echo n; seq 100000; } > .tables/t.csv; tail -1 t
        yfs kv create k; yfs kv put k a 1; echo $'b\\t2' >> k; yfs copy k k2; cat k2
        mkdir .txn/t; echo new > .txn/t/f; echo t > .txn/commit
        mkdir .snap/s; rm f; cat .snap/s/f; rmdir .snap/s; yfs undelete f; cat f"""
    assert ann.sh.at(hers)(script, tmp_path / "big") == "100000\na\t1\nb\t2\nnew\nnew\n"
    assert (here / "big").read_bytes() == data


def test_a_chunk_is_served_only_under_a_grant_to_that_user(cluster, root, ann, vault):
    node = parse_id(root.get("//vault/big/@id"))
    chunk = root.cypress.ask(p.ReadExtents(node)).extents[0].chunk
    roots_grant = root.cypress.ask(p.GetGrant(node, 0, chunk))
    with yfs.connect(cluster.address, ann.token) as client:
        medium = client.cypress.connection.chunks.medium
        with pytest.raises(PermissionDenied):
            medium.read(chunk, 0, 100)
        medium.ensure_grant(chunk, lambda: roots_grant)
        with pytest.raises(PermissionDenied):
            medium.read(chunk, 0, 100)
        with pytest.raises(SessionExpired, match="another session"):
            medium.put(chunk, [b"other bytes"])


def test_her_mount_cannot_enter_or_end_anothers_transaction(root, ann, hers, here):
    with root.transaction() as inside:
        inside.write_file(f"//{here.name}/draft", b"x")
        for script in "cat .txn/$1/draft", "rmdir .txn/$1", "echo $1 > .txn/commit":
            ann.sh.at(hers).fails(script, inside.transaction_id)
        assert os.listdir(hers) == []


@pytest.mark.parametrize("change", ["acl", "group", "move"])
def test_losing_access_reaches_what_her_mount_has_cached(root, ann, here, change):
    root.admin.add_group(here.name)
    root.admin.add_member(here.name, ann.name)
    root.write_file(f"//{here.name}/open/d/f", b"seen", recursive=True)
    root.set(f"{here}/open/@acl", allow(here.name))
    directory = ann.mount / here.name / "open/d"
    assert (os.listdir(directory), (directory / "f").read_text()) == (["f"], "seen")
    if change == "acl":
        root.set(f"{here}/open/@acl", [])
    elif change == "group":
        root.admin.remove_member(here.name, ann.name)
    else:
        (here / "open/d").rename(here / "d")
        directory = ann.mount / here.name / "d"
    with pytest.raises(PermissionError):
        (directory / "f").read_text()
    with pytest.raises(PermissionError):
        os.listdir(directory)


def test_a_token_is_kept_nowhere_in_the_clear(cluster, ann, hers):
    (hers / "f").write_text("x")
    assert ann.token not in cluster.outside("yfs user list; yfs status --json")
    assert cluster.outside.run('grep -rlF "$1" "$YFS_HOME"', ann.token).stdout == ""


def test_revoking_a_token_stops_an_open_client_and_a_scan_but_not_her_other_token(
    cluster, root, ann, hers, here
):
    token = root.admin.add_token(ann.name)
    with yfs.connect(cluster.address, token) as client, kv.connect(cluster.address, token) as rows:
        table = rows.create(f"//{here.name}/k")
        for number in range(40):
            table.put(f"{number:02}", bytes(1 << 20))
        scan = table.scan()
        assert (client.list(f"//{here.name}"), next(scan)[0]) == (["k"], b"00")
        cluster.outside("yfs user revoke $1", token)
        for call in lambda: client.list("//"), lambda: table.get("00"), lambda: list(scan):
            with pytest.raises(Unauthenticated):
                call()
    assert os.listdir(hers) == ["k"]


def test_removing_a_user_stops_her_mount(own_cluster):
    with user_with_mount(own_cluster) as bob:
        own_cluster.sh('mkdir d; echo x > d/f; yfs set d/@acl "$1"', json.dumps(allow(bob.name)))
        assert bob.sh("cat d/f") == "x\n"
        own_cluster.sh("yfs user remove $1", bob.name)
        assert "Permission denied" in bob.sh.fails("echo y > d/g")
        wait_until(lambda: bob.sh.run("cat d/f").status, "its cache is no longer served")
