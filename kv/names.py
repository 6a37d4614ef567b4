"""What the service, its client and the table kind must spell alike."""

import re

from yfs.cypress.paths import Path, parse
from yfs.master.protocol import Scope

SERVICE = "/yfs.kv.v1.Kv"
KIND = "dynamic"
SCHEMA = "key:bytes,value:bytes"
_SCOPED = re.compile(r"@(\d{1,19}),(\d{1,19}):(.*)", re.DOTALL)


def scoped_name(scope: Scope, path: Path) -> str:
    """Name a table as a transaction or a snapshot of Cypress has it. Only our own client does."""
    is_plain = not (scope.transaction or scope.commit)
    return str(path) if is_plain else f"@{scope.transaction},{scope.commit}:{path}"


def parse_name(name: str) -> tuple[Scope, Path]:
    if found := _SCOPED.fullmatch(name):
        return Scope(int(found[1]), int(found[2])), parse(found[3])
    return Scope(), parse(name)
