"""A background thread for upkeep."""

import logging
import threading
from collections.abc import Callable

from yfs.errors import YfsError

_log = logging.getLogger(__name__)


class Periodic:
    """Calls `step` every `interval_s`, and again at once while it returns True."""

    def __init__(self, name: str, step: Callable[[], bool], interval_s: float) -> None:
        self.interval_s = interval_s
        self._step = step
        self._wake = threading.Event()
        self._is_stopped = False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def stop(self, *, wait: bool = True) -> None:
        self._is_stopped = True
        self._wake.set()
        if wait:
            self._thread.join()

    def _run(self) -> None:
        has_more = False
        while True:
            self._wake.wait(0 if has_more else self.interval_s)
            self._wake.clear()
            if self._is_stopped:
                return
            has_more = False
            try:
                has_more = self._step()
            except YfsError as error:
                _log.info("%s will try again: %s", self._thread.name, error)
            except Exception:
                _log.exception("%s failed, and will try again", self._thread.name)
