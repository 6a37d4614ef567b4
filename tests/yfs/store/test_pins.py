from functools import partial

import pytest

from yfs.errors import NoSpace, SnapshotExpired
from yfs.store.pins import Pins


@pytest.fixture
def pins(rig):
    rig.put(b"k", b"old")
    return Pins(rig.store, retention_s=1)


def age_and_trim(rig, pins, seconds=10):
    rig.now_us += int(seconds * 10**6)
    rig.store.run(lambda: rig.store.versions.trim(pins.horizon(), 10_000))


def test_history_stays_until_its_last_pin_is_released(rig, pins):
    with pins.pin() as outer:
        with pins.pin(outer.commit):
            rig.put(b"k", b"new")
        age_and_trim(rig, pins)
        assert outer.get(b"k") == b"old"
    age_and_trim(rig, pins)
    with pytest.raises(SnapshotExpired), pins.pin(outer.commit):
        pass


def test_an_unpinned_commit_is_readable_for_the_retention(rig, pins):
    age_and_trim(rig, pins)
    commit = rig.store.run(rig.store.versions.cut)
    rig.put(b"k", b"new")
    age_and_trim(rig, pins, seconds=0.9)
    with pins.pin(commit) as view:
        assert view.get(b"k") == b"old"


@pytest.mark.parametrize("limit", [None, 0, 1, 2048, 2049, 4096, 9999])
def test_pages_come_from_one_snapshot_while_writes_go_on(rig, pins, limit):
    items = [(b"a%04d" % number, b"v") for number in range(4096)]
    rig.store.run(lambda: [rig.store.versions.put(*item) for item in items])
    found = []
    with pins.pin() as view:
        for page in view.pages(b"a", b"b", limit):
            found += page
            rig.put(b"a4000", None)
            rig.put(b"a3000 and a half", b"v")
            age_and_trim(rig, pins)
    assert found == items[:limit]


def test_a_pin_that_could_not_be_taken_holds_no_history(rig, pins, disk):
    def pin():
        with pins.pin():
            pass

    disk.hold(partial(rig.put, b"k", b"lost"))
    pinning = disk.start(pin)
    disk.release(NoSpace("full"))
    assert pinning.exception()
    rig.now_us = 60 * 10**6
    assert rig.store.run(pins.horizon) == 59 * 10**6
