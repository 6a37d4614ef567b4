"""`.snap`, through the mount."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import yfs


def test_a_snapshot_keeps_files_links_and_times(sh, here, there):
    sh("mkdir sub; echo old > a; ln a sub/b; ln -s a s; touch -d @1000 a sub; mkdir .snap/one")
    sh("echo new > a; rm -r sub s")
    one = there / ".snap/one"
    assert sh.at(one)("cat a sub/b s; stat -c '%h %Y' a sub") == "old\nold\nold\n2 1000\n2 1000\n"
    assert os.path.samefile(one / "a", one / "sub/b")
    assert sh("ls -A; ls .snap; rmdir .snap/one; ls .snap") == "a\none\n"
    assert not one.exists()


def test_nothing_in_a_snapshot_can_be_changed(sh, here):
    sh("mkdir sub; echo old > a; mkdir .snap/one")
    one = here / ".snap/one"
    for change in (
        lambda: (one / "a").write_text("x"),
        lambda: (one / "new").touch(),
        lambda: (one / "a").unlink(),
        lambda: (one / "sub").rmdir(),
        lambda: (one / "a").chmod(0o600),
        lambda: (one / "a").rename(here / "out"),
        lambda: (here / "a").rename(one / "in"),
        lambda: os.link(one / "a", here / "out"),
        lambda: os.setxattr(one / "a", "user.x", b"1"),
    ):
        with pytest.raises(OSError, match=f"Errno ({errno.EROFS}|{errno.EXDEV})"):
            change()
    assert sh("ls .snap/one; cat .snap/one/a") == "a\nsub\nold\n"


def test_a_snapshot_keeps_static_and_dynamic_tables(sh):
    sh(r"printf 'n\n1\n' > .tables/t.csv; yfs kv create k; yfs kv put k a 1; mkdir .snap/one")
    sh("echo 2 >> t; yfs kv put k a 2")
    sh.refused("yfs kv put .snap/one/k a 3")
    assert sh("rm k; cat .snap/one/{t,k,.tables/t.csv} | tr -d '\"'") == "1\na\t1\nn\n1\n"


def test_a_directory_with_snapshots_can_be_removed(sh):
    assert sh("mkdir d; touch d/f; mkdir d/.snap/one; rm -rf d; mkdir d; ls d/.snap") == ""


def test_a_snapshot_never_shows_half_of_a_transaction(cluster, here):
    def write(number):
        with client.transaction() as inside:
            for name in "az":
                inside.write_file(f"//{here.name}/{name}", b"%d" % number)

    with cluster.connect(yfs) as client, ThreadPoolExecutor(1) as pool:
        write(0)
        writes = pool.map(write, range(40))
        for number in range(15):
            (snapshot := here / f".snap/{number}").mkdir()
            assert (snapshot / "a").read_text() == (snapshot / "z").read_text()
        list(writes)
