"""An embedded cluster in a temporary directory, driven through the `yfs` command."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from support import processes
from support.shell import Shell


class Cluster:
    """Its home, its mounts and the test's local files are all under `root`.

    Leaving the `with` block checks the data and the logs, stops it, and checks that it is gone.
    """

    def __init__(self, root, **variables):
        self.root = Path(root).resolve()
        self.home = self.root / "home"
        self.mount_point = self.root / "mount"
        self.root.mkdir(parents=True, exist_ok=True)
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith("YFS_")
        }
        ours = {
            "YFS_HOME": str(self.home),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "LC_ALL": "C.UTF-8",
        }
        self.outside = Shell(self.root, inherited | ours | variables)
        self.sh = self.outside.at(self.mount_point)

    def up(self):
        """Start whatever is not running, and mount."""
        self.outside('yfs up --mount "$1"', self.mount_point)
        return self

    def mount(self, name):
        """Make another mount, and return its path."""
        self.outside('yfs mount "$1"', self.root / name)
        return self.root / name

    @property
    def address(self):
        return (self.home / "address").read_text().strip()

    @property
    def token(self):
        return (self.home / "token").read_text().strip()

    def connect(self, package):
        """Return the Python client of `yfs`, `kv` or `mapreduce`."""
        return package.connect(self.address, self.token)

    def status(self):
        return json.loads(self.outside.run("yfs status --json").stdout)

    def pids(self, role=None):
        listed = self.status()["processes"]
        return [each["pid"] for each in listed if role is None or role in each["roles"]]

    def mount_pid(self, mount_point=None):
        path = str(mount_point or self.mount_point)
        (pid,) = (each["pid"] for each in self.status()["mounts"] if each["path"] == path)
        return pid

    def processes(self):
        """Return, by pid, the command line of each process of this home: jobs and scripts too."""
        return processes.with_variable("YFS_HOME", self.home)

    def kill(self, *pids):
        """`kill -9`, and wait until they have gone."""
        assert pids
        processes.send(signal.SIGKILL, *pids)
        processes.await_exit(*pids)

    def restart_server(self):
        self.kill(*self.pids("master"))
        self.outside("yfs up")

    def logs(self):
        files = sorted((self.home / "logs").glob("*"))
        return "".join(file.read_text(errors="replace") for file in files)

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        try:
            if error_type is None:
                self._check_and_stop()
        finally:
            self._remove_leftovers()

    def _check_and_stop(self):
        checked = self.outside.run("yfs fsck")
        if checked.status == 2:  # The test left it stopped.
            checked = self.outside.run("yfs up && yfs fsck")
        self.outside("yfs down")
        assert checked.status == 0, checked
        assert "Traceback" not in (logs := self.logs()), logs[logs.find("Traceback") :][:4000]
        assert processes.mounts_under(self.root) == []
        processes.wait_until(lambda: not self.processes(), f"{self.processes()} end")

    def _remove_leftovers(self):
        processes.send(signal.SIGKILL, *self.processes())
        for point in processes.mounts_under(self.root):
            subprocess.run(["fusermount3", "-uz", point], check=False)
