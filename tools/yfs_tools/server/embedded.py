"""The embedded cluster's server: master, data node, tablet cell and scheduler behind one port."""

import logging
import os
import secrets
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import chain
from pathlib import Path

from kv.service import KvService
from mapreduce.service import SchedulerService
from yfs.client import janitor
from yfs.client.connection import Connection
from yfs.client.cypress import Cypress
from yfs.cypress.access import ROOT_USER
from yfs.disk import write_durably
from yfs.errors import PermissionDenied, YfsError
from yfs.home import Home
from yfs.master.protocol import CHECK
from yfs.master.service import MasterService
from yfs.master.sessions import Process
from yfs.periodic import Periodic
from yfs.rpc import server
from yfs.rpc.link import Link
from yfs_tools.server import control, daemons, mounts

_ROLES = ["master", "node", "tablet", "scheduler"]
_log = logging.getLogger(__name__)


def serve(home: Home, on_ready: Callable[[], None]) -> None:
    control.server_lock(home).acquire()
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    # Workers and jobs talk to this cluster, wherever the user's shell pointed.
    for name in ("YFS_ADDRESS", "YFS_TOKEN"):
        os.environ.pop(name, None)
    with ExitStack() as stack:
        master = stack.enter_context(closing(MasterService(home, _token(home))))
        kv = stack.enter_context(closing(KvService(home, master.cluster_id, master)))
        job_mount = _JobMount(home)
        scheduler = SchedulerService(home, job_mount.ensure)
        check = server.streaming(lambda user, _: _check(user, master, kv))
        methods = {**master.methods(), **kv.methods(), **scheduler.methods(), CHECK: check}
        listener = server.Server(master.user_of, methods, _last_port(home))
        stack.callback(listener.stop)
        write_durably(home.address_file, [listener.address.encode()])
        connection = stack.enter_context(closing(Connection(Link(), Process.this(_ROLES))))
        stack.enter_context(closing(job_mount))
        stack.enter_context(closing(scheduler)).start(connection)
        for is_expiry in (True, False):
            chore = janitor.Chore(Cypress(connection), is_expiry=is_expiry)
            stack.callback(Periodic("janitor", chore.step, janitor.INTERVAL_S).stop, wait=False)
        _log.info("serving at %s", listener.address)
        on_ready()
        job_mount.ensure()
        stopping.wait()
    _log.info("stopped")


class _JobMount:
    """The mount behind `$YFS_ROOT`. It is started again if it dies, and ends with the server."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._is_possible = True

    def ensure(self) -> Path | None:
        with self._lock:
            if self._is_possible and (not self._process or self._process.poll() is not None):
                try:
                    self._process = mounts.mount_for_jobs(self._home)
                except YfsError as error:
                    _log.info("jobs will have no $YFS_ROOT: %s", error)
                    self._is_possible = False
            return mounts.job_mount_point(self._home) if self._is_possible else None

    def close(self) -> None:
        if self._process:
            self._process.communicate()  # Which closes its stdin.


def _check(user: str, master: MasterService, kv: KvService) -> Iterator[bytes]:
    if user != ROOT_USER:
        raise PermissionDenied(f"only root may check the cluster, not {user!r}")
    return map(os.fsencode, chain(master.check(), kv.cell.check()))


def _token(home: Home) -> str:
    if not home.token_file.exists():
        write_durably(home.token_file, [secrets.token_hex(32).encode()])
    if not (token := home.token_file.read_text().strip()):
        raise YfsError(f"{home.token_file} is empty; remove it, and a new token will be made")
    return token


def _last_port(home: Home) -> int:
    """Clients that were given `$YFS_ADDRESS` find a restarted cluster only on the same port."""
    with suppress(OSError, ValueError):
        return int(home.address_file.read_text().rpartition(":")[2])
    return 0


if __name__ == "__main__":
    _home = Home.current()
    daemons.run(control.server_log(_home), lambda on_ready: serve(_home, on_ready))
