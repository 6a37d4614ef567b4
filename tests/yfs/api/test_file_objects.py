"""`client.open`."""

import io
import zipfile

import pytest

from yfs.errors import AlreadyExists, IsADirectory, NotFound


@pytest.fixture
def client(local):
    client = local.connect()
    client.write_file("//f", b"old")
    return client


def test_written_text_appears_at_close(client):
    with client.open("//f", "w") as file:
        print("é", "two", sep="\n", file=file, flush=True)
        assert client.read_file("//f") == b"old"
    with client.open("//f") as file:
        assert list(file) == ["é\n", "two\n"]


@pytest.mark.parametrize(("mode", "data"), [("w", "x"), ("ab", b"x")])
def test_a_block_that_raises_writes_nothing(client, mode, data):
    with pytest.raises(KeyError), client.open("//f", mode) as file:  # noqa: PT012
        file.write(data * 100_000)
        raise KeyError
    assert client.read_file("//f") == b"old"


def test_a_reader_seeks_in_one_snapshot(client):
    client.write_file("//f", b"a" * (8 << 20) + b"bcd")
    with client.open("//f", "rb") as file:
        client.write_file("//f", b"new")
        file.seek(-5, io.SEEK_END)
        assert (file.read(), file.tell()) == (b"aabcd", 8_388_611)
        file.seek(1 << 40)
        assert file.read() == b""
        file.seek(0)
        assert file.read(2) == b"aa"


def test_overlapping_appenders_both_land_whole(client):
    with client.open("//f", "ab") as first, client.open("//f", "ab") as second:
        first.write(b"11")
        second.write(b"22")
    assert client.read_file("//f") == b"old2211"


@pytest.mark.parametrize(("mode", "expected"), [("ab", b"2211"), ("wb", b"11")])
def test_overlapping_writers_of_a_new_file_both_succeed(client, mode, expected):
    with client.open("//new", mode) as first, client.open("//new", mode) as second:
        first.write(b"11")
        second.write(b"22")
    assert client.read_file("//new") == expected


def test_zipfile_works_over_them(client):
    with client.open("//z", "xb") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a", "text")
    with client.open("//z", "rb") as file, zipfile.ZipFile(file) as archive:
        assert archive.read("a") == b"text"


@pytest.mark.parametrize(
    ("path", "mode", "error"),
    [("//f", "x", AlreadyExists), ("//no/f", "w", NotFound), ("//", "r", IsADirectory)],
)
def test_open_fails_at_once(client, path, mode, error):
    with pytest.raises(error):
        client.open(path, mode)
