"""Columns, ranges and `append` in a path, and the copies that share chunks."""

import io

import pytest

from yfs.errors import InvalidRequest, InvalidSchema, YfsError


@pytest.fixture
def client(local):
    client = local.connect()
    client.write_file("//f", b"0123456789")
    client.import_table("//t", io.BytesIO(b"a\t0\nb\t1\n"), schema="s:string,n:int64")
    client.import_table("<append=%true>//t", io.BytesIO(b"c\t2\nd\t3\n"))
    return client


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("{n,s}[#1]", b"1\tb\n"),
        ("{s}[#1:#3]", b"b\nc\n"),
        ("{s}[#3:,:#1,#0:#2]", b"d\na\na\nb\n"),
        ("{s}[#3:#99]", b"d\n"),
        ("{s}[:]", b"a\nb\nc\nd\n"),
        ("[#3:#1]", b""),
        ("[#9]", b""),
    ],
)
def test_a_path_chooses_columns_and_rows(client, suffix, text):
    client.export_table(f"//t{suffix}", sink := io.BytesIO())
    assert sink.getvalue() == text


def test_a_path_chooses_a_files_bytes(client):
    client.write_file("<append=%true>//f", b"ab")
    assert client.read_file("//f[#8:#99,#0,#5:#2]") == b"89ab0"


@pytest.mark.parametrize("path", ["//t{no}", "//t[a:b]", "//t[#x]", "//t[#-1]", "<x=1>//t"])
def test_a_senseless_choice_is_refused(client, path):
    with pytest.raises(InvalidRequest):
        client.read_table(path).read_all()


def test_a_write_to_a_range_is_refused(client):
    with pytest.raises(InvalidRequest):
        client.write_file("//f[#0:#2]", b"xx")


def test_escaped_brackets_are_part_of_a_name(client):
    client.write_file(r"//a\[1]", b"x")
    client.write_file(r"//b\\", b"yz")
    assert client.list("//") == ["a[1]", "b\\", "f", "t"]
    assert client.read_file(r"//a\[1][#0]") == b"x"
    assert client.read_file(r"//b\\[#1]") == b"z"


def test_copy_and_concatenate_store_no_new_chunk(local, client):
    client.write_file("//big", b"x" * 100_000)
    chunks = sorted(local.chunk_files())
    client.copy("//big", "//copy")
    client.concatenate(["//copy", "//f", "//big"], "//big")
    client.concatenate(["//t", "//t"], "//twice")
    assert sorted(local.chunk_files()) == chunks
    assert client.read_file("//big") == b"x" * 100_000 + b"0123456789" + b"x" * 100_000
    assert client.read_table("//twice[#3:#5]").read_all()["n"].to_pylist() == [3, 0]
    assert client.get("//copy/@size") == 100_000


def test_concatenate_refuses_a_mixture_and_changes_nothing(client):
    client.create("table", "//other", schema="x:int64")
    with pytest.raises(InvalidSchema):
        client.concatenate(["//t", "//other"], "//new")
    with pytest.raises(YfsError):
        client.concatenate(["//f", "//t"], "//f")
    assert (client.exists("//new"), client.read_file("//f")) == (False, b"0123456789")
