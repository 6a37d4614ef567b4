import os
import select
import subprocess
import sys
from contextlib import contextmanager

import pytest

from mapreduce import shell

PATIENCE_S = 20
# Every process of this job holds the witness open.
STUBBORN = b"exec 3>witness; trap '' TERM HUP; (sleep 60 &) >/dev/null; echo started; "


@contextmanager
def running(directory, command, stdin=b""):
    (directory / "input").write_bytes(stdin)
    environment = {b"PATH": os.environb[b"PATH"], b"GIVEN": b"\xff"}
    with (
        open(directory / "input", "rb") as file,
        shell.running(command, file, os.fsencode(directory), environment) as started,
    ):
        yield started


def run(directory, command, stdin=b""):
    with running(directory, command, stdin) as started:
        output, status = started.stdout.read(), started.wait()
    return status, output, started.stderr()


@pytest.fixture
def all_have_ended(tmp_path):
    """Return a check that waits for the witness to lose its last writer."""
    os.mkfifo(tmp_path / "witness")
    reader = os.open(tmp_path / "witness", os.O_RDONLY | os.O_NONBLOCK)
    yield lambda patience_s=PATIENCE_S: bool(select.select([reader], [], [], patience_s)[0])
    os.close(reader)


def test_a_command_gets_its_input_its_directory_and_only_its_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("WITHHELD", "secret")
    command = b'cat - input; echo "$GIVEN$WITHHELD"; echo note >&2'
    assert run(tmp_path, command, b"in\0") == (0, b"in\0in\0\xff\n", b"note\n")


@pytest.mark.parametrize(
    ("command", "status"),
    [(b"exit 3", 3), (b"(exit 3) | cat", 3), (b"kill -KILL $$", 137), (b"no-such-command", 127)],
)
def test_a_failure_gives_the_status_that_a_shell_would(tmp_path, command, status):
    assert run(tmp_path, command)[0] == status


def test_a_pipeline_that_has_read_enough_has_not_failed(tmp_path):
    status, output, _ = run(tmp_path, b"yes | head -1")
    assert (status, output) == (0, b"y\n")


def test_stopping_early_does_not_hide_a_failure_earlier_in_the_pipeline(tmp_path):
    status, _, _ = run(tmp_path, b"(seq 200000; exit 3) | sort | head -1")
    assert status == 3


@pytest.mark.parametrize(
    "script", [b"yes | head -1 && echo more", b"set -e; yes | head -1; echo more"]
)
def test_stopping_early_is_a_failure_when_it_skips_the_rest_of_the_script(tmp_path, script):
    assert run(tmp_path, script)[:2] == (141, b"y\n")


def test_output_that_is_still_being_made_when_the_shell_exits_is_kept(tmp_path):
    assert run(tmp_path, b"echo x > >(sleep 1.5; cat)")[:2] == (0, b"x\n")


def test_short_stderr_is_whole_and_long_stderr_keeps_its_ends(tmp_path):
    text = b"".join(b"%07d\n" % number for number in range(100_000))
    assert run(tmp_path, b"cat >&2", text[:16_384])[2] == text[:16_384]
    gap = b"\n[... 783616 bytes left out ...]\n"
    assert run(tmp_path, b"cat >&2", text)[2] == text[:8192] + gap + text[-8192:]


@pytest.mark.parametrize("ending", [b"exit", b"sleep 60"])
def test_no_process_outlives_its_job(tmp_path, all_have_ended, ending):
    with running(tmp_path, STUBBORN + ending) as command:
        assert command.stdout.readline() == b"started\n"
        assert not all_have_ended(0)
    assert all_have_ended()


def test_a_background_process_does_not_keep_a_finished_job_open(tmp_path):
    with running(tmp_path, b"sleep 60 & echo done") as command:
        assert (command.stdout.readline(), command.wait()) == (b"done\n", 0)
        assert select.select([command.stdout], [], [], 3)[0], "its output has not ended"


def test_no_process_outlives_a_killed_worker(tmp_path, all_have_ended):
    script = f"""
import os, sys
from mapreduce import shell
with shell.running({STUBBORN + b"sleep 60"!r}, sys.stdin, b".", os.environb) as command:
    os.write(1, command.stdout.readline())
    command.wait()
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as worker:
        started = worker.stdout.readline()
        worker.kill()
    assert (started, all_have_ended()) == (b"started\n", True)
