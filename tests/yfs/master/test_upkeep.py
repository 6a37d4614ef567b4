"""Space comes back, but never from under something that still needs it."""

from random import Random

import pytest

from yfs.errors import InvalidRequest, NotFound

DATA = Random(0).randbytes(200_000)


@pytest.fixture
def client(local):
    client = local.connect()
    client.set("//@undelete_window_seconds", 0)
    client.write_file("//d/f", DATA, recursive=True)
    return client


def chunks_left(local):
    local.pass_time(80, steps=10)
    return len(local.chunk_files())


def test_a_chunk_goes_with_its_last_copy(local, client):
    client.copy("//d/f", "//copy")
    client.remove("//d", recursive=True)
    assert chunks_left(local) == 1
    client.write_file("//copy", b"")
    assert chunks_left(local) == 0


def test_a_long_transaction_keeps_what_it_copied_and_wrote(local, client):
    with pytest.raises(KeyError), client.transaction() as inside:  # noqa: PT012
        inside.copy("//d/f", "//copy")
        inside.write_file("//own", DATA)
        client.remove("//d/f")
        local.restart()
        assert chunks_left(local) == 2
        assert inside.read_file("//copy") == inside.read_file("//own") == DATA
        raise KeyError
    assert chunks_left(local) == 0


def test_an_open_reader_keeps_its_bytes_across_a_restart(local, client):
    with client.open("//d/f", "rb") as file:
        client.remove("//d/f")
        local.restart()
        assert chunks_left(local) == 1
        assert file.read() == DATA
    assert chunks_left(local) == 0


def test_a_slow_upload_keeps_its_chunks_across_a_restart(local, client):
    with client.open("//d/f", "wb") as file:
        file.write(DATA * 45)
        local.restart()
        local.pass_time(7200)
    assert chunks_left(local) == 2
    assert client.read_file("//d/f") == DATA * 45


def test_the_upload_of_a_client_that_vanished_is_collected(local, client):
    file = client.open("//new", "wb")
    file.write(DATA * 45)
    local.forget_clients()
    local.pass_time(7200)
    assert chunks_left(local) == 1
    file.discard()


def test_a_snapshot_keeps_its_own_directorys_data_and_no_other(local, client):
    client.write_file("//outside", DATA)
    client.take_snapshot("//d", "s")
    client.remove("//outside")
    client.remove("//d/f")
    assert chunks_left(local) == 1
    assert client.read_file("//d/.snap/s/f") == DATA
    client.remove("//d/.snap/s")
    assert chunks_left(local) == 0


def test_snapshots_go_with_their_directory(local, client):
    client.take_snapshot("//d", "s")
    client.remove("//d", recursive=True)
    assert chunks_left(local) == 0


def test_the_cap_gives_up_the_oldest_history_first(local, client):
    client.set("//@undelete_window_seconds", 86400)
    client.set("//@undelete_cap_bytes", 300_000)
    for name in "abc":
        client.write_file(f"//{name}", DATA)
        client.remove(f"//{name}")
        local.pass_time(60)
    assert chunks_left(local) == 2
    client.undelete("//c")
    assert client.read_file("//c") == DATA
    with pytest.raises(NotFound):
        client.undelete("//a")


def test_history_is_given_up_when_the_disk_runs_low(local, client, monkeypatch):
    client.remove("//@undelete_window_seconds")
    client.remove("//d/f")
    assert chunks_left(local) == 1
    monkeypatch.setattr(local.state.disk, "is_running_low", lambda: True)
    assert chunks_left(local) == 0


@pytest.mark.parametrize("value", [-1, 1.5, "soon", None])
def test_a_senseless_setting_is_refused(client, value):
    with pytest.raises(InvalidRequest):
        client.set("//@undelete_cap_bytes", value)


def test_a_huge_window_keeps_everything(local, client):
    client.set("//@undelete_window_seconds", 2**62)
    client.remove("//d/f")
    assert chunks_left(local) == 1
