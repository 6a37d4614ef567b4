"""Checks that a script which was given its own $TMPDIR has cleaned up after itself."""

import time
from contextlib import suppress
from pathlib import Path


def processes_with(text):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if text.encode() in path.read_bytes():
                found.append(path.parent.name)
    return found


def assert_nothing_is_left(scratch):
    assert list(scratch.iterdir()) == []
    assert str(scratch) not in Path("/proc/self/mounts").read_text()
    deadline = time.monotonic() + 30
    while processes_with(f"TMPDIR={scratch}") and time.monotonic() < deadline:
        time.sleep(0.05)
    assert processes_with(f"TMPDIR={scratch}") == []
