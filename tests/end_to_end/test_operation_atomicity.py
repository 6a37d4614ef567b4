"""An operation's output and side effects appear whole, or not at all."""

import signal

import pytest
from support import processes
from support.processes import wait_until

SHOW = "ls; cat out"
UNTOUCHED = "in\nout\nold\n"


@pytest.fixture(autouse=True)
def _input_and_old_output(sh):
    sh(r"printf 'a\nb\n' > in; echo old > out")


def test_grep_with_no_match_explains_itself_and_ok_exit_accepts_it(sh):
    message = sh.refused("yfs map 'grep b' --src in --dst out --jobs 2")
    assert "grep exits 1" in message
    assert "--ok-exit 1" in message
    assert sh(SHOW) == UNTOUCHED
    assert sh("yfs map 'grep b' --src in --dst out --jobs 2 --ok-exit 1; cat out") == "b\n"


def test_a_failure_early_in_a_pipeline_fails_the_operation_and_shows_its_stderr(sh):
    outcome = sh.run("""yfs map "python3 -c 'import nope' | cat" --src in --dst out""")
    assert outcome.status == 2
    assert "No module named 'nope'" in outcome.stderr
    assert sh(SHOW) == UNTOUCHED


def test_a_failed_reducer_takes_back_what_the_mappers_wrote(sh):
    mapper = f'touch "$YFS_ROOT/{sh.directory.name}/side"; cat'
    script = 'yfs map-reduce --src in --dst out --mapper "$1" --reducer "cat; exit 3"'
    assert "status 3" in sh.refused(script, mapper)
    assert sh(SHOW) == UNTOUCHED


def test_a_huge_file_with_no_newline_is_refused_by_the_row_limit(sh):
    assert "64 MiB" in sh.refused("truncate -s 100G huge; yfs map cat --src huge --dst out")
    assert sh(f"rm huge; {SHOW}") == UNTOUCHED


def test_what_jobs_write_under_yfs_root_appears_only_with_the_output(sh, tmp_path):
    mapper = """
        read name; cd "$YFS_ROOT$HERE"; cat out > side-$name; echo $name
        if [ $name = b ]; then
            touch "$LOCAL/waiting"; until [ -e "$LOCAL/go" ]; do sleep 0.05; done
        fi
    """
    script = 'yfs map "$1" --src in --dst out --jobs 2 --env HERE=$HERE --env LOCAL=$LOCAL'
    with sh.start(script, mapper) as operation:
        wait_until((tmp_path / "waiting").exists, "the second job has written")
        assert sh(SHOW) == UNTOUCHED
        (tmp_path / "go").touch()
        operation.output()
    assert sh("cat out side-a side-b") == "a\nb\nold\nold\n"


def test_yfs_commands_in_a_job_join_its_transaction(sh):
    mapper = f"yfs write //{sh.directory.name}/side"
    sh.refused('yfs map "$1; exit 3" --src in --dst out', mapper)
    assert sh(SHOW) == UNTOUCHED
    assert sh('yfs map "$1" --src in --dst out; cat side', mapper) == "a\nb\n"


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_operation_leaves_no_output_and_no_process(sh, tmp_path, number, status):
    mapper = 'cat; sleep 600 & echo $$ $! > pids; mv pids "$LOCAL"; wait'
    with sh.start('exec yfs map "$1" --src in --dst out --env LOCAL=$LOCAL', mapper) as operation:
        wait_until((tmp_path / "pids").exists, "the job starts")
        operation.signal(number)
        outcome = operation.wait()
    assert outcome.status == status
    assert "Traceback" not in outcome.stderr
    processes.await_exit(*map(int, (tmp_path / "pids").read_text().split()))
    assert sh(SHOW) == UNTOUCHED
    assert sh("yfs map cat --src in --dst out; cat out") == "a\nb\n"


def test_a_job_that_leaves_a_child_in_the_background_still_ends(sh):
    sh("yfs map 'sleep 600 > /dev/null & echo $!' --src in --dst out")
    processes.await_exit(int(sh("cat out")))


def test_an_operation_in_a_transaction_sees_it_and_appears_at_its_commit(sh):
    sh("mkdir .txn/t; cd .txn/t; echo c >> in; yfs map tac --src in --dst out")
    assert sh(SHOW) == UNTOUCHED
    assert sh("echo t > .txn/commit; cat out") == "c\nb\na\n"


def test_operations_under_a_failed_atomic_leave_nothing(sh):
    program = "yfs map cat --src in --dst mid; yfs map tac --src mid --dst out; cat out; exit 1"
    assert sh.run('yfs atomic . -- sh -ec "$1"', program).stdout == "b\na\n"
    assert sh(SHOW) == UNTOUCHED


def test_a_directory_is_replaced_only_with_overwrite(sh):
    assert "--overwrite" in sh.refused("mkdir d; touch d/f; yfs map cat --src in --dst d")
    assert sh("ls d; yfs map cat --src in --dst d --overwrite; cat d") == "f\na\nb\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("cat --src nothing --dst out", "nothing does not exist"),
        ("cat --src in --dst in/out", "not a directory"),
        ("cat --src in --dst // --overwrite", "root"),
        ("cat --src in --dst out --jobs 0", "number of jobs"),
        ("cat --src in --dst out --schema n:integer", "integer"),
        ("cat --src in --dst out --file nothing", "No such file"),
        ("./forgotten.sh --src in --dst out", "--file"),
        ("'' --src in --dst out", "not a command"),
    ],
)
def test_a_refused_operation_says_why(sh, arguments, complaint):
    assert complaint in sh.refused(f"yfs map {arguments}")
    assert sh(SHOW) == UNTOUCHED
