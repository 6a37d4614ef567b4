"""MapReduce with shell commands as jobs. `mapreduce.connect()` gives a client."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mapreduce.client import Client

__all__ = ["connect"]


def connect(address: str | None = None, token: str | None = None) -> "Client":
    """Connect to a cluster: by default `$YFS_ADDRESS`, or else the one in `$YFS_HOME`."""
    import yfs
    from mapreduce.client import Client

    return Client(yfs.connect(address, token))
