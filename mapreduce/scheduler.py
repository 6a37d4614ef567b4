"""Decides which job runs in which slot, and when a failed one is tried again.

An operation submits one stage at a time. A free slot goes to the stage with the fewest jobs
running. A job's last attempt runs apart from the rest of its stage, which rules out their locks
and their memory as the cause.

This is a state machine: events go in, effects come out, and a driver carries them out.
"""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import assert_never

MAX_ATTEMPTS = 3


@dataclass(frozen=True)
class StageSubmitted:
    operation: int
    jobs: int


@dataclass(frozen=True)
class JobSucceeded:
    operation: int
    job: int


@dataclass(frozen=True)
class JobFailed:
    operation: int
    job: int
    is_final: bool


@dataclass(frozen=True)
class StageWithdrawn:
    """None of its jobs is running any more."""

    operation: int


@dataclass(frozen=True)
class Launch:
    operation: int
    job: int


@dataclass(frozen=True)
class StageDone:
    operation: int


@dataclass(frozen=True)
class StageFailed:
    """Nothing more of it is launched. Its running jobs keep their slots until it is withdrawn."""

    operation: int
    job: int
    attempts: int


Event = StageSubmitted | JobSucceeded | JobFailed | StageWithdrawn
Effect = Launch | StageDone | StageFailed


@dataclass
class _Stage:
    waiting: deque[int]
    running: set[int] = field(default_factory=set)
    failures: Counter[int] = field(default_factory=Counter)
    has_failed: bool = False

    def can_launch(self) -> bool:
        if self.has_failed or not self.waiting:
            return False
        jobs = (self.waiting[0], *self.running)
        return not self.running or all(self.failures[job] < MAX_ATTEMPTS - 1 for job in jobs)


class Scheduler:
    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._stages: dict[int, _Stage] = {}

    def step(self, event: Event) -> list[Effect]:
        return [*self._note(event), *self._fill_slots()]

    def _note(self, event: Event) -> list[Effect]:
        match event:
            case StageSubmitted(operation, jobs):
                assert jobs > 0
                self._stages = {operation: _Stage(deque(range(jobs))), **self._stages}
            case JobSucceeded(operation, job):
                stage = self._stages[operation]
                stage.running.remove(job)
                if not (stage.running or stage.waiting or stage.has_failed):
                    return [StageDone(operation)]
            case JobFailed(operation, job, is_final):
                stage = self._stages[operation]
                stage.running.remove(job)
                stage.failures[job] += 1
                stage.waiting.appendleft(job)
                if (is_final or stage.failures[job] == MAX_ATTEMPTS) and not stage.has_failed:
                    stage.has_failed = True
                    return [StageFailed(operation, job, stage.failures[job])]
            case StageWithdrawn(operation):
                del self._stages[operation]
            case _:
                assert_never(event)
        return []

    def _fill_slots(self) -> list[Effect]:
        launches: list[Effect] = []
        while sum(len(stage.running) for stage in self._stages.values()) < self._slots:
            ready = [operation for operation, stage in self._stages.items() if stage.can_launch()]
            if not ready:
                break
            operation = min(ready, key=lambda each: len(self._stages[each].running))
            # To the back, so that stages with equally many running take turns.
            stage = self._stages[operation] = self._stages.pop(operation)
            stage.running.add(job := stage.waiting.popleft())
            launches.append(Launch(operation, job))
        return launches
