"""tools/setup and tools/demo, in a fresh copy of the checkout whose path has a space in it."""

import os
import re
import shutil
import signal
import subprocess
import sysconfig
from collections import Counter
from pathlib import Path

import pytest
from support.leftovers import assert_nothing_is_left

ROOT = Path(__file__).resolve().parents[2]

pytestmark = pytest.mark.timeout(600)  # The first test may have to download and compile.


def run(*command, **variables):
    done = subprocess.run(
        command, cwd="/", env=environment(**variables), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def environment(**variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("YFS_")}
    return inherited | {name: str(value) for name, value in variables.items()}


def outputs_of(transcript, start):
    """Return the lines under each command that starts so."""
    pattern = rf"(?m)^\$ {re.escape(start)}.*\n((?:(?!\$ ).+\n)*)"
    return [output.splitlines() for output in re.findall(pattern, transcript)]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    copy = tmp_path_factory.mktemp("demo") / "a checkout"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests", "dist"))
    yield copy
    shutil.rmtree(copy)


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


def test_demo_installs_runs_and_shows_the_right_results(checkout, scratch):
    shown = run(checkout / "tools/demo", TMPDIR=scratch).stdout

    assert outputs_of(shown, "awk") == [
        ["1\tann\t120\tkettle", "4\tcyd\t240\tgrinder", "5\tbob\t105\tteapot"]
    ]
    inside, before_commit, after_commit, after_rollback = outputs_of(shown, "ls shop")
    assert inside == after_commit == ["notes.txt", "orders", "returns.csv"]
    assert [before_commit] == outputs_of(shown, "yfs list") == [["orders"]]
    assert outputs_of(shown, "cat shop/report") == [["revenue: 560"]]
    assert after_rollback == ["notes.txt", "orders", "report", "returns.csv", "revenue: 560"]
    assert outputs_of(shown, "sort -rn shop/top") == [["      3 ann", "      2 bob", "      1 cyd"]]
    assert outputs_of(shown, "yfs kv scan") == [["ann\t42"]]
    assert outputs_of(shown, "cat shop/users") == [["ann\t42", "bob\t7"]]
    assert "yfs up --mount ~/yfs" in shown

    library = Path(re.search(r"\$stdlib is (.*)\):", shown)[1])
    words = Counter()
    for path in library.glob("*.py"):
        words.update(re.findall("[A-Za-z]+", path.read_text("latin-1")))
    expected = [f"{count:7} {word}" for word, count in words.most_common(5)]
    assert outputs_of(shown, "sort -rn words") == [expected]
    assert_nothing_is_left(scratch)


def test_demo_leaves_the_users_own_cluster_alone(checkout, scratch, tmp_path):
    yfs, own = Path(sysconfig.get_path("scripts"), "yfs"), {"YFS_HOME": tmp_path / "own"}
    try:
        run(yfs, "up", **own)
        own |= dict(re.findall(r"export (\w+)=(.*)", run(yfs, "env", **own).stdout))
        own["YFS_TXN"] = run(yfs, "txn", "begin", **own).stdout.strip()
        before = run(yfs, "list", "/", **own).stdout
        run(checkout / "tools/demo", TMPDIR=scratch, **own)
        assert run(yfs, "list", "/", **own).stdout == before
    finally:
        run(yfs, "down", **own)
    assert_nothing_is_left(scratch)


@pytest.mark.parametrize(
    ("moment", "ending"),
    [
        ("yfs: started", signal.SIGINT),
        ("$ ls shop/.txn/load", signal.SIGTERM),
        ("$ yfs map-reduce", signal.SIGHUP),
        ("$ cd", signal.SIGPIPE),
    ],
)
def test_demo_cleans_up_when_it_is_cut_short(checkout, scratch, moment, ending):
    with subprocess.Popen(
        # A test run in the background ignores SIGINT, and a shell cannot undo that.
        ["env", "--default-signal", checkout / "tools/demo"],
        env=environment(TMPDIR=scratch),
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as demo:
        assert any(line.startswith(moment) for line in demo.stdout)
        if ending == signal.SIGPIPE:
            demo.stdout.close()
        else:
            os.killpg(demo.pid, ending)
        assert demo.wait() != 0
    assert_nothing_is_left(scratch)


def test_setup_installs_again_only_after_a_change(checkout):
    setup = checkout / "tools/setup"
    run(setup)
    assert run(setup).stderr == ""
    for name in ("pyproject.toml", "constraints.txt"):
        with (checkout / name).open("a") as file:
            file.write("# changed\n")
        assert "installing yfs" in run(setup).stderr
    assert run(setup).stderr == ""
    assert not (checkout / ".venv/bin/pytest").exists()


def test_setup_says_when_the_chosen_python_will_not_do(tmp_path):
    (tmp_path / "tools").mkdir()
    setup = shutil.copy(ROOT / "tools/setup", tmp_path / "tools")
    done = subprocess.run([setup], env=environment(PYTHON="false"), capture_output=True, text=True)
    assert done.returncode == 1
    assert "Python 3.11 or newer" in done.stderr
    assert not (tmp_path / ".venv").exists()


def test_benchmark_starts_from_a_fresh_checkout(checkout):
    assert "--rounds" in run(checkout / "tools/bench/run", "--help").stdout
