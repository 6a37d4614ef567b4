"""What clients say to the master. Messages are these records, as MessagePack over gRPC.

Mutations travel as the very records that Cypress applies, so there is no second schema to keep in
step. This protocol is internal: both ends must run the same release.
"""

from functools import cache
from typing import Any, Generic, TypeVar, cast, get_args

import msgspec

from yfs.cypress.extents import Extent
from yfs.cypress.ledger import Garbage
from yfs.cypress.mutations import Mutation
from yfs.cypress.nodes import Node
from yfs.cypress.paths import Resolved
from yfs.cypress.transactions import Transaction
from yfs.cypress.tree import Facts
from yfs.errors import Failure, from_failure
from yfs.ids import TRUNK
from yfs.master.leases import Recall
from yfs.master.sessions import Holds, Process

CALLS = "/yfs.Master/Calls"
RENEWALS = "/yfs.Master/Renewals"
PING = "/yfs.Master/Ping"
CHECK = "/yfs.Cluster/Check"
PUT_CHUNK = "/yfs.Node/Put"
READ_CHUNK = "/yfs.Node/Read"

Result = TypeVar("Result")


class Request(msgspec.Struct, Generic[Result], array_like=True, tag=True):
    pass


class Write(Request[None]):
    """A request that must apply once, and so needs a session."""


class Change(Write):
    """Apply the mutations in order, all or none."""

    mutations: list[Mutation]


class AddChunks(Write):
    """Report finished uploads. A chunk that no extent then names is collected."""

    chunks: list[int]


class Begin(Write):
    transaction: Transaction


class End(Write):
    transaction: int
    commit: bool


class Resolve(Request[Resolved]):
    names: tuple[bytes, ...]
    follow_last: bool


class GetNode(Request[Node]):
    node: int


class Lookup(Request[Node | None]):
    parent: int
    name: bytes


class Listing(msgspec.Struct, array_like=True):
    entries: list[tuple[bytes, Node]]
    is_last: bool


class ListEntries(Request[Listing]):
    """One page of a directory, in byte order."""

    directory: int
    after: bytes = b""


class Window(msgspec.Struct, array_like=True):
    """All the extents that have a byte in [start, stop), at one revision of a node."""

    node: Node
    start: int
    stop: int
    extents: list[Extent]

    def covers(self, offset: int) -> bool:
        return self.start <= offset and (offset < self.stop or self.stop >= self.node.size)


class ReadExtents(Request[Window]):
    node: int
    start: int = 0


class GetAttributes(Request[tuple[Node, dict[bytes, bytes]]]):
    node: int


class GetPath(Request[bytes]):
    node: int


class TakeSnapshot(Request[int]):
    """Return a commit number at which the present can be read again."""


class GetTransaction(Request[Transaction]):
    transaction: int


class ListTransactions(Request[list[Transaction]]):
    """All the open ones, or those that the caller's transaction has in one directory."""

    directory: int = 0


class OpenSession(Request[int]):
    """Return the session's id, which is also the first id of a block reserved for it."""

    process: Process


class ReserveIds(Request[int]):
    """Return the first id of a fresh block."""


class CloseSession(Request[None]):
    pass


class ListProcesses(Request[list[Process]]):
    pass


class Space(msgspec.Struct, array_like=True):
    total_bytes: int
    free_bytes: int


class GetSpace(Request[Space]):
    pass


class Collect(Request[list[int]]):
    """Drop the tombstones that their keeper has acted on, and return some that remain."""

    kind: Garbage
    done: list[int]


class IsAlive(Request[bool]):
    """Is this chunk or row set still in the ledger?"""

    blob: int


AnyRequest = (
    Change
    | AddChunks
    | Begin
    | End
    | Resolve
    | GetNode
    | Lookup
    | ListEntries
    | ReadExtents
    | GetAttributes
    | GetPath
    | TakeSnapshot
    | GetTransaction
    | ListTransactions
    | OpenSession
    | ReserveIds
    | CloseSession
    | ListProcesses
    | GetSpace
    | Collect
    | IsAlive
)


class Scope(msgspec.Struct, frozen=True, array_like=True):
    """Which view a request is made in."""

    transaction: int = TRUNK
    commit: int = 0
    """Read as of this commit number, not the present."""
    is_leased: bool = False
    """The client will cache the reply's facts."""

    def wrap(self, request: Request[Any]) -> "tuple[Scope, AnyRequest]":
        return self, cast(AnyRequest, request)


class Call(msgspec.Struct, array_like=True):
    """Requests to answer in order. A session has one call in flight, and numbers them."""

    session: int
    sequence: int
    requests: list[tuple[Scope, AnyRequest]]


class Reply(msgspec.Struct, array_like=True):
    result: msgspec.Raw
    failure: Failure | None = None
    facts: Facts | None = None

    def unwrap(self, request: Request[Result]) -> Result:
        if self.failure:
            raise from_failure(self.failure)
        return cast(Result, _result_decoder(type(request)).decode(self.result))


class Answer(msgspec.Struct, array_like=True):
    replies: list[Reply]
    facts_as_of: int = 0
    """The last recall that was issued before the facts were read."""
    recall: Recall | None = None


class Renewal(msgspec.Struct, array_like=True):
    session: int
    generation: int
    acknowledged: int


class Ping(msgspec.Struct, array_like=True):
    """The answer lists the held transactions that have ended."""

    session: int
    holds: Holds


@cache
def _result_decoder(request_class: Any) -> msgspec.msgpack.Decoder[Any]:
    (result_type,) = get_args(request_class.__orig_bases__[0])
    return msgspec.msgpack.Decoder(result_type)
