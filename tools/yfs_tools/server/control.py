"""Starting and stopping the embedded cluster of one home."""

import fcntl
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from yfs.home import Home
from yfs_tools.server import daemons, mounts

_STOP_TIMEOUT_S = 45


def server_lock(home: Home) -> daemons.LockFile:
    return daemons.LockFile(home.run / "server.lock")


def server_log(home: Home) -> Path:
    return home.logs / "server.log"


def up(home: Home, mount_point: str | None, **mount_options: bool) -> Iterator[str]:
    """Start what is not running, and yield what to tell the user."""
    if mount_point:
        mounts.check(home, mount_point)
    with _exclusively(home):
        if server_lock(home).holder():
            yield f"the cluster in {home.path} is already running"
        else:
            daemons.spawn(home, "yfs_tools.server.embedded", [], server_log(home))
            yield f"started the cluster in {home.path}"
        if mount_point:
            yield mounts.mount(home, mount_point, **mount_options)
        for options in mounts.of_home(home):
            if mounts.lock_of(home, point := options["mount_point"]).holder():
                continue
            if options.pop("identity") == mounts.identity():
                yield mounts.mount(home, **options)
            else:
                yield f"the mount on {point} is dead; run `yfs mount` with the token that it had"


def down(home: Home) -> Iterator[str]:
    """Unmount and stop everything, and yield what to tell the user."""
    if not home.run.exists():
        yield f"no cluster is running in {home.path}"
        return
    with _exclusively(home):
        server = server_lock(home)
        was_running = server.holder()
        server.send(signal.SIGCONT)
        for options in mounts.of_home(home):
            users = mounts.unmount(home, options["mount_point"], force=True)
            yield f"unmounted {options['mount_point']}" + (
                f", which was in use by {', '.join(users)}" if users else ""
            )
        server.send(signal.SIGTERM)
        server.await_release(_STOP_TIMEOUT_S)
        mounts.stop_job_mount(home)
    if was_running:
        yield f"stopped the cluster; its data stays in {home.path}"
    else:
        yield f"no cluster is running in {home.path}"


@contextmanager
def _exclusively(home: Home) -> Iterator[None]:
    """So that an `up` that finds the server running also finds it ready."""
    daemons.prepare(home)
    with (home.run / "control.lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
