"""The time that commit numbers come from."""

import threading
import time


class Clock:
    """Microseconds of wall time, forced to rise with every reading.

    The stores of one process share one, so a single reading is a snapshot of them all.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last = 0

    def now_us(self) -> int:
        with self._lock:
            self._last = max(self._last + 1, time.time_ns() // 1000)
            return self._last

    def stay_above(self, time_us: int) -> None:
        """The wall clock may have been set back since a store was last written."""
        with self._lock:
            self._last = max(self._last, time_us)


SHARED = Clock()
