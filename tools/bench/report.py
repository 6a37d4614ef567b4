"""Results as lines of a table, and as JSON."""

import os
import platform
import statistics
from pathlib import Path

from bench.cluster import Bench, execute
from bench.measure import Result, Step

_ROW = "{:<34} {:<8} {:>10} {:>10}  {:<8} {:>8}  {}"


def setting(bench: Bench) -> dict[str, object]:
    return {
        "scale": bench.scale,
        "rounds": bench.rounds,
        "cores": len(os.sched_getaffinity(0)),
        "python": platform.python_version(),
        "disk": _filesystem_of(bench.disk),
        "drop_caches": bench.drop_caches,
    }


def preamble(bench: Bench) -> str:
    facts = ", ".join(f"{name} {value}" for name, value in setting(bench).items())
    return f"{facts}\nFigures are medians. A ratio above 1 means that yfs is the faster."


def heading(area: str) -> str:
    return "\n" + _ROW.format(area.upper(), "unit", "yfs", "peer", "", "ratio", "").rstrip()


def line(result: Result) -> str:
    step, remark = result.step, ""
    if not result.same_answer:
        remark = "ANSWERS DIFFER"
    elif step.target:
        remark = f"target {step.target:g}x: {'met' if result.ratio >= step.target else 'missed'}"
    ours, theirs = (_rounded(_figure(step, each)) for each in (result.yfs_s, result.peer_s))
    ratio = f"{result.ratio:.2f}x" if result.ratio >= 0.1 else f"{result.ratio:.2g}x"
    return _ROW.format(step.name, _unit(step), ours, theirs, result.peer, ratio, remark).rstrip()


def record(area: str, result: Result) -> dict[str, object]:
    step = result.step
    return {
        "area": area,
        "step": step.name,
        "unit": _unit(step),
        "yfs": _figure(step, result.yfs_s),
        "peer": _figure(step, result.peer_s),
        "peer_name": result.peer,
        "ratio": result.ratio,
        "target": step.target,
        "same_answer": result.same_answer,
        "yfs_s": result.yfs_s,
        "peer_s": result.peer_s,
    }


def _figure(step: Step, times_s: list[float]) -> float:
    median_s = statistics.median(times_s)
    return median_s * 1000 if step.amount is None else step.amount / median_s


def _unit(step: Step) -> str:
    return "ms" if step.amount is None else f"{step.unit}/s"


def _rounded(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def _filesystem_of(path: Path) -> str:
    return execute("df", "--output=fstype", path).split()[-1].decode()
