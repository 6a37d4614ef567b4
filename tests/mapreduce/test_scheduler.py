import random
from collections import Counter

import pytest

from mapreduce.scheduler import (
    JobFailed,
    JobSucceeded,
    Launch,
    Scheduler,
    StageDone,
    StageFailed,
    StageSubmitted,
    StageWithdrawn,
)


def play(slots, *script):
    scheduler = Scheduler(slots)
    for event, effects in script:
        assert scheduler.step(event) == effects, event


def test_a_free_slot_goes_to_the_stage_with_the_fewest_jobs_running():
    play(
        3,
        (StageSubmitted(1, 9), [Launch(1, 0), Launch(1, 1), Launch(1, 2)]),
        (StageSubmitted(2, 1), []),
        (JobSucceeded(1, 0), [Launch(2, 0)]),
        (JobSucceeded(2, 0), [StageDone(2), Launch(1, 3)]),
    )


def test_a_small_stage_gets_a_turn_when_large_ones_hold_every_slot():
    scheduler = Scheduler(2)
    submitted = StageSubmitted(1, 1000), StageSubmitted(2, 1000), StageSubmitted(3, 1)
    launches = [launch for event in submitted for launch in scheduler.step(event)]
    for number in range(20):
        launches += scheduler.step(JobSucceeded(launches[number].operation, launches[number].job))
        if Launch(3, 0) in launches:
            return
    pytest.fail("twenty slots came free, and all went to the two older stages")


def test_a_job_is_tried_three_times_and_the_last_time_alone():
    play(
        2,
        (StageSubmitted(1, 3), [Launch(1, 0), Launch(1, 1)]),
        (JobFailed(1, 0, is_final=False), [Launch(1, 0)]),
        (JobFailed(1, 0, is_final=False), []),
        (JobSucceeded(1, 1), [Launch(1, 0)]),
        (JobFailed(1, 0, is_final=False), [StageFailed(1, 0, 3)]),
    )


def test_a_failed_stage_launches_nothing_and_keeps_its_slots_until_it_is_withdrawn():
    play(
        2,
        (StageSubmitted(1, 3), [Launch(1, 0), Launch(1, 1)]),
        (JobFailed(1, 0, is_final=True), [StageFailed(1, 0, 1)]),
        (StageSubmitted(2, 2), [Launch(2, 0)]),
        (StageWithdrawn(1), [Launch(2, 1)]),
    )


@pytest.mark.parametrize("seed", range(100))
def test_every_stage_ends_once_and_slots_are_neither_exceeded_nor_wasted(seed):
    rng = random.Random(seed)
    slots, sizes = rng.randint(1, 5), {operation: rng.randint(1, 9) for operation in range(6)}
    scheduler, unsubmitted = Scheduler(slots), list(sizes)
    live, ended, running, succeeded, attempts = set(), set(), set(), set(), Counter()

    def next_event():
        if unsubmitted and (not live or rng.random() < 0.2):
            live.add(operation := unsubmitted.pop())
            return StageSubmitted(operation, sizes[operation])
        if (live & ended and (not running or rng.random() < 0.3)) or rng.random() < 0.02:
            live.remove(operation := min(live & ended or live))
            running.difference_update({job for job in running if job[0] == operation})
            return StageWithdrawn(operation)
        running.remove(job := rng.choice(sorted(running)))
        if rng.random() < 0.35:
            return JobFailed(*job, is_final=rng.random() < 0.05)
        succeeded.add(job)
        return JobSucceeded(*job)

    while live or unsubmitted:
        for effect in scheduler.step(next_event()):
            assert effect.operation in live - ended
            if isinstance(effect, Launch):
                job = effect.operation, effect.job
                assert job not in running | succeeded
                running.add(job)
                attempts[job] += 1
            else:
                ended.add(effect.operation)
                jobs = {(effect.operation, n) for n in range(sizes[effect.operation])}
                assert isinstance(effect, StageDone) == (jobs <= succeeded)
        assert len(running) <= slots
        assert max(attempts.values()) <= 3
        for operation in live - ended:
            own = {job for job in running if job[0] == operation}
            left = {(operation, n) for n in range(sizes[operation])} - succeeded
            assert left
            assert len(own) == 1 or all(attempts[job] < 3 for job in own)
            if len(running) < slots and left != own:
                assert own
                assert any(attempts[job] >= 2 + (job in own) for job in left)
