"""Running bash scripts as a user would, each in a process group that ends with it."""

import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from support.processes import PATIENCE_S

# A test run that was started in the background ignores Ctrl-C, and would pass that on.
_BASH = ["env", "--default-signal=INT", "bash", "-eo", "pipefail", "-c"]


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str


class Script:
    """A script that is running. Its output goes to files, which no stray child can hold open."""

    def __init__(self, process, stdout, stderr):
        self.pid = process.pid
        self._process = process
        self._outputs = stdout, stderr

    @property
    def is_running(self):
        return self._process.poll() is None

    def signal(self, number):
        """Signal the script and its children, as a terminal does."""
        with suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def wait(self):
        status = self._process.wait(2 * PATIENCE_S)
        texts = (os.pread(f.fileno(), os.fstat(f.fileno()).st_size, 0) for f in self._outputs)
        return Outcome(status, *map(os.fsdecode, texts))

    def output(self):
        """Return stdout, having required success."""
        outcome = self.wait()
        assert outcome.status == 0, f"exit {outcome.status}: {outcome.stderr}"
        return outcome.stdout


@dataclass(frozen=True)
class Shell:
    """Runs `bash -eo pipefail` in a directory. Further arguments are $1…; keywords are exported."""

    directory: Path
    environment: dict

    def __call__(self, script, /, *arguments, **variables):
        """Return stdout, having required success."""
        with self.start(script, *arguments, **variables) as started:
            return started.output()

    def run(self, script, /, *arguments, **variables):
        with self.start(script, *arguments, **variables) as started:
            return started.wait()

    def refused(self, script, /, *arguments, **variables):
        """Return the message of a yfs command that must fail cleanly."""
        outcome = self.run(script, *arguments, **variables)
        assert "Traceback" not in outcome.stderr, outcome.stderr
        assert outcome.status == 2, outcome
        assert "yfs: " in outcome.stderr or "error: " in outcome.stderr, outcome.stderr
        return outcome.stderr

    def fails(self, script, /, *arguments, **variables):
        """Return the stderr of any other program that must fail."""
        outcome = self.run(script, *arguments, **variables)
        assert outcome.status != 0, outcome
        return outcome.stderr

    def at(self, directory):
        return Shell(self.directory / directory, self.environment)

    def exporting(self, **variables):
        texts = {name: str(value) for name, value in variables.items()}
        return Shell(self.directory, self.environment | texts)

    @contextmanager
    def start(self, script, /, *arguments, **variables):
        """Run in the background until the block ends."""
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            # Bash enters the directory, so that a stuck mount cannot stop Popen from returning.
            program = f'cd "$0"; {script}'
            process = subprocess.Popen(
                [*_BASH, program, self.directory, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd="/",
                env=self.exporting(**variables).environment,
                start_new_session=True,
            )
            started = Script(process, stdout, stderr)
            try:
                yield started
            finally:
                started.signal(signal.SIGKILL)
                process.wait(PATIENCE_S)
