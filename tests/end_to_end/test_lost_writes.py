"""Shells ignore a failed close, so a write that is refused late must still not go unnoticed."""

import os
import signal

import pytest


@pytest.mark.parametrize(
    "command", [r"printf '1\n2\nx' > t", r"printf 'n\n1\n2,3\n' > .tables/t.csv"]
)
def test_a_transaction_that_lost_a_write_cannot_commit(sh, command):
    sh("yfs create table t --schema n:int64; echo 7 > t")
    message = sh.refused('yfs atomic . -- bash -c "$1; touch other"', command)
    assert "a write in it was lost" in message
    assert sh("cat t; ls") == "7\nt\n"


def test_nor_through_the_commit_file_or_the_command(sh):
    sh(r"yfs create table t --schema n:int64; mkdir .txn/x; printf 'x' > .txn/x/t")
    sh.fails("echo x > .txn/commit")
    assert "a write in it was lost" in sh.refused(
        "yfs txn commit $(yfs txn list | awk '$4 == \".txn/x\" { print $1 }' | tail -1)"
    )
    sh("rmdir .txn/x")


def test_a_bad_row_that_its_writer_was_told_of_does_not_stop_the_commit(sh):
    sh("yfs create table t --schema n:int64")
    sh("yfs atomic . -- bash -c 'echo x >> t || echo 5 >> t'")
    assert sh("cat t") == "5\n"


@pytest.mark.parametrize("action", ["chmod 600 $V/log", "mv $V/log $V/old", "rm $V/log"])
def test_a_transaction_cannot_lock_a_file_from_under_its_writer(sh, here, action):
    sh("mkdir .txn/t")
    with (here / "log").open("ab", buffering=0) as log:
        log.write(b"kept\n")
        assert "busy" in sh.fails(action, V=".txn/t")
    assert sh("cat log") == "kept\n"
    sh(f"{action}; rmdir .txn/t", V=".txn/t")


def test_a_write_after_the_commit_fails_at_once(sh, here):
    sh("mkdir .txn/t")
    descriptor = os.open(here / ".txn/t/f", os.O_WRONLY | os.O_CREAT)
    os.write(descriptor, b"in time\n")
    sh("echo t > .txn/commit")
    with pytest.raises(OSError, match="Stale"):
        os.write(descriptor, b"too late\n")
    os.close(descriptor)
    assert sh("cat f") == "in time\n"


def test_a_commit_takes_an_import_that_is_still_open(sh, here):
    sh("mkdir .txn/t")
    with (here / ".txn/t/.tables/new.csv").open("wb", buffering=0) as file:
        file.write(b"n\n1\n")
        (here / ".txn/commit").write_text("t")
    assert sh("cat new") == "1\n"


def test_a_mount_that_lost_its_lease_cannot_cut_or_rewrite_a_newer_file(own_cluster):
    second, file = own_cluster.mount("second"), own_cluster.mount_point / "f"
    file.write_text("old")
    pid = own_cluster.mount_pid(second)
    with (second / "f").open("r+b", buffering=0) as stale:
        os.kill(pid, signal.SIGSTOP)
        try:
            file.write_text("newer")
        finally:
            os.kill(pid, signal.SIGCONT)
        with pytest.raises(OSError, match="busy"):
            stale.truncate(0)
        (second / "f").open("ab").close()
        with pytest.raises(OSError, match="busy"):
            stale.write(b"stale")
        with pytest.raises(OSError, match="busy"):
            stale.close()
    assert file.read_text() == "newer"
