"""Everyday file work on the mount, against the local disk and each `--peer`.

A cold step starts without the file's pages in the kernel. What a filesystem's own processes have
cached stays.
"""

import os
import random
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import xxhash

from bench.cluster import Bench, execute, scratch_directory
from bench.measure import MIB, YFS, Result, Sample, Step, compare, digest, timed
from bench.sources import python_sources

_PAGE_BYTES = 4096
# No settings of the user's apply, and no maintenance is left running in the background.
_GIT = (
    *("env", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "git"),
    *("-c", "user.name=yfs", "-c", "user.email=yfs@example.invalid"),
    *("-c", "gc.auto=0", "-c", "maintenance.auto=false"),
)


def run(bench: Bench) -> Iterator[Result]:
    noise = random.Random(0)
    # Neither compression nor deduplication can shrink these.
    blocks = [noise.randbytes(MIB) for _ in range(bench.scaled(512))]
    files = {f"file-{n:06}": noise.randbytes(_PAGE_BYTES) for n in range(bench.scaled(3_000))}
    places = {YFS: bench.mount, "disk": bench.disk, **bench.peers}

    with scratch_directory(bench.disk) as shelf:
        archive, sources = shelf / "sources.tar", python_sources()[: bench.scaled(1_500)]
        _pack(sources, archive)

        def once(place: Path) -> Iterator[Sample]:
            with scratch_directory(place) as directory:
                yield from _large_file(bench, directory / "large", blocks)
                yield from _small_files(directory / "small", files)
                yield _safe_saves(directory / "saves", bench.scaled(300))
                yield from _source_tree(directory / "tree", archive, len(sources))

        contenders = {name: partial(once, place) for name, place in places.items()}
        yield from compare(contenders, bench.rounds)


def _large_file(bench: Bench, path: Path, blocks: list[bytes]) -> Iterator[Sample]:
    noise = random.Random(1)
    pages = range(0, len(blocks) * MIB, _PAGE_BYTES)
    offsets = noise.choices(pages, k=bench.scaled(2_000))
    patches = [(offset, noise.randbytes(_PAGE_BYTES)) for offset in offsets]

    def fill() -> None:
        with path.open("wb") as file:
            file.writelines(blocks)
            file.flush()
            os.fsync(file.fileno())

    def checksum() -> str:
        state = xxhash.xxh3_128()  # Far faster than any disk, so it can be on the clock.
        with path.open("rb", buffering=0) as file:
            while block := file.read(MIB):
                state.update(block)
        return state.hexdigest()

    def peek() -> list[bytes]:
        with path.open("rb", buffering=0) as file:
            return [os.pread(file.fileno(), _PAGE_BYTES, offset) for offset in offsets]

    def patch() -> None:
        with path.open("r+b", buffering=0) as file:
            for offset, page in patches:
                os.pwrite(file.fileno(), page, offset)
            os.fsync(file.fileno())

    yield timed(Step("large write + fsync", len(blocks), "MiB"), fill, lambda _: checksum())
    _make_cold(bench, path)
    yield timed(Step("large read, cold", len(blocks), "MiB"), checksum, str)
    _make_cold(bench, path)
    yield timed(Step("4 KiB random reads, cold", len(offsets), "reads"), peek, digest)
    step = Step("4 KiB random writes + one fsync", len(patches), "writes")
    yield timed(step, patch, lambda _: checksum())
    path.unlink()


def _small_files(directory: Path, files: dict[str, bytes]) -> Iterator[Sample]:
    directory.mkdir()
    # Strings, since making a Path takes about as long as a local system call.
    paths = [os.path.join(directory, name) for name in files]

    def create() -> None:
        for path, content in zip(paths, files.values(), strict=True):
            with open(path, "wb", buffering=0) as file:
                file.write(content)

    def sizes() -> dict[str, int]:
        with os.scandir(directory) as entries:
            return {entry.name: entry.stat().st_size for entry in entries}

    def read() -> Iterator[bytes]:
        for path in paths:
            with open(path, "rb", buffering=0) as file:
                yield file.read()

    def rename() -> None:
        for path in paths:
            os.rename(path, f"{path}.old")

    def delete() -> None:
        for path in paths:
            os.unlink(f"{path}.old")

    def names(_: None) -> list[str]:
        return sorted(os.listdir(directory))

    def step(verb: str) -> Step:
        return Step(f"small files: {verb}", len(files), "files")

    yield timed(step("create"), create, names)
    yield timed(step("list + stat"), sizes, dict)
    yield timed(step("read"), lambda: list(read()), digest)
    yield timed(step("rename"), rename, names)
    yield timed(step("delete"), delete, names)


def _safe_saves(directory: Path, count: int) -> Sample:
    """How an editor or a database replaces a file."""
    directory.mkdir()
    draft, final = directory / "draft", directory / "final"

    def save() -> None:
        for version in range(count):
            with draft.open("wb", buffering=0) as file:
                file.write(f"version {version}\n".encode())
                os.fsync(file.fileno())
            draft.replace(final)

    return timed(Step("write + fsync + rename", count, "files"), save, lambda _: _tree(directory))


def _source_tree(directory: Path, archive: Path, count: int) -> Iterator[Sample]:
    directory.mkdir()
    git = partial(execute, *_GIT, cwd=directory)

    def commit() -> None:
        git("add", "--all")
        git("commit", "--quiet", "--message=Import")

    yield timed(
        Step("untar", count, "files"),
        lambda: execute("tar", "--no-same-owner", "-xf", archive, cwd=directory),
        lambda _: _tree(directory),
    )
    git("init", "--quiet")
    step = Step("git add + commit", count, "files")
    yield timed(step, commit, lambda _: git("rev-parse", "HEAD^{tree}"))
    yield timed(Step("git status", count, "files"), lambda: git("status", "--porcelain"), bytes)


def _pack(sources: list[Path], archive: Path) -> None:
    top = os.path.commonpath([path.parent for path in sources])
    with tarfile.open(archive, "w", dereference=True) as tar:
        for path in sources:
            tar.add(path, path.relative_to(top))


def _tree(directory: Path) -> str:
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    return digest(bytes(path.relative_to(directory)) + b"\0" + path.read_bytes() for path in paths)


def _make_cold(bench: Bench, path: Path) -> None:
    if bench.drop_caches:
        os.sync()
        Path("/proc/sys/vm/drop_caches").write_text("3")
        return
    # Otherwise yfs would read its chunks from memory while the disk's file came from the disk.
    for each in (path, *(bench.home / "chunks").rglob("*")):
        with suppress(FileNotFoundError, IsADirectoryError), each.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
