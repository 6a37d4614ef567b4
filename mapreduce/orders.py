"""What the scheduler tells a worker to do, and what it hears back."""

import msgspec

from yfs.cypress.nodes import Node
from yfs.master.protocol import Scope
from yfs.tables.kinds import Part


class FilePiece(msgspec.Struct, tag=True):
    """The lines of a text file that start in [start, stop)."""

    scope: Scope
    node: Node
    start: int
    stop: int

    @property
    def size_bytes(self) -> int:
        return self.stop - self.start


class TablePiece(msgspec.Struct, tag=True):
    scope: Scope
    node: Node
    part: Part

    @property
    def size_bytes(self) -> int:
        return self.part.size_bytes


Piece = FilePiece | TablePiece


class Slice(msgspec.Struct, tag=True):
    """A mapper's input."""

    pieces: list[Piece]


class Share(msgspec.Struct):
    """One partition's batches in one mapper's shuffle file."""

    file: bytes
    batches: list[int]
    size_bytes: int


class Partition(msgspec.Struct, tag=True):
    """A reducer's input."""

    shares: list[Share]


class ToShuffle(msgspec.Struct, tag=True):
    partitions: int


class ToCypress(msgspec.Struct, tag=True):
    """Store the output in a nameless node: a table if there is a schema, or else a file."""

    schema: str | None
    is_raw: bool


class Job(msgspec.Struct):
    name: str
    index: int
    command: bytes | None
    input: Slice | Partition
    output: ToShuffle | ToCypress
    may_skip: bool = True
    """Not to be run if its input is empty. One job in each stage always runs."""


class Order(msgspec.Struct):
    """One attempt at a job."""

    job: Job
    transaction: int
    directory: bytes
    """The attempt's own. What it leaves there stays until the operation ends."""
    files: bytes
    """The directory of the files that the user sent along."""
    root: bytes | None
    """Where a mount shows the transaction, if this machine has FUSE."""
    environment: dict[bytes, bytes]
    ok_exits: list[int]


class Succeeded(msgspec.Struct, tag=True):
    stderr: bytes = b""
    node: int = 0
    shares: dict[int, Share] = {}


class Failed(msgspec.Struct, tag=True):
    reason: str
    stderr: bytes = b""
    is_final: bool = False
    """Another attempt would end the same way."""


Outcome = Succeeded | Failed
