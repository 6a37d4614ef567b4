import random
from contextlib import suppress
from functools import partial

import pytest

from yfs.errors import NotFound, SnapshotExpired

KEYS = [b"", b"\0", b"\0\0", b"\0\xff", b"\0\xff\0", b"a", b"a\0", b"a\0\0", b"a\1", b"a\xff"]
KEYS += [b"\xff", b"\xff\0"]
END = b"\xff\xff"


def assert_shows(view, model, rng):
    assert [view.get(key) for key in KEYS] == [model.get(key) for key in KEYS]
    for start, stop in (b"", END), rng.sample(KEYS, 2):
        expected = [(k, v) for k, v in sorted(model.items()) if start <= k < stop and v is not None]
        assert list(view.scan(start, stop)) == expected


@pytest.mark.parametrize("seed", range(30))
def test_every_snapshot_shows_its_moment_until_it_is_trimmed(rig, seed):
    rng = random.Random(seed)
    present, snapshots, trimmed_to = {}, {}, 0

    def request(versions):
        nonlocal trimmed_to
        for _ in range(rng.randrange(1, 8)):
            rig.now_us = max(0, rig.now_us + rng.choice([0, 0, 1, 300, -200]))
            if (dice := rng.random()) < 0.7:
                key, value = rng.choice(KEYS), rng.choice([None, b"", rng.randbytes(2)])
                assert versions.replace(key, value) == present.get(key)
                present[key] = value
            elif dice < 0.95:
                assert snapshots.setdefault(versions.cut(), dict(present)) == present
            elif snapshots:
                horizon = rng.choice(list(snapshots))
                versions.trim(horizon, rng.choice([1, 2, 100]))
                trimmed_to = max(trimmed_to, horizon)
        check(versions)

    def check(versions):
        assert versions.horizon <= trimmed_to
        assert_shows(versions, present, rng)
        for commit, model in snapshots.items():
            if commit >= versions.horizon:
                assert_shows(versions.at(commit), model, rng)
            else:
                with pytest.raises(SnapshotExpired):
                    versions.at(commit)

    for _ in range(15):
        rig.store.run(partial(request, rig.store.versions))
        if rng.random() < 0.3:
            rig.reopen()
    rig.store.run(partial(check, rig.store.versions))


def test_trimming_gives_back_all_the_room_that_history_took(rig):
    for value in b"1", b"2", None:
        for key in KEYS:
            rig.put(key, value)
    versions = rig.store.versions
    steps = [rig.store.run(lambda: versions.trim(versions.cut(), 10)) for _ in range(3)]
    assert steps == [True, True, False]
    assert [key for key in rig.engine.items if not key.startswith(b"m/")] == []


def test_a_key_rewritten_in_one_batch_leaves_one_version(rig):
    rig.store.run(lambda: [rig.store.versions.put(b"k", b"%d" % n) for n in range(9)])
    assert [key for key in rig.engine.items if not key.startswith(b"m/")] == [b"vk"]


def test_a_snapshot_cut_after_a_failed_request_survives_a_restart_with_a_slow_clock(rig):
    def fail():
        rig.store.versions.put(b"k", b"undone")
        raise NotFound("no")

    rig.put(b"k", b"old")
    rig.now_us = 5000
    with suppress(NotFound):
        rig.store.run(fail)
    commit = rig.store.run(rig.store.versions.cut)
    rig.now_us = 2000
    rig.reopen()
    rig.put(b"k", b"new")
    assert rig.store.run(lambda: rig.store.versions.at(commit).get(b"k")) == b"old"
