"""Mounting and unmounting, with a message that says what to do whenever it cannot be done."""

import errno
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from yfs.errors import YfsError
from yfs.home import Home
from yfs_tools.server import daemons

_FUSE_DEVICE = "/dev/fuse"
_TYPE = "fuse.yfs"
_STOP_TIMEOUT_S = 45
_LOG_TAIL_BYTES = 64 << 10


def lock_of(home: Home, mount_point: str) -> daemons.LockFile:
    return daemons.LockFile(home.run / f"{_name(mount_point)}.lock")


def log_of(home: Home, mount_point: str) -> Path:
    return home.logs / f"{_name(mount_point)}.log"


def last_warning(home: Home, mount_point: str) -> str | None:
    """Return the last thing that a mount refused, since its callers saw only a number."""
    with suppress(FileNotFoundError), log_of(home, mount_point).open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        for when, what in re.findall(rb"(?m)^(.{19}),\d+ WARNING (.*)", log.read())[-1:]:
            return f"{when.decode()}: {os.fsdecode(what)}"
    return None


def job_mount_point(home: Home) -> Path:
    return home.run / "jobs"


def of_home(home: Home) -> list[dict[str, Any]]:
    """Return the options of this home's user mounts that the kernel still has, dead ones too."""
    notes = (daemons.LockFile(path).note() for path in sorted(home.run.glob("mount-*.lock")))
    types = _mount_types()
    every = [json.loads(note) for note in notes if note]
    return [o for o in every if types.get(o["mount_point"]) == _TYPE and not o.get("for_jobs")]


def identity() -> str:
    """Stands for the cluster and the user that a mount made from this environment would have."""
    chosen = [os.environ.get(name, "") for name in ("YFS_ADDRESS", "YFS_TOKEN")]
    return hashlib.sha256(os.fsencode("\0".join(chosen))).hexdigest()


def canonical(directory: str) -> str:
    """Resolve a mount point's name, without touching one whose process may be stuck."""
    parent, name = os.path.split(os.path.abspath(directory))
    guess = os.path.join(os.path.realpath(parent), name)
    return guess if guess in _mount_types() else os.path.realpath(guess)


def check(home: Home, mount_point: str) -> bool:
    """Raise if this cannot be mounted on. Return whether this home is mounted there already."""
    _require_fuse()
    if home.path.is_relative_to(mount_point) or Path(mount_point).is_relative_to(home.path):
        raise YfsError(f"{mount_point} overlaps YFS_HOME ({home.path}); choose another directory")
    if found := _mount_types().get(mount_point):
        if lock_of(home, mount_point).holder():
            return True
        if found != _TYPE or not _is_dead(mount_point):
            what = "another yfs cluster" if found == _TYPE else f"a {found} filesystem"
            raise YfsError(
                f"{mount_point} is busy: {what} is mounted there; "
                "unmount that, or choose another directory"
            )
    elif os.path.lexists(mount_point) and (
        not os.path.isdir(mount_point) or os.listdir(mount_point)
    ):
        raise YfsError(
            f"{mount_point} is not an empty directory, and a mount would hide what it holds; "
            "choose an empty or a new one"
        )
    return False


def mount(home: Home, mount_point: str, **options: bool) -> str:
    """Mount, first clearing a dead mount. Return what to tell the user."""
    if check(home, mount_point):
        return f"{mount_point} is already mounted"
    if options.get("allow_other") and os.geteuid() != 0:
        _require_user_allow_other()
    was_dead = _clear(mount_point)
    _start(home, mount_point, **options)
    if was_dead:
        return f"mounted {mount_point} in place of a dead mount; shells inside it must cd again"
    return f"mounted {mount_point}"


def mount_for_jobs(home: Home) -> "subprocess.Popen[bytes]":
    _require_fuse()
    mount_point = str(job_mount_point(home))
    stop_job_mount(home)
    return _start(home, mount_point, for_jobs=True)


def stop_job_mount(home: Home) -> None:
    mount_point = str(job_mount_point(home))
    lock_of(home, mount_point).send(signal.SIGKILL)
    lock_of(home, mount_point).await_release(_STOP_TIMEOUT_S)
    _clear(mount_point)


def unmount(home: Home, mount_point: str, *, force: bool) -> list[str]:
    """Unmount. With `force` even if it is in use, and then return who was using it."""
    if _mount_types().get(mount_point) != _TYPE:
        raise YfsError(f"{mount_point} is not a yfs mount")
    lock, users = lock_of(home, mount_point), []
    if not lock.holder() and _is_dead(mount_point):
        _clear(mount_point)
    elif complaint := _fusermount("-u", mount_point):
        users = list(_users_of(mount_point))
        if not force:
            raise YfsError(
                f"{mount_point} is busy, in use by {', '.join(users) or 'some process'}; "
                f"leave it or close its files, or run `yfs unmount --force {mount_point}`"
                if "busy" in complaint
                else complaint
            )
        # The mount sends what it holds before it lets go.
        lock.send(signal.SIGTERM, signal.SIGCONT)
    lock.await_release(_STOP_TIMEOUT_S)
    _clear(mount_point)
    return users


def _start(home: Home, mount_point: str, **options: bool) -> "subprocess.Popen[bytes]":
    daemons.prepare(home)
    os.makedirs(mount_point, exist_ok=True)
    return daemons.spawn(
        home,
        "yfs_tools.server.mount_daemon",
        [json.dumps({"mount_point": mount_point, **options})],
        log_of(home, mount_point),
        is_tied=options.get("for_jobs", False),
    )


def _clear(mount_point: str) -> bool:
    """Detach the yfs mount that is there, if any."""
    if _mount_types().get(mount_point) != _TYPE:
        return False
    complaint = _fusermount("-uz", mount_point)
    if complaint and mount_point in _mount_types():
        raise YfsError(f"cannot clear the dead mount at {mount_point}: {complaint}")
    return True


def _require_fuse() -> None:
    if not os.path.exists(_FUSE_DEVICE):
        raise YfsError(
            f"there is no {_FUSE_DEVICE}, which a mount needs; run `sudo modprobe fuse`, or start "
            "the container with `--device /dev/fuse --cap-add SYS_ADMIN`. "
            "The other commands work without it, on paths such as //shop/orders"
        )
    if not os.access(_FUSE_DEVICE, os.R_OK | os.W_OK):
        raise YfsError(f"you cannot open {_FUSE_DEVICE}; run `sudo chmod 666 {_FUSE_DEVICE}`")
    if not shutil.which("fusermount3"):
        raise YfsError("fusermount3 is missing; run `sudo apt-get install fuse3`")


def _require_user_allow_other() -> None:
    with suppress(OSError):
        if re.search(r"^\s*user_allow_other\b", Path("/etc/fuse.conf").read_text(), re.MULTILINE):
            return
    raise YfsError("--allow-other needs the line `user_allow_other` in /etc/fuse.conf")


def _fusermount(flags: str, mount_point: str) -> str:
    """Return its complaint, which is empty on success."""
    done = subprocess.run(
        ["fusermount3", flags, "--", mount_point],
        capture_output=True,
        env=os.environ | {"LC_ALL": "C"},
    )
    return os.fsdecode(done.stderr).strip() or "fusermount3 failed" if done.returncode else ""


def _is_dead(mount_point: str) -> bool:
    try:
        os.statvfs(mount_point)
    except OSError as error:
        return error.errno in (errno.ENOTCONN, errno.ECONNABORTED)
    return False


def _mount_types() -> dict[str, str]:
    types = {}
    with suppress(FileNotFoundError):
        for line in Path("/proc/self/mounts").read_bytes().splitlines():
            _, escaped, found, *_ = line.split(b" ")
            point = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), escaped)
            types[os.fsdecode(point)] = os.fsdecode(found)
    return types


def _users_of(mount_point: str) -> Iterator[str]:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            links = [process / "cwd", *(process / "fd").iterdir()]
            if any(link.readlink().is_relative_to(mount_point) for link in links):
                yield f"{(process / 'comm').read_text().strip()} (pid {process.name})"


def _name(mount_point: str) -> str:
    return "mount-" + hashlib.sha256(os.fsencode(mount_point)).hexdigest()[:12]
