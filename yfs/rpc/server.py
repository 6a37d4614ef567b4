"""A threaded gRPC server on loopback, where every message needs a token that is still good.

A call has a thread to itself for as long as it lasts. Calls past the limit are refused rather
than queued, so nothing waits behind an open stream.
"""

import logging
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import NoReturn, TypeAlias

import grpc

from yfs.errors import OutcomeUnknown, Unauthenticated, YfsError, to_failure
from yfs.rpc import wire

_MAX_CALLS = 4096
_MAX_DETAILS_BYTES = 2000
_log = logging.getLogger(__name__)

_Handler: TypeAlias = "grpc.RpcMethodHandler[bytes, bytes]"
Method = Callable[[Callable[[], str]], _Handler]
"""Given a function that returns the caller's name, or raises if its token is no longer good."""
Methods = Mapping[str, Method]


def unary(answer: Callable[[str, bytes], bytes]) -> Method:
    def handle(user: Callable[[], str], request: bytes, context: grpc.ServicerContext) -> bytes:
        with _errors_as_status(context):
            return answer(user(), request)

    return lambda user: grpc.unary_unary_rpc_method_handler(partial(handle, user))


def round_trips(answer: Callable[[str, bytes], bytes]) -> Method:
    """A stream that answers each message in turn, at less than half the cost of a call each."""

    def handle(
        user: Callable[[], str], requests: Iterator[bytes], context: grpc.ServicerContext
    ) -> Iterator[bytes]:
        for request in requests:
            with _errors_as_status(context):
                reply = answer(user(), request)
            yield reply

    return lambda user: grpc.stream_stream_rpc_method_handler(partial(handle, user))


def streaming(produce: Callable[[str, bytes], Iterator[bytes]]) -> Method:
    """A stream of replies. When the client goes away, the generator is closed at its next yield."""

    def handle(
        user: Callable[[], str], request: bytes, context: grpc.ServicerContext
    ) -> Iterator[bytes]:
        with _errors_as_status(context):
            for reply in produce(user(), request):
                user()
                yield reply

    return lambda user: grpc.unary_stream_rpc_method_handler(partial(handle, user))


class Server:
    def __init__(
        self, user_of: Callable[[str], str | None], methods: Methods, preferred_port: int = 0
    ) -> None:
        """`user_of` returns a token's user, or None."""
        self._server = grpc.server(
            ThreadPoolExecutor(_MAX_CALLS, thread_name_prefix="rpc"),
            handlers=[_Router(user_of, methods)],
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
    def __init__(self, user_of: Callable[[str], str | None], methods: Methods) -> None:
        self._user_of = user_of
        self._methods = methods

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> "_Handler | None":
        key, prefix = wire.bearer("")
        given = str(dict(handler_call_details.invocation_metadata).get(key, ""))

        def user() -> str:
            if given.startswith(prefix) and (name := self._user_of(given.removeprefix(prefix))):
                return name
            raise Unauthenticated("the token is missing, wrong or revoked; see `yfs env`")

        method = self._methods.get(handler_call_details.method)
        return method(user) if method else None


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
