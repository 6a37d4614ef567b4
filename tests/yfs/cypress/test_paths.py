"""Spelling paths, and following links."""

import pytest

from yfs.cypress.paths import Path, parse
from yfs.errors import InvalidRequest, NotFound


@pytest.fixture
def client(local):
    client = local.connect()
    client.write_file("//d/f", b"data", recursive=True)
    client.link("//d", "//link")
    return client


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("/", Path(())),
        ("//@", Path((), ())),
        ("//a/@x/0", Path((b"a",), (b"x", b"0"))),
        ("//a&/@x", Path((b"a",), (b"x",), follows_last=False)),
        (r"//\@a/b\&/\xff", Path((b"@a", b"b&", b"\xff"))),
        ("#00000000000000ff/a", Path((b"a",), start=255)),
    ],
)
def test_a_path_is_parsed_and_spelled_again(text, path):
    assert parse(text) == path
    assert parse(str(path)) == path


@pytest.mark.parametrize("text", ["", "a", "/a", "#12"])
def test_other_text_is_not_a_path(text):
    with pytest.raises(InvalidRequest):
        parse(text)


@pytest.mark.parametrize("name", [r"\@a", r"a\&", r"a\\b", r"a\[1]"])
def test_the_path_attribute_leads_back_to_its_node(client, name):
    client.write_file(f"//d/{name}", b"x")
    assert client.read_file(client.get(f"//d/{name}/@path")) == b"x"


def test_a_link_is_followed_unless_an_ampersand_stops_it(client):
    assert client.read_file("//link/f") == b"data"
    assert (client.get("//link/@type"), client.get("//link&/@type")) == ("map_node", "link")
    assert (client.get("//link&/@target_path"), client.get("//link&/@broken")) == ("//d", False)


def test_removing_a_link_leaves_its_target(client):
    client.remove("//link", recursive=True)
    assert (client.list("//"), client.list("//d")) == (["d"], ["f"])


def test_a_link_points_to_a_path_and_an_id_to_a_node(client):
    by_id = "#" + client.get("//d/@id")
    client.move("//d", "//e")
    assert (client.get("//link&/@broken"), client.exists("//link")) == (True, False)
    with pytest.raises(NotFound):
        client.read_file("//link/f")
    assert client.read_file(f"{by_id}/f") == b"data"


def test_a_loop_of_links_is_an_error(client):
    client.link("//link", "//back")
    client.move("//back", "//d", force=True)
    with pytest.raises(InvalidRequest, match="loop"):
        client.list("//link")
    assert client.get("//link&/@broken")
