"""Cypress attributes as extended attributes.

`user.NAME` is the user attribute NAME: text or bytes as they are, any other value as JSON.
`user.yfs.NAME` is a system attribute. Those are unlisted, so `cp -a` does not try to carry them.
"""

import errno
import os
from contextlib import suppress

import msgspec
from pyfuse3 import FUSEError

from yfs.api.attributes import read_system_attributes
from yfs.client.locate import LOCATION_XATTR, MountedDirectory
from yfs.cypress.mutations import SetAttribute
from yfs.master import protocol as p
from yfs.mount.cluster import in_thread
from yfs.mount.context import Context

ERROR = b"user.yfs.error"
_USER = b"user."
_SYSTEM = b"user.yfs."


async def get(context: Context, transaction: int, node_id: int, name: bytes) -> bytes | None:
    cluster = context.cluster
    if not name.startswith(_USER):
        return None  # The kernel asks for `security.capability` before every write.
    if not name.startswith(_SYSTEM):
        stored = (await cluster.attributes(transaction, node_id)).get(name.removeprefix(_USER))
        return None if stored is None else _as_bytes(msgspec.msgpack.decode(stored))
    if name == ERROR:
        return last_error(context, node_id)
    if name == LOCATION_XATTR:
        path = await cluster.ask(transaction, p.GetPath(node_id))
        cluster_id = cluster.connection.link.hello.cluster_id
        return msgspec.msgpack.encode(MountedDirectory(cluster_id, transaction, path))
    node = await cluster.node(transaction, node_id)
    wanted, cypress = os.fsdecode(name.removeprefix(_SYSTEM)), cluster.aside(transaction)
    value = (await in_thread(lambda: read_system_attributes(cypress, node, wanted))).get(wanted)
    return None if value is None else _as_bytes(value)


async def names(context: Context, transaction: int, node_id: int) -> list[bytes]:
    return [_USER + name for name in await context.cluster.attributes(transaction, node_id)]


async def put(
    context: Context, transaction: int, node_id: int, name: bytes, value: bytes | None
) -> None:
    if not name.startswith(_USER):
        raise FUSEError(errno.ENOTSUP)
    if name.startswith(_SYSTEM):
        raise FUSEError(errno.EPERM)
    stored = None
    if value is not None:
        stored = msgspec.msgpack.encode(value)
        with suppress(UnicodeDecodeError):
            stored = msgspec.msgpack.encode(value.decode())
    await context.cluster.change(
        transaction, SetAttribute(node_id, name.removeprefix(_USER), stored)
    )


def last_error(context: Context, node_id: int) -> bytes | None:
    message = context.last_errors.get(node_id)
    return None if message is None else _as_bytes(message)


def _as_bytes(value: object) -> bytes:
    if isinstance(value, str | bytes):
        return os.fsencode(value)
    return msgspec.json.encode(value)
