"""A dynamic table against etcd, each from one Python process, with durable writes."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, TypeVar

import kv
from bench import etcd
from bench.cluster import Bench, scratch_directory
from bench.measure import YFS, Result, Sample, Step, Workload, compare, digest, timed

_VALUE_BYTES = 100
_THREADS = 16
_BATCH_ROWS = 100

T = TypeVar("T")
Row = tuple[bytes, bytes]


class Store(Protocol):
    def put(self, key: bytes, value: bytes, /) -> None: ...
    def get(self, key: bytes, /) -> bytes | None: ...
    def write(self, puts: Iterable[Row], /) -> None: ...
    def get_many(self, keys: Iterable[bytes], /) -> list[bytes | None]: ...
    def scan(self, prefix: bytes, /) -> Iterator[Row]: ...


def run(bench: Bench) -> Iterator[Result]:
    with (
        scratch_directory(bench.disk) as directory,
        etcd.serve(directory) as peer,
        kv.connect() as client,
    ):
        table = client.create("//kv", ignore_existing=True)
        contenders = {YFS: _workload(bench, table), "etcd": _workload(bench, peer)}
        yield from compare(contenders, bench.rounds)


def _workload(bench: Bench, store: Store) -> Workload:
    store.get(b"connect off the clock")
    prefixes = (b"%04d/" % number for number in itertools.count())  # Every put is of a new key.

    def once() -> Iterator[Sample]:
        yield from _singly(store, next(prefixes), bench.scaled(2_000), "serial", 1)
        yield from _singly(
            store, next(prefixes), bench.scaled(8_000), f"{_THREADS} threads", _THREADS
        )
        yield from _in_batches(store, next(prefixes), bench.scaled(100_000))

    return once


def _singly(store: Store, prefix: bytes, count: int, how: str, threads: int) -> Iterator[Sample]:
    rows, keys = _rows_and_keys(prefix, count)
    yield timed(
        Step(f"put, {how}", count, "rows"),
        lambda: _spread(lambda row: store.put(*row), rows, threads),
        lambda _: _rows_digest(store.scan(prefix)),
    )
    yield timed(
        Step(f"get, {how}", count, "rows"),
        lambda: _spread(store.get, keys, threads),
        _values_digest,
    )


def _in_batches(store: Store, prefix: bytes, count: int) -> Iterator[Sample]:
    rows, keys = _rows_and_keys(prefix, count)
    starts = range(0, count, _BATCH_ROWS)

    def put() -> None:
        for start in starts:
            store.write(rows[start : start + _BATCH_ROWS])

    yield timed(
        Step(f"put, batches of {_BATCH_ROWS}", count, "rows"),
        put,
        lambda _: _rows_digest(store.scan(prefix)),
    )
    yield timed(
        Step(f"get, batches of {_BATCH_ROWS}", count, "rows"),
        lambda: [store.get_many(keys[start : start + _BATCH_ROWS]) for start in starts],
        _values_digest,
    )
    yield timed(Step("scan", count, "rows"), lambda: list(store.scan(prefix)), _rows_digest)


def _rows_and_keys(prefix: bytes, count: int) -> tuple[list[Row], list[bytes]]:
    """Return rows in a random order, and their keys in another."""
    noise = random.Random(prefix)
    keys = [b"%s%016x" % (prefix, noise.getrandbits(64)) for _ in range(count)]
    return [(key, noise.randbytes(_VALUE_BYTES)) for key in keys], noise.sample(keys, count)


def _spread(
    call: Callable[[T], bytes | None], items: Sequence[T], threads: int
) -> list[list[bytes | None]]:
    def share(first: int) -> list[bytes | None]:
        return [call(item) for item in items[first::threads]]

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(share, range(threads)))


def _rows_digest(rows: Iterable[Row]) -> str:
    return digest(itertools.chain.from_iterable(rows))


def _values_digest(groups: list[list[bytes | None]]) -> str:
    return digest(value or b"" for group in groups for value in group)
