import errno
import os

import pytest

from yfs.chunks.directory import ChunkDirectory
from yfs.chunks.medium import Chunks
from yfs.errors import Damaged, NoSpace, UnknownFormat
from yfs.ids import IDS_PER_BLOCK


@pytest.fixture
def directory(tmp_path):
    return ChunkDirectory.create(tmp_path / "chunks", "ours")


def test_a_chunk_reads_back_after_reopening(directory):
    Chunks(directory).write(7, b"some data")
    chunks = Chunks(ChunkDirectory.create(directory.path, "ours"))
    assert (bytes(chunks.read(7)), bytes(chunks.read(7, 2, 6))) == (b"some data", b"me d")


def test_a_deleted_chunk_is_damage_even_if_its_index_was_cached(directory):
    chunks = Chunks(directory)
    chunks.write(7, b"data")
    chunks.read(7)
    directory.delete(7)
    directory.delete(7)
    with pytest.raises(Damaged):
        chunks.read(7)


def test_a_file_moved_to_another_name_is_damage(directory):
    chunks = Chunks(directory)
    chunks.write(7, b"seven")
    chunks.write(8, b"eight")
    files = dict(directory.files_of_block(0))
    files[7].rename(files[8])
    with pytest.raises(Damaged):
        chunks.read(8)


@pytest.mark.parametrize("open_it", [ChunkDirectory, ChunkDirectory.create])
def test_the_directory_of_another_cluster_is_refused(directory, open_it):
    with pytest.raises(UnknownFormat):
        open_it(directory.path, "theirs")
    ChunkDirectory(directory.path, "ours")


def test_a_block_lists_its_own_chunks_and_not_those_that_share_its_folder(directory):
    ours = [IDS_PER_BLOCK, 2 * IDS_PER_BLOCK - 1]
    for chunk_id in *ours, IDS_PER_BLOCK - 1, 257 * IDS_PER_BLOCK:
        directory.put(chunk_id, [b"x"])
    assert sorted(chunk_id for chunk_id, _ in directory.files_of_block(1)) == ours


def test_a_full_disk_is_reported_and_leaves_no_file(directory, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(NoSpace):
        directory.put(7, [b"x"])
    assert list(directory.files_of_block(0)) == []
