"""A mapper's input, as the very bytes that a mount would show."""

from collections.abc import Iterator

from mapreduce.orders import FilePiece, Slice
from mapreduce.shuffle import row_too_long
from yfs.client.connection import Connection
from yfs.client.cypress import Cypress
from yfs.client.files import read_blocks
from yfs.disk import Bytes
from yfs.tables.formats.text import MAX_ROW_BYTES, render
from yfs.tables.kinds import kind_of


def read_slice(connection: Connection, job_slice: Slice) -> Iterator[Bytes]:
    for piece in job_slice.pieces:
        snapshot = Cypress(connection, piece.scope)
        if isinstance(piece, FilePiece):
            yield from _lines_of(snapshot, piece)
        else:
            yield from map(render, kind_of(piece.node).read(snapshot, piece.node, piece.part))


def _lines_of(snapshot: Cypress, piece: FilePiece) -> Iterator[Bytes]:
    """Yield the lines that start in the piece. The file's last one is given a newline."""
    # The byte before the piece says whether a line starts with it.
    offset = max(piece.start - 1, 0)
    line_start = 0 if piece.start == 0 else None
    for block in map(bytes, read_blocks(snapshot, piece.node, offset)):
        first = 0
        if line_start is None:
            first = block.find(b"\n") + 1
            if offset + (first or len(block)) >= piece.stop:
                return
            line_start = offset + first if first else None
        if line_start is not None:
            line_stop = offset + (block.find(b"\n", first) + 1 or len(block))
            if line_stop - line_start > MAX_ROW_BYTES:
                raise row_too_long(piece.node.label)
            if last := block.find(b"\n", max(first, piece.stop - 1 - offset)) + 1:
                yield memoryview(block)[first:last]
                return
            yield memoryview(block)[first:]
            if after_newline := block.rfind(b"\n") + 1:
                line_start = offset + after_newline
        offset += len(block)
    yield b"\n"
