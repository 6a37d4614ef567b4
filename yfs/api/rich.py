"""Rich paths, as in YT: `<append=%true>//path{column,...}[range,...]`.

A range is `#1:#5` (rows, or a file's bytes), `a:m` (a dynamic table's keys), or one of either by
itself. An end may be left out, and the upper one is not included.
"""

import os
import re
from typing import NamedTuple

from yfs.client.locate import PathLike
from yfs.cypress.paths import is_cypress_path
from yfs.errors import InvalidRequest
from yfs.tables.kinds import Range

_RICH = re.compile(
    r"(?:<(?P<attributes>[^>]*)>)?(?P<path>(?:[^\\]|\\.)*?)"
    r"(?:\{(?P<columns>[^{}/]*)\})?(?:\[(?P<ranges>(?:\"[^\"]*\"|[^\[\]\"/])*)\])?",
    re.DOTALL,
)
_WORD = r'"[^"]*"|[^",:]*?'
_ITEM = re.compile(rf"\s*({_WORD})\s*(?::\s*({_WORD})\s*)?(?:,|$)")


class RichPath(NamedTuple):
    path: str
    append: bool = False
    columns: list[str] | None = None
    ranges: list[Range] | None = None


def parse(typed: PathLike) -> RichPath:
    text = os.fspath(typed)
    found = _RICH.fullmatch(text)
    if not found or not (
        is_cypress_path(found["path"]) or _is_decorated_local(text, found["path"])
    ):
        return RichPath(text)
    pairs = (pair.partition("=") for pair in (found["attributes"] or "").split(";"))
    attributes = {name.strip(): value.strip() for name, _, value in pairs if name.strip()}
    if unknown := attributes.keys() - {"append"}:
        raise InvalidRequest(
            f"{text}: the only attribute of a path is `append`, not {min(unknown)!r}"
        )
    if (append := attributes.get("append", "false").strip('%"')) not in ("true", "false"):
        raise InvalidRequest(f"{text}: `append` is %true or %false")
    columns, ranges = found["columns"], found["ranges"]
    return RichPath(
        found["path"],
        append == "true",
        None if columns is None else [name.strip().strip('"') for name in columns.split(",")],
        None if ranges is None else _ranges(ranges),
    )


def _is_decorated_local(text: str, path: str) -> bool:
    """In a mount, brackets are just part of a name unless only the name without them exists."""
    return not os.path.lexists(text) and (os.path.lexists(path) or text.startswith("<"))


def _ranges(text: str) -> list[Range]:
    ranges, position = [], 0
    while position < len(text):
        if not (item := _ITEM.match(text, position)):
            raise InvalidRequest(f"[{text}] is not a list of ranges, such as [#0:#10] or [a:m]")
        position, lower = item.end(), _limit(item[1])
        if item[2] is not None:
            upper = _limit(item[2])
        else:
            upper = lower + 1 if isinstance(lower, int) else lower and lower + b"\0"
        ranges.append(Range(lower, upper))
    return ranges or [Range(None, None)]


def _limit(word: str) -> int | bytes | None:
    if not word.startswith("#"):
        return os.fsencode(word.removeprefix('"').removesuffix('"')) if word else None
    if not word[1:].isdecimal():
        raise InvalidRequest(f"{word!r} is not an index, such as #10")
    return int(word[1:])
