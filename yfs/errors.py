"""Every failure that yfs reports. The class tells the caller what to do next.

`code` is the number that YT gives the same failure. Each edge (the mount, gRPC, the command
line) translates these classes in one table.
"""


class YfsError(Exception):
    """The message names the cause. Unless a subclass says otherwise, nothing was written."""

    code = 1


class InvalidRequest(YfsError):
    """The request makes no sense as it stands. Correct it."""


class NameTooLong(InvalidRequest):
    """A name is past its limit."""


class TooLarge(InvalidRequest):
    """A key, value, row or file is past its limit."""


class InvalidSchema(InvalidRequest):
    """A schema cannot be parsed, or holds a type that tables do not have."""

    code = 314


class InvalidRow(InvalidRequest):
    """A row does not fit the schema or the format. The message names the row and column."""

    code = 307


class NotFound(YfsError):
    """The path does not resolve."""

    code = 500


class NoSuchNode(NotFound):
    """The node is gone. Look its path up again."""


class NoSuchAttribute(NotFound):
    """The node exists, without this attribute."""


class AlreadyExists(YfsError):
    """The name is taken."""

    code = 501


class NotADirectory(YfsError):
    """The request needs a directory."""


class IsADirectory(YfsError):
    """The request cannot be made of a directory."""


class NotEmpty(YfsError):
    """The directory still has entries."""


class NotPermitted(YfsError):
    """This kind of node does not allow the request."""


class ReadOnly(NotPermitted):
    """The node is in a snapshot."""


class PermissionDenied(YfsError):
    """No access control entry allows this user that, or one denies it."""

    code = 901


class QuotaExceeded(YfsError):
    """An account is at its limit. Remove something, or raise the limit."""

    code = 902


class PrerequisiteFailed(YfsError):
    """A transaction that had to be open has ended, or a node is no longer at its revision."""

    code = 1000


class LockConflict(YfsError):
    """Another transaction holds a lock, or another mount is writing the file. Try again later."""

    code = 402


class NoSuchTransaction(YfsError):
    """The transaction has committed, aborted or timed out."""

    code = 11000


class Spoiled(YfsError):
    """A write made in this transaction was lost, so it cannot commit. Abort it, and start again."""


class SnapshotExpired(YfsError):
    """The versions that this snapshot read have been dropped. Start again from a fresh one."""


class SessionExpired(YfsError):
    """The master has forgotten this client, and with it the chunks it had not yet attached."""


class Unauthenticated(YfsError):
    """The token is missing or wrong."""

    code = 900


class NoSpace(YfsError):
    """A disk is full."""


class Damaged(YfsError):
    """Stored bytes are missing or fail their checksum."""

    code = 716


class UnknownFormat(YfsError):
    """The data was written by a newer release, or belongs to another cluster."""


class Unavailable(YfsError):
    """The cluster could not be reached. The request was not applied."""

    code = 105


class OutcomeUnknown(YfsError):
    """The write may have landed. Read it back before you repeat it."""

    code = 3


class OperationFailed(YfsError):
    """A MapReduce operation ended without changing its output."""

    code = 1205


Failure = tuple[str, str]
"""An error as it is stored and sent: its class name and its message."""

_CLASSES = {
    name: value
    for name, value in globals().copy().items()
    if isinstance(value, type) and issubclass(value, YfsError)
}


def to_failure(error: YfsError) -> Failure:
    # File names need not be UTF-8, but what carries the message must be.
    return type(error).__name__, str(error).encode(errors="backslashreplace").decode()


def from_failure(failure: Failure) -> YfsError:
    name, message = failure
    return _CLASSES.get(name, YfsError)(message)
