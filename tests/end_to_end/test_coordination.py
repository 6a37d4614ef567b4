"""`yfs lock`, and electing a leader."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import processes

import yfs
from yfs.errors import LockConflict, PrerequisiteFailed

HOLD = """exec yfs lock "$HERE/lock" --timeout "$1" -- bash -c '
    sleep 600 & echo $$ $! $YFS_LOCKS > "$LOCAL/new"; mv "$LOCAL/new" "$LOCAL/held"; wait'"""


def await_holder(tmp_path):
    """Return the pids of the command and its child, and the lock's transaction."""
    processes.wait_until((tmp_path / "held").exists, "the lock is held")
    command, child, transaction = (tmp_path / "held").read_text().split()
    return [int(command), int(child)], transaction


def test_holders_take_turns_with_rising_tokens(sh):
    turn = "echo $YFS_FENCING_TOKEN >> log; sleep 0.1; echo $YFS_FENCING_TOKEN >> log"
    sh('for _ in 1 2 3; do yfs lock lock -- bash -c "$1" & done; wait', turn)
    tokens = [int(line) for line in sh("cat log").split()]
    assert (tokens, len(tokens), len(set(tokens))) == (sorted(tokens), 6, 3)


def test_it_exits_as_the_command_does(sh):
    assert sh.run("yfs lock lock -- bash -c 'exit 7'").status == 7


def test_the_locked_file_is_busy_even_for_the_command(sh):
    assert "busy" in sh.fails("yfs lock f -- bash -c 'echo x > f'")


def test_losing_the_lock_kills_the_command_and_its_children(sh, tmp_path):
    with sh.start(HOLD, 3) as holder:
        pids, transaction = await_holder(tmp_path)
        sh.refused("yfs lock lock --wait 0 -- true")
        sh('yfs txn abort "$1"', transaction)
        outcome = holder.wait()
        assert (outcome.status, "was lost" in outcome.stderr) == (2, True)
        processes.await_exit(*pids)


def test_killing_yfs_kills_the_command_and_frees_the_lock(sh, tmp_path):
    with sh.start(HOLD, 600) as holder:
        pids, _ = await_holder(tmp_path)
        processes.send(signal.SIGKILL, holder.pid)
        processes.await_exit(*pids)
        sh("yfs lock lock --wait 60 -- true")


def test_a_frozen_holder_is_deposed_and_cannot_write(sh, here, tmp_path):
    with sh.start(HOLD, 2) as holder:
        pids, transaction = await_holder(tmp_path)
        processes.send(signal.SIGSTOP, holder.pid)
        sh("yfs lock lock -- bash -c 'echo new | yfs write f'")
        sh.refused("echo stale | yfs write f", YFS_LOCKS=transaction)
        processes.send(signal.SIGCONT, holder.pid)
        assert holder.wait().status == 2
        processes.await_exit(*pids)
    assert (here / "f").read_text() == "new\n"


def test_a_standby_leads_once_the_leader_has_gone(cluster, here):
    path, state = f"//{here.name}/leader", f"//{here.name}/state"

    def stand_by():
        with second.lease(path, wait_s=60) as lease:
            lease.client.set(state, "second")
            return lease.token

    with (
        cluster.connect(yfs) as first,
        cluster.connect(yfs) as second,
        ThreadPoolExecutor() as pool,
    ):
        with first.lease(path) as leader:
            with pytest.raises(LockConflict), second.lease(path, wait_s=0):
                pass
            standby = pool.submit(stand_by)
            processes.wait_until(lambda: len(first.get(f"{path}/@locks")) == 2, "it queues")
            leader.client.set(state, "first")
            assert leader.is_held()
        assert standby.result() > leader.token
        assert not leader.is_held()
        with pytest.raises(PrerequisiteFailed):
            leader.client.set(state, "deposed")
        assert first.get(state) == "second"


def test_a_lock_waits_for_a_lock_on_its_directory(sh):
    sh("mkdir d; touch d/inner")
    script = """
        yfs lock d -- sh -c 'touch $LOCAL/held; sleep 1; echo outer' &
        until [ -e $LOCAL/held ]; do sleep 0.02; done
        yfs lock d/inner -- echo inner
    """
    assert sh(script) == "outer\ninner\n"
