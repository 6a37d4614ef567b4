"""The mount as an ordinary filesystem."""

import errno
import mmap
import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import yfs


@contextmanager
def failing_with(number):
    with pytest.raises(OSError, match=os.strerror(number)):
        yield


@pytest.mark.parametrize(("seed", "span"), [(1, 50_000), (2, 1 << 20), (3, 20 << 20)])
def test_random_writes_and_truncations_match_a_local_file(here, there, tmp_path, seed, span):
    chance = random.Random(seed)
    for _ in range(4):
        files = [os.open(each / "f", os.O_RDWR | os.O_CREAT) for each in (here, tmp_path)]
        try:
            for _ in range(100):
                offset, size = chance.randrange(span), chance.choice([1, 100, 4096, span // 20])
                data = chance.randbytes(size)
                action, *arguments = chance.choices(
                    [
                        (os.pwrite, data, offset),
                        (os.pread, size, offset),
                        (os.ftruncate, offset),
                        (os.lseek, 0, os.SEEK_END),
                        (os.fsync,),
                        (os.posix_fadvise, 0, 0, os.POSIX_FADV_DONTNEED),
                    ],
                    weights=[10, 6, 1, 1, 1, 2],
                )[0]
                ours, local = (action(file, *arguments) for file in files)
                assert ours == local
        finally:
            for file in files:
                os.close(file)
        assert (there / "f").read_bytes() == (tmp_path / "f").read_bytes()


def test_a_terabyte_hole_reads_as_zeros(here, there):
    with (here / "sparse").open("wb") as file:
        file.seek(1 << 40)
        file.write(b"end")
    assert (there / "sparse").stat().st_size == 1_099_511_627_779
    with (there / "sparse").open("rb") as file:
        file.seek((1 << 40) - 4)
        assert file.read() == b"\0\0\0\0end"


def test_a_large_file_comes_back_exactly(sh, there):
    sh("{ head -c 70M /dev/urandom; seq 9000000; } > $LOCAL/big; cp $LOCAL/big big")
    sh('cmp $LOCAL/big "$1/big"; yfs read big | cmp - $LOCAL/big; rm big $LOCAL/big', there)


def test_a_file_is_not_converted_because_of_its_name(sh):
    sh(r"printf 'a;b\r\n1;\xff' > $LOCAL/x.csv; cp $LOCAL/x.csv .; cmp x.csv $LOCAL/x.csv")
    assert sh("yfs get x.csv/@type") == "file\n"


def test_rename_follows_posix(sh, here):
    sh("mkdir -p a/sub full/x empty; echo new > new; echo old > old")
    with (here / "old").open() as replaced:
        (here / "new").rename(here / "old")
        assert replaced.read() == "old\n"
    for source, target, number in [
        ("a", "a/sub/a", errno.EINVAL),
        ("a", "full", errno.ENOTEMPTY),
        ("old", "empty", errno.EISDIR),
        ("a", "old", errno.ENOTDIR),
        ("new", "newer", errno.ENOENT),
    ]:
        with failing_with(number):
            (here / source).rename(here / target)
    (here / "a").rename(here / "empty")
    assert sh("ls . empty; cat old") == ".:\nempty\nfull\nold\n\nempty:\nsub\nnew\n"


def test_an_open_file_outlives_its_name(here):
    with (here / "f").open("w+b", buffering=0) as file:
        (here / "f").unlink()
        file.write(b"x" * 100_000)
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(file.fileno(), 200_000, 0) == b"x" * 100_000
        assert os.listdir(here) == []


def test_deleting_while_listing_meets_each_name_once(here):
    names = [f"{number:04}-{'x' * 100}" for number in range(1200)]
    for name in names:
        (here / name).touch()
    met = []
    with os.scandir(here) as entries:
        for entry in entries:
            os.unlink(entry)
            met.append(entry.name)
    assert sorted(met) == names
    here.rmdir()


def test_after_fsync_others_see_a_file_that_is_still_open(cluster, here, there):
    with (here / "log").open("wb", buffering=0) as file, cluster.connect(yfs) as client:
        file.write(b"synced")
        os.fsync(file.fileno())
        assert (there / "log").read_bytes() == b"synced"
        assert client.read_file(here / "log") == b"synced"


def test_writes_through_mmap_land(here, there):
    (here / "f").write_bytes(b"." * 10_000)
    with (here / "f").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[5000:5005] = b"hello"
    assert (there / "f").read_bytes() == b"." * 5000 + b"hello" + b"." * 4995


def test_xattrs_are_attributes_and_system_ones_stay_behind(sh, here, there):
    sh("echo x > f; yfs set f/@author ann")
    os.setxattr(here / "f", "user.raw", b"\xff\0")
    assert os.getxattr(there / "f", "user.raw") == b"\xff\0"
    assert os.getxattr(here / "f", "user.yfs.type") == b"file"
    with failing_with(errno.EPERM):
        os.setxattr(here / "f", "user.yfs.type", b"table")
    os.removexattr(there / "f", "user.raw")
    for missing in os.getxattr, os.removexattr:
        with failing_with(errno.ENODATA):
            missing(here / "f", "user.raw")
    sh("cp -a f copy")
    assert os.listxattr(there / "copy") == ["user.author"]


def test_the_special_names_are_unlisted_and_cannot_be_taken(sh):
    assert sh("touch f; test -d .txn -a -d .tables; ls -A; find .") == "f\n.\n./f\n"
    sh.fails("mkdir .txn")
    sh.fails("mv -T f .tables")
    sh.fails("rmdir .tables")


def test_git_commits_packs_and_checks_out(sh):
    script = """
        export HOME=$LOCAL
        git config --global user.name Ann; git config --global user.email ann@example.com
        git init -q -b main repo; cd repo
        for n in $(seq 30); do seq $n > $n; done
        git add .; git commit -qm one
        git checkout -qb side; git rm -q 1?; echo changed > 2; git commit -qam two
        git gc -q; git checkout -q main; git fsck --strict
        git clone -q . ../clone
        git status --short; ls ../clone | wc -l; git show side:2
    """
    assert sh(script) == "30\nchanged\n"


def test_rsync_keeps_modes_times_and_links_so_a_second_run_finds_nothing_to_do(sh, there):
    sh("""
        cd $LOCAL; mkdir -p tree/a/b; seq 50000 > tree/a/long; : > tree/empty
        printf '#!/bin/sh\\necho ran\\n' > tree/run; chmod 750 tree/run; ln -s a/long tree/link
        touch -d '2001-02-03 04:05:06.123456789' tree/a/long tree/a/b
    """)
    sh("rsync -a --modify-window=-1 $LOCAL/tree .")
    assert sh('rsync -aci --modify-window=-1 $LOCAL/tree "$1"; "$1/tree/run"', there) == "ran\n"


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_sqlite_keeps_a_sound_database(sh, there, journal):
    fill = f"""
        pragma journal_mode = {journal};
        create table t (n integer primary key, padding);
        insert into t select value, randomblob(200) from generate_series(1, 5000);
        begin; delete from t; rollback;
        delete from t where n % 2;
        vacuum;
    """
    sh('sqlite3 db "$1"', fill)
    check = "pragma integrity_check; select count(*) from t"
    assert sh('sqlite3 "$1/db" "$2"', there, check) == "ok\n2500\n"


def test_another_mount_sees_each_change_at_once(here, there):
    for number in range(30):
        writer, reader = (here, there) if number % 2 else (there, here)
        assert not (reader / "f").exists()
        for text in f"{number:04}", "same", "much longer" * 5000, "":
            (writer / "f").write_text(text)
            assert (reader / "f").stat().st_size == len(text)
            assert (reader / "f").read_text() == text
        (writer / "f").rename(writer / "g")
        assert os.listdir(reader) == ["g"]
        (writer / "g").unlink()
        assert not (reader / "g").exists()


def test_appends_from_two_mounts_interleave_whole(here, there):
    def append(directory, letter):
        with (directory / "log").open("ab", buffering=0) as file:
            for number in range(100):
                file.write(b"%s %03d %s\n" % (letter, number, letter * 1000))
                if number % 3 == 0:
                    os.fsync(file.fileno())

    (here / "log").touch()
    with ThreadPoolExecutor() as pool:
        list(pool.map(append, [here, there], [b"a", b"b"]))
    for directory in here, there:
        found = (directory / "log").read_bytes().splitlines()
        assert sorted(found, key=lambda line: line[:1]) == [
            b"%s %03d %s" % (letter, number, letter * 1000)
            for letter in (b"a", b"b")
            for number in range(100)
        ]


def test_mounts_that_race_to_append_to_a_new_file_both_succeed(here, there):
    def append(directory):
        for number in range(100):
            with (directory / str(number)).open("a") as file:
                file.write("line\n")

    with ThreadPoolExecutor() as pool:
        list(pool.map(append, [here, there]))
    assert {file.read_text() for file in here.iterdir()} == {"line\nline\n"}
