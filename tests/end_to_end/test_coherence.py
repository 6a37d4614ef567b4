"""Two mounts of one cluster: what each sees of the other, and what a stuck one costs."""

import errno
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count

import pytest
from support import processes

_numbers = count()


@pytest.fixture(scope="module", params=["epochs", "older kernel"])
def two_mounts(request, cluster):
    if request.param == "epochs":
        yield cluster.mount_point, request.getfixturevalue("second_mount")
        return
    points = cluster.root / "older1", cluster.root / "older2"
    script = "from sys import argv; from yfs.home import Home; from yfs_tools.server import mounts"
    script += "; mounts.mount(Home.current(), argv[1], use_epochs=False)"
    for point in points:
        cluster.outside('python -c "$1" "$2"', script, point)
    yield points
    for point in points:
        cluster.outside('yfs unmount "$1"', point)


@pytest.fixture
def pair(two_mounts):
    """One fresh directory, through each mount."""
    name = f"pair{next(_numbers)}"
    (two_mounts[0] / name).mkdir()
    return [point / name for point in two_mounts]


def together(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return [each.result() for each in [pool.submit(*call) for call in calls]]


@contextmanager
def busy():
    with pytest.raises(OSError, match=os.strerror(errno.EBUSY)):
        yield


def test_nothing_is_stale_while_both_mounts_change_one_directory(pair):
    def change_and_look(name, writer, reader):
        for number in range(1, 25):
            new, moved, data = f"{name}.new", name, b"%02d" % number * number
            assert not (reader / new).exists()
            (writer / new).write_bytes(data)
            assert (reader / new).stat().st_size == 2 * number
            (writer / new).rename(writer / moved)
            assert (reader / moved).read_bytes() == data
            assert new not in os.listdir(reader)
            assert os.listxattr(reader / moved) == []
            os.setxattr(writer / moved, "user.n", data)
            assert os.getxattr(reader / moved, "user.n") == data

    together((change_and_look, "a", *pair), (change_and_look, "b", *reversed(pair)))


def test_a_reopened_file_shows_an_overwrite_of_the_same_size_and_time(pair):
    ours, theirs = (each / "f" for each in pair)
    ours.write_bytes(bytes(300_000))
    with theirs.open("rb", buffering=0) as held:
        for number in range(1, 10):
            held.read()
            with ours.open("r+b") as file:
                file.write(bytes([number]) * 300_000)
            os.utime(ours, ns=(1, 1))
            assert set(theirs.read_bytes()) == {number}
            held.seek(0)


def test_a_file_that_is_replaced_by_rename_is_always_there_and_whole(pair):
    def replace():
        for number in range(60):
            (pair[0] / "new").write_bytes(bytes([number]) * (1000 + number))
            (pair[0] / "new").rename(pair[0] / "f")

    (pair[0] / "f").write_bytes(bytes(1000))
    with ThreadPoolExecutor(1) as pool:
        replacing = pool.submit(replace)
        while not replacing.done():
            data = (pair[1] / "f").read_bytes()
            assert data == data[:1] * (1000 + data[0])
        replacing.result()


def test_appends_of_many_pages_through_open_files_stay_whole(pair):
    def append(directory, letter):
        with (directory / "log").open("ab", buffering=0) as file:
            for _ in range(30):
                file.write(letter * 70_000 + b"\n")

    together((append, pair[0], b"a"), (append, pair[1], b"b"))
    for directory in pair:
        lines = (directory / "log").read_bytes().splitlines()
        assert sorted(lines) == [b"a" * 70_000] * 30 + [b"b" * 70_000] * 30


def test_crossing_renames_make_no_loop(pair):
    def move(source, target):
        with suppress(OSError):
            source.rename(target)
            return True
        return False

    for number in range(15):
        ours, theirs = (each / str(number) for each in pair)
        for name in "ab":
            (ours / name).mkdir(parents=True)
        moved = together((move, ours / "a", ours / "b/a"), (move, theirs / "b", theirs / "a/b"))
        assert sorted(moved) == [False, True]
        assert sorted(each.name for each in theirs.rglob("*")) == ["a", "b"]


def test_a_commit_is_never_seen_in_part(pair):
    def commit():
        for version in range(1, 9):
            (pair[0] / ".txn/t").mkdir()
            for name in "abcd":
                (pair[0] / ".txn/t" / name).write_text(str(version))
            (pair[0] / ".txn/commit").write_text("t\n")

    for name in "abcd":
        (pair[0] / name).write_text("0")
    with ThreadPoolExecutor(1) as pool:
        committing = pool.submit(commit)
        while not committing.done():
            seen = [(pair[1] / name).read_text() for name in "abcdcba"]
            assert seen == sorted(seen)
        committing.result()


@pytest.mark.parametrize(("first", "second"), [("r+", "r+"), ("r+", "w"), ("r+", "a"), ("a", "r+")])
def test_a_second_writer_is_refused_and_harms_nothing(here, there, first, second):
    (here / "f").write_text("kept")
    with (here / "f").open(first):
        with busy():
            (there / "f").open(second).close()
        with busy():
            os.truncate(there / "f", 0)
        assert (there / "f").read_text() == "kept"


def test_writers_that_take_turns_are_never_refused(pair):
    for number in range(100):
        (pair[number % 2] / "f").write_text(str(number))
    assert (pair[0] / "f").read_text() == "99"


def test_a_commit_takes_what_an_open_file_has_and_later_writes_fail_by_close(here, there):
    (here / ".txn/t").mkdir()
    file = os.open(here / ".txn/t/f", os.O_WRONLY | os.O_CREAT)
    os.write(file, b"before")
    (here / ".txn/commit").write_text("t\n")
    with pytest.raises(OSError, match=r"Stale|Read-only"), open(file, "wb") as stream:
        stream.write(b"after")
    assert (there / "f").read_text() == "before"
    (there / "f").write_text("free again")


def test_a_writer_keeps_its_file_and_caches_stay_true_across_a_restart(own_cluster):
    ours, theirs = own_cluster.mount_point, own_cluster.mount("other")
    (ours / "g").write_text("old")
    with (ours / "f").open("w") as file:
        assert (theirs / "g").read_text() == "old"
        own_cluster.restart_server()
        with busy():
            (theirs / "f").open("w").close()
        (ours / "g").write_text("newer")
        assert (theirs / "g").read_text() == "newer"
        file.write("first")
    assert (theirs / "f").read_text() == "first"


# A process of its own, since any child that the test starts would flush the test's open files.
HOLD_OPEN = """python -c '
import os, sys, time
file = os.open(sys.argv[1], os.O_WRONLY)
os.write(file, b"stale stale")
open(sys.argv[2] + ".ready", "w").close()
while not os.path.exists(sys.argv[2]):
    time.sleep(0.02)
os.write(file, b"later")
os.fsync(file)' "$@"
"""


def test_a_stuck_mount_costs_one_lease_and_cannot_then_overwrite_the_new_writer(
    own_cluster, tmp_path
):
    """The same wait shows that an open file outlives its unlink, past the grace it is given."""
    cluster, ours, go = own_cluster, own_cluster.mount_point, tmp_path / "go"
    frozen, killed, reader = map(cluster.mount, ("frozen", "killed", "reader"))
    frozen_pid, killed_pid = cluster.mount_pid(frozen), cluster.mount_pid(killed)
    (ours / "f").write_text("old")
    (ours / "big").write_bytes(data := os.urandom(3 << 20))
    assert [(each / "f").read_text() for each in (frozen, killed)] == ["old", "old"]
    with (
        (reader / "big").open("rb") as unlinked,
        cluster.outside.start(HOLD_OPEN, frozen / "f", go) as stale_writer,
    ):
        processes.wait_until(go.with_suffix(".ready").exists, "the first writer has written")
        (ours / "big").unlink()
        started = time.monotonic()
        processes.send(signal.SIGSTOP, frozen_pid)
        try:
            cluster.kill(killed_pid)
            (ours / "f").write_text("new")
            for number in range(3):
                (ours / str(number)).mkdir()
            assert time.monotonic() - started < 19, "a lease is 10 s, and is waited out only once"
        finally:
            processes.send(signal.SIGCONT, frozen_pid)
            go.touch()
        time.sleep(max(0, started + 14 - time.monotonic()))
        assert (os.fstat(unlinked.fileno()).st_nlink, unlinked.read() == data) == (0, True)
        outcome = stale_writer.wait()
        assert [(each / "f").read_text() for each in (ours, frozen)] == ["new", "new"]
        assert "OSError" in outcome.stderr
