"""Signed, expiring permission to read one chunk, so that a data node needs no access lists."""

import hmac
import time

from yfs.errors import PermissionDenied
from yfs.ids import format_id

GRANT_TTL_S = 120


def sign(secret: bytes, user: str, chunk_id: int) -> bytes:
    expiry = int(time.time() + GRANT_TTL_S).to_bytes(8)
    return expiry + _signature(secret, user, chunk_id, expiry)


def verify(secret: bytes, user: str, chunk_id: int, grant: bytes) -> None:
    expiry, signature = grant[:8], grant[8:]
    is_signed = hmac.compare_digest(signature, _signature(secret, user, chunk_id, expiry))
    if not is_signed or int.from_bytes(expiry) < time.time():
        raise PermissionDenied(f"user {user!r} has no grant to read chunk {format_id(chunk_id)}")


def _signature(secret: bytes, user: str, chunk_id: int, expiry: bytes) -> bytes:
    return hmac.digest(secret, expiry + chunk_id.to_bytes(8) + user.encode(), "sha256")
