"""Background processes that say when they are ready, and hold a lock file while they live.

A pid in a file may be stale. One in a file that is still locked is not.
"""

import fcntl
import logging
import logging.handlers
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from yfs.errors import AlreadyExists, YfsError
from yfs.home import Home

_READY = b"ready"
_LOG_BYTES = 16 << 20
_POLL_S = 0.01


def prepare(home: Home) -> None:
    home.path.parent.mkdir(parents=True, exist_ok=True)
    for directory in (home.path, home.run, home.logs):
        directory.mkdir(mode=0o700, exist_ok=True)


def spawn(
    home: Home, module: str, arguments: list[str], log: Path, *, is_tied: bool = False
) -> "subprocess.Popen[bytes]":
    """Start a daemon, and wait until it is ready. A tied one's stdin closes when we end."""
    environment = {
        name: value for name, value in os.environ.items() if name not in ("YFS_TXN", "YFS_LOCKS")
    }
    with log.open("ab") as stderr:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *arguments],
            stdin=subprocess.PIPE if is_tied else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            cwd="/",
            env=environment | {"YFS_HOME": str(home.path)},
            start_new_session=True,
        )
    assert process.stdout
    try:
        with process.stdout:
            said = process.stdout.readline().strip()
    except KeyboardInterrupt:
        # It may not hold its lock yet, and then `down` would not find it.
        process.terminate()
        process.wait()
        raise
    if said != _READY:
        process.wait()
        last_words = log.read_bytes()[-2000:].decode(errors="replace").strip().rpartition("\n")[2]
        raise YfsError(os.fsdecode(said) or f"it did not start: {last_words} (see {log})")
    return process


def run(log: Path, serve: Callable[[Callable[[], None]], None]) -> None:
    """Be a daemon. `serve` is handed a function to call once it is ready."""
    handler = logging.handlers.RotatingFileHandler(
        log, maxBytes=_LOG_BYTES, backupCount=1, errors="backslashreplace"
    )
    logging.basicConfig(
        level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", handlers=[handler]
    )
    # Taken off stdout, so that no child keeps our parent waiting.
    parent = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)

    def say(message: bytes) -> None:
        with suppress(BrokenPipeError, ValueError), parent:
            parent.write(message + b"\n")

    try:
        serve(lambda: say(_READY))
    except (YfsError, OSError) as error:
        logging.error("%s", error)
        say(os.fsencode(str(error)))
        sys.exit(2)


class LockFile:
    def __init__(self, path: Path) -> None:
        self.path = path

    def acquire(self, note: bytes = b"") -> None:
        """Hold it until this process ends."""
        descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
        if not _wait_until(lambda: _try_lock(descriptor, fcntl.LOCK_EX), timeout_s=1):
            raise AlreadyExists(f"another process holds {self.path}")
        os.ftruncate(descriptor, 0)
        os.write(descriptor, b"%d\n%s" % (os.getpid(), note))

    def holder(self) -> int | None:
        with suppress(FileNotFoundError, NotADirectoryError), self.path.open("rb") as file:
            if not _try_lock(file.fileno(), fcntl.LOCK_SH):
                return int(file.readline() or 0) or None
        return None

    def note(self) -> bytes:
        return self.path.read_bytes().partition(b"\n")[2]

    def await_release(self, timeout_s: float) -> None:
        """Wait for the holder to end, and kill it if it takes too long."""
        if not _wait_until(lambda: not self.holder(), timeout_s):
            self.send(signal.SIGKILL)
            _wait_until(lambda: not self.holder(), timeout_s)

    def send(self, *signals: signal.Signals) -> None:
        if pid := self.holder():
            with suppress(ProcessLookupError):
                for each in signals:
                    os.kill(pid, each)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _wait_until(condition: Callable[[], bool], timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(_POLL_S)
    return holds
