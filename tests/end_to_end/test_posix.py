"""The corners of POSIX that programs lean on."""

import ctypes
import ensurepip
import errno
import mmap
import os
import zipfile
from pathlib import Path

import pytest

NOREPLACE, EXCHANGE = 1, 2
libc = ctypes.CDLL(None, use_errno=True)


def renameat2(source, target, flags):
    """Return the errno, or 0."""
    return libc.renameat2(-1, bytes(source), -1, bytes(target), flags) and ctypes.get_errno()


def test_hard_links_are_one_file_until_the_last_goes(sh, there):
    sh("echo one > a; mkdir d; ln a d/b; echo two >> d/b; chmod 600 a")
    assert sh.at(there)("test a -ef d/b; stat -c '%h %a %s' a d/b") == "2 600 8\n2 600 8\n"
    sh("rm -r d")
    assert sh.at(there)("stat -c %h a .; echo three >> a; cat a") == "1\n2\none\ntwo\nthree\n"


def test_a_symlink_keeps_any_target_as_written(here, there):
    for number, target in enumerate([b"../a//b/", b"//cypress", b"\xff", b"x" * 4095, b"4"]):
        os.symlink(target, here / str(number))
        assert os.readlink(bytes(there / str(number))) == target
        assert (there / str(number)).lstat().st_size == len(target)
    with pytest.raises(OSError, match="Too many levels"):
        (there / "4").stat()


def test_a_fifo_carries_data_and_keeps_its_type(sh, there):
    assert sh("mkfifo -m 640 p; echo through > p & cat p") == "through\n"
    assert sh.at(there)("stat -c '%F %a %s' p") == "fifo 640 0\n"


def test_modes_follow_the_umask_and_a_setgid_directory_passes_itself_on(sh, there):
    group = 4242 if os.geteuid() == 0 else max([os.getegid(), *os.getgroups()])
    sh("umask 027; mkdir d; chgrp $1 d; chmod 3775 d; mkdir d/sub; touch d/f", group)
    assert sh.at(there)("stat -c %a d d/sub d/f") == "3775\n2750\n640\n"
    assert [(there / name).stat().st_gid for name in ("d/sub", "d/f")] == [group, group]


def test_a_file_made_read_only_can_be_written_by_the_descriptor_that_made_it(here, there):
    with open(os.open(here / "f", os.O_WRONLY | os.O_CREAT, 0o444), "w") as file:
        file.write("data")
        file.truncate(2)
    assert (there / "f").read_text() == "da"


@pytest.mark.parametrize("script", [": > f", "truncate -s 1 f", "echo more >> f"])
def test_an_unprivileged_change_clears_setuid_and_setgid(sh, there, script):
    unprivileged = "setpriv --bounding-set -fsetid" if os.geteuid() == 0 else ""
    sh(f'echo data > f; chmod 6755 f; {unprivileged} bash -c "$1"', script)
    assert (there / "f").stat().st_mode == 0o100755


@pytest.mark.parametrize("time_ns", [0, 1_234_567_890_123_456_789, -(10**9), 2**33 * 10**9 + 1])
def test_times_keep_their_nanoseconds_even_when_set_before_close(here, there, time_ns):
    with (here / "f").open("wb", buffering=0) as file:
        file.write(b"data")
        os.utime(file.fileno(), ns=(7, time_ns))
    found = (there / "f").stat()
    assert (found.st_atime_ns, found.st_mtime_ns) == (7, time_ns)


def test_st_blocks_counts_data_and_not_holes(sh, there):
    sh("head -c 1M /dev/urandom > f; truncate -s 1G f hole; echo x > small")
    assert sh.at(there)("stat -c %b f hole small") == "2048\n0\n1\n"


def test_statfs_tells_of_the_disk_underneath(cluster, here):
    ours, disk = os.statvfs(here), os.statvfs(cluster.home)
    assert ours.f_blocks * ours.f_frsize == pytest.approx(disk.f_blocks * disk.f_frsize)
    assert 0 < ours.f_bavail <= ours.f_bfree <= ours.f_blocks
    assert (ours.f_namemax, 0 < ours.f_ffree < ours.f_files) == (255, True)


def test_a_shared_mapping_outlives_its_descriptor_and_agrees_with_read(here, there):
    (here / "f").write_bytes(bytes(10_000))
    with (here / "f").open("r+b") as file:
        mapped = mmap.mmap(file.fileno(), 0)
    with mapped:
        mapped[4094:4098] = b"edge"
        assert (here / "f").read_bytes()[4094:4098] == b"edge"
        with (here / "f").open("r+b") as file:
            file.write(b"start")
        assert mapped[:5] == b"start"
        mapped[-3:] = b"end"
    assert (there / "f").read_bytes().replace(b"\0", b"") == b"startedgeend"


def test_noreplace_refuses_and_exchange_swaps(sh, here, there):
    sh("mkdir -p x y/d; echo file > x/f; echo inner > y/d/g")
    assert renameat2(here / "x/f", here / "y/d/g", NOREPLACE) == errno.EEXIST
    assert renameat2(here / "x/f", here / "none", EXCHANGE) == errno.ENOENT
    assert renameat2(here / "x/f", here / "y/d", EXCHANGE) == 0
    assert renameat2(here / "y/d", here / "y/e", NOREPLACE) == 0
    assert sh.at(there)("cat x/f/g y/e; stat -c %h x y") == "inner\nfile\n3\n2\n"


def test_names_are_bytes(here, there):
    names = [
        b"\xff\xfe",
        b"a\nb",
        b"@x",
        b"#1",
        b"a&",
        b"\\",
        b"e\xcc\x81",
        b"\xc3\xa9",
        b"n" * 255,
    ]
    for name in names:
        (here / os.fsdecode(name)).write_bytes(name)
    assert sorted(os.listdir(bytes(there))) == sorted(names)
    assert [(there / os.fsdecode(name)).read_bytes() for name in names] == names
    with pytest.raises(OSError, match="too long"):
        (here / ("n" * 256)).touch()


def test_seekdir_returns_to_its_place_after_deletions_and_rewinddir_sees_news(here):
    libc.opendir.restype = libc.readdir64.restype = ctypes.c_void_p
    libc.telldir.restype = ctypes.c_long

    def read(limit=1000):
        entries = zip(range(limit), iter(lambda: libc.readdir64(stream), None), strict=False)
        return [ctypes.string_at(entry + 19).decode() for _, entry in entries]  # At `d_name`.

    for number in range(300):
        (here / f"{number:03}").touch()
    stream = ctypes.c_void_p(libc.opendir(bytes(here)))
    try:
        before, place, rest = read(100), libc.telldir(stream), read()
        for name in before[-50:]:
            (here / name).unlink()
        libc.seekdir(stream, ctypes.c_long(place))
        assert read() == rest
        (here / "!new").touch()
        libc.rewinddir(stream)
        assert set(read()) - {*before, *rest} == {"!new"}
    finally:
        libc.closedir(stream)


def test_a_listing_has_dot_and_dot_dot(sh):
    assert sh("touch f; ls -a") == ".\n..\nf\n"


@pytest.mark.parametrize(
    "command", ['yfs mount --read-only "$1"', 'yfs "$YFS_HOME" "$1" -o ro,nosuid,nodev,noauto']
)
def test_a_read_only_mount_follows_changes_and_makes_none(cluster, here, command):
    point = cluster.root / f"read-only-{here.name}"
    cluster.outside(command, point)
    try:
        (here / "f").write_text("kept")
        sh = cluster.outside.at(point / here.name)
        for script in "echo >> f", "rm f", "mkdir .txn/t", "mkdir .snap/s", "touch .tables/t.csv":
            assert "Read-only file system" in sh.fails(script)
        assert sh("cat f") == "kept"
    finally:
        cluster.outside('yfs unmount "$1"', point)


def test_make_rebuilds_only_what_changed(sh, here):
    (here / "Makefile").write_text("all: a.out b.out\n%.out: %.in\n\tcp $< $@\n")
    assert sh("touch a.in b.in; make") == "cp a.in a.out\ncp b.in b.out\n"
    assert sh("make -q; echo new > b.in; make") == "cp b.in b.out\n"


def test_pip_installs_into_a_venv_on_the_mount(sh, tmp_path):
    with zipfile.ZipFile(tmp_path / "hello-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("hello.py", "def main():\n    print('hello')\n")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: hello\nVersion: 1\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\nhello = hello:main\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"hello-1.dist-info/{name}", text)
    (pip,) = Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl")
    sh("python -m venv --without-pip v")
    sh('v/bin/python "$1/pip" --isolated install --no-index $LOCAL/*.whl', pip)
    assert sh("v/bin/hello") == "hello\n"
