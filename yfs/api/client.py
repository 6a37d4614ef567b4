"""The client that `yfs.connect()` returns."""

from typing import Self

from yfs.api.admin import Admin
from yfs.api.contents import ContentMethods
from yfs.api.coordination import CoordinationMethods
from yfs.api.nodes import NodeMethods
from yfs.api.values import ValueMethods
from yfs.client.connection import Connection
from yfs.client.cypress import Cypress
from yfs.client.locate import scope_from_environment
from yfs.rpc.link import Link


class Client(NodeMethods, ValueMethods, ContentMethods, CoordinationMethods):
    """Cypress, by Cypress paths or paths inside a mount. Safe to share between threads.

    Each method that changes something is durable when it returns. It is also atomic, except that
    a dynamic table takes a large write a few MiB at a time.
    """

    @classmethod
    def connect(cls, address: str | None = None, token: str | None = None) -> Self:
        scope = scope_from_environment()
        return cls(Cypress(Connection(Link(address, token)), scope))

    @property
    def admin(self) -> Admin:
        """Users, groups, tokens and accounts."""
        return Admin(self.cypress.connection)

    def close(self) -> None:
        self.cypress.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
