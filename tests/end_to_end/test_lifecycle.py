"""Starting, stopping and mounting, and who may reach a cluster."""

import os
import re
import stat
import subprocess

import pytest
from support import processes
from support.cluster import Cluster


def test_a_second_up_says_so_and_starts_nothing(cluster):
    before = cluster.pids("master"), cluster.mount_pid()
    again = cluster.outside.run("yfs up --mount mount")
    assert (again.status, again.stdout) == (0, "")
    assert "already running" in again.stderr
    assert "already mounted" in again.stderr
    assert (cluster.pids("master"), cluster.mount_pid()) == before


def test_status_lists_every_role_with_a_live_pid(cluster):
    listed = cluster.status()["processes"]
    roles = {role for each in listed for role in each["roles"]}
    assert roles >= {"master", "node", "tablet", "scheduler", "mount"}
    assert {each["pid"] for each in listed} <= cluster.processes().keys()
    assert f"mounted on {cluster.mount_point}" in cluster.outside("yfs status")


def test_racing_ups_start_one_cluster(new_cluster):
    said = new_cluster.outside("""
        for n in 1 2 3; do yfs up --mount mount 2>&1 & pids+=($!); done
        for pid in "${pids[@]}"; do wait $pid; done
    """)
    assert (said.count("started the cluster"), said.count("already running")) == (1, 2)
    assert processes.mounts_under(new_cluster.mount_point) == [new_cluster.mount_point]


def test_down_from_inside_the_mount_unmounts_and_keeps_the_data(own_cluster):
    own_cluster.mount("with space")
    own_cluster.sh("mkdir d; cd d; echo kept > f; yfs down")
    assert processes.mounts_under(own_cluster.root) == []
    assert own_cluster.outside.run("yfs status").status == 1
    assert own_cluster.outside.run("yfs down").status == 0
    assert own_cluster.outside("yfs up; yfs read //d/f") == "kept\n"


def test_unmounting_a_mount_in_use_names_the_user_and_force_keeps_its_writes(cluster, here):
    point = cluster.mount("busy")
    descriptor = os.open(point / here.name / "open", os.O_WRONLY | os.O_CREAT)
    try:
        os.write(descriptor, b"not yet closed")
        message = cluster.outside.refused("yfs unmount busy")
        assert f"pid {os.getpid()}" in message
        assert "--force" in message
        cluster.outside("yfs unmount --force busy")
    finally:
        with pytest.raises(OSError, match="not connected"):
            os.close(descriptor)
    assert processes.mounts_under(point) == []
    assert (here / "open").read_text() == "not yet closed"


def test_a_mount_never_hides_what_is_there(cluster, tmp_path):
    (tmp_path / "precious").write_text("mine")
    refused = cluster.outside.refused
    assert "not an empty directory" in refused('yfs mount "$1"', tmp_path)
    assert "not an empty directory" in refused('yfs up --mount "$1"', tmp_path / "precious")
    assert "overlaps YFS_HOME" in refused("yfs mount home/inside")
    assert "not a yfs mount" in refused('yfs unmount "$1"', tmp_path)
    assert (tmp_path / "precious").read_text() == "mine"


def test_two_homes_run_side_by_side(cluster, sh, here, own_cluster):
    sh("echo first > f")
    own_cluster.sh('mkdir "$1"; echo second > "$1/f"', here.name)
    assert own_cluster.sh('yfs read "//$1/f"', here.name) == "second\n"
    assert "another cluster" in own_cluster.sh.refused('yfs read "$1"', here / "f")
    assert "busy" in own_cluster.sh.refused('yfs mount "$1"', cluster.mount_point)
    own_cluster.outside("yfs down")
    assert sh("cat f; yfs read $HERE/f") == "first\nfirst\n"


def test_without_fuse_mounting_says_what_to_do_and_the_rest_works(new_cluster):
    script = """
        mkdir dev
        mount -t tmpfs none dev
        for name in null urandom; do touch dev/$name; mount --bind /dev/$name dev/$name; done
        mount --rbind dev /dev
        yfs up --mount mount 2> refusal || echo "exit $?"
        yfs up
        printf 'b\\na\\n' | yfs write //in
        yfs map-reduce --src //in --dst //out --reducer cat
        yfs read //out
        yfs kv create //kv; yfs kv put //kv k v; yfs kv get //kv k
        yfs atomic // -- true 2> atomic || echo "exit $?"
        yfs down
    """
    said = new_cluster.outside('unshare -rm bash -eo pipefail -c "$1"', script)
    assert said == "exit 2\na\nb\nv\nexit 2\n"
    refusal = (new_cluster.root / "refusal").read_text()
    assert "there is no /dev/fuse" in refusal
    assert "modprobe fuse" in refusal
    assert "needs a mount" in (new_cluster.root / "atomic").read_text()


def test_a_home_that_cannot_be_made_is_an_error(tmp_path):
    (tmp_path / "home").write_text("a file")
    assert str(tmp_path / "home") in Cluster(tmp_path).outside.refused("yfs up")


def test_only_the_owner_can_read_the_token_and_the_data(cluster):
    assert stat.S_IMODE((cluster.home / "token").stat().st_mode) == 0o600
    assert stat.S_IMODE(cluster.home.stat().st_mode) == 0o700
    assert cluster.token not in cluster.logs()
    assert cluster.token not in "".join(cluster.processes().values())


def test_env_lets_a_client_with_another_home_in(sh):
    script = """
        echo hello > f
        eval "$(yfs env)"
        export YFS_HOME=$LOCAL
        yfs read $HERE/f
        seq 100000 | yfs write $HERE/long
        yfs read $HERE/long | tail -1
    """
    assert sh(script) == "hello\n100000\n"


@pytest.mark.parametrize("token", ["wrong", "", "pasted\n"], ids=["wrong", "missing", "garbled"])
def test_a_bad_token_is_refused_and_blamed(cluster, sh, here, token):
    stranger = sh.exporting(YFS_HOME=cluster.root / "elsewhere", YFS_ADDRESS=cluster.address)
    message = stranger.refused("yfs create file $HERE/f", YFS_TOKEN=token)
    assert os.listdir(here) == []
    assert "token" in message.lower()


def test_only_loopback_is_bound(cluster):
    ours = cluster.processes()
    sockets = subprocess.check_output(["ss", "-Hltunp"], text=True).splitlines()
    bound = {
        line.split()[4].replace("[::ffff:", "").replace("]", "")
        for line in sockets
        if any(int(pid) in ours for pid in re.findall(r"pid=(\d+)", line))
    }
    assert bound == {cluster.address}
    assert cluster.address.startswith("127.0.0.1:")


def test_up_does_not_mount_another_users_dead_mount_as_root(own_cluster):
    shell, point = own_cluster.outside, own_cluster.root / "hers"
    shell('YFS_TOKEN=$(yfs user add ann) yfs mount "$1"', point)
    own_cluster.kill(own_cluster.mount_pid(point))
    assert "with the token that it had" in shell.run("yfs up").stderr
    assert "not connected" in shell.fails('ls "$1"', point)
