"""The scheduler behind gRPC. An operation lasts as long as its client listens."""

import os
import shutil
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import msgspec

from mapreduce import protocol, scheduler
from mapreduce.executor import LocalExecutor
from mapreduce.operation import Operation, Site
from yfs.client.connection import Connection
from yfs.client.cypress import Cypress
from yfs.cypress.access import ROOT_USER
from yfs.errors import OperationFailed, PermissionDenied, Unavailable
from yfs.home import Home
from yfs.rpc import server

_MAX_OPERATIONS = 256
_PROGRESS_INTERVAL_S = 0.2
_INHERITED = (b"HOME", b"USER", b"PATH", b"YFS_HOME")


class SchedulerService:
    def __init__(self, home: Home, job_mount: Callable[[], Path | None]) -> None:
        self._home = home
        self._job_mount = job_mount
        self._slots = max(2, os.cpu_count() or 1)
        self._scheduler = scheduler.Scheduler(self._slots)
        self._executor = LocalExecutor()
        self._drivers = ThreadPoolExecutor(_MAX_OPERATIONS, thread_name_prefix="operation")
        self._lock = threading.Lock()
        self._operations: dict[int, Operation] = {}
        self._site: Site | None = None

    def methods(self) -> server.Methods:
        return {protocol.RUN: server.streaming(self._run)}

    def start(self, connection: Connection) -> None:
        """Begin to take operations. The master must be serving by now."""
        shutil.rmtree(self._home.scratch, ignore_errors=True)
        self._home.scratch.mkdir(mode=0o700, exist_ok=True)
        self._executor.warm_up(self._slots)
        self._site = Site(
            Cypress(connection),
            self._executor,
            self._slots,
            self._home.scratch,
            {name: value for name, value in os.environb.items() if name in _INHERITED},
            self._job_mount,
            self._report,
        )

    def close(self) -> None:
        with self._lock:
            self._site = None
            for operation in self._operations.values():
                operation.cancel()
        self._drivers.shutdown()
        self._executor.close()

    def _run(self, user: str, data: bytes) -> Iterator[bytes]:
        if user != ROOT_USER:
            raise PermissionDenied(
                f"only root may run jobs, not {user!r}: they run as the cluster's own account"
            )
        spec = msgspec.msgpack.decode(data, type=protocol.Spec)
        if not (site := self._site):
            raise Unavailable("the scheduler is not running")
        # The client resends the call until it hears this, so nothing may start before it.
        yield msgspec.msgpack.encode(protocol.Progress())
        operation = Operation(site.cypress.connection.new_id(), spec, site)
        with self._lock:
            if not self._site:
                raise OperationFailed("the cluster is shutting down")
            self._operations[operation.id] = operation
            driver = self._drivers.submit(self._drive, operation)
        try:
            while not wait([driver], _PROGRESS_INTERVAL_S).done:
                yield msgspec.msgpack.encode(operation.progress())
        finally:
            operation.cancel()
        progress = operation.progress()
        try:
            driver.result()
        except OperationFailed as error:
            progress.failure = str(error)  # It holds stderr, which is too long for a gRPC status.
        except OSError as error:
            progress.failure = f"the operation failed: {error}"
        yield msgspec.msgpack.encode(progress)

    def _drive(self, operation: Operation) -> None:
        try:
            operation.run()
        finally:
            with self._lock:
                del self._operations[operation.id]

    def _report(self, event: scheduler.Event) -> None:
        with self._lock:
            for effect in self._scheduler.step(event):
                self._operations[effect.operation].inbox.put(effect)
