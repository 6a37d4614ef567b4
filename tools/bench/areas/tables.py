"""Static tables through the mount, against pyarrow and plain files on the local disk.

Both imports infer the column types, compress with zstandard and end durably. The plain file that
`cat` reads is in the page cache, so that ratio is the price of making text from columns.
"""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv
import pyarrow.parquet as parquet

from bench.cluster import Bench, execute, scratch_directory
from bench.measure import MIB, YFS, Result, Sample, Step, compare, digest, timed


def run(bench: Bench) -> Iterator[Result]:
    with scratch_directory(bench.disk) as plain, scratch_directory(bench.mount) as mounted:
        source, text = plain / "orders.csv", plain / "orders"
        orders = _orders(bench.scaled(2_000_000))
        csv.write_csv(orders, source, csv.WriteOptions(quoting_style="none"))
        as_text = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
        csv.write_csv(orders, text, as_text)
        importing = Step("import CSV", source.stat().st_size / MIB, "MiB")
        reading = Step("cat", text.stat().st_size / MIB, "MiB")

        def import_into_yfs() -> None:
            execute("cp", source, mounted / ".tables")
            _sync(mounted)

        def import_with_pyarrow() -> None:
            parquet.write_table(csv.read_csv(source), plain / "orders.parquet", compression="zstd")
            _sync(plain / "orders.parquet")

        def ours() -> Iterator[Sample]:
            (mounted / "orders").unlink(missing_ok=True)
            exported = mounted / ".tables" / "orders.parquet"
            yield timed(importing, import_into_yfs, lambda _: _columns_of(exported))

        def theirs() -> Iterator[Sample]:
            exported = plain / "orders.parquet"
            yield timed(importing, import_with_pyarrow, lambda _: _columns_of(exported))
            exported.unlink()

        def cat(path: Path) -> Iterator[Sample]:
            yield timed(
                reading,
                lambda: execute("sh", "-c", 'cat "$0" >/dev/null', path),
                lambda _: _bytes_of(path),
            )

        def cat_new_table() -> Iterator[Sample]:
            import_into_yfs()  # Otherwise a later round might read text that the first had made.
            yield from cat(mounted / "orders")

        yield from compare({YFS: ours, "pyarrow": theirs}, bench.rounds)
        yield from compare({YFS: cat_new_table, "disk": lambda: cat(text)}, bench.rounds)


def _orders(count: int) -> pa.Table:
    noise = np.random.default_rng(0)
    customers = pa.array([f"customer-{number}" for number in range(50_000)])
    states = pa.array(["placed", "paid", "on its way", "delivered", "returned"])
    return pa.table(
        {
            "id": np.arange(count),
            "customer": customers.take(noise.integers(len(customers), size=count)),
            # Never whole, since there are two ways to write a whole float.
            "amount": (noise.integers(50_000, size=count) * 2 + 1) / 100,
            "quantity": noise.integers(1, 20, size=count),
            "state": states.take(noise.integers(len(states), size=count)),
        }
    )


def _columns_of(path: Path) -> str:
    table = parquet.read_table(pa.BufferReader(path.read_bytes()))
    return digest(repr((name, table[name].to_pylist())).encode() for name in table.column_names)


def _bytes_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
