"""The power fails at each write step in turn, on a disk that drops whatever was not synced.

Killing a process cannot show this, since the page cache outlives it.
"""

import os
import random
import stat
from itertools import count

import pytest
from support.local import LocalCluster, listing

from yfs.errors import Damaged, OutcomeUnknown
from yfs.master import state, upkeep

BIG, OTHER = (random.Random(seed).randbytes(100_000) for seed in (1, 2))


class PowerCut(BaseException):
    pass


class ForgetfulDisk:
    """Follows each file's bytes and name, and on `lose_power` undoes what no fsync covered."""

    def __init__(self, patch, engine, fail_at):
        self.steps_left = fail_at
        self._synced_files = set()
        self._unsynced_names = []
        self._renamed = []
        rename = os.rename

        def on_fsync(descriptor):
            self.step()
            found = os.fstat(descriptor)
            if stat.S_ISDIR(found.st_mode):
                self._unsynced_names = [
                    name
                    for name in self._unsynced_names
                    if name.parent.stat().st_ino != found.st_ino
                ]
            else:
                self._synced_files.add(found.st_ino)

        def on_rename(source, target):
            self.step()
            rename(source, target)
            self._unsynced_names.append(target)
            self._renamed.append((target, os.stat(target).st_ino in self._synced_files))
            self._synced_files.discard(os.stat(target).st_ino)

        patch.setattr(os, "fsync", on_fsync)
        patch.setattr(os, "rename", on_rename)
        engine.before_commit = engine.after_commit = self.step

    def step(self):
        self.steps_left -= 1
        if self.steps_left < 0:
            raise PowerCut

    def lose_power(self):
        for name, is_synced in self._renamed:
            if name in self._unsynced_names:
                name.unlink(missing_ok=True)
            elif not is_synced and name.exists():
                name.write_bytes(b"")


def load(client):
    with client.transaction() as inside:
        inside.write_file("//d/one", OTHER)
        inside.write_file("//d/two", b"2")
        inside.move("//f", "//d/three")


WORKLOAD = [
    (lambda client, _: client.write_file("//f", BIG), {"f": BIG}),
    (lambda client, _: client.create("directory", "//d"), {"f": BIG, "d": {}}),
    (lambda client, _: client.write_file("//f", b"!", append=True), {"f": BIG + b"!", "d": {}}),
    (
        lambda client, _: load(client),
        {"d": (D := {"one": OTHER, "two": b"2", "three": BIG + b"!"})},
    ),
    (lambda client, _: client.copy("//d/one", "//copy"), {"d": D, "copy": OTHER}),
    (lambda client, _: client.remove("//d", recursive=True), {"copy": OTHER}),
    (lambda _, cluster: cluster.pass_time(60), {"copy": OTHER}),
]


def survives_a_cut_at(step, directory):
    """Return False once the workload ends before that step."""
    directory.mkdir()
    cluster = LocalCluster(directory)
    client = cluster.connect()
    client.set("//@undelete_window_seconds", 0)
    allowed = [{}]
    with pytest.MonkeyPatch.context() as patch:
        disk = ForgetfulDisk(patch, cluster.engine, step)
        try:
            for action, result in WORKLOAD:
                allowed = [allowed[-1], result]
                action(client, cluster)
        except (PowerCut, OutcomeUnknown):
            disk.lose_power()
    if disk.steps_left >= 0:
        return False
    cluster.engine.before_commit = cluster.engine.after_commit = lambda: None
    cluster.forget_clients()
    cluster.restart()
    client = cluster.connect()
    found = listing(client)
    assert found in allowed, f"step {step}"
    assert cluster.faults() == []
    # Once the dead client's session has ended, nothing that it left is kept, and all else is.
    cluster.pass_time(4 * 3600, steps=8)
    assert (listing(client), cluster.faults()) == (found, [])
    for name in found:
        client.remove(f"//{name}", recursive=True)
    cluster.pass_time(60)
    assert cluster.chunk_files() == [], f"step {step}"
    return True


def test_what_was_acknowledged_survives_a_cut_at_any_step_and_nothing_leaks(tmp_path, monkeypatch):
    for module in state, upkeep:
        monkeypatch.setattr(module, "STEP_KEYS", 3)
    steps = next(step for step in count() if not survives_a_cut_at(step, tmp_path / str(step)))
    assert steps > 60


@pytest.mark.parametrize("skipped", [stat.S_ISREG, stat.S_ISDIR])
def test_this_disk_does_catch_a_missing_sync(tmp_path, monkeypatch, skipped):
    def forgetful_os(name):
        if name != "fsync":
            return getattr(os, name)
        return lambda descriptor: skipped(os.fstat(descriptor).st_mode) or os.fsync(descriptor)

    monkeypatch.setattr(
        "yfs.disk.os", type("Os", (), {"__getattr__": lambda _, n: forgetful_os(n)})()
    )
    with pytest.raises(Damaged):
        all(survives_a_cut_at(step, tmp_path / str(step)) for step in count())
