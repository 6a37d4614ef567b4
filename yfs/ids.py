"""Ids of nodes, chunks, row sets, transactions and sessions: one space, never reused.

Clients reserve ids in blocks, so they can name what they create without asking. Block 0 is the
master's own.
"""

from yfs.errors import InvalidRequest

IDS_PER_BLOCK = 1 << 16

TRUNK = 0
"""Stands where a transaction's id would, for the namespace as everyone sees it."""
ROOT = 1
"""The root directory."""


def block_of(some_id: int) -> int:
    return some_id // IDS_PER_BLOCK


def format_id(some_id: int) -> str:
    return f"{some_id:016x}"


def parse_id(text: str) -> int:
    if len(text) != 16 or text.strip("0123456789abcdef"):
        raise InvalidRequest(f"{text!r} is not an id, which is 16 hexadecimal digits")
    return int(text, 16)
