"""Runs orders in warm local worker processes. It launches what it is given, and decides nothing."""

import subprocess
import sys
import threading
from collections.abc import Callable
from multiprocessing import Pipe

import msgspec

from mapreduce.orders import Failed, Order, Outcome

_decode_outcome = msgspec.msgpack.Decoder(Outcome).decode


class _Worker:
    def __init__(self) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            # Spawned, because a fork of a process that uses gRPC is not safe.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "mapreduce.worker", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def run(self, order: Order) -> Outcome:
        try:
            self._pipe.send_bytes(msgspec.msgpack.encode(order))
            outcome: Outcome = _decode_outcome(self._pipe.recv_bytes())
        except (EOFError, OSError):
            return Failed(f"its worker died (status {self._process.wait()}); see the server's log")
        return outcome

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self.kill()
        self._pipe.close()
        self._process.communicate()


class LocalExecutor:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[_Worker] = []
        self._busy: dict[int, _Worker] = {}

    def warm_up(self, workers: int) -> None:
        with self._lock:
            self._idle += [_Worker() for _ in range(workers)]

    def launch(self, order: Order, on_end: Callable[[Outcome], None]) -> None:
        """Start an attempt. `on_end` is called once, from another thread."""
        with self._lock:
            worker = self._busy[order.transaction] = self._take_worker()

        def supervise() -> None:
            outcome = worker.run(order)
            with self._lock:
                self._idle.append(self._busy.pop(order.transaction))
            on_end(outcome)

        threading.Thread(target=supervise, name="job", daemon=True).start()

    def kill(self, attempt: int) -> None:
        """An attempt is known by its transaction. Its processes go with its worker."""
        with self._lock:
            if worker := self._busy.get(attempt):
                worker.kill()

    def close(self) -> None:
        with self._lock:
            for worker in self._busy.values():
                worker.kill()
            while self._idle:
                self._idle.pop().close()

    def _take_worker(self) -> _Worker:
        while self._idle:
            if (worker := self._idle.pop()).is_alive:
                return worker
            worker.close()
        return _Worker()
