"""`.txn`, `yfs atomic` and `yfs txn`."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.processes import wait_until

import yfs

BUSY = "Device or resource busy"
CHANGES = "echo new > changed; rm removed; mv renamed moved; mkdir made; echo new > made/f"
SHOW = "grep -r . | sort"
BEFORE = "changed:old\nremoved:old\nrenamed:old\n"
AFTER = "changed:new\nmade/f:new\nmoved:old\n"


@pytest.fixture
def files(sh):
    sh("for name in changed removed renamed; do echo old > $name; done")


@pytest.mark.usefixtures("files")
def test_nobody_sees_a_transaction_until_all_see_all_of_it(sh, there):
    sh(f"mkdir .txn/t; cd .txn/t; {CHANGES}")
    assert sh.at(".txn/t")(SHOW) == AFTER
    assert sh(SHOW) == sh.at(there)(SHOW) == BEFORE
    assert sh("ls .txn") == "t\n"
    sh("echo t > .txn/commit")
    assert sh(SHOW) == sh.at(there)(SHOW) == AFTER
    assert sh("ls .txn") == ""


@pytest.mark.usefixtures("files")
def test_rmdir_aborts_and_frees_the_name_and_the_locks(sh):
    sh(f"mkdir .txn/t; (cd .txn/t; {CHANGES}); rmdir .txn/t")
    assert sh(SHOW) == BEFORE
    assert sh(f"mkdir .txn/t; cd .txn/t; {SHOW}") == BEFORE
    sh(f"rmdir .txn/t; {CHANGES}")


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("where", [".", ".txn/other"])
def test_touching_what_a_transaction_changed_is_ebusy(sh, where):
    sh(f"mkdir .txn/t .txn/other; cd .txn/t; {CHANGES}")
    for rival in "echo x > changed", "rm changed", "mv removed x", "mkdir made":
        assert BUSY in sh.at(where).fails(rival)
    sh.at(where)("echo x > unrelated")
    sh("rmdir .txn/other; echo t > .txn/commit; rm -f unrelated")
    assert sh(SHOW) == AFTER


def test_a_shell_learns_that_its_append_met_a_lock(sh):
    sh("echo old > f; mkdir .txn/t; echo new > .txn/t/f")
    outcome = sh.run("echo appended >> f")
    sh("rmdir .txn/t")
    assert BUSY in outcome.stderr


def test_a_directory_that_a_transaction_is_filling_cannot_be_removed(sh):
    sh("mkdir d d/.txn/t; echo x > d/.txn/t/f")
    assert BUSY in sh.fails("rmdir d")
    assert ".txn/t" in sh.refused("yfs remove d --recursive")
    assert sh("echo t > d/.txn/commit; cat d/f") == "x\n"


def test_a_nested_commit_reaches_only_its_parent(sh):
    sh("""
        mkdir .txn/outer; cd .txn/outer; mkdir .txn/kept .txn/dropped
        echo 1 > .txn/kept/a; echo 2 > .txn/dropped/b
        echo kept > .txn/commit; rmdir .txn/dropped
    """)
    assert (sh("ls"), sh("ls .txn/outer")) == ("", "a\n")
    assert sh("echo outer > .txn/commit; ls") == "a\n"


def test_aborting_a_parent_undoes_its_children(sh):
    sh("""
        mkdir .txn/outer; cd .txn/outer; mkdir .txn/done .txn/open
        echo 1 > .txn/done/a; echo done > .txn/commit; echo 2 > .txn/open/b
    """)
    assert sh("rmdir .txn/outer; ls; touch a b") == ""


def test_a_commit_that_fails_fails_the_write(sh):
    assert "No such file" in sh.fails("echo nothing > .txn/commit")
    sh("mkdir .txn/t")
    assert "File exists" in sh.fails("mkdir .txn/t")
    assert "No such file" in sh.fails("rmdir .txn/t; echo t > .txn/commit")


def test_a_shell_inside_a_finished_view_cannot_write_but_can_leave(sh):
    script = """
        mkdir .txn/t; cd .txn/t; echo 1 > a; echo t > ../commit
        if touch late 2> /dev/null; then echo written; fi
        cd ../..; ls
    """
    assert sh(script) == "a\n"


def test_mv_carries_a_file_into_a_transaction(sh):
    assert sh("echo x > f; mkdir d d/.txn/t; mv f d/.txn/t/; echo t > d/.txn/commit; cat d/f") == (
        "x\n"
    )


def test_thousands_of_files_appear_in_one_step(cluster, here, there):
    (here / ".txn/t").mkdir()
    for number in range(2500):
        (here / ".txn/t" / str(number)).write_text(str(number))
    counts = set()
    with cluster.connect(yfs) as client, ThreadPoolExecutor() as pool:
        committing = pool.submit((here / ".txn/commit").write_text, "t\n")
        while not committing.done():
            counts.add(len(client.list(here)))
        committing.result()
    assert counts <= {0, 2500}
    assert len(os.listdir(there)) == 2500
    assert all(file.read_text() == file.name for file in there.iterdir())


@pytest.mark.usefixtures("files")
def test_atomic_commits_only_on_exit_0(sh):
    assert sh.run('yfs atomic . -- sh -ec "$1; exit 7"', CHANGES).status == 7
    assert sh.run('yfs atomic . -- sh -ec "$1; kill -9 \\$\\$"', CHANGES).status == 137
    assert "no-such-program" in sh.refused("yfs atomic . -- no-such-program")
    assert sh(SHOW) == BEFORE
    sh('yfs atomic $HERE -- sh -ec "$1"', CHANGES)
    assert sh(SHOW) == AFTER


def test_inside_atomic_commands_join_and_absolute_paths_stay_outside(sh, here):
    program = """
        echo 1 | yfs write $HERE/by-command
        echo 2 > relative
        echo 3 > "$0/absolute"
        yfs atomic . -- touch nested
        ls; exit 1
    """
    outcome = sh.run('yfs atomic . -- sh -ec "$1" "$2"', program, here)
    assert outcome.stdout == "absolute\nby-command\nnested\nrelative\n"
    assert sh("ls") == "absolute\n"


def test_atomic_commits_a_tables_unterminated_last_line(sh):
    sh("yfs create table t --schema n:int64; yfs atomic . -- sh -c 'printf 42 > t'")
    assert sh("cat t") == "42\n"


def test_interrupting_atomic_commits_nothing(sh, tmp_path):
    with sh.start("exec yfs atomic . -- sh -c 'touch f $LOCAL/started; exec sleep 600'") as atomic:
        wait_until((tmp_path / "started").exists, "the program starts")
        atomic.signal(signal.SIGINT)
        assert atomic.wait().status == 130
    assert sh("ls; touch f") == ""


def test_commands_join_the_transaction_in_yfs_txn(sh):
    transaction = sh("yfs txn begin --title 'nightly load'").strip()
    inside = sh.exporting(YFS_TXN=transaction)
    assert inside("echo x | yfs write $HERE/f; yfs list $HERE") == "f\n"
    assert sh("ls") == ""
    titles = {each["id"]: each["title"] for each in json.loads(sh("yfs txn list --json"))}
    assert titles[transaction] == "nightly load"
    assert "nightly load" in sh.refused("yfs create file f")
    inside("yfs txn commit")
    assert sh("cat f") == "x\n"
    assert transaction in inside.refused("yfs create file $HERE/late")
    assert transaction in sh.refused("yfs txn abort $1", transaction)


def test_an_aborted_or_idle_transaction_leaves_nothing(sh):
    sh("export YFS_TXN=$(yfs txn begin); yfs create file $HERE/aborted; yfs txn abort")
    idle = sh("id=$(yfs txn begin --timeout 3); touch .txn/$id/idle; echo -n $id")
    wait_until(lambda: idle not in sh("yfs txn list"), "it times out")
    assert sh("ls; touch aborted idle") == ""


def test_nonsense_transactions_are_refused(sh):
    assert "nonsense" in sh.refused("yfs txn commit nonsense")
    assert "nonsense" in sh.refused("yfs list //", YFS_TXN="nonsense")
    assert "YFS_TXN" in sh.refused("yfs txn abort")
    assert "timeout" in sh.refused("yfs txn begin --timeout -1")
    assert "required: CMD" in sh.refused("yfs atomic .")


def test_a_python_block_that_raises_is_undone(cluster, here):
    def write_and_fail(client):
        with client.transaction() as inside:
            inside.write_file(here / "dropped", b"x")
            raise KeyError

    with cluster.connect(yfs) as client:
        with client.transaction() as inside:
            inside.write_file(here / "kept", b"x")
            assert os.listdir(here) == []
        with pytest.raises(KeyError):
            write_and_fail(client)
    assert os.listdir(here) == ["kept"]
