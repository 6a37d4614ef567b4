"""Runs one mount, from mounting to unmounting."""

import os
import signal
from collections.abc import Callable
from dataclasses import dataclass

import pyfuse3
import trio

from yfs.client.connection import Connection
from yfs.errors import YfsError
from yfs.ids import ROOT
from yfs.master.sessions import Process
from yfs.mount.context import Context
from yfs.mount.inodes import Entry
from yfs.mount.kernel import Kernel
from yfs.mount.loop import serve_requests
from yfs.mount.nodes import NodeInode, View
from yfs.mount.operations import Operations
from yfs.rpc.link import Link

_MAX_THREADS = 256
_TIDY_INTERVAL_S = 10


@dataclass(frozen=True)
class Options:
    mount_point: str
    allow_other: bool = False
    read_only: bool = False
    for_jobs: bool = False
    """Show nothing but `.txn`, so that a program that walks `$YFS_HOME` cannot harm the data."""
    use_epochs: bool = True
    """False behaves as on a kernel that lacks them."""


class _JobsRoot(NodeInode):
    shows_data = False

    async def lookup(self, name: bytes) -> Entry | None:
        return None

    async def names(self, after: bytes) -> tuple[list[bytes], bool]:
        return [], True


def run(options: Options, on_ready: Callable[[], None]) -> None:
    """Serve until the mount is unmounted. SIGTERM sends what is unsent, and then detaches it."""
    role = "job-mount" if options.for_jobs else "mount"
    connection = Connection(Link(), Process.this([role], os.fsencode(options.mount_point)))
    try:
        trio.run(_serve, connection, options, on_ready)
    finally:
        connection.close()


async def _serve(connection: Connection, options: Options, on_ready: Callable[[], None]) -> None:
    trio.to_thread.current_default_thread_limiter().total_tokens = _MAX_THREADS
    failure = None
    async with trio.open_nursery() as nursery:
        kernel = Kernel(use_epochs=options.use_epochs)
        context = Context(connection, os.fsencode(options.mount_point), kernel, nursery)
        root = (_JobsRoot if options.for_jobs else NodeInode)(context, View(), ROOT, True)
        operations = Operations(context, root)
        try:
            pyfuse3.init(operations, options.mount_point, _fuse_options(connection, options))
        except RuntimeError:
            failure = YfsError(f"FUSE refused to mount {options.mount_point}")
        else:
            try:
                await nursery.start(context.cluster.keep_leases)
                await nursery.start(_stop_on_signal)
                nursery.start_soon(context.files.keep_sending)
                nursery.start_soon(_tidy, operations)
                on_ready()
                await serve_requests()
                await context.files.send_all()
            finally:
                kernel.detach()
                pyfuse3.close()
        nursery.cancel_scope.cancel()
    if failure:
        raise failure


def _fuse_options(connection: Connection, options: Options) -> set[str]:
    chosen = {"default_permissions", "subtype=yfs", f"fsname={connection.link.hello.cluster_id}"}
    if options.allow_other:
        chosen.add("allow_other")
    if options.read_only:
        chosen.add("ro")
    if options.for_jobs:
        # A user's mount is left dead instead, or writes would go to the directory beneath it.
        chosen.add("auto_unmount")
    return chosen


async def _stop_on_signal(task_status: trio.TaskStatus[None]) -> None:
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        task_status.started()
        async for _ in signals:
            pyfuse3.terminate()
            await trio.sleep_forever()


async def _tidy(operations: Operations) -> None:
    while True:
        await trio.sleep(_TIDY_INTERVAL_S)
        operations.conversions.exports.expire()
