"""What clients say to the master. Messages are these records, as MessagePack over gRPC.

Mutations travel as the very records that Cypress applies, so there is no second schema to keep in
step. This protocol is internal: both ends must run the same release.
"""

import operator
from collections.abc import Iterator
from functools import cache, reduce
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast, get_args

import msgspec

from yfs.cypress.access import Permission
from yfs.cypress.accounts import Account
from yfs.cypress.extents import Extent
from yfs.cypress.history import Former
from yfs.cypress.ledger import Garbage
from yfs.cypress.locks import Claim
from yfs.cypress.mutations import Mutation
from yfs.cypress.nodes import Node
from yfs.cypress.paths import Path, Resolved
from yfs.cypress.principals import Subject, Token
from yfs.cypress.transactions import Transaction
from yfs.cypress.tree import Facts
from yfs.errors import Failure, from_failure
from yfs.ids import TRUNK
from yfs.master.feed import Page
from yfs.master.leases import Recall
from yfs.master.openings import Opening
from yfs.master.sessions import Holds, Process

CALLS = "/yfs.Master/Calls"
RENEWALS = "/yfs.Master/Renewals"
PING = "/yfs.Master/Ping"
CHECK = "/yfs.Cluster/Check"
PUT_CHUNK = "/yfs.Node/Put"
READ_CHUNK = "/yfs.Node/Read"

Result = TypeVar("Result", covariant=True)


class Request(msgspec.Struct, Generic[Result], array_like=True, tag=True):
    """Unless it is a `Write`, it does no harm when it is repeated."""


class Query(Request[Result]):
    """It reads the tree of its scope."""


class Write(Request[None]):
    """It must apply once, and so needs a session."""


class ForRoot:
    """Marks a request that no other user may make."""

    __slots__ = ()


class OnTransactions:
    """Marks a request about transactions or their locks."""

    __slots__ = ()


# Reading a tree


class Resolve(Query[Resolved]):
    path: Path


class Access(Query[Node]):
    """Return a node if the user may use it so, for data that the master does not serve itself."""

    path: Path
    permission: Permission
    growth_bytes: int = 0
    """The most that a write may add."""


class GetNode(Query[Node]):
    node: int


class Lookup(Query[Node | None]):
    parent: int
    name: bytes


class Listing(msgspec.Struct, array_like=True):
    entries: list[tuple[bytes, Node]]
    is_last: bool


class ListEntries(Query[Listing]):
    """One page of a directory, in byte order."""

    directory: int
    after: bytes = b""


class Window(msgspec.Struct, array_like=True):
    """All the extents that have a byte in [start, stop), as they are in one version of a node."""

    node: Node
    start: int
    stop: int
    extents: list[Extent]

    def covers(self, offset: int) -> bool:
        return self.start <= offset and (offset < self.stop or self.stop >= self.node.size)


class ReadExtents(Query[Window]):
    node: int
    start: int = 0


class GetGrant(Query[bytes]):
    """Return a grant to read the chunk that a node has at this offset."""

    node: int
    offset: int
    chunk: int


class GetAttributes(Query[tuple[Node, dict[bytes, bytes]]]):
    node: int


class GetPath(Query[bytes]):
    node: int


class HeldLock(msgspec.Struct, array_like=True):
    transaction: int
    claim: Claim | None
    """None for a snapshot lock."""
    is_queued: bool


class ListLocks(Query[list[HeldLock]]):
    node: int


class Removed(msgspec.Struct, array_like=True):
    nodes: list[Former]
    next_start: bytes | None


class ListRemoved(Query[Removed]):
    """What was last removed under the name `start`, or under each name from there on."""

    directory: int
    start: bytes
    is_range: bool


class FindOverwritten(Query[Former | None]):
    node: int


class ReadFeed(Query[Page]):
    path: bytes
    cursor: int


# Changing a tree


class Change(Write):
    """Apply the mutations in order, all or none."""

    mutations: list[Mutation]
    opening: Opening | None = None
    """What the mount has open for writing, if this succeeds."""


class AddChunks(Write):
    """Report finished uploads. A chunk that no extent then names is collected."""

    sizes: dict[int, int]


# Transactions and locks


class Begin(Write, OnTransactions):
    """Begin a transaction inside that of the scope."""

    transaction: Transaction


class End(Write, OnTransactions):
    transaction: int
    commit: bool


class Spoil(Request[None], OnTransactions):
    """Keep the scope's transaction from ever committing."""

    reason: str


class PingTransaction(Request[None], OnTransactions):
    transaction: int


class ListTransactions(Request[list[Transaction]], OnTransactions):
    """All the open ones, or those that the scope's transaction has in one directory."""

    directory: int = 0


class Acquire(Request[int], OnTransactions):
    """Return a number above that of every earlier holder, or 0 while it waits in the queue."""

    node: int
    claim: Claim
    wait: bool
    keeps_path: bool = False
    """Also keep the directories above it from being moved."""


class Pin(Write, OnTransactions):
    node: int


class Unlock(Write, OnTransactions):
    node: int
    only_queued: Claim | None = None
    """Just leave the queue for this lock."""


# Sessions and the cluster


class TakeSnapshot(Request[int]):
    """Return a commit number at which the present can be read again."""


class Fold(Request[bool]):
    """Take a step at folding what has committed into the trunk. Is any of it left?"""


class HasRoom(Request[bool]):
    account: str
    disk_bytes: int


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
    nodes: int
    history_bytes: int


class GetSpace(Request[Space]):
    pass


class ListAccounts(Request[list[Account]]):
    pass


# The owner's and the cluster's own business


class Collect(Request[list[int]], ForRoot):
    """Drop the tombstones that their keeper has acted on, and return some that remain."""

    kind: Garbage
    done: list[int]


class ReportRows(Request[list[int]], ForRoot):
    """Say how many bytes these dynamic tables hold. Return those that could be charged now."""

    sizes: dict[int, int]


class Chores(msgspec.Struct, array_like=True):
    nodes: list[Node]
    next_start: int
    """0 at the end."""


class ListChores(Request[Chores], ForRoot):
    """One page of the nodes that have expired, or of the files to compact."""

    is_expiry: bool
    start: int


class ListPrincipals(Request[tuple[list[Subject], list[Token]]], ForRoot):
    pass


class AddSubject(Write, ForRoot):
    name: str
    is_group: bool


class RemoveSubject(Write, ForRoot):
    name: str
    is_group: bool


class SetMembership(Write, ForRoot):
    group: str
    member: str
    is_member: bool


class AddToken(Write, ForRoot):
    user: str
    digest: bytes


class RevokeToken(Write, ForRoot):
    id: str


class DefineAccount(Write, ForRoot):
    account: Account


class RemoveAccount(Write, ForRoot):
    name: str


def _concrete(kind: Any) -> Iterator[type]:
    for subclass in kind.__subclasses__():
        yield from _concrete(subclass) if subclass in (Query, Write) else [subclass]


if TYPE_CHECKING:
    AnyRequest = Request[Any]
else:
    AnyRequest = reduce(operator.or_, _concrete(Request))


class Scope(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True):
    """Which view a request is made in, and on what conditions."""

    transaction: int = TRUNK
    commit: int = 0
    """Read as of this commit number, not the present."""
    is_leased: bool = False
    """The client will cache the reply's facts."""
    prerequisites: tuple[int, ...] = ()
    """A write fails unless these transactions are open,"""
    revisions: tuple[tuple[int, int], ...] = ()
    """and each of these nodes is at this revision."""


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
    open: list[Opening] = []
    opening: list[Opening] = []
    """Asked for, and not yet known to be granted."""
    last_call: int = 0
    wait_s: float = float("inf")


class Ping(msgspec.Struct, array_like=True):
    """The answer lists the held transactions that have ended."""

    session: int
    holds: Holds


@cache
def _result_decoder(request_class: Any) -> msgspec.msgpack.Decoder[Any]:
    (result_type,) = get_args(request_class.__orig_bases__[0])
    return msgspec.msgpack.Decoder(result_type)
