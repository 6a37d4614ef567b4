"""Makes pyfuse3's request loop cheap when requests come back to back.

Most of a request's cost is going to sleep, waking up and passing trio's checkpoints. pyfuse3 finds
trio through a module attribute, which is how its own asyncio support plugs in. Through it we give
the loop a lock that costs nothing when free, and a wait that polls briefly before it sleeps. Other
tasks get their turn at least once a millisecond, and an idle mount sleeps.
"""

import select
from time import monotonic
from types import SimpleNamespace

import pyfuse3
import trio

_POLL_S = 100e-6
_MAX_RUN_S = 1e-3
_IDLE_TASKS = 4
_MAX_TASKS = 256


async def serve_requests() -> None:
    """Run until the filesystem is unmounted or `pyfuse3.terminate` is called."""
    lowlevel = SimpleNamespace(**vars(trio.lowlevel) | {"wait_readable": _Waiter().wait_readable})
    tuned = SimpleNamespace(**vars(trio) | {"Lock": _BargingLock, "lowlevel": lowlevel})
    pyfuse3.trio = tuned  # type: ignore[attr-defined]
    await pyfuse3.main(_IDLE_TASKS, _MAX_TASKS)


class _Waiter:
    def __init__(self) -> None:
        self._poller = select.poll()
        self._last_checkpoint = 0.0
        self._is_registered = False

    async def wait_readable(self, descriptor: int) -> None:
        if not self._is_registered:
            self._poller.register(descriptor, select.POLLIN)
            self._is_registered = True
        now = monotonic()
        if now - self._last_checkpoint < _MAX_RUN_S:
            give_up = now + (0 if _BargingLock.has_changed_hands else _POLL_S)
            while not (is_ready := self._poller.poll(0)) and monotonic() < give_up:
                pass
            if is_ready:
                return
        await trio.lowlevel.wait_readable(descriptor)
        self._last_checkpoint = monotonic()


class _BargingLock:
    """The task that has just answered a request takes the next, without waking another."""

    has_changed_hands = False
    """The last reader is waiting for a thread or the master, which polling would only slow."""

    def __init__(self) -> None:
        self._waiting = trio.lowlevel.ParkingLot()
        self._is_held = False
        self._is_waking = False

    async def __aenter__(self) -> None:
        has_waited = False
        while self._is_held:
            await self._waiting.park()
            self._is_waking, has_waited = False, True
        self._is_held = True
        _BargingLock.has_changed_hands = has_waited

    async def __aexit__(self, *_: object) -> None:
        self._is_held = False
        if not self._is_waking:
            # It runs at the next checkpoint, and takes over if this task's request is blocked.
            self._is_waking = bool(self._waiting.unpark())
