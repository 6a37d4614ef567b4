"""Drives one operation, carrying out what the scheduler decides.

Everything happens inside the operation's transaction, and each attempt at a job has a transaction
of its own inside that. So a failed attempt leaves nothing, and the output appears together with
all that jobs wrote under `$YFS_ROOT`, or nothing does. The transaction ends with the scheduler's
session, so a crash leaves no lock behind.
"""

import os
import queue
import shutil
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from mapreduce import planning, scheduler
from mapreduce.executor import LocalExecutor
from mapreduce.orders import Failed, Job, Order, Outcome, Succeeded, ToCypress, ToShuffle
from mapreduce.places import Destination, open_sources
from mapreduce.protocol import Progress, Spec
from yfs.client.cypress import Cypress
from yfs.errors import OperationFailed
from yfs.ids import format_id
from yfs.master.protocol import End

_MAX_UNREAD_STDERR_BYTES = 1 << 20


@dataclass(frozen=True)
class _Ended:
    job: int
    outcome: Outcome


class _Cancelled:
    pass


Message = scheduler.Effect | _Ended | _Cancelled


@dataclass(frozen=True)
class Site:
    """What the operations of one scheduler share."""

    cypress: Cypress
    executor: LocalExecutor
    slots: int
    scratch: Path
    environment: dict[bytes, bytes]
    job_mount: Callable[[], Path | None]
    """Returns a live mount for jobs to work through, if this machine has FUSE."""
    report: Callable[[scheduler.Event], None]


class Operation:
    def __init__(self, operation_id: int, spec: Spec, site: Site) -> None:
        self.id = operation_id
        self.inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._spec = spec
        self._site = site
        self._directory = site.scratch / format_id(operation_id)
        self._attempts: dict[int, int] = {}
        """The transaction of each running job."""
        self._progress = Progress()
        self._progress_lock = threading.Lock()
        self._is_cancelled = False

    def cancel(self) -> None:
        self._is_cancelled = True
        self.inbox.put(_Cancelled())

    def progress(self) -> Progress:
        with self._progress_lock:
            now = self._progress
            self._progress = Progress(now.stage, now.jobs_done, now.jobs_total)
        return now

    def run(self) -> None:
        spec, site = self._spec, self._site
        title = f"the operation that writes {spec.destination.path}"
        with ExitStack() as held:
            held.callback(shutil.rmtree, self._directory, ignore_errors=True)
            self._write_files()
            outside = site.cypress.rescoped(
                transaction=spec.destination.transaction, prerequisites=spec.prerequisites
            )
            with outside.transaction(title) as cypress:
                destination = Destination(cypress, spec.destination, spec.schema, spec.overwrite)
                # Only now, so that an output which is also a source cannot change in between.
                sources = open_sources(site.cypress, spec, held)
                outputs = self._compute(
                    cypress, sources, ToCypress(destination.schema, spec.is_raw)
                )
                destination.replace([output.node for output in outputs if output.node])
                self._raise_if_cancelled()

    def _compute(
        self, cypress: Cypress, sources: list[planning.Source], output: ToCypress
    ) -> list[Succeeded]:
        spec = self._spec
        size_bytes = sum(source.size_bytes for source in sources)
        count = spec.jobs or planning.job_count(size_bytes, self._site.slots)
        map_output = output if spec.reducer is None else ToShuffle(count)
        mappers = [
            Job("map", index, spec.mapper, job_slice, map_output, may_skip=index > 0)
            for index, job_slice in enumerate(planning.slices(sources, count))
        ]
        mapped = self._run_stage(cypress, mappers)
        if spec.reducer is None:
            return mapped
        reducers = [
            Job("reduce", index, spec.reducer, partition, output, may_skip=False)
            for index, partition in enumerate(planning.partitions([m.shares for m in mapped]))
        ]
        return self._run_stage(cypress, reducers)

    def _run_stage(self, cypress: Cypress, jobs: list[Job]) -> list[Succeeded]:
        with self._progress_lock:
            self._progress = Progress(jobs[0].name, 0, len(jobs), self._progress.stderr)
        outcomes: dict[int, Outcome] = {}
        self._site.report(scheduler.StageSubmitted(self.id, len(jobs)))
        try:
            while True:
                match self.inbox.get():
                    case scheduler.Launch(job=job):
                        self._launch(cypress, jobs[job])
                    case _Ended(job, outcome):
                        outcomes[job] = outcome
                        self._conclude(cypress, job, outcome)
                    case scheduler.StageFailed(job=job, attempts=attempts):
                        raise _failure(jobs[job], len(jobs), attempts, outcomes[job])
                    case scheduler.StageDone():
                        return [o for _, o in sorted(outcomes.items()) if isinstance(o, Succeeded)]
                self._raise_if_cancelled()
        finally:
            self._stop_jobs()
            self._site.report(scheduler.StageWithdrawn(self.id))

    def _launch(self, cypress: Cypress, job: Job) -> None:
        mount = self._site.job_mount()
        attempt = cypress.begin(title=f"{job.name} job {job.index}").id
        # Dropped by the connection itself, should the attempt end with its parent.
        cypress.connection.hold("transactions", attempt)
        order = Order(
            job,
            attempt,
            os.fsencode(self._directory / format_id(attempt)),
            os.fsencode(self._directory / "files"),
            os.fsencode(mount / ".txn" / format_id(attempt)) if mount else None,
            self._site.environment | self._spec.environment,
            self._spec.ok_exits,
        )
        self._site.executor.launch(
            order, lambda outcome: self.inbox.put(_Ended(job.index, outcome))
        )
        self._attempts[job.index] = attempt

    def _conclude(self, cypress: Cypress, job: int, outcome: Outcome) -> None:
        attempt = self._attempts.pop(job)
        cypress.connection.release("transactions", attempt)
        cypress.ask(End(attempt, commit=isinstance(outcome, Succeeded)))
        if isinstance(outcome, Failed):
            self._site.report(scheduler.JobFailed(self.id, job, outcome.is_final))
            return
        self._site.report(scheduler.JobSucceeded(self.id, job))
        with self._progress_lock:
            self._progress.jobs_done += 1
            if len(self._progress.stderr) < _MAX_UNREAD_STDERR_BYTES:
                self._progress.stderr += outcome.stderr

    def _stop_jobs(self) -> None:
        for attempt in self._attempts.values():
            self._site.executor.kill(attempt)
        while self._attempts:
            if isinstance(message := self.inbox.get(), _Ended):
                del self._attempts[message.job]

    def _write_files(self) -> None:
        (self._directory / "files").mkdir(parents=True)
        for file in self._spec.files:
            path = self._directory / "files" / os.path.basename(os.fsdecode(file.name))
            path.write_bytes(file.data)
            path.chmod(file.mode & 0o777)

    def _raise_if_cancelled(self) -> None:
        if self._is_cancelled:
            raise OperationFailed("the operation was aborted")


def _failure(job: Job, job_count: int, attempts: int, outcome: Outcome) -> OperationFailed:
    assert isinstance(outcome, Failed)
    times = f" {attempts} times" if attempts > 1 else ""
    lines = [f"{job.name} job {job.index + 1} of {job_count} failed{times}: {outcome.reason}"]
    if job.command is not None:
        lines.append(f"command: {job.command.decode(errors='replace')}")
    if outcome.stderr:
        lines.append(f"stderr:\n{outcome.stderr.decode(errors='replace').rstrip()}")
    return OperationFailed("\n".join([*lines, "The output is untouched."]))
