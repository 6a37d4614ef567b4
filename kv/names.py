"""What the service, its client and the table kind must spell alike."""

import re
from contextlib import suppress

import msgspec

from yfs.cypress.paths import Path, parse
from yfs.master.protocol import Scope
from yfs.rpc import wire

SERVICE = "/yfs.kv.v1.Kv"
KIND = "dynamic"
SCHEMA = "key:bytes,value:bytes"
_SCOPED = re.compile(r"@((?:[0-9a-f]{2})+):(.*)", re.DOTALL)


def scoped_name(scope: Scope, path: Path) -> str:
    """Name a table in a transaction or a snapshot, or under a lock. Only our own client does."""
    return str(path) if scope == Scope() else f"@{wire.encode(scope).hex()}:{path}"


def parse_name(name: str) -> tuple[Scope, Path]:
    if found := _SCOPED.fullmatch(name):
        with suppress(msgspec.DecodeError):
            return msgspec.msgpack.decode(bytes.fromhex(found[1]), type=Scope), parse(found[2])
    return Scope(), parse(name)
