"""The medium for one machine: a file for each chunk, at `<block % 256>/<id>`.

The directory records which cluster it belongs to, so a wrong or empty metadata store cannot get
its chunks deleted. The chunks of one id block share a folder, which makes it cheap to find what
a departed client uploaded and never attached.
"""

import errno
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from yfs.disk import Bytes, sync_directory, write_durably
from yfs.errors import Damaged, NoSpace, UnknownFormat, YfsError
from yfs.ids import block_of, format_id

_FOLDERS = 256
_OWNER_FILE = "cluster"
_RESERVE_BYTES = 256 << 20
_LOW_BYTES = 4 << 30


class Disk:
    """How full a disk is. Its last part is kept back, since even a removal writes metadata."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def space(self) -> tuple[int, int]:
        """Return its size, and the bytes that chunks may still take."""
        total_bytes, free_bytes, reserve_bytes = self._measure()
        return total_bytes, max(0, free_bytes - reserve_bytes)

    def is_running_low(self) -> bool:
        total_bytes, free_bytes = self.space()
        return free_bytes < min(_LOW_BYTES, total_bytes // 10)

    def require_room_for_metadata(self) -> None:
        _, free_bytes, reserve_bytes = self._measure()
        if free_bytes < reserve_bytes // 2:
            raise NoSpace(f"cannot write in {self._path}: {os.strerror(errno.ENOSPC)}")

    def _measure(self) -> tuple[int, int, int]:
        found = os.statvfs(self._path)
        total_bytes = found.f_blocks * found.f_frsize
        return total_bytes, found.f_bavail * found.f_frsize, min(_RESERVE_BYTES, total_bytes // 10)


class ChunkDirectory:
    def __init__(self, path: Path, cluster_id: str) -> None:
        """Open a directory that `create` made for this cluster."""
        if (path / _OWNER_FILE).read_text() != cluster_id:
            raise UnknownFormat(
                f"the chunks in {path} belong to another cluster than the metadata beside them"
            )
        self.path = path

    @classmethod
    def create(cls, path: Path, cluster_id: str) -> "ChunkDirectory":
        """Open the directory, first making it if no cluster has."""
        if not (path / _OWNER_FILE).exists():
            if next(path.glob("*/*"), None):
                raise UnknownFormat(f"{path} has chunks, but no {_OWNER_FILE!r} file to say whose")
            path.mkdir(mode=0o700, exist_ok=True)
            for number in range(_FOLDERS):
                (path / f"{number:02x}").mkdir(exist_ok=True)
            write_durably(path / _OWNER_FILE, [cluster_id.encode()])
            sync_directory(path.parent)
        return cls(path, cluster_id)

    def put(self, chunk_id: int, frame: Sequence[Bytes]) -> None:
        try:
            if sum(map(len, frame)) > Disk(self.path).space()[1]:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            write_durably(Path(self._file(chunk_id)), frame)
        except OSError as error:
            kind = NoSpace if error.errno in (errno.ENOSPC, errno.EDQUOT) else YfsError
            raise kind(f"cannot write a chunk in {self.path}: {error.strerror}") from error

    def read(self, chunk_id: int, offset: int, size: int) -> bytes:
        try:
            descriptor = os.open(self._file(chunk_id), os.O_RDONLY)
            try:
                return os.pread(descriptor, size, offset)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise Damaged(f"cannot read chunk {format_id(chunk_id)}: {error.strerror}") from error

    def delete(self, chunk_id: int) -> None:
        Path(self._file(chunk_id)).unlink(missing_ok=True)

    def files_of_block(self, block: int) -> Iterator[tuple[int, Path]]:
        """Yield each file of an id block, half-written ones too, with its chunk's id."""
        for file in Path(self._folder(block)).glob(f"{block:012x}*"):
            yield int(file.name[:16], 16), file

    def _folder(self, block: int) -> str:
        return f"{self.path}/{block % _FOLDERS:02x}"

    def _file(self, chunk_id: int) -> str:
        return f"{self._folder(block_of(chunk_id))}/{format_id(chunk_id)}"
