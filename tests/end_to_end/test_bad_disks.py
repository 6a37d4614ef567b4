"""Damaged chunks and full disks give errors, never wrong or partial data."""

import random

import pytest


def chunk_files(cluster):
    return set((cluster.home / "chunks").glob("*/*"))


def flip_the_middle_byte(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


def cut_in_half(data):
    return data[: len(data) // 2]


@pytest.mark.parametrize("damage", [flip_the_middle_byte, cut_in_half])
def test_a_damaged_chunk_gives_an_error_and_fsck_names_its_file(own_cluster, damage):
    sh, original = own_cluster.sh, random.Random(1).randbytes(1 << 20)
    (own_cluster.root / "original").write_bytes(original)
    sh("cp ../original healthy")
    healthy_chunks = chunk_files(own_cluster)
    sh("mkdir d; cp ../original d/photo; seq 100000 | yfs write d/numbers --schema n:int64")
    intact = {file: file.read_bytes() for file in chunk_files(own_cluster) - healthy_chunks}
    own_cluster.outside("yfs unmount mount")
    for file, data in intact.items():
        file.write_bytes(damage(data))
    own_cluster.up()

    assert "Input/output error" in sh.fails("cat d/photo > ../salvaged")
    assert original.startswith((own_cluster.root / "salvaged").read_bytes())
    assert "Input/output error" in sh.fails("cat d/numbers")
    assert "Input/output error" in sh.fails("cat d/.tables/numbers.csv")
    assert "chunk" in sh.refused("yfs read d/photo")
    assert "chunk" in sh.refused("yfs map cat --src d/numbers --dst out")
    sh("cmp healthy ../original; test ! -e out")
    report = sh.run("yfs fsck")
    assert report.status == 1
    assert "//d/photo" in report.stdout
    assert "//d/numbers" in report.stdout
    assert "healthy" not in report.stdout

    for file, data in intact.items():
        file.write_bytes(data)
    assert sh("cmp d/photo ../original; tail -1 d/numbers") == "100000\n"


def test_on_a_full_disk_cp_fails_and_each_cp_that_succeeded_is_whole(new_cluster):
    (new_cluster.root / "original").write_bytes(random.Random(2).randbytes(3 << 20))
    script = """
        mkdir home
        mount -t tmpfs -o size=40m,mode=700 none home
        trap 'yfs down; cp -r home/logs logs' EXIT
        head -c 8M /dev/zero > home/ballast
        yfs up --mount mount
        yfs kv create //kv
        for n in $(seq 20); do cp original mount/$n 2> refusal || break; echo $n >> whole; done
        yfs write //more < original 2> write-refusal || echo "write: exit $?"
        for n in $(cat whole); do cmp original mount/$n; done
        rm mount/1 && echo removed
        rm home/ballast
        cp original mount/again
        yfs kv put //kv k v
        yfs down; yfs up --mount mount
        for n in $(tail -n +2 whole) again; do cmp original mount/$n; done
        yfs fsck
    """
    said = new_cluster.outside('unshare -rm bash -eo pipefail -c "$1"', script)
    assert said == "write: exit 2\nremoved\nno faults found\n"
    assert "No space left on device" in (new_cluster.root / "refusal").read_text()
    assert "No space left on device" in (new_cluster.root / "write-refusal").read_text()
    assert "Traceback" not in new_cluster.outside("cat logs/*")
