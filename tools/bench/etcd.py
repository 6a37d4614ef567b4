"""A one-member etcd on loopback, with its default durability, and a client for it.

The client is plain grpcio and protobuf, as etcd's Python clients are, without their wrappers.
"""

import os
import platform
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from bench.measure import CannotRun

_DEADLINE_S = 120
_START_TIMEOUT_S = 60

# The fields of etcd's v3 API that we use, as (number, type). A type in a list is repeated.
_MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Row": {"key": (1, "bytes"), "value": (5, "bytes")},
    "Put": {"key": (1, "bytes"), "value": (2, "bytes")},
    "PutReply": {},
    "Range": {"key": (1, "bytes"), "end": (2, "bytes")},
    "RangeReply": {"rows": (2, ["Row"])},
    "Op": {"range": (1, "Range"), "put": (2, "Put")},
    "OpReply": {"range": (1, "RangeReply")},
    "Txn": {"ops": (2, ["Op"])},
    "TxnReply": {"replies": (3, ["OpReply"])},
}


class Client:
    """The methods of a `kv` table that the benchmark uses. Reads are linearizable."""

    def __init__(self, channel: grpc.Channel) -> None:
        self._types = _message_types()
        self._methods: dict[str, Any] = {
            name: channel.unary_unary(
                f"/etcdserverpb.KV/{name}",
                request_serializer=self._types[name].SerializeToString,
                response_deserializer=self._types[f"{name}Reply"].FromString,
            )
            for name in ("Put", "Range", "Txn")
        }

    def put(self, key: bytes, value: bytes) -> None:
        self._call("Put", key=key, value=value)

    def get(self, key: bytes) -> bytes | None:
        return _only_value(self._call("Range", key=key))

    def write(self, puts: Iterable[tuple[bytes, bytes]]) -> None:
        self._call("Txn", ops=[{"put": {"key": key, "value": value}} for key, value in puts])

    def get_many(self, keys: Iterable[bytes]) -> list[bytes | None]:
        reply = self._call("Txn", ops=[{"range": {"key": key}} for key in keys])
        return [_only_value(each.range) for each in reply.replies]

    def scan(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        # In one reply, which is etcd's best case: for each page it would count the whole range.
        reply = self._call("Range", key=prefix, end=prefix[:-1] + bytes([prefix[-1] + 1]))
        return ((row.key, row.value) for row in reply.rows)

    def _call(self, method: str, **fields: object) -> Any:
        return self._methods[method](self._types[method](**fields), timeout=_DEADLINE_S)


@contextmanager
def serve(directory: Path) -> Iterator[Client]:
    address, peer_address = _free_addresses()
    log = directory / "etcd.log"
    command = [
        "etcd",
        "--name=bench",
        f"--data-dir={directory / 'data'}",
        f"--listen-client-urls=http://{address}",
        f"--advertise-client-urls=http://{address}",
        f"--listen-peer-urls=http://{peer_address}",
        f"--initial-advertise-peer-urls=http://{peer_address}",
        f"--initial-cluster=bench=http://{peer_address}",
    ]
    # Without this, etcd 3.4 refuses to start on Arm.
    arm = {"ETCD_UNSUPPORTED_ARCH": "arm64"} if platform.machine() == "aarch64" else {}
    options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    with (
        log.open("wb") as sink,
        subprocess.Popen(command, stdout=sink, stderr=sink, env=os.environ | arm) as server,
    ):
        try:
            _await_ready(server, log)
            with grpc.insecure_channel(address, options) as channel:
                yield Client(channel)
        finally:
            server.kill()


def _await_ready(server: "subprocess.Popen[bytes]", log: Path) -> None:
    """Go by its log: had it lost the race for its port, someone else would answer there."""
    deadline = time.monotonic() + _START_TIMEOUT_S
    while "ready to serve client requests" not in (said := log.read_text(errors="replace")):
        if server.poll() is not None or time.monotonic() > deadline:
            raise CannotRun(f"etcd did not start:\n{said[-1000:]}")
        time.sleep(0.05)


def _free_addresses() -> list[str]:
    with socket.socket() as first, socket.socket() as second:
        for each in (first, second):
            each.bind(("127.0.0.1", 0))
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in (first, second)]


def _only_value(reply: Any) -> bytes | None:
    return reply.rows[0].value if reply.rows else None


@cache
def _message_types() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="etcd.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if isinstance(kind, list) else field.LABEL_OPTIONAL
            if kind == "bytes":
                field.type = field.TYPE_BYTES
            else:
                field.type = field.TYPE_MESSAGE
                field.type_name = kind[0] if isinstance(kind, list) else kind
    return dict(message_factory.GetMessages([file], descriptor_pool.DescriptorPool()))
