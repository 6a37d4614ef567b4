"""What both ends of a connection agree on."""

import grpc
import msgspec

from yfs import errors

PROTOCOL_VERSION = 1
HELLO = "/yfs.Cluster/Hello"
MAX_MESSAGE_BYTES = 320 << 20
ERROR_CLASS_KEY = "yfs-error"

OPTIONS = (
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
)

_STATUS_CODES: dict[type, grpc.StatusCode] = {
    errors.InvalidRequest: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.AlreadyExists: grpc.StatusCode.ALREADY_EXISTS,
    errors.LockConflict: grpc.StatusCode.ABORTED,
    errors.SnapshotExpired: grpc.StatusCode.OUT_OF_RANGE,
    errors.Unauthenticated: grpc.StatusCode.UNAUTHENTICATED,
    errors.PermissionDenied: grpc.StatusCode.PERMISSION_DENIED,
    errors.QuotaExceeded: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.NoSpace: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.Damaged: grpc.StatusCode.DATA_LOSS,
    errors.Unavailable: grpc.StatusCode.UNAVAILABLE,
    errors.OutcomeUnknown: grpc.StatusCode.UNKNOWN,
    errors.YfsError: grpc.StatusCode.FAILED_PRECONDITION,
}


class Hello(msgspec.Struct):
    """The answer to a client's first call."""

    protocol_version: int
    cluster_id: str
    user: str
    chunk_directory: bytes
    """Where the server keeps chunks. A client that can open it needs no RPC for bytes."""


def status_code(error: errors.YfsError) -> grpc.StatusCode:
    return next(_STATUS_CODES[kind] for kind in type(error).__mro__ if kind in _STATUS_CODES)


def bearer(token: str) -> tuple[str, str]:
    return "authorization", f"Bearer {token}"


def encode(message: object) -> bytes:
    """Encode a message that holds what a user gave."""
    try:
        return msgspec.msgpack.encode(message)
    except OverflowError:
        raise errors.InvalidRequest("a number is too large: the limit is 64 bits") from None
    except UnicodeEncodeError as error:
        raise errors.InvalidRequest(f"{error.object!a} is not UTF-8") from None
