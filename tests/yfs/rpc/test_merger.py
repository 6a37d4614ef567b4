import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from yfs.errors import NoSpace, OutcomeUnknown, TooLarge, Unavailable
from yfs.rpc.merger import Merger


class Line:
    """Answers each request with its upper case. The first round trip waits for `release`."""

    def __init__(self, pool):
        self.trips, self.faults = [], {}
        self._pool, self._calls = pool, []
        self._released = threading.Event()
        self._merger = Merger(self._exchange)

    def call(self, requests, size_bytes=0):
        """Return once the call is on the line or in the queue."""
        self._calls.append(self._pool.submit(self._merger.call, list(requests), size_bytes))
        while not self.trips or len(self._merger._waiting) < len(self._calls) - 1:
            time.sleep(0.001)

    def release(self):
        """Return each call's replies, or the class of its error."""
        self._released.set()
        return [type(c.exception()) if c.exception() else "".join(c.result()) for c in self._calls]

    def _exchange(self, requests):
        self.trips.append("".join(requests))
        self._released.wait()
        for request in requests:
            if request in self.faults:
                raise self.faults[request]("injected")
        return [request.upper() for request in requests]


@pytest.fixture
def line():
    with ThreadPoolExecutor(8) as pool:
        line = Line(pool)
        yield line
        line.release()


def test_calls_that_arrive_during_a_round_trip_share_the_next(line):
    for requests in "a", "bc", "d", "efg":
        line.call(requests)
    assert line.release() == ["A", "BC", "D", "EFG"]
    assert line.trips == ["a", "bcdefg"]


def test_large_calls_are_spread_over_round_trips(line):
    for requests in "abcde":
        line.call(requests, 4 << 20)
    assert line.release() == ["A", "B", "C", "D", "E"]
    assert line.trips == ["a", "bc", "de"]


def test_each_of_many_threads_gets_its_own_replies():
    def exchange(requests):
        assert busy.acquire(blocking=False)
        time.sleep(0)
        sent.extend(requests)
        busy.release()
        return [-request for request in requests]

    busy, sent, merger = threading.Lock(), [], Merger(exchange)
    with ThreadPoolExecutor(32) as pool:
        replies = list(pool.map(lambda n: merger.call([n, n + 1]), range(0, 6000, 2)))
    assert replies == [[-n, -n - 1] for n in range(0, 6000, 2)]
    assert sorted(sent) == list(range(6000))


@pytest.mark.parametrize(
    ("faults", "outcomes"),
    [
        ({"a": NoSpace}, [NoSpace, "B", "C"]),
        ({"b": NoSpace}, ["A", NoSpace, NoSpace]),
        ({"a": OutcomeUnknown}, [OutcomeUnknown, Unavailable, Unavailable]),
        ({"a": KeyboardInterrupt}, [KeyboardInterrupt, "B", "C"]),
        ({"b": KeyboardInterrupt}, ["A", KeyboardInterrupt, OutcomeUnknown]),
    ],
)
def test_a_failed_round_trip_tells_each_caller_whether_its_call_was_sent(line, faults, outcomes):
    line.faults = faults
    for requests in "abc":
        line.call(requests)
    assert line.release() == outcomes


def test_an_oversized_call_does_not_fail_its_neighbours(line):
    line.faults = {"c": TooLarge}
    for requests, size_bytes in ("a", 1), ("b", 1), ("c", 400 << 20), ("d", 1):
        line.call(requests, size_bytes)
    assert line.release() == ["A", "B", TooLarge, "D"]
