"""Watching processes and mounts from outside, through /proc."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

PATIENCE_S = 60
"""Only a bound on hangs. No test says how fast anything is."""


def wait_until(condition, what):
    """Return the condition's first true value."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)
    return value


def is_running(pid):
    """A process holds its files and locks until the last of its threads has ended."""
    try:
        states = [
            (thread / "stat").read_bytes().rpartition(b")")[2].split()[0]
            for thread in Path(f"/proc/{pid}/task").iterdir()
        ]
    except (FileNotFoundError, ProcessLookupError):
        return os.path.exists(f"/proc/{pid}")
    return any(state not in b"ZX" for state in states)


def send(number, *pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def await_exit(*pids):
    wait_until(lambda: not any(map(is_running, pids)), f"the processes {pids} end")


def with_variable(name, value):
    """Return the command line of each process that was started with this setting, by pid."""
    wanted, found = os.fsencode(f"{name}={value}"), {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if wanted in (process / "environ").read_bytes().split(b"\0"):
                words = (process / "cmdline").read_bytes().split(b"\0")
                found[int(process.name)] = os.fsdecode(b" ".join(words))
    return found


def mounts_under(directory):
    """Return the yfs mount points at or below a directory, dead ones too."""
    points = []
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        _, escaped, kind, *_ = line.split(b" ")
        raw = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), escaped)
        if kind == b"fuse.yfs" and (point := Path(os.fsdecode(raw))).is_relative_to(directory):
            points.append(point)
    return points
