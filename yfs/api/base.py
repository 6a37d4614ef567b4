"""What each group of the client's methods stands on."""

from typing import Self

from yfs.client.cypress import Cypress
from yfs.client.locate import PathLike, locate
from yfs.cypress.paths import Path
from yfs.errors import InvalidRequest


class Located:
    def __init__(self, cypress: Cypress) -> None:
        self.cypress = cypress

    def locate(self, path: PathLike, *, may_be_attribute: bool = False) -> tuple[Cypress, Path]:
        """Return the view that a path leads into, and its Cypress path."""
        where, transaction = locate(path, self.cypress.connection.link.hello.cluster_id)
        if where.attribute is not None and not may_be_attribute:
            raise InvalidRequest(f"{where} is an attribute, not a node")
        if transaction and self.cypress.scope.commit:
            raise InvalidRequest(f"{path} leads out of this snapshot, into a transaction")
        return self.cypress.within(transaction) if transaction else self.cypress, where

    def _locate_together(self, *paths: PathLike) -> tuple[Cypress, list[Path]]:
        views, located = zip(*map(self.locate, paths), strict=True)
        if len({view.scope for view in views}) > 1:
            raise InvalidRequest(f"{', '.join(map(str, located))} are in different transactions")
        return views[0], list(located)

    def _through(self, cypress: Cypress) -> Self:
        return type(self)(cypress)
