"""Quotas as a shell meets them."""

import os

import pytest

import yfs

EDQUOT = "Disk quota exceeded"


@pytest.fixture
def usage(cluster, here):
    """Limits `here` to 4 MiB and 20 nodes. Returns its bytes and nodes, itself among them."""
    with cluster.connect(yfs) as root:
        root.admin.set_account(here.name, disk_limit_bytes=4 << 20, node_limit=20)
        root.set(f"{here}/@account", here.name)
        yield lambda: next(tuple(a.usage) for a in root.admin.accounts() if a.name == here.name)


@pytest.mark.parametrize(("size", "fitting"), [(300_000, 13), (3_000_000, 1), (100, 19)])
def test_cp_past_a_quota_fails_and_each_cp_that_succeeded_is_whole(
    sh, usage, there, tmp_path, size, fitting
):
    (tmp_path / "f").write_bytes(data := os.urandom(size))
    outcome = sh.run("for n in $(seq 21); do cp $LOCAL/f $n && echo $n; done")
    assert EDQUOT in outcome.stderr
    assert [(there / name).read_bytes() == data for name in outcome.stdout.split()] == [
        True
    ] * fitting


def test_rm_frees_the_quota_at_once(sh, usage):
    sh("for n in 1 2 3; do head -c 4M /dev/urandom > f; rm f; done")
    assert usage() == (0, 1)


def test_holes_and_hard_links_cost_nothing(sh, usage):
    sh("echo data > f; truncate -s 1T f; ln f g")
    assert usage() == (5, 2)


def test_uncommitted_files_count_and_an_abort_refunds_them(sh, usage):
    sh("head -c 3M /dev/urandom > $LOCAL/f; mkdir .txn/t; cp $LOCAL/f .txn/t/f")
    assert EDQUOT in sh.fails("cp $LOCAL/f g")
    sh("rmdir .txn/t; cp $LOCAL/f g")
    assert usage() == (3_145_728, 2)


def test_a_shells_append_past_a_quota_is_not_lost_in_silence(sh, usage):
    sh("head -c 4M /dev/urandom > f")
    assert EDQUOT in sh.fails("echo more >> f")


def test_a_file_with_no_name_is_held_to_the_quota_too(sh, usage):
    assert EDQUOT in sh.fails("exec 3> f; rm f; head -c 20M /dev/urandom | dd conv=fsync >&3")


def test_tables_and_job_output_are_held_to_the_quota(sh, usage):
    sh("{ echo a; head -c 6M /dev/urandom | base64; } > $LOCAL/t.csv; echo x > in")
    assert EDQUOT in sh.fails("cp $LOCAL/t.csv .tables/")
    assert "limit" in sh.refused("yfs map 'head -c 6M /dev/urandom | base64' --src in --dst out")
    assert sh("ls") == "in\n"


def test_the_rows_of_a_dynamic_table_are_held_to_the_quota(sh, usage):
    sh("yfs kv create k; head -c 6M /dev/urandom | base64 -w 9000 | nl -w1 > $LOCAL/rows")
    assert EDQUOT in sh.fails("cat $LOCAL/rows >> k")


def test_setting_one_limit_keeps_the_other(sh, usage, here):
    listed = sh("yfs account set $1 --nodes 7; yfs account list | grep -w $1", here.name)
    assert listed.split()[1:] == ["root", "0", "4194304", "1", "7"]


def test_a_limit_on_the_root_account_holds_for_the_whole_cluster(own_cluster):
    own_cluster.sh("yfs account set root --disk 10; echo 12345678 > f")
    assert "quota exceeded" in own_cluster.sh.fails("echo more >> f")
    assert own_cluster.sh("cat f") == "12345678\n"
