"""Commands that run MapReduce operations."""

import argparse
import sys
from typing import TYPE_CHECKING

import mapreduce
from yfs.errors import InvalidRequest
from yfs_tools.cli.console import Arguments, Commands, command, flag

if TYPE_CHECKING:
    from mapreduce.client import Options
    from mapreduce.protocol import Progress

_CLEAR_LINE = b"\r\x1b[K"


def register(commands: Commands) -> None:
    _add_options(command(commands, "map", run_map, "cmd"))
    parser = command(commands, "map-reduce", run_map_reduce)
    parser.add_argument("--mapper", metavar="CMD", help="default: pass rows through")
    parser.add_argument("--reducer", metavar="CMD", required=True)
    _add_options(parser)


def run_map(arguments: Arguments) -> None:
    """Run a shell command over slices of the input, in parallel.

    Each job has its slice on stdin and in the file $YFS_INPUT, and the namespace at $YFS_ROOT.
    """
    with mapreduce.connect() as client, _Meter() as meter:
        client.map(arguments.cmd, arguments.src, arguments.dst, **_options(arguments, meter))


def run_map_reduce(arguments: Arguments) -> None:
    """Map, group lines by key, and reduce.

    A line's key is the text before its first tab. A reducer gets all the lines of its keys, in
    byte order.
    """
    with mapreduce.connect() as client, _Meter() as meter:
        client.map_reduce(
            arguments.mapper,
            arguments.reducer,
            arguments.src,
            arguments.dst,
            **_options(arguments, meter),
        )


def _add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--src", metavar="PATH", action="append", required=True, help="a table, file or directory")
    add("--dst", metavar="PATH", required=True, help="the output, which is replaced in one step")
    add("--jobs", metavar="N", type=int, help="the most jobs in each stage")
    add("--schema", help="make the output a table, such as 'word:string,n:int64'")
    add("--format", choices=["text", "raw"], help="raw takes an output table's fields literally")
    flag(parser, "--overwrite", "let the output replace a directory or a dynamic table")
    add("--ok-exit", metavar="N", type=int, action="append", default=[], help="also a success")
    add(
        "--file", metavar="FILE", action="append", default=[], help="put it in each job's directory"
    )
    add("--env", metavar="NAME=VALUE", action="append", default=[], help="set it in each job")


def _options(arguments: Arguments, meter: "_Meter") -> "Options":
    if wrong := [each for each in arguments.env if "=" not in each]:
        raise InvalidRequest(f"--env takes NAME=VALUE, not {wrong[0]!r}")
    return {
        "jobs": arguments.jobs,
        "schema": arguments.schema,
        "raw": arguments.format == "raw",
        "overwrite": arguments.overwrite,
        "ok_exits": arguments.ok_exit,
        "files": arguments.file,
        "environment": dict(each.split("=", 1) for each in arguments.env),
        "on_progress": meter.show,
    }


class _Meter:
    """Passes the jobs' stderr on, and on a terminal keeps a line of progress below it."""

    def __init__(self) -> None:
        self._clear = _CLEAR_LINE if sys.stderr.isatty() else b""

    def show(self, progress: "Progress") -> None:
        text = self._clear + progress.stderr
        if progress.stderr and not text.endswith(b"\n"):
            text += b"\n"
        if self._clear and progress.jobs_total:
            text += f"{progress.stage}: {progress.jobs_done} of {progress.jobs_total} jobs".encode()
        self._write(text)

    def __enter__(self) -> "_Meter":
        return self

    def __exit__(self, *_: object) -> None:
        self._write(self._clear)

    def _write(self, text: bytes) -> None:
        sys.stderr.buffer.write(text)
        sys.stderr.buffer.flush()
