import random
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial

import pytest

from yfs.errors import NoSpace, NotFound, OutcomeUnknown, Unavailable, UnknownFormat
from yfs.store.writer import Store

FAULTS = [
    (NoSpace("full"), NoSpace),
    (OutcomeUnknown("I/O error"), OutcomeUnknown),
    (RuntimeError("a bug"), OutcomeUnknown),
]


def test_a_failed_request_leaves_no_writes(rig):
    rig.put(b"kept", b"old")
    before = rig.engine.items

    def request():
        rig.store.versions.put(b"kept", None)
        rig.store.versions.put(b"new", b"1")
        raise NotFound("no")

    with pytest.raises(NotFound):
        rig.store.run(request)
    assert (rig.get(b"kept"), rig.get(b"new"), rig.engine.items) == (b"old", None, before)


@pytest.mark.parametrize("seed", range(20))
def test_nested_savepoints_undo_exactly_their_own_writes(rig, seed):
    rng, raw = random.Random(seed), rig.store.raw

    def work(model, depth):
        for _ in range(rng.randrange(6)):
            for _ in range(rng.choice([1, 3, 90])):
                key = b"a%d" % rng.randrange(200)
                model = model | {key: rng.choice([None, rng.randbytes(2)])}
                raw.put(key, model[key])
            if depth and rng.random() < 0.6:
                with suppress(NotFound), raw:
                    inner = work(model, depth - 1)
                    if rng.random() < 0.5:
                        raise NotFound("undo")
                    model = inner
            if rng.random() < 0.5:
                assert list(raw.scan(b"a", b"b")) == live(model)
        return model

    def live(model):
        return sorted(item for item in model.items() if item[1] is not None)

    model = {}
    for _ in range(3):
        model = rig.store.run(partial(work, model, 3))
        assert rig.engine.scan(b"a", b"b", 999) == live(model)


def test_requests_that_arrive_during_a_commit_share_the_next(rig, disk):
    before = rig.engine.commits
    calls = [disk.hold(partial(rig.put, b"first", b"v"))]
    calls += [disk.start(partial(rig.put, bytes([number]), b"v")) for number in range(20)]
    disk.release()
    assert [call.result() for call in calls] == [None] * 21
    assert rig.engine.commits - before == 2


def test_concurrent_increments_are_serial_and_durable_when_they_return(rig):
    def increment():
        count = int(rig.store.raw.get(b"count") or 0) + 1
        rig.store.raw.put(b"count", b"%d" % count)
        return count

    def call(_):
        count = rig.store.run(increment)
        assert int(rig.engine.get(b"count")) >= count
        return count

    with ThreadPoolExecutor(16) as pool:
        assert sorted(pool.map(call, range(1000))) == list(range(1, 1001))


def test_no_result_or_error_leaves_before_what_it_saw_is_durable(rig, disk):
    def refuse():
        raise NotFound(rig.store.versions.get(b"k").decode())

    write = disk.hold(partial(rig.put, b"k", b"new"))
    read = disk.start(partial(rig.get, b"k"))
    refusal = disk.start(lambda: rig.store.run(refuse))
    assert not wait([write, read, refusal], timeout=0.1).done
    disk.release()
    assert (read.result(), str(refusal.exception())) == (b"new", "new")


@pytest.mark.parametrize(("fault", "reported"), FAULTS)
def test_a_failed_commit_fails_its_readers_and_the_batch_behind_it(rig, disk, fault, reported):
    write = disk.hold(partial(rig.put, b"a", b"1"))
    read = disk.start(partial(rig.get, b"a"))
    behind = disk.start(partial(rig.put, b"b", b"2"))
    disk.release(fault)
    assert type(write.exception()) is reported
    assert isinstance(read.exception(), reported | Unavailable)
    assert type(behind.exception()) is Unavailable
    rig.put(b"c", b"3")
    assert [rig.get(key) for key in (b"a", b"b", b"c")] == [None, None, b"3"]


@pytest.mark.parametrize("step", range(4))
@pytest.mark.parametrize("hook", ["before_commit", "after_commit"])
def test_an_uncertain_commit_at_any_step_is_whole_or_absent(rig, step, hook):
    def append(letter):
        for key in b"left", b"right":
            rig.store.versions.put(key, (rig.store.versions.get(key) or b"") + letter)

    def fail():
        if rig.engine.commits == doomed:
            raise OutcomeUnknown("I/O error")

    doomed = rig.engine.commits + 1 + step
    setattr(rig.engine, hook, fail)
    for number, letter in enumerate([b"a", b"b", b"c", b"d"]):
        if number == step:
            with pytest.raises(OutcomeUnknown):
                rig.store.run(partial(append, letter))
        else:
            rig.store.run(partial(append, letter))
    expected = b"abcd" if hook == "after_commit" else [b"bcd", b"acd", b"abd", b"abc"][step]
    rig.reopen()
    assert rig.get(b"left") == rig.get(b"right") == expected


def test_a_deposed_writer_cannot_write(rig):
    deposed = rig.store
    rig.reopen()
    for _ in range(2):
        with pytest.raises(Unavailable):
            deposed.run(lambda: deposed.versions.put(b"k", b"stale"))
    assert rig.get(b"k") is None


def test_another_layout_is_refused_without_deposing_the_owner(rig):
    with pytest.raises(UnknownFormat):
        Store(rig.engine, "test 2")
    rig.put(b"k", b"v")


def test_a_closed_store_refuses_requests(rig):
    rig.store.close()
    with pytest.raises(Unavailable):
        rig.put(b"k", b"v")
