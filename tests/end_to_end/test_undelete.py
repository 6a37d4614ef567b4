"""`yfs undelete`, after the accidents that a shell makes easy."""

import os
import shutil
import time

import pytest


def test_rm_rf_is_undone_with_tables_links_and_snapshots(sh):
    sh(r"""mkdir -p d/sub; cd d; echo 1 > a; ln a sub/b; ln -s a s; chmod 640 a
        printf 'n,s\n1,x\n' > .tables/t.csv; yfs kv create k; yfs kv put k a 1
        mkdir .snap/one; touch -d @1000 a sub""")
    describe = "cat d/{a,s,t,k} d/.snap/one/a d/.tables/t.jsonl; stat -c '%n %h %a' d/* d/sub/b"
    before = sh(describe)
    sh("rm -rf d; yfs undelete d")
    assert sh(describe) == before
    assert sh("stat -c %Y d/a") == "1000\n"


def test_one_file_comes_back_from_a_removed_directory(sh):
    sh("mkdir -p d/sub; echo 1 > d/sub/a; echo 2 > d/sub/b; rm -rf d; yfs undelete d/sub/a")
    assert sh("grep -r . d") == "d/sub/a:1\n"


@pytest.mark.parametrize(
    "accident",
    [
        "echo new > f",
        ": > f",
        "echo new > g; mv g f",
        "sed -i s/old/new/ f",
        "head -c 20M /dev/zero > f",
    ],
)
def test_an_overwrite_is_undone(sh, accident):
    assert sh(f"echo old > f; {accident}; yfs undelete f; cat f") == "old\n"


def test_a_replaced_table_comes_back_with_its_schema(sh):
    sh(r"printf 'n\n1\n' > .tables/t.csv; printf 'a,b\nx,y\n' > .tables/t.csv; yfs undelete t")
    assert sh("tr -d ' ' < .tables/t.jsonl") == '{"n":1}\n'


def test_an_earlier_time_is_restored_elsewhere(sh):
    sh("""echo 1 > f; at=$(date +%s.%N); echo 2 > f; echo 3 > f; yfs undelete f --at $at --to g""")
    assert sh("cat f g") == "3\n1\n"


def test_nothing_to_bring_back_is_an_error(sh):
    assert "nothing removed" in sh.refused("yfs undelete never")
    assert "not a time" in sh.refused("yfs undelete never --at teatime")


def test_an_overwrite_in_place_is_undone_whole_however_many_batches_it_took(sh):
    sh("head -c 20M /dev/urandom > $LOCAL/old; cp $LOCAL/old f")
    sh("dd if=/dev/zero of=f bs=1M count=20 conv=notrunc; yfs undelete f; cmp f $LOCAL/old")


def test_a_removal_that_left_its_directories_standing_comes_back(sh):
    sh("mkdir -p d/sub; echo a > d/a; echo b > d/sub/b; find d -type f -delete; yfs undelete d")
    assert sh("cat d/a d/sub/b") == "a\nb\n"


def test_a_databases_journal_and_gits_locks_do_not_come_back(sh):
    sh("""
        git init -q d; cd d; sqlite3 db 'create table t(x); insert into t values (1), (2)'
        commit() { git add .; git -c user.name=t -c user.email=t@localhost commit -qm "$1"; }
        commit first; find . | sort > $LOCAL/before
        cd ..; rm -rf d; yfs undelete d; cd d
        find . | sort | diff $LOCAL/before -
        echo > note; commit second; rm note; yfs undelete .
    """)
    assert sh("cd d; ls; sqlite3 db 'select count(*) from t'") == "db\nnote\n2\n"


def test_a_tree_that_one_program_made_and_removed_comes_back(sh, here):
    (here / "d/sub").mkdir(parents=True)
    (here / "d/sub/f").write_text("kept")
    shutil.rmtree(here / "d")
    assert sh("yfs undelete d; cat d/sub/f") == "kept"


def test_at_a_time_undoes_later_writes_of_the_same_opening(sh, here):
    (here / "db").write_text("....")
    with (here / "db").open("r+b", buffering=0) as file:
        os.pwrite(file.fileno(), b"GOOD", 0)
        os.fsync(file.fileno())
        then = time.time()
        os.pwrite(file.fileno(), b"BAD!", 0)
    assert sh('yfs undelete . --at "$1"; cat db', then) == "GOOD"
