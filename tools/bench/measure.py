"""Rounds, medians and the comparison of answers.

A workload is a generator that does some steps and yields a sample for each. The contenders take
turns, so that a noisy machine affects them alike, and every round's answers must agree.
"""

import hashlib
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

YFS = "yfs"
"""The contender that the others are compared with."""
MIB = 1 << 20

T = TypeVar("T")


class CannotRun(Exception):
    """Something that the benchmark needs is missing or has failed. The message says what."""


class Step(NamedTuple):
    name: str
    amount: float | None = None
    """How many units the step handles. With none, its time is shown instead of a rate."""
    unit: str = ""
    target: float | None = None
    """How many times as fast as its peers yfs is meant to be."""


class Sample(NamedTuple):
    step: Step
    elapsed_s: float
    answer: object


Workload = Callable[[], Iterable[Sample]]


@dataclass(frozen=True)
class Result:
    step: Step
    peer: str
    yfs_s: list[float]
    peer_s: list[float]
    same_answer: bool

    @property
    def ratio(self) -> float:
        """Above 1, yfs is the faster."""
        return statistics.median(self.peer_s) / statistics.median(self.yfs_s)


def timed(step: Step, action: Callable[[], T], answer: Callable[[T], object]) -> Sample:
    """Time `action`. Its result goes to `answer`, which is off the clock."""
    started = time.perf_counter()
    outcome = action()
    elapsed_s = time.perf_counter() - started
    return Sample(step, elapsed_s, answer(outcome))


def compare(contenders: Mapping[str, Workload], rounds: int) -> Iterator[Result]:
    """Yield a result for each step and each peer."""
    samples: dict[Step, dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    order = list(contenders)
    for _ in range(rounds):
        for name in order:
            for sample in contenders[name]():
                samples[sample.step][name].append(sample)
        order.append(order.pop(0))  # Nobody always runs in the same one's wake.
    for step, taken in samples.items():
        for peer in contenders:
            if peer != YFS:
                ours, theirs = taken[YFS], taken[peer]
                yield Result(
                    step,
                    peer,
                    [sample.elapsed_s for sample in ours],
                    [sample.elapsed_s for sample in theirs],
                    [sample.answer for sample in ours] == [sample.answer for sample in theirs],
                )


def digest(pieces: Iterable[bytes]) -> str:
    """Fingerprint a sequence, including where its pieces divide."""
    state = hashlib.sha256()
    for piece in pieces:
        state.update(b"%d:" % len(piece))
        state.update(piece)
    return state.hexdigest()
