"""A mount's process. Its one argument is its options, as JSON."""

import json
import os
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import asdict

from yfs.home import Home
from yfs.mount import filesystem
from yfs_tools.server import daemons, mounts


def serve(home: Home, options: filesystem.Options, on_ready: Callable[[], None]) -> None:
    lock = mounts.lock_of(home, options.mount_point)
    lock.acquire(json.dumps(asdict(options) | {"identity": mounts.identity()}).encode())
    if options.for_jobs:
        threading.Thread(target=_stop_with_server, daemon=True).start()
    try:
        filesystem.run(options, on_ready)
    finally:
        # The note stays only after a crash, and tells `yfs up` what to mount again.
        os.truncate(lock.path, len(b"%d\n" % os.getpid()))


def _stop_with_server() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    _home, _options = Home.current(), filesystem.Options(**json.loads(sys.argv[1]))
    daemons.run(
        mounts.log_of(_home, _options.mount_point),
        lambda on_ready: serve(_home, _options, on_ready),
    )
