"""Runs a job's command, and leaves nothing of it behind."""

import fcntl
import os
import re
import select
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO, cast

from yfs.processes import process_group

_PIPE_BYTES = 1 << 20
_STDERR_END_BYTES = 8 << 10
_STDERR_WAIT_S = 1.0
_IDLE_SAMPLES = 20
_SAMPLE_INTERVAL_S = 0.05

# When `head` has read enough, SIGPIPE ends the commands before it, and pipefail reports 141. That
# is a success, provided that no other command failed and the 141 cut nothing else short.
_FORGIVE_EARLY_STOP = (
    b'trap \'set -- $? "${PIPESTATUS[@]}"; if [[ $1 = 141 && ${!#} = 0 && $- != *e* ]]; then '
    b"for s; do [[ $s = 0 || $s = 141 ]] || exit $s; done; exit 0; fi' EXIT; "
)
_OUTPUT_SUBSTITUTION = re.compile(rb"\s>\(")
_PIPE_THEN_AND = re.compile(rb"\|.*&&", re.DOTALL)


class Command:
    def __init__(self, process: "subprocess.Popen[bytes]", group: int, ends_idlers: bool) -> None:
        self._process = process
        self._group = group
        self._ends_idlers = ends_idlers
        self._note = b""
        self._head = self._tail = b""
        self._dropped_bytes = 0
        self._is_over = threading.Event()
        self.stdout = cast(BinaryIO, process.stdout)
        self._stderr_reader = _started(self._read_stderr, process.stderr)
        self._straggler_watch = _started(self._end_stragglers)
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
        return self._head + (gap if self._dropped_bytes else b"") + self._tail + self._note

    def stop(self) -> None:
        self._is_over.set()
        self._process.kill()
        self._straggler_watch.join()
        self.stdout.close()

    def _read_stderr(self, stderr: IO[bytes]) -> None:
        with stderr:
            self._head = stderr.read(_STDERR_END_BYTES)
            while data := stderr.read(_STDERR_END_BYTES):
                both = self._tail + data
                self._tail = both[-_STDERR_END_BYTES:]
                self._dropped_bytes += len(both) - len(self._tail)

    def _end_stragglers(self) -> None:
        """A background process would hold the job open, so it is killed after an idle second."""
        self._process.wait()
        idle_samples = 0
        while idle_samples < _IDLE_SAMPLES or not self._ends_idlers:
            if self._is_over.wait(_SAMPLE_INTERVAL_S):
                return
            has_unread, _, _ = select.select([self.stdout], [], [], 0)  # The end counts too.
            idle_samples = 0 if has_unread or _is_busy(self._group) else idle_samples + 1
        self._note = b"yfs: killed what the job left in the background; `wait` would wait for it\n"
        os.killpg(self._group, signal.SIGKILL)


@contextmanager
def running(
    command: bytes, stdin: BinaryIO, directory: bytes, environment: Mapping[bytes, bytes]
) -> Iterator[Command]:
    script = command if _PIPE_THEN_AND.search(command) else _FORGIVE_EARLY_STOP + command
    with process_group() as group:
        process = subprocess.Popen(
            [b"bash", b"-o", b"pipefail", b"-c", script],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=directory,
            env=environment,
            process_group=group,
        )
        # The shell does not wait for `> >(sort)`, yet what that writes is the job's output.
        started = Command(process, group, ends_idlers=not _OUTPUT_SUBSTITUTION.search(command))
        try:
            yield started
        finally:
            started.stop()


def _started(target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def _is_busy(group: int) -> bool:
    """Is any process of the group running, or waiting for a disk?"""
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, its_group, *_ = file.read_bytes().rpartition(b")")[2].split()
            if int(its_group) == group and state in (b"R", b"D"):
                return True
    return False
