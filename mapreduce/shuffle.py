"""Moves lines from mappers to reducers, through Arrow files, in bounded memory.

A mapper's output is collapsed and partitioned a block at a time, and never sorted. A reducer sorts
its partition once if it fits in memory. Otherwise it spills sorted runs and merges them, so no
key is too common.
"""

import os
import tempfile
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import BinaryIO

import pyarrow as pa

from mapreduce.lines import SCHEMA, Lines
from mapreduce.orders import Share
from yfs.disk import Bytes
from yfs.errors import TooLarge
from yfs.tables.formats.text import MAX_ROW_BYTES

RUN_BYTES = 192 << 20
_BLOCK_BYTES = 8 << 20
_SORTING_BYTES_PER_LINE = 48
_MERGE_BATCHES_PER_RUN = 128


def row_too_long(where: str) -> TooLarge:
    return TooLarge(f"{where} has a line past the row-size limit of {MAX_ROW_BYTES >> 20} MiB")


def write(source: BinaryIO, file: bytes, partitions: int) -> dict[int, Share]:
    """Partition a mapper's output into a file, and say where each partition's lines are."""
    shares: dict[int, Share] = {}
    with open(file, "wb") as sink, pa.ipc.new_file(sink, SCHEMA) as writer:
        batch_number = 0
        for block in _whole_lines(source):
            for partition, lines in Lines.split(block).collapsed().partitioned(partitions):
                writer.write_batch(lines.to_batch())
                share = shares.setdefault(partition, Share(file, [], 0))
                share.batches.append(batch_number)
                share.size_bytes += lines.size_bytes
                batch_number += 1
    return shares


def read_sorted(
    shares: list[Share], directory: bytes, run_bytes: int = RUN_BYTES
) -> Iterator[Bytes]:
    """Yield a partition's text, in order. What does not fit in memory spills into `directory`."""
    with ExitStack() as spills:
        spilled = []
        run: list[Lines] = []
        cost_bytes = 0
        for lines in _read_shares(shares):
            if cost_bytes >= run_bytes:
                spill = spills.enter_context(tempfile.TemporaryFile(dir=os.fsdecode(directory)))
                spilled.append(_spilled(_sorted(run), spill))
                cost_bytes = 0
            run.append(lines)
            cost_bytes += lines.text.nbytes + _SORTING_BYTES_PER_LINE * len(lines)
        if spilled:
            ordered = _merged([*spilled, _merge_batches(_sorted(run))])
        else:
            ordered = iter([_sorted(run)] if run else [])
        for lines in ordered:
            yield from lines.render()


def _whole_lines(source: BinaryIO) -> Iterator[Bytes]:
    """Yield blocks that end in a newline. A last line that lacks one is given one."""
    rest = b""
    while data := source.read(_BLOCK_BYTES):
        first, last = data.find(b"\n") + 1, data.rfind(b"\n") + 1
        if len(rest) + (first or len(data)) > MAX_ROW_BYTES:
            raise row_too_long("the mapper's output")
        if last:
            yield b"".join([rest, memoryview(data)[:last]])
            rest = b""
        rest += data[last:]
    if rest:
        yield rest + b"\n"


def _read_shares(shares: list[Share]) -> Iterator[Lines]:
    for share in shares:
        with open(share.file, "rb", buffering=0) as file:
            reader = pa.ipc.open_file(file)
            for number in share.batches:
                yield Lines.from_batch(reader.get_batch(number))


def _sorted(run: list[Lines]) -> Lines:
    """Sort the lines, and empty `run`, so that only one copy of them is held."""
    lines = Lines.concat(run)
    run.clear()
    return (lines if lines.counts is None else lines.collapsed()).sorted()


def _merge_batches(run: Lines) -> Iterator[Lines]:
    step = 1 + len(run) // _MERGE_BATCHES_PER_RUN
    return (run[start : start + step] for start in range(0, len(run), step))


def _spilled(run: Lines, spill: BinaryIO) -> Iterator[Lines]:
    with pa.ipc.new_stream(spill, SCHEMA) as writer:
        for lines in _merge_batches(run):
            writer.write_batch(lines.to_batch())
    spill.seek(0)
    return map(Lines.from_batch, pa.ipc.open_stream(spill))


def _merged(runs: Iterable[Iterator[Lines]]) -> Iterator[Lines]:
    """Merge sorted runs. No line that is still unread sorts below the least of the heads' ends."""
    heads = {run: next(run) for run in runs}
    while heads:
        bound = min(head.sort_key(len(head) - 1) for head in heads.values())
        ready = []
        for run, head in list(heads.items()):
            cut = bisect_right(range(len(head)), bound, key=head.sort_key)
            ready.append(head[:cut])
            if rest := head[cut:] or next(run, None):
                heads[run] = rest
            else:
                del heads[run]
        yield Lines.concat(ready).sorted()
