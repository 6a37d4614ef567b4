"""A wheel, installed away from the checkout, does the main job."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

pytestmark = pytest.mark.timeout(600)  # It may have to download and compile.


@pytest.fixture
def shell(tmp_path):
    """Runs a script where `yfs` and `python` are the installed ones, and returns its output."""
    venv = tmp_path / "venv"
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("YFS_", "PYTHON"))
    }
    environment |= {
        "PATH": f"{venv / 'bin'}:{os.environ['PATH']}",
        "YFS_HOME": str(tmp_path / "home"),
        "LC_ALL": "C",
    }

    def run(script, *arguments):
        command = ["bash", "-e", "-o", "pipefail", "-c", script, "bash", *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run('"$1" -m venv venv', sys.executable)
    run('pip wheel --no-deps --wheel-dir dist "$1"', ROOT)
    run('pip install --no-compile -c "$1" dist/*.whl', ROOT / "constraints.txt")
    yield run
    run("yfs down")
    shutil.rmtree(venv)


def test_an_installed_wheel_does_the_main_job(shell, tmp_path):
    imported = shell(
        "python -c 'import yfs, kv, mapreduce, yfs_tools\n"
        "for each in yfs, kv, mapreduce, yfs_tools: print(each.__file__)'"
    )
    assert all(Path(line).is_relative_to(tmp_path / "venv") for line in imported.splitlines())

    (tmp_path / "orders.csv").write_text("id,customer,amount\n1,ann,120\n2,bob,35\n3,ann,18\n")
    shell("yfs up --mount m; mkdir m/shop; cp orders.csv m/shop/.tables/")
    assert shell(r"awk -F'\t' '$3 > 100' m/shop/orders") == "1\tann\t120\n"

    shell("mkdir m/shop/.txn/load; echo hello > m/shop/.txn/load/note")
    assert shell("ls m/shop") == "orders\n"
    assert shell("echo load > m/shop/.txn/commit; cat m/shop/note") == "hello\n"
    assert shell("yfs atomic m/shop -- mv note memo; ls m/shop") == "memo\norders\n"

    shell("yfs map-reduce --src m/shop/orders --dst m/top --mapper 'cut -f2' --reducer 'uniq -c'")
    assert shell("sort -rn m/top").split() == ["2", "ann", "1", "bob"]

    shell("yfs kv create m/users; yfs kv put m/users ann 42; yfs kv put m/users bob 7")
    assert shell("yfs kv scan m/users --prefix a") == "ann\t42\n"
    # The mount finds this kind of table through the wheel's entry point.
    assert shell("cat m/users") == "ann\t42\nbob\t7\n"
    assert shell("yfs fsck") == "no faults found\n"
