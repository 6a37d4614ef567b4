"""A worker process: runs one order at a time, with its imports and its connection kept warm.

Orders come over the socket whose descriptor is the one argument. The worker ends as soon as its
stdin closes, even in the middle of a job, since that means the scheduler has gone.
"""

import os
import sys
import threading
from multiprocessing.connection import Connection as Pipe

import msgspec

from mapreduce import jobs
from mapreduce.orders import Order
from yfs.client.connection import Connection
from yfs.errors import YfsError
from yfs.master.sessions import Process
from yfs.rpc.link import Link


def main() -> None:
    threading.Thread(target=_exit_with_scheduler, daemon=True).start()
    pipe = Pipe(int(sys.argv[1]))
    try:
        connection = Connection(Link(), Process.this(["worker"]))
    except YfsError as error:
        sys.exit(f"a worker could not start: {error}")
    while True:
        try:
            order = msgspec.msgpack.decode(pipe.recv_bytes(), type=Order)
        except EOFError:
            os._exit(0)
        pipe.send_bytes(msgspec.msgpack.encode(jobs.run(connection, order)))


def _exit_with_scheduler() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    main()
