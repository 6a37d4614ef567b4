"""Tells the kernel to forget what it has cached. Nothing here blocks.

Invalidating one name waits for the operations on its directory, which deadlocks when two mounts
recall from each other. So names are forgotten all at once, by raising the connection's epoch
(Linux 6.16 and newer). An older kernel is not allowed to cache names at all, and asks this process
each time, which answers from memory.
"""

import os
import struct
from contextlib import suppress
from functools import cached_property

import pyfuse3

_NOTIFY_INC_EPOCH = 8
_RAISE_EPOCH = struct.pack("=IiQ", 16, _NOTIFY_INC_EPOCH, 0)


class Kernel:
    def __init__(self, *, use_epochs: bool = True) -> None:
        self._use_epochs = use_epochs
        self._is_attached = True

    def detach(self) -> None:
        """Call this before pyfuse3 closes: a notice after that would crash the process."""
        self._is_attached = self.may_cache_names = False

    @cached_property
    def may_cache_names(self) -> bool:
        """Ask this only once requests arrive: until then the kernel refuses every notice."""
        if self._use_epochs:
            with suppress(OSError):
                return os.write(self._device, _RAISE_EPOCH) > 0
        return False

    def forget_names(self) -> None:
        if self.may_cache_names:
            with suppress(OSError):  # It is being unmounted.
                os.write(self._device, _RAISE_EPOCH)

    def forget_attributes(self, inode: int) -> bool:
        """Return False if the kernel lacks the inode, as it does while our reply is on its way."""
        if self._is_attached:
            with suppress(OSError):
                pyfuse3.invalidate_inode(inode, attr_only=True)
                return True
        return False

    @cached_property
    def _device(self) -> int:
        """pyfuse3 keeps its descriptor to itself."""
        for name in os.listdir("/proc/self/fd"):
            with suppress(OSError):
                if os.readlink(f"/proc/self/fd/{name}") == "/dev/fuse":
                    return int(name)
        raise FileNotFoundError("/dev/fuse is not open")
