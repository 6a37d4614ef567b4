"""yfs: a data cluster you can `cd` into. `yfs.connect()` gives a client of its namespace."""

from typing import TYPE_CHECKING

from yfs import errors

if TYPE_CHECKING:
    from yfs.api.client import Client

__all__ = ["connect", "errors"]


def connect(address: str | None = None, token: str | None = None) -> "Client":
    """Connect to a cluster: by default `$YFS_ADDRESS`, or else the one in `$YFS_HOME`.

    The client joins the transaction in `$YFS_TXN`, if there is one.
    """
    from yfs.api.client import Client

    return Client.connect(address, token)
