"""Runs a job's command, and leaves nothing of it behind.

The command joins the process group of a guard, which kills that group when its stdin closes. So
all the job's processes end with the job, and also if the worker itself is killed.
"""

import fcntl
import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, BinaryIO, cast

_GUARD = ["sh", "-c", "trap '' INT TERM HUP; read _; kill -s KILL 0"]
_PIPE_BYTES = 1 << 20
_STDERR_END_BYTES = 8 << 10
_STDERR_WAIT_S = 1.0
STOPPED_EARLY = 128 + signal.SIGPIPE
"""The status of a pipeline whose later command, such as `head`, had read enough."""


class Command:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdout and process.stderr  # noqa: PT018
        self._process = process
        self._head = self._tail = b""
        self._dropped_bytes = 0
        self._stderr_reader = threading.Thread(
            target=self._read_stderr, args=[process.stderr], daemon=True
        )
        self._stderr_reader.start()
        self.stdout = cast(BinaryIO, process.stdout)
        with suppress(OSError, AttributeError):  # Only a speed-up, and only on Linux.
            fcntl.fcntl(self.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def wait(self) -> int:
        """Return the exit status, as a shell would give it."""
        status = self._process.wait()
        return 128 - status if status < 0 else status

    def stderr(self) -> bytes:
        """Return its head and its tail. Call this once the command has been stopped."""
        self._stderr_reader.join(_STDERR_WAIT_S)
        gap = b"\n[... %d bytes left out ...]\n" % self._dropped_bytes
        return self._head + (gap if self._dropped_bytes else b"") + self._tail

    def _read_stderr(self, stderr: IO[bytes]) -> None:
        with stderr:
            self._head = stderr.read(_STDERR_END_BYTES)
            while data := stderr.read(_STDERR_END_BYTES):
                both = self._tail + data
                self._tail = both[-_STDERR_END_BYTES:]
                self._dropped_bytes += len(both) - len(self._tail)


@contextmanager
def running(
    command: bytes, stdin: BinaryIO, directory: bytes, environment: Mapping[bytes, bytes]
) -> Iterator[Command]:
    with subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0) as guard:
        process = subprocess.Popen(
            [b"bash", b"-o", b"pipefail", b"-c", command],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=directory,
            env=environment,
            process_group=guard.pid,
        )
        started = Command(process)
        try:
            yield started
        finally:
            os.killpg(guard.pid, signal.SIGKILL)
            process.kill()  # In case it has left the group.
            process.wait()
            started.stdout.close()
