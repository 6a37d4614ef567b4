import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.leftovers import assert_nothing_is_left

from bench import report
from bench.measure import Result, Sample, Step, compare

BENCH = [sys.executable, "-m", "bench", "--scale=0.002"]


@pytest.fixture
def environment(tmp_path):
    """Afterwards, checks that the benchmark left no file, mount or process."""
    scratch, own_home = tmp_path / "scratch", tmp_path / "own-home"
    scratch.mkdir()
    yield os.environ | {"TMPDIR": str(scratch), "YFS_HOME": str(own_home), "YFS_TXN": "stale"}
    assert not own_home.exists()
    assert_nothing_is_left(scratch)


def bench(environment, *arguments):
    return subprocess.run([*BENCH, *arguments], env=environment, capture_output=True, text=True)


def test_every_area_runs_and_agrees_with_its_peers(environment, tmp_path):
    (peer := tmp_path / "peer").mkdir()
    done = bench(environment, "--rounds=2", "--json", f"--peer=other={peer}")
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)["results"]
    assert {(each["area"], each["peer_name"]) for each in results} == {
        ("mapreduce", "sort"),
        ("mapreduce", "shell"),
        ("kv", "etcd"),
        ("tables", "pyarrow"),
        ("tables", "disk"),
        ("mount", "disk"),
        ("mount", "other"),
    }
    assert all(each["same_answer"] for each in results)
    assert all(len(each["yfs_s"]) == len(each["peer_s"]) == 2 for each in results)
    assert "target 2x" in done.stderr
    assert list(peer.iterdir()) == []


def test_a_different_answer_fails_the_run(environment, tmp_path):
    # Of the two word counts, only the peer's runs sort.
    lossy_sort = tmp_path / "sort"
    lossy_sort.write_text(f'#!/bin/sh\n{shutil.which("sort")} "$@" | sed 1d\n')
    lossy_sort.chmod(0o755)
    environment["PATH"] = f"{tmp_path}:{environment['PATH']}"
    done = bench(environment, "mapreduce", "--rounds=1")
    assert done.returncode == 1
    assert done.stdout.count("ANSWERS DIFFER") == 2
    assert "yfs and sort disagree" in done.stderr


def test_a_terminated_run_cleans_up(environment):
    command = [*BENCH, "kv", "--rounds=1000000"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as running:
        try:
            while not any(Path(environment["TMPDIR"]).glob("*/disk/*/data/member")):
                assert running.poll() is None
                time.sleep(0.05)
        finally:
            running.terminate()
    assert running.returncode == 143


@pytest.mark.parametrize(
    "argument", ["nonsense", "--scale=0", "--rounds=0", "--peer=nameless", "--peer=yfs=."]
)
def test_a_bad_argument_is_refused(environment, argument):
    done = bench(environment, argument)
    assert done.returncode == 2
    assert "usage:" in done.stderr


def test_contenders_take_turns_and_the_ratio_is_of_medians():
    turns, times_s = [], {"yfs": [1, 90, 2], "peer": [6, 5, 7]}

    def workload(name):
        turns.append(name)
        yield Sample(Step("step"), times_s[name].pop(0), "answer")

    (result,) = compare({"yfs": lambda: workload("yfs"), "peer": lambda: workload("peer")}, 3)
    assert turns == ["yfs", "peer", "peer", "yfs", "yfs", "peer"]
    assert result.ratio == 3
    assert result.same_answer


def test_one_wrong_round_is_a_difference():
    answers = iter(["right", "wrong", "right"])
    contenders = {
        "yfs": lambda: [Sample(Step("step"), 1, next(answers))],
        "peer": lambda: [Sample(Step("step"), 1, "right")],
    }
    (result,) = compare(contenders, 3)
    assert not result.same_answer


@pytest.mark.parametrize(("peer_s", "verdict"), [(1.9, "missed"), (2.0, "met")])
def test_a_target_is_shown_as_met_or_missed(peer_s, verdict):
    result = Result(Step("step", 10, "MiB", target=2), "peer", [1.0], [peer_s], same_answer=True)
    assert report.line(result).endswith(f"target 2x: {verdict}")
