"""A client's way to the cluster.

Connecting fails at once if nobody is there. After that, calls wait through a restart and are
resent until their deadline, so only calls that are safe to repeat belong here.
"""

import ipaddress
import os
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, TypeVar

import grpc
import msgspec

from yfs.errors import (
    InvalidRequest,
    OutcomeUnknown,
    TooLarge,
    Unauthenticated,
    Unavailable,
    UnknownFormat,
    YfsError,
    from_failure,
)
from yfs.home import Home
from yfs.rpc import wire

T = TypeVar("T")

DEFAULT_DEADLINE_S = 30.0
_RETRY_PAUSE_S = 0.05
_WATCH_INTERVAL_S = 0.25
_CHANNEL_OPTIONS = (
    *wire.OPTIONS,
    ("grpc.enable_http_proxy", 0),
    # A shared connection would carry its back-off over to each fresh channel.
    ("grpc.use_local_subchannel_pool", 1),
)


class Link:
    def __init__(self, address: str | None = None, token: str | None = None) -> None:
        """Each argument defaults to `$YFS_ADDRESS` or `$YFS_TOKEN`, and then to `$YFS_HOME`."""
        self._fixed_address = address or os.environ.get("YFS_ADDRESS")
        token = token or os.environ.get("YFS_TOKEN")
        self._address_file = None if self._fixed_address else Home.current().address_file
        self.deadline_s = _deadline_s()
        self._channel = self._open_channel()
        self._is_closed = False
        self.is_answering = True
        """False from when a call has waited in vain until one is answered."""
        if not token and self._fixed_address and not Home.current().token_file.exists():
            raise Unauthenticated(f"there is no token for {self.address}; set YFS_TOKEN")
        self.token = token or _read(Home.current().token_file)
        if not (self.token.isascii() and self.token.isprintable()):
            self.close()
            raise Unauthenticated("the token is wrong: no token has such characters")
        self._metadata = (wire.bearer(self.token),)
        try:
            reply = self._unary(wire.HELLO, b"", self.deadline_s)
        except grpc.RpcError as error:
            self.close()
            raise _reported(error) or self._absent(error) from None
        self.hello = msgspec.msgpack.decode(reply, type=wire.Hello)
        if self.hello.protocol_version != wire.PROTOCOL_VERSION:
            raise UnknownFormat("the cluster runs another release of yfs; restart it with this one")

    def call(self, method: str, request: bytes) -> bytes:
        return self.retrying(lambda timeout_s: self._unary(method, request, timeout_s))

    def stream(self, method: str, request: bytes) -> Generator[bytes, None, None]:
        """Yield a call's replies, each within the deadline. Closing this cancels the call.

        The call is resent until its first reply arrives, and never after that.
        """

        def start(timeout_s: float) -> tuple[_Watch, bytes | None]:
            begin: grpc.UnaryStreamMultiCallable[bytes, bytes] = self._channel.unary_stream(method)
            watch = _Watch(begin(request, metadata=self._metadata))
            return watch, watch.next_reply(timeout_s)

        watch, reply = self.retrying(start)
        try:
            while reply is not None:
                yield reply
                reply = watch.next_reply(self.deadline_s)
        except grpc.RpcError as error:
            raise _reported(error) or self._lost(Unavailable) from None
        finally:
            watch.call.cancel()

    def open_duplex(self, method: str, requests: Iterator[bytes]) -> "grpc._CallIterator[bytes]":
        start: grpc.StreamStreamMultiCallable[bytes, bytes] = self._channel.stream_stream(method)
        return start(requests, metadata=self._metadata)

    def retrying(self, attempt: Callable[[float], T], *, is_write: bool = False) -> T:
        """Call `attempt(timeout_s)` until the cluster answers or the deadline passes."""
        deadline = time.monotonic() + self.deadline_s
        if self._is_closed:
            raise Unavailable("this client has been closed")
        while (left_s := deadline - time.monotonic()) > 0 and not self._is_closed:
            try:
                result = attempt(left_s)
            except grpc.RpcError as error:
                if (reported := _reported(error)) and not isinstance(reported, Unavailable):
                    raise reported from None
                time.sleep(_RETRY_PAUSE_S)
                self._channel = self._open_channel()
            else:
                self.is_answering = True
                return result
        self.is_answering = False
        raise self._lost(OutcomeUnknown if is_write else Unavailable)

    def close(self) -> None:
        self._is_closed = True
        self._channel.close()

    def _unary(self, method: str, request: bytes, timeout_s: float) -> bytes:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(method)
        return call(request, timeout=timeout_s, metadata=self._metadata)

    def _open_channel(self) -> grpc.Channel:
        self.address = _read(self._address_file) if self._address_file else str(self._fixed_address)
        _require_loopback(self.address)
        return grpc.insecure_channel(self.address, _CHANNEL_OPTIONS)

    def _absent(self, error: grpc.RpcError) -> YfsError:
        if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
            return self._lost(Unavailable)
        if self._address_file:
            return _not_running(self._address_file.parent)
        return Unavailable(f"no yfs cluster answers at {self.address}")

    def _lost(self, kind: type[YfsError]) -> YfsError:
        outcome = "; the write may have landed" if kind is OutcomeUnknown else ""
        return kind(f"the cluster at {self.address} has stopped answering{outcome}")


class RoundTrips:
    """A stream kept open for one request and reply at a time, by one thread at a time."""

    def __init__(self, link: Link, method: str) -> None:
        self._link = link
        self._method = method
        self._open: tuple[queue.SimpleQueue[bytes | None], _Watch] | None = None

    def exchange(self, request: bytes, *, is_write: bool = False) -> bytes:
        if len(request) > wire.MAX_MESSAGE_BYTES:
            raise TooLarge(f"a request is at most {wire.MAX_MESSAGE_BYTES >> 20} MiB")
        return self._link.retrying(lambda left_s: self._attempt(request, left_s), is_write=is_write)

    def close(self) -> None:
        if self._open:
            (outbox, watch), self._open = self._open, None
            outbox.put(None)
            watch.call.cancel()

    def _attempt(self, request: bytes, timeout_s: float) -> bytes:
        outbox, watch = self._open = self._open or self._start()
        try:
            outbox.put(request)
            reply = watch.next_reply(timeout_s)
            if reply is None:
                raise Unavailable("the cluster closed the stream")
        except BaseException:
            # A late reply must not be taken for the next request's.
            self.close()
            raise
        return reply

    def _start(self) -> "tuple[queue.SimpleQueue[bytes | None], _Watch]":
        outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        return outbox, _Watch(self._link.open_duplex(self._method, iter(outbox.get, None)))


class _Watch:
    """Gives each reply on a stream a deadline; gRPC has one only for the whole call."""

    def __init__(self, call: "grpc._CallIterator[bytes]") -> None:
        self.call = call
        self._deadline = float("inf")
        threading.Thread(target=self._cancel_when_late, name="deadline", daemon=True).start()

    def next_reply(self, timeout_s: float) -> bytes | None:
        self._deadline = time.monotonic() + timeout_s
        try:
            return next(self.call, None)
        finally:
            self._deadline = float("inf")

    def _cancel_when_late(self) -> None:
        done = threading.Event()
        if self.call.add_callback(done.set):
            while not done.wait(_WATCH_INTERVAL_S):
                if time.monotonic() > self._deadline:
                    self.call.cancel()


def _reported(error: grpc.RpcError) -> YfsError | None:
    """Return the error that the server raised, or None if the connection failed."""
    trailers: Any = error.trailing_metadata() or ()
    name = dict(trailers).get(wire.ERROR_CLASS_KEY)
    return from_failure((name, error.details() or "")) if name else None


def _read(file_in_home: Path) -> str:
    try:
        return file_in_home.read_text().strip()
    except (FileNotFoundError, NotADirectoryError):
        raise _not_running(file_in_home.parent) from None


def _not_running(home: Path) -> Unavailable:
    return Unavailable(f"no cluster is running in {home}; start one with `yfs up`")


def _require_loopback(address: str) -> None:
    host = address.rpartition(":")[0].strip("[]")
    try:
        if host == "localhost" or ipaddress.ip_address(host).is_loopback:
            return
    except ValueError:
        pass
    raise InvalidRequest(
        f"{address!r} is not HOST:PORT on loopback; the token would cross the network in the "
        "clear, so reach a remote cluster through a tunnel such as `ssh -L`"
    )


def _deadline_s() -> float:
    text = os.environ.get("YFS_DEADLINE")
    try:
        return float(text) if text else DEFAULT_DEADLINE_S
    except ValueError:
        raise InvalidRequest(f"YFS_DEADLINE must be a number of seconds, not {text!r}") from None
