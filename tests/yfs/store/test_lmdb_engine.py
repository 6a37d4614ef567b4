from contextlib import closing, suppress

import lmdb
import pytest

from yfs.errors import Damaged, UnknownFormat
from yfs.store.lmdb_engine import LmdbEngine


def write(directory, changes):
    with closing(LmdbEngine(directory, initial_map_bytes=1 << 16)) as engine:
        engine.commit(changes)


def reopened(directory):
    return closing(LmdbEngine(directory, initial_map_bytes=1 << 16))


def rot(directory, old, new):
    file = directory / "data.mdb"
    assert old in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(old, new))


def test_the_map_grows_and_keeps_its_contents_when_reopened(tmp_path):
    items = {b"k" * 600 + b"%03d" % number: bytes([number]) * 20_000 for number in range(200)}
    write(tmp_path, items)
    with reopened(tmp_path) as engine:
        assert {key: engine.get(key) for key in items} == items


def test_deleted_long_keys_leave_no_links_behind(tmp_path):
    keys = [bytes([number]) * 3000 for number in range(50)]
    write(tmp_path, dict.fromkeys(keys, b"v"))
    write(tmp_path, dict.fromkeys(keys))
    with lmdb.open(str(tmp_path)) as env:
        assert env.stat()["entries"] == 2  # The format, and the last level's number.


@pytest.mark.parametrize("key", [b"k", b"k" * 2000], ids=["short", "long"])
def test_a_flipped_value_byte_is_damage(tmp_path, key):
    write(tmp_path, {key: b"precious", b"other": b"fine"})
    rot(tmp_path, b"precious", b"prdcious")
    with reopened(tmp_path) as engine:
        with pytest.raises(Damaged):
            engine.get(key)
        with pytest.raises(Damaged):
            engine.scan(b"", b"z", 9)
        assert engine.get(b"other") == b"fine"


def test_a_flipped_key_byte_does_not_invent_a_record(tmp_path):
    write(tmp_path, {b"precious": b"v"})
    rot(tmp_path, b"precious", b"prdcious")
    with reopened(tmp_path) as engine:
        with pytest.raises(Damaged):
            engine.get(b"prdcious")
        with pytest.raises(Damaged):
            engine.scan(b"", b"z", 9)


def test_a_flipped_key_byte_does_not_pass_for_a_missing_record(tmp_path):
    write(tmp_path, {b"precious": b"v"})
    rot(tmp_path, b"precious", b"prdcious")
    with reopened(tmp_path) as engine, suppress(Damaged):
        assert engine.get(b"precious") == b"v"


def test_a_file_that_is_no_store_is_damage(tmp_path):
    (tmp_path / "data.mdb").write_bytes(b"junk" * 4096)
    with pytest.raises(Damaged):
        LmdbEngine(tmp_path)


def test_a_newer_format_is_refused_and_left_as_it_was(tmp_path):
    write(tmp_path, {})
    with lmdb.open(str(tmp_path)) as env, env.begin(write=True) as txn:
        txn.put(b"\2format", b"999")
    for _ in range(2):
        with pytest.raises(UnknownFormat):
            LmdbEngine(tmp_path)
