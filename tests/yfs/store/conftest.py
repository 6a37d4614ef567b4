import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from yfs.errors import Unavailable
from yfs.store.writer import Store

PATIENCE_S = 20


class MemoryEngine:
    """An engine whose commits can be held up or failed. It passes the contract suite."""

    def __init__(self):
        self.items = {}
        self.commits = 0
        self.before_commit = self.after_commit = lambda: None

    def get(self, key):
        return self.items.get(key)

    def scan(self, start, stop, limit):
        return sorted(item for item in self.items.items() if start <= item[0] < stop)[:limit]

    def commit(self, changes, expected=None):
        self.commits += 1
        self.before_commit()
        if expected and self.get(expected[0]) != expected[1]:
            raise Unavailable("another writer has taken over")
        self.items = {k: v for k, v in (self.items | changes).items() if v is not None}
        self.after_commit()

    def close(self):
        pass


class Rig:
    """A store on a memory engine, with a clock that the test sets."""

    def __init__(self):
        self.engine = MemoryEngine()
        self.now_us = 1000
        self.reopen()

    def reopen(self):
        self.store = Store(self.engine, "test 1", lambda: self.now_us)

    def put(self, key, value):
        self.store.run(lambda: self.store.versions.put(key, value))

    def get(self, key):
        return self.store.run(lambda: self.store.versions.get(key))


class SlowDisk:
    """Holds one commit open while other threads take their turns at the store."""

    def __init__(self, rig, pool):
        self._rig, self._pool = rig, pool
        self._released = threading.Event()
        self._error = None

    def hold(self, write):
        entered = threading.Event()

        def stall():
            self._rig.engine.before_commit = lambda: None
            entered.set()
            assert self._released.wait(PATIENCE_S)
            if self._error:
                raise self._error

        self._rig.engine.before_commit = stall
        future = self._pool.submit(write)
        assert entered.wait(PATIENCE_S)
        return future

    def start(self, call):
        """Return once the request that `call` makes has had its turn."""
        store, ran = self._rig.store, threading.Event()
        run = store.run

        def noted_run(request):
            del store.run
            return run(lambda: (ran.set(), request())[1])

        store.run = noted_run
        future = self._pool.submit(call)
        assert ran.wait(PATIENCE_S)
        return future

    def release(self, error=None):
        self._error = error
        self._released.set()


@pytest.fixture(scope="session")
def new_rig():
    return Rig


@pytest.fixture(scope="session")
def new_memory_engine():
    return MemoryEngine


@pytest.fixture
def rig():
    return Rig()


@pytest.fixture
def disk(rig):
    with ThreadPoolExecutor(32) as pool:
        disk = SlowDisk(rig, pool)
        yield disk
        disk.release()
