"""Child processes that cannot outlive their parent."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

_GUARD = ["sh", "-c", "trap '' INT QUIT TERM HUP TSTP; read _; kill -s KILL 0"]


@contextmanager
def process_group() -> Iterator[int]:
    """Yield a group whose processes all end with the block, even if this process is killed.

    Its leader is a guard, which kills the group when its stdin closes.
    """
    with subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0) as guard:
        try:
            yield guard.pid
        finally:
            os.killpg(guard.pid, signal.SIGKILL)
