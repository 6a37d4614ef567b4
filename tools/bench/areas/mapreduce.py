"""Operations through the command line, against the same commands in a shell pipeline.

Both start with their input in place and cached. Only yfs makes its output durable.
"""

import os
import random
from collections.abc import Iterator
from pathlib import Path

from bench.cluster import YFS_COMMAND, Bench, execute, scratch_directory
from bench.measure import MIB, YFS, Result, Sample, Step, compare, digest, timed
from bench.sources import python_text

_MAPPER = r"tr ' ' '\n'"
_REDUCER = "uniq -c"
_COUNT_IN_YFS = ["map-reduce", "--mapper", _MAPPER, "--reducer", _REDUCER]
_COUNT_IN_SHELL = f"{_MAPPER} <input | LC_ALL=C sort --parallel=2 -S2G | {_REDUCER} >output"
_WORDS_PER_LINE = 8


def run(bench: Bench) -> Iterator[Result]:
    text = python_text(bench.scaled(256 * MIB))
    step = Step("word count, Python sources", len(text) / MIB, "MiB", target=2)
    yield from _race(bench, step, text, _COUNT_IN_YFS, "sort", _COUNT_IN_SHELL)

    text = _distinct_words(bench.scaled(500_000))
    step = Step("word count, distinct keys", len(text) / MIB, "MiB")
    yield from _race(bench, step, text, _COUNT_IN_YFS, "sort", _COUNT_IN_SHELL)

    step = Step("map of one row")
    yield from _race(bench, step, b"row\n", ["map", "cat"], "shell", "cat <input >output")


def _race(
    bench: Bench, step: Step, text: bytes, operation: list[str], peer: str, pipeline: str
) -> Iterator[Result]:
    def once(directory: Path, *command: str | Path) -> Iterator[Sample]:
        output = directory / "output"
        yield timed(step, lambda: execute(*command, cwd=directory), lambda _: _lines_of(output))
        output.unlink()

    with scratch_directory(bench.mount) as mounted, scratch_directory(bench.disk) as plain:
        for directory in (mounted, plain):
            with (directory / "input").open("wb") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
        paths = ["--src", "input", "--dst", "output"]
        contenders = {
            YFS: lambda: once(mounted, YFS_COMMAND, *operation, *paths),
            peer: lambda: once(plain, "bash", "-o", "pipefail", "-c", pipeline),
        }
        yield from compare(contenders, bench.rounds)


def _lines_of(path: Path) -> str:
    """In any order, since each reducer orders only its own keys."""
    return digest(sorted(path.read_bytes().split(b"\n")))


def _distinct_words(line_count: int) -> bytes:
    """Random words of 14 hex digits, which leave no duplicates to collapse."""
    noise = random.Random(0)
    lines = (noise.randbytes(7 * _WORDS_PER_LINE).hex(" ", 7) for _ in range(line_count))
    return "\n".join([*lines, ""]).encode()
