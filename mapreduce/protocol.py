"""What a client asks of the scheduler, and what it hears back, as MessagePack over gRPC."""

import msgspec

from yfs.cypress.paths import Path

RUN = "/yfs.Scheduler/Run"
MAX_JOBS = 10_000
MAX_FILES_BYTES = 64 << 20


class Place(msgspec.Struct):
    transaction: int
    path: Path


class JobFile(msgspec.Struct):
    """A local file that each job finds in its directory."""

    name: bytes
    mode: int
    data: bytes


class Spec(msgspec.Struct):
    sources: list[Place]
    destination: Place
    mapper: bytes | None
    """None passes rows through as they are."""
    reducer: bytes | None
    """None means no shuffle: the mappers' output is the operation's."""
    jobs: int | None
    schema: str | None
    is_raw: bool
    overwrite: bool
    ok_exits: list[int]
    files: list[JobFile]
    environment: dict[bytes, bytes]
    prerequisites: tuple[int, ...]


class Progress(msgspec.Struct):
    """Sent at least every second. The stream ends well only if the output was committed."""

    stage: str = "planning"
    jobs_done: int = 0
    jobs_total: int = 0
    stderr: bytes = b""
    """What jobs that succeeded have written since the last message."""
    failure: str | None = None
