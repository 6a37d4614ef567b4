"""A master and its clients in the test's own thread, with the test's own clock and disk."""

import os
from bisect import bisect_left
from types import SimpleNamespace

import msgspec

from yfs.api.client import Client
from yfs.chunks.directory import ChunkDirectory, Disk
from yfs.chunks.medium import Chunks
from yfs.client.connection import Connection
from yfs.client.cypress import Cypress
from yfs.cypress import fsck, keys
from yfs.master import protocol as p
from yfs.master.master import Master
from yfs.master.state import MasterState
from yfs.master.upkeep import Upkeep
from yfs.store.writer import Store


class MemoryEngine:
    """`before_commit` and `after_commit` are where a test pulls the plug."""

    def __init__(self):
        self.items, self.keys = {}, []
        self.before_commit = self.after_commit = lambda: None

    def get(self, key):
        return self.items.get(key)

    def scan(self, start, stop, limit):
        first = bisect_left(self.keys, start)
        return [(key, self.items[key]) for key in self.keys[first : first + limit] if key < stop]

    def commit(self, changes, expected=None):
        self.before_commit()
        for key, value in changes.items():
            if value is None and self.items.pop(key, None) is not None:
                del self.keys[bisect_left(self.keys, key)]
            elif value is not None:
                if key not in self.items:
                    self.keys.insert(bisect_left(self.keys, key), key)
                self.items[key] = value
        self.after_commit()

    def close(self):
        pass


class LocalCluster:
    def __init__(self, directory):
        self.directory = directory
        self.engine = MemoryEngine()
        self.now_us = 1_800_000_000 * 10**6
        self._connections = []
        self.restart()

    def restart(self):
        """Lose all that is in memory. Clients carry on."""
        self.store = Store(self.engine, keys.LAYOUT, self._tick)
        self.state = MasterState(self.store, Disk(self.directory), lambda: self.now_us / 10**6)
        self.chunks = ChunkDirectory.create(self.directory / "chunks", self.state.cluster_id)
        self.master = Master(self.state)
        self.upkeep = Upkeep(self.state, self.chunks)

    def connect(self, user="root"):
        link = SimpleNamespace(
            is_answering=True,
            hello=SimpleNamespace(user="root", cluster_id=self.state.cluster_id),
            call=lambda _, data: _serve(self.master.ping, user, data, p.Ping),
        )
        connection = Connection(link)
        connection._stream = SimpleNamespace(
            exchange=lambda data, is_write: _serve(self.master.answer, user, data, p.Call)
        )
        connection._pinger = SimpleNamespace(interval_s=0)  # `pass_time` pings.
        connection.chunks = Chunks(self.chunks)
        self._connections.append(connection)
        return Client(Cypress(connection))

    def forget_clients(self):
        """They go silent, as if their machine had died."""
        self._connections.clear()

    def pass_time(self, seconds, steps=4):
        """Let the clients ping and the master finish its upkeep, a few times along the way."""
        for _ in range(steps):
            self.now_us += int(seconds * 10**6 / steps)
            for connection in self._connections:
                connection._ping()
            while self.upkeep.step():
                pass

    def chunk_files(self):
        return [
            name for _, _, names in os.walk(self.chunks.path) for name in names if name[0] == "0"
        ]

    def faults(self):
        accounts = self.store.run(self.state.accounts.all)
        with self.upkeep.pins.pin() as snapshot:
            for chunk, _ in fsck.chunks_in_use(snapshot):
                Chunks(self.chunks).read(chunk)
            return list(fsck.check(snapshot, accounts))

    def _tick(self):
        self.now_us += 1
        return self.now_us


def _serve(handler, user, data, message_type):
    return msgspec.msgpack.encode(handler(user, msgspec.msgpack.decode(data, type=message_type)))


def listing(client, path="//"):
    """Return a subtree as nested dictionaries, with each file's bytes."""
    found = {}
    for name, node in client.entries(path):
        child = f"{path.removesuffix('/')}/{name}"
        found[name] = listing(client, child) if node.type == "map_node" else client.read_file(child)
    return found
