"""A mounted cluster that lasts for one run, and the setting that each area is handed."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.measure import CannotRun

YFS_COMMAND = Path(sys.executable).with_name("yfs")
_DEADLINE_S = 3600


@dataclass(frozen=True)
class Bench:
    mount: Path
    home: Path
    disk: Path
    """A plain directory, on the disk that holds the cluster's data."""
    scale: float
    rounds: int
    peers: Mapping[str, Path]
    drop_caches: bool

    def scaled(self, amount: int) -> int:
        return max(1, round(amount * self.scale))


def execute(*command: str | Path, cwd: Path | None = None) -> bytes:
    """Run a program, and return its output."""
    done = subprocess.run(
        command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, timeout=_DEADLINE_S
    )
    if done.returncode:
        words = " ".join(map(str, command))
        raise CannotRun(f"`{words}` exited with {done.returncode}: {os.fsdecode(done.stderr)}")
    return done.stdout


@contextmanager
def scratch_directory(parent: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="yfs-bench-", dir=parent) as name:
        yield Path(name)


@contextmanager
def temporary_cluster() -> Iterator[tuple[Path, Path, Path]]:
    """Yield its mount point, its home and a plain directory beside them.

    This takes over the process's environment, so that no client can reach the user's own cluster,
    and no git command the user's own repository.
    """
    top = Path(tempfile.mkdtemp(prefix="yfs-bench-")).resolve()
    mount, home, disk = top / "mount", top / "home", top / "disk"
    disk.mkdir()
    for name in [name for name in os.environ if name.startswith(("YFS_", "GIT_", "ETCD_"))]:
        del os.environ[name]
    os.environ.update(YFS_HOME=str(home), LC_ALL="C")
    try:
        _control("up", "--mount", mount)
        yield mount, home, disk
    finally:
        _control("down")
        shutil.rmtree(top)


def _control(*arguments: str | Path) -> None:
    """Run `up` or `down` to its end even if we are interrupted, or a server could be stranded."""
    process = subprocess.Popen(
        [YFS_COMMAND, *arguments], stderr=subprocess.PIPE, start_new_session=True
    )
    try:
        process.wait()
    finally:
        _, said = process.communicate()
    if process.returncode:
        raise CannotRun(os.fsdecode(said).strip())
