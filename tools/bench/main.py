"""Time yfs beside its peers, on a temporary cluster under $TMPDIR.

Exits 1 if yfs and a peer give different answers, and 2 if the benchmark cannot run.
A missed target is shown, and is not an error.
"""

import argparse
import json
import math
import os
import shutil
import sys
from pathlib import Path

from bench import report
from bench.areas import AREAS
from bench.cluster import Bench, temporary_cluster
from bench.measure import YFS, CannotRun


def main(arguments: list[str]) -> int:
    options = _parse(arguments)
    try:
        _require_programs(options.areas)
        with temporary_cluster() as places:
            bench = Bench(
                *places, options.scale, options.rounds, dict(options.peer), options.drop_caches
            )
            differing = _run(bench, options.areas, as_json=options.json)
    except (CannotRun, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    for difference in differing:
        print(f"bench: {difference}", file=sys.stderr)
    return 1 if differing else 0


def _run(bench: Bench, areas: list[str], *, as_json: bool) -> list[str]:
    """Print the results, and return a sentence for each whose answers differ."""
    table = sys.stderr if as_json else sys.stdout
    records, differing = [], []
    print(report.preamble(bench), file=table)
    for area in areas:
        print(report.heading(area), file=table, flush=True)
        for result in AREAS[area].run(bench):
            print(report.line(result), file=table, flush=True)
            records.append(report.record(area, result))
            if not result.same_answer:
                differing.append(f"{area}, {result.step.name}: yfs and {result.peer} disagree")
    if as_json:
        print(json.dumps(report.setting(bench) | {"results": records}, indent=2))
    return differing


def _require_programs(areas: list[str]) -> None:
    for area in areas:
        for program, package in AREAS[area].programs.items():
            if not shutil.which(program):
                raise CannotRun(
                    f"the {area} area needs {program}; install {package} (tools/test does), "
                    "or name the other areas"
                )


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/bench/run", description=__doc__)
    add = parser.add_argument
    add("areas", nargs="*", metavar="AREA", help=f"any of {', '.join(AREAS)} (default: all)")
    add("--scale", type=float, default=1.0, help="multiplies every size (default: 1)")
    add("--rounds", type=int, default=3, help="how often each contender runs (default: 3)")
    add("--json", action="store_true", help="print JSON, and move the table to stderr")
    add(
        "--peer",
        type=_peer,
        action="append",
        default=[],
        metavar="NAME=DIR",
        help="another filesystem for the mount area (repeatable)",
    )
    add(
        "--drop-caches",
        action="store_true",
        help="empty the whole machine's caches before a cold step, as root. Otherwise only the "
        "pages of the file and of yfs's chunks are dropped, which flatters a --peer",
    )
    options = parser.parse_intermixed_args(arguments)
    if unknown := [area for area in options.areas if area not in AREAS]:
        parser.error(f"there is no area {unknown[0]!r}; choose from {', '.join(AREAS)}")
    if not 0 < options.scale < math.inf or options.rounds < 1:
        parser.error("--scale and --rounds must be above zero")
    names = [YFS, "disk", *(name for name, _ in options.peer)]
    if len(set(names)) < len(names):
        parser.error("each --peer needs a name of its own, other than yfs and disk")
    if options.drop_caches and os.geteuid():
        parser.error("--drop-caches needs root")
    options.areas = options.areas or list(AREAS)
    return options


def _peer(text: str) -> tuple[str, Path]:
    name, _, directory = text.partition("=")
    if not name or not os.path.isdir(directory):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=DIR with a directory that exists")
    return name, Path(directory).resolve()
