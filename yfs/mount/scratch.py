"""Tells a program's own scratch files from what a user removes.

A lock file or a database's journal is made and removed by one process, which never has to look for
it, whereas `rm -r` lists a directory first. `undelete` must know the difference: a journal that
came back would roll its database back.
"""

from cachetools import LRUCache

_REMEMBERED = 1024


class ScratchNames:
    def __init__(self) -> None:
        self._made: LRUCache[tuple[int, int], dict[bytes, None]] = LRUCache(_REMEMBERED)

    def note_made(self, pid: int, directory: int, name: bytes) -> None:
        names = self._made.setdefault((pid, directory), {})
        names[name] = None
        if len(names) > _REMEMBERED:
            del names[next(iter(names))]

    def note_listed(self, pid: int, directory: int) -> None:
        self._made.pop((pid, directory), None)

    def is_scratch(self, pid: int, directory: int, name: bytes) -> bool:
        return name in self._made.get((pid, directory), ())
