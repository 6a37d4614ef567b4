"""Accounts: a tree of quotas on bytes and on nodes. Usage counts against every ancestor.

A node is charged for its bytes as written, holes apart, from when it gets a name until it loses
its last. What a transaction adds is reserved at once; what it frees is free once it commits.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from yfs.cypress import keys
from yfs.cypress.nodes import ROOT_ACCOUNT, Node
from yfs.cypress.principals import check_name
from yfs.errors import InvalidRequest, NotEmpty, NotFound, QuotaExceeded
from yfs.ids import TRUNK
from yfs.store.view import WritableView, pack, scan_prefix


class Usage(NamedTuple):
    disk_bytes: int = 0
    nodes: int = 0

    @classmethod
    def of(cls, node: Node) -> "Usage":
        return (
            cls(node.filled_bytes + node.attribute_bytes + node.row_set_bytes, 1)
            if node.links
            else cls()
        )

    def plus(self, other: "Usage", sign: int = 1) -> "Usage":
        return Usage(self[0] + sign * other[0], self[1] + sign * other[1])

    def growth(self) -> "Usage":
        return Usage(max(0, self[0]), max(0, self[1]))


class Account(msgspec.Struct, array_like=True):
    name: str
    parent: str = ""
    disk_limit_bytes: int | None = None
    node_limit: int | None = None
    committed: Usage = Usage()
    reserved: Usage = Usage()

    @property
    def usage(self) -> Usage:
        return self.committed.plus(self.reserved)


_decode_account = msgspec.msgpack.Decoder(Account).decode
_decode_usage = msgspec.msgpack.Decoder(Usage).decode


class Accounts:
    def __init__(self, raw: WritableView) -> None:
        self._raw = raw

    def create_root(self) -> None:
        self._save(Account(ROOT_ACCOUNT))

    def get(self, name: str) -> Account:
        if stored := self._raw.get(keys.ACCOUNTS + name.encode()):
            return _decode_account(stored)
        raise NotFound(f"there is no account named {name!r}")

    def all(self) -> list[Account]:
        return [_decode_account(stored) for _, stored in scan_prefix(self._raw, keys.ACCOUNTS)]

    def define(self, wanted: Account) -> None:
        """Make an account, or change its limits. Its parent never changes."""
        check_name(wanted.name)
        if min(wanted.disk_limit_bytes or 0, wanted.node_limit or 0) < 0:
            raise InvalidRequest("a limit cannot be negative")
        try:
            account = self.get(wanted.name)
        except NotFound:
            account = Account(wanted.name, self.get(wanted.parent or ROOT_ACCOUNT).name)
        if wanted.parent not in ("", account.parent):
            raise InvalidRequest(f"account {account.name!r} cannot be given another parent")
        account.disk_limit_bytes, account.node_limit = wanted.disk_limit_bytes, wanted.node_limit
        self._save(account)

    def remove(self, name: str) -> None:
        if any(self.get(name).usage) or name in (ROOT_ACCOUNT, *(a.parent for a in self.all())):
            raise NotEmpty(f"account {name!r} still has nodes, or accounts below it")
        self._raw.put(keys.ACCOUNTS + name.encode(), None)

    def charge(
        self,
        transaction: int,
        changes: Mapping[str, Usage],
        above: Sequence[int] = (),
        *,
        is_fact: bool = False,
    ) -> None:
        """Record a change. Unless it has already happened, raise if it passes a limit.

        What the transactions `above` have freed is this one's to use.
        """
        touched = self._record(transaction, changes)
        for account, before in () if is_fact else touched.values():
            freed = Usage()
            for name, net in (item for each in above for item in self._charges(each).items()):
                if account.name in (each.name for each in self._lineage(name)):
                    freed = freed.plus(Usage().plus(net, -1).growth())
            _check(account, account.usage.plus(freed, -1), before.plus(freed, -1))

    def require_room(self, name: str, disk_bytes: int) -> None:
        """Check bytes that are not charged now: rows, or those of a file that has no name."""
        for account in self._lineage(name):
            _check(account, account.usage.plus(Usage(disk_bytes)), account.usage)

    def settle(self, transaction: int, heir: int | None) -> None:
        """Pass an ended transaction's charges to its parent, or with None drop them."""
        charges = self._charges(transaction)
        self._record(transaction, {name: Usage().plus(net, -1) for name, net in charges.items()})
        if heir is not None:
            self._record(heir, charges)

    def _charges(self, transaction: int) -> dict[str, Usage]:
        stored = scan_prefix(self._raw, keys.CHARGES + pack(transaction))
        return {key[9:].decode(): _decode_usage(net) for key, net in stored}

    def _record(
        self, transaction: int, changes: Mapping[str, Usage]
    ) -> dict[str, tuple[Account, Usage]]:
        """Return each account that was touched, with its usage before."""
        touched: dict[str, tuple[Account, Usage]] = {}
        for name, change in changes.items():
            if not any(change):
                continue
            if transaction != TRUNK:
                change = self._reservation(transaction, name, change)
            for stored in self._lineage(name):
                account, _ = touched.setdefault(stored.name, (stored, stored.usage))
                if transaction == TRUNK:
                    account.committed = account.committed.plus(change)
                else:
                    account.reserved = account.reserved.plus(change)
        for account, _ in touched.values():
            self._save(account)
        return touched

    def _reservation(self, transaction: int, name: str, change: Usage) -> Usage:
        """Add to a transaction's net charge, and return how that changes what it reserves."""
        key = keys.CHARGES + pack(transaction) + name.encode()
        before = _decode_usage(stored) if (stored := self._raw.get(key)) else Usage()
        after = before.plus(change)
        self._raw.put(key, msgspec.msgpack.encode(after) if any(after) else None)
        return after.growth().plus(before.growth(), -1)

    def _lineage(self, name: str) -> Iterator[Account]:
        while name:
            yield (account := self.get(name))
            name = account.parent

    def _save(self, account: Account) -> None:
        self._raw.put(keys.ACCOUNTS + account.name.encode(), msgspec.msgpack.encode(account))


def _check(account: Account, after: Usage, before: Usage) -> None:
    limits = account.disk_limit_bytes, account.node_limit
    for unit, limit, now, earlier in zip(("bytes", "nodes"), limits, after, before, strict=True):
        # An account that is over its limit can still shrink.
        if limit is not None and now > max(limit, earlier):
            raise QuotaExceeded(f"account {account.name!r} would pass its limit of {limit} {unit}")
