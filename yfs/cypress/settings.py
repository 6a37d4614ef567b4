"""The cluster's settings, which are attributes of the root."""

from typing import Annotated

import msgspec

from yfs.cypress.tree import Tree
from yfs.errors import InvalidRequest
from yfs.ids import ROOT

UNDELETE_WINDOW_S = b"undelete_window_seconds"
UNDELETE_CAP_BYTES = b"undelete_cap_bytes"
NAMES = frozenset({UNDELETE_WINDOW_S, UNDELETE_CAP_BYTES})

_decoder = msgspec.msgpack.Decoder(Annotated[int, msgspec.Meta(ge=0)], strict=False)


def decode(name: bytes, stored: bytes) -> int:
    try:
        value: int = _decoder.decode(stored)
    except msgspec.DecodeError:
        raise InvalidRequest(f"//@{name.decode()} must be a whole number, 0 or more") from None
    return value


def get(tree: Tree, name: bytes, default: int) -> int:
    stored = tree.attribute(ROOT, name)
    return default if stored is None else decode(name, stored)
