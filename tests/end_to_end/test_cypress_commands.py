"""`list`, `get`, `set`, `create`, `remove`, `copy`, `move`, `link`, `read` and `write`."""

import json
import os

import pytest

ODD_NAMES = [
    *("two words", "-rf", "naïve 表", "line\nbreak", "@home", "a@b", "back\\slash", "*", "'\""),
    *("n" * 255, os.fsdecode(b"\xff\xfe")),
]


@pytest.fixture(params=["cypress", "mount"])
def at(request, sh, here):
    """A shell in which $D is the test's directory, as either kind of path."""
    return sh.exporting(D=f"//{here.name}" if request.param == "cypress" else here)


def test_what_commands_create_and_write_shows_in_the_mount(at):
    at("""
        yfs create directory $D/a/b --recursive
        yfs create file $D/a/empty
        yfs create table $D/a/t --schema 'name:string,n:int64'
        printf 'ann\\t1\\n' | yfs write $D/a/t
        printf 'one\\0' | yfs write $D/a/b/f
        printf two | yfs write $D/a/b/f --append
    """)
    assert at("cat a/empty a/t a/b/f") == "ann\t1\none\0two"
    assert at("yfs read $D/a/b/f; yfs read $D/a/t --format csv") == "one\0twoname,n\nann,1\n"
    assert at("yfs list $D/a -l | cut -f1,3") == "map_node\tb\nfile\tempty\ntable\tt\n"


def test_copies_are_independent_and_moves_keep_identity(at):
    at("mkdir -p a/b; seq 100000 > a/b/f; setfattr -n user.colour -v red a/b/f")
    at("yfs copy $D/a $D/c; echo changed > a/b/f")
    assert at("tail -1 c/b/f; getfattr --only-values -n user.colour c/b/f") == "100000\nred"
    identity = at("getfattr --only-values -n user.yfs.id c/b/f")
    assert at("yfs move $D/c $D/x/y --recursive; yfs get $D/x/y/b/f/@id") == identity + "\n"
    assert at("yfs remove $D/a --recursive; ls") == "x\n"


def test_a_link_leads_to_its_target_and_is_removed_alone(at):
    at("mkdir v1; echo one > v1/f; yfs link $D/v1 $D/latest")
    assert at("cat latest/f; yfs read $D/latest/f") == "one\none\n"
    assert at("yfs remove $D/latest; ls . v1") == ".:\nv1\n\nv1:\nf\n"


def test_attributes_keep_their_json_types(at):
    at("""
        printf 12345 > f
        yfs set $D/f/@tags '{"a": [1, null]}'
        yfs set $D/f/@author ann
        yfs set $D/f/@zip 10115 --text
        yfs remove $D/f/@author
    """)
    found = json.loads(at("yfs get $D/f"))
    assert (found["type"], found["size"]) == ("file", 5)
    assert (found["tags"], found["zip"]) == ({"a": [1, None]}, "10115")
    assert "author" not in found


def test_relative_paths_start_from_the_working_directory(sh):
    sh("mkdir -p a/b; echo hello > a/f; ln -s $PWD/a $LOCAL/shortcut")
    assert sh("cd a/b; yfs read ../f; yfs list ..; yfs list .") == "hello\nb\nf\n"
    assert sh("yfs read $LOCAL/shortcut/f; yfs list $LOCAL/shortcut") == "hello\nb\nf\n"


def test_list_with_no_path_lists_here_or_else_the_root(sh, here):
    assert sh("touch f; yfs list") == "f\n"
    assert here.name in sh("cd /; yfs list").split()


def test_any_name_can_be_given_as_either_kind_of_path(sh, here):
    for name in ODD_NAMES:
        spelled = "".join(f"\\x{byte:02x}" for byte in os.fsencode(name))
        sh('echo -n "$1" | yfs write "$HERE/$2"', f"={name}", spelled)
        assert sh('yfs read "./$1"', name) == f"={name}"
    in_byte_order = sorted(ODD_NAMES, key=os.fsencode)
    assert sorted(os.listdir(here), key=os.fsencode) == in_byte_order
    assert json.loads(sh("yfs list $HERE --json")) == in_byte_order


def test_force_replaces_and_ignores(sh):
    sh("echo a > a; echo b > b; mkdir -p d/sub")
    sh("yfs copy a b --force; yfs move a d --force; yfs remove nothing --force")
    sh("yfs create file b --ignore-existing")
    assert sh("ls; cat b d") == "b\nd\na\na\n"


def test_a_reader_that_stops_early_gets_no_complaint(sh):
    outcome = sh.run("seq 1000000 > f; yfs read f | head -1")
    assert outcome == (141, "1\n", "")


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("read $HERE/nothing", "nothing does not exist"),
        ("read d", "is a directory"),
        ("read f --format csv", "not a table"),
        ("read $LOCAL", "not inside a yfs mount"),
        ("list f", "not a directory"),
        ("get f/@nothing", "@nothing does not exist"),
        ("set f 1", "is a file"),
        ("set f/@size 1", "system attribute"),
        ("set f/@n 99999999999999999999999", "cannot be stored"),
        ("create file f", "already exists"),
        ("create file x/y", "no directory 'x'"),
        ("create file f/y", "not a directory"),
        ("create socket s", "not a node type"),
        ("create table t", "schema"),
        ("create table t --schema n:integer", "integer"),
        ("create directory $HERE/.txn", "reserved"),
        ("create file $HERE/$(printf %0256d 0)", "255"),
        ("remove d", "not empty"),
        ("remove // --recursive", "root"),
        ("copy f d", "already exists"),
        ("move d d/sub/d", "itself"),
        ("move d/sub d --force", "itself"),
        ("link nothing l", "does not exist"),
        ("write d", "is a directory"),
    ],
)
def test_a_refused_command_says_why_and_changes_nothing(sh, command, complaint):
    sh("mkdir -p d/sub; echo kept > f")
    assert complaint in sh.refused(f"yfs {command}")
    assert sh("find . | sort; cat f") == ".\n./d\n./d/sub\n./f\nkept\n"


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("set f/@a 1 --if-revision 99999999999999999999999", "too large"),
        ("map cat --src f --dst out --ok-exit 99999999999999999999999", "too large"),
        (r"map cat --src f --dst out --schema $'\xff:string'", "not UTF-8"),
        ("map 'yfs map cat --src //f --dst //x' --src f --dst out", "a job cannot"),
    ],
)
def test_what_cannot_be_sent_or_run_is_refused(sh, command, complaint):
    assert complaint in sh.refused(f"echo x > f; yfs {command}")


def test_a_part_of_a_document_can_be_set_on_condition_of_its_revision(sh):
    sh("""yfs set doc '{"n": 1}'; yfs set doc/n 2 --if-revision $(yfs get doc/@revision)""")
    assert "no longer at revision" in sh.refused("yfs set doc/n 3 --if-revision 1")
    assert sh("yfs get doc/n") == "2\n"
