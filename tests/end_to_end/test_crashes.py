"""Processes are killed and paused at bad moments; what was acknowledged must stay."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import pytest
from support import processes
from support.processes import wait_until

import kv
import yfs
from yfs.errors import OutcomeUnknown, YfsError

TRANSACTIONS = """
    for n in $(seq 100000); do
        mkdir batches/.txn/$1-$n
        for part in a b c; do seq $n $((n + 9000)) > batches/.txn/$1-$n/$1-$n.$part; done
        echo $1-$n > batches/.txn/commit
        echo $1-$n >> ../committed
    done
"""
# Not `>`, since a shell ignores a failed close.
FILES = "for n in $(seq 100000); do cp ../original files/$1-$n; echo $1-$n >> ../closed; done"
STUCK_OPERATION = """
    yfs map 'echo x > "$YFS_ROOT/side"; cat; touch "$STARTED"; sleep 600' \
        --src //input --dst //output --env STARTED="$1"
"""


def lines(file):
    return file.read_text().split() if file.exists() else []


def kill_everything_under_load(cluster, name, acknowledged_keys):
    """Return once every process of the cluster and of its users has gone."""
    root, sh = cluster.root, cluster.sh

    def put_until_it_fails(table):
        for number in count():
            table.write({f"{name}-{number}-a": "v", f"{name}-{number}-b": "v"})
            acknowledged_keys.append(f"{name}-{number}")

    with (
        ThreadPoolExecutor() as pool,
        cluster.connect(kv) as client,
        sh.start(TRANSACTIONS, name),
        sh.start(FILES, name),
        sh.start(STUCK_OPERATION, root / name),
    ):
        putting = pool.submit(put_until_it_fails, client.table("//rows"))
        wait_until((root / name).exists, "the job starts")
        for record in "committed", "closed":
            wait_until(lambda r=record: f"{name}-10" in lines(root / r), f"ten are {record}")
        cluster.kill(*cluster.pids(), *cluster.processes())
        assert isinstance(putting.exception(), YfsError)
    wait_until(lambda: not cluster.processes(), "the last children end")


def test_after_killing_everything_all_acknowledged_data_is_back_and_no_half_of_anything(
    own_cluster, monkeypatch
):
    monkeypatch.setenv("YFS_DEADLINE", "2")
    root, mount, keys = own_cluster.root, own_cluster.mount_point, []
    original = os.urandom(100_000)
    (root / "original").write_bytes(original)
    own_cluster.sh("mkdir batches files; yfs kv create rows; echo new > input; echo old > output")
    for name in "first", "second":
        kill_everything_under_load(own_cluster, name, keys)
        own_cluster.up()

    batches = {file.stem for file in (mount / "batches").iterdir()}
    assert batches >= set(lines(root / "committed"))
    for batch in batches:
        start = int(batch.partition("-")[2])
        for part in "abc":
            found = lines(mount / "batches" / f"{batch}.{part}")
            assert found == [str(number) for number in range(start, start + 9001)]
    for file in lines(root / "closed"):
        assert (mount / "files" / file).read_bytes() == original
    rows = set(own_cluster.sh("cut -f1 rows").split())
    assert keys
    assert rows == {f"{key}-{half}" for key in {*keys, *(r[:-2] for r in rows)} for half in "ab"}
    assert own_cluster.sh("ls; cat output") == "batches\nfiles\ninput\noutput\nrows\nold\n"
    assert own_cluster.sh("yfs map cat --src input --dst output; cat output") == "new\n"


def test_calls_wait_through_a_restart_and_open_work_survives_it(own_cluster):
    sh, mount = own_cluster.sh, own_cluster.mount_point
    sh("mkdir .txn/load; echo before > .txn/load/a; seq 100000 > long")
    transaction = sh("yfs txn begin").strip()
    sh("echo joined | yfs write //joined", YFS_TXN=transaction)
    with (mount / "long").open() as reader, (mount / "open").open("w") as writer:
        (mount / "long").unlink()
        writer.write("one ")
        writer.flush()
        own_cluster.kill(*own_cluster.pids("master"))
        with sh.start("mkdir waited; echo after > .txn/load/b") as waiting:
            own_cluster.outside("yfs up")
            waiting.output()
        writer.write("two\n")
        assert len(reader.readlines()) == 100_000
    assert sh("ls") == "open\nwaited\n"
    sh('echo load > .txn/commit; yfs txn commit "$1"', transaction)
    assert sh("cat a b joined open") == "before\nafter\njoined\none two\n"


def test_appends_that_are_resent_across_restarts_apply_once(own_cluster):
    mount, stopping = own_cluster.mount_point, threading.Event()
    own_cluster.sh("yfs create table rows --schema n:int64; touch mounted direct")
    done = dict.fromkeys(["mounted", "rows", "direct", "made"], 0)

    def repeat(name, step):
        while not stopping.is_set():
            step(name, f"{done[name]}\n")
            done[name] += 1

    def append(name, line):
        with (mount / name).open("a") as file:
            file.write(line)

    def await_progress():
        goal = {name: number + 5 for name, number in done.items()}
        wait_until(
            lambda: any(f.done() for f in loops) or all(done[n] > goal[n] for n in done),
            "every writer moves on",
        )

    with own_cluster.connect(yfs) as client, ThreadPoolExecutor(4) as pool:
        steps = {
            "mounted": append,
            "rows": append,
            "direct": lambda _, line: client.write_file("//direct", line.encode(), append=True),
            "made": lambda _, line: client.create("file", f"//made/{line.strip()}", recursive=True),
        }
        loops = [pool.submit(repeat, name, step) for name, step in steps.items()]
        try:
            for _ in range(3):
                await_progress()
                own_cluster.restart_server()
            await_progress()
        finally:
            stopping.set()
        for loop in loops:
            loop.result()
    for name in "mounted", "rows", "direct":
        assert lines(mount / name) == [str(number) for number in range(done[name])]
    assert len(os.listdir(mount / "made")) == done["made"]


def test_mounting_again_clears_a_killed_mount_and_every_closed_file_is_there(own_cluster):
    own_cluster.sh("for n in $(seq 50); do seq $((n * 500)) > $n; done; mkdir .txn/t; : > .txn/t/x")
    own_cluster.kill(own_cluster.mount_pid())
    with pytest.raises(OSError, match="not connected"):
        os.listdir(own_cluster.mount_point)
    assert "is dead" in own_cluster.outside("yfs status")
    assert "dead mount" in own_cluster.outside("yfs mount mount 2>&1")
    assert own_cluster.sh("ls | wc -l; cat * | wc -l") == "50\n637500\n"

    own_cluster.kill(own_cluster.mount_pid())
    own_cluster.outside("yfs unmount mount")
    assert os.listdir(own_cluster.mount_point) == []


def test_a_job_whose_worker_is_killed_runs_again_and_counts_once(own_cluster):
    mapper = """
        cat; echo attempt >> "$YFS_ROOT/attempts"
        if [ ! -e "$NOTE" ]; then echo $PPID $$ > pids; mv pids "$NOTE"; sleep 600; fi
    """
    note = own_cluster.root / "note"
    script = 'seq 3 > in; yfs map "$1" --src in --dst out --env NOTE="$2"; cat out attempts'
    with own_cluster.sh.start(script, mapper, note) as operation:
        worker, job = map(int, wait_until(lambda: lines(note), "the job starts"))
        assert "worker" in own_cluster.processes()[worker]
        own_cluster.kill(worker)
        assert operation.output() == "1\n2\n3\nattempt\n"
    processes.await_exit(job)


def test_killing_the_server_ends_an_operation_and_its_jobs_with_the_output_untouched(own_cluster):
    sh, started = own_cluster.sh, own_cluster.root / "started"
    sh("echo new > input; echo old > output")
    with sh.start(STUCK_OPERATION, started) as operation:
        wait_until(started.exists, "the job starts")
        own_cluster.restart_server()
        outcome = operation.wait()
    assert outcome.status == 2
    assert "stopped answering" in outcome.stderr
    wait_until(lambda: "sleep" not in "".join(own_cluster.processes().values()), "the job ends")
    assert sh("ls; cat output") == "input\noutput\nold\n"
    assert sh("yfs map cat --src input --dst output; cat output") == "new\n"


@contextmanager
def paused(*pids):
    processes.send(signal.SIGSTOP, *pids)
    try:
        yield
    finally:
        processes.send(signal.SIGCONT, *pids)


def test_a_stopped_server_gives_errors_rather_than_hangs_and_then_all_works(new_cluster):
    new_cluster.outside("yfs up --mount mount", YFS_DEADLINE=2)
    sh, mount = new_cluster.sh.exporting(YFS_DEADLINE=1), new_cluster.mount_point
    sh("echo kept > before")
    (server,) = new_cluster.pids("master")
    with sh.start("yes | dd of=stream bs=4k conv=fsync") as writing:
        wait_until(lambda: (mount / "stream").exists(), "dd starts")
        with paused(server):
            outcome = writing.wait()
            # Several deadlines, for a slow machine, yet short of gRPC's own 20 s to connect.
            making = new_cluster.outside.run("timeout -s KILL 12 mkdir mount/made")
            assert "stopped answering" in new_cluster.outside.refused("YFS_DEADLINE=1 yfs list //")
    assert outcome.status == 1
    assert "dd: " in outcome.stderr
    assert sh("echo again > after; cat before after") == "kept\nagain\n"
    new_cluster.outside("yfs unmount mount")
    assert "Input/output error" in making.stderr, "mkdir waited far past the deadline"


def test_a_large_write_to_a_stopped_server_fails_rather_than_hangs(own_cluster, monkeypatch):
    monkeypatch.setenv("YFS_DEADLINE", "1")
    (server,) = own_cluster.pids("master")
    with own_cluster.connect(kv) as client, ThreadPoolExecutor() as pool:
        table = client.create("//t")
        table.put("small", "v")
        with paused(server):
            # More than the sockets hold, so that it is the sending that blocks.
            putting = pool.submit(table.write, [(key, bytes(16 << 20)) for key in "ab"])
            assert isinstance(putting.exception(timeout=12), OutcomeUnknown)
