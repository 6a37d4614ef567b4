"""Local files that survive power loss."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

Bytes = bytes | bytearray | memoryview


def sync_directory(directory: Path | bytes) -> None:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_durably(path: Path, pieces: Iterable[Bytes]) -> None:
    """Create or replace a file that only its owner can read. A crash leaves it whole or as it was.

    It may also leave a staged file, whose name is this one's with a suffix.
    """
    descriptor, staged = tempfile.mkstemp(dir=path.parent, prefix=path.name + ".")
    try:
        with open(descriptor, "wb", buffering=1 << 20) as file:
            file.writelines(pieces)
            file.flush()
            # Otherwise the name could reach the disk before the bytes do.
            os.fsync(descriptor)
        os.rename(staged, path)
    except BaseException:
        os.unlink(staged)
        raise
    sync_directory(path.parent)
