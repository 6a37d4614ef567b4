"""A threaded gRPC server on loopback, where every method needs the token.

A call has a thread to itself for as long as it lasts. Calls past the limit are refused rather
than queued, so nothing waits behind an open stream.
"""

import hmac
import logging
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NoReturn

import grpc

from yfs.errors import OutcomeUnknown, Unauthenticated, YfsError, to_failure
from yfs.rpc import wire

_MAX_CALLS = 4096
_MAX_DETAILS_BYTES = 2000
_log = logging.getLogger(__name__)

Methods = Mapping[str, "grpc.RpcMethodHandler[bytes, bytes]"]


def unary(answer: Callable[[bytes], bytes]) -> "grpc.RpcMethodHandler[bytes, bytes]":
    def handle(request: bytes, context: grpc.ServicerContext) -> bytes:
        with _errors_as_status(context):
            return answer(request)

    return grpc.unary_unary_rpc_method_handler(handle)


def round_trips(answer: Callable[[bytes], bytes]) -> "grpc.RpcMethodHandler[bytes, bytes]":
    """A stream that answers each message in turn, at less than half the cost of a call each."""

    def handle(requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        for request in requests:
            with _errors_as_status(context):
                reply = answer(request)
            yield reply

    return grpc.stream_stream_rpc_method_handler(handle)


def streaming(
    produce: Callable[[bytes], Iterator[bytes]],
) -> "grpc.RpcMethodHandler[bytes, bytes]":
    """A stream of replies. When the client goes away, the generator is closed at its next yield."""

    def handle(request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        with _errors_as_status(context):
            yield from produce(request)

    return grpc.unary_stream_rpc_method_handler(handle)


class Server:
    def __init__(self, token: str, methods: Methods, preferred_port: int = 0) -> None:
        self._server = grpc.server(
            ThreadPoolExecutor(_MAX_CALLS, thread_name_prefix="rpc"),
            handlers=[_Router(token, methods)],
            options=[*wire.OPTIONS, ("grpc.so_reuseport", 0)],
            maximum_concurrent_rpcs=_MAX_CALLS,
        )
        try:
            port = self._server.add_insecure_port(f"127.0.0.1:{preferred_port}")
        except RuntimeError:
            port = self._server.add_insecure_port("127.0.0.1:0")
        self.address = f"127.0.0.1:{port}"
        self._server.start()

    def stop(self) -> None:
        self._server.stop(grace=None).wait()


class _Router(grpc.GenericRpcHandler):
    def __init__(self, token: str, methods: Methods) -> None:
        self._key, expected = wire.bearer(token)
        self._expected = expected.encode()
        self._methods = methods

    def service(
        self, handler_call_details: grpc.HandlerCallDetails
    ) -> "grpc.RpcMethodHandler[bytes, bytes] | None":
        given = dict(handler_call_details.invocation_metadata).get(self._key, "")
        if isinstance(given, str) and hmac.compare_digest(given.encode(), self._expected):
            return self._methods.get(handler_call_details.method)
        return grpc.stream_stream_rpc_method_handler(_refuse)


def _refuse(_: Iterator[bytes], context: grpc.ServicerContext) -> NoReturn:
    _abort(context, Unauthenticated("the token is missing or wrong; `yfs env` prints it"))


@contextmanager
def _errors_as_status(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except YfsError as error:
        _abort(context, error)
    except Exception as error:
        _log.exception("a call failed")
        _abort(context, OutcomeUnknown(f"the server hit a bug, which its log shows: {error!r}"))


def _abort(context: grpc.ServicerContext, error: YfsError) -> NoReturn:
    name, message = to_failure(error)
    context.set_trailing_metadata(((wire.ERROR_CLASS_KEY, name),))
    # The message travels in a header, and headers are small.
    details = message.encode()[:_MAX_DETAILS_BYTES].decode(errors="ignore")
    context.abort(wire.status_code(error), details)
