"""Real and virtual time, in seconds."""

import math
from collections.abc import Callable
from time import sleep
from typing import Protocol

from ..hal.clock import uptime

_LEAD = 1.5e-3  # s before a tick at which warming starts, until it has been timed
_IDLE = 3  # leads, in the shortest wait that ends with warming


class Clock(Protocol):
    real: bool

    def now(self) -> float: ...

    def wait_until(self, due: float) -> None: ...


class RealClock:
    """Sleeps until `spin` seconds before the time is due, and then busy-waits.

    It spins less rather than sleep for under `rest` seconds. Spin only under SCHED_FIFO: the
    ordinary scheduler punishes it with long preemptions.

    A long sleep empties the processor's caches, and code then runs several times as slowly. So
    `warm` is called shortly before such a wait ends, to run the code that is about to be needed.
    """

    real = True
    now = staticmethod(uptime)

    def __init__(
        self, spin: float = 0.0, rest: float = 0.0, warm: Callable[[], object] | None = None
    ) -> None:
        self.spin, self.rest, self._warm, self._lead = spin, rest, warm, _LEAD
        self._pass = math.inf  # s that the latest further call of `warm` took

    def wait_until(self, due: float) -> None:
        if self._warm and due - uptime() > _IDLE * self._lead:
            self._warm_up(self._warm, due)
        elif (left := due - uptime()) > 0:
            sleep(max(left - self.spin, min(left, self.rest)))
        while uptime() < due:
            pass

    def _warm_up(self, warm: Callable[[], object], due: float) -> None:
        """The lead follows twice the time needed, in steps so small that no one stall ends this."""
        start = due - self._lead
        sleep(max(start - uptime(), 0.0))
        warm()
        first = uptime() - start
        self._lead = min(max(2 * first, 0.98 * self._lead), 1.25 * self._lead)
        if not self.spin:
            sleep(max(due - uptime(), 0.0))
        # Further passes take the place of most of the spin, as long as there is room for one.
        while due - (before := uptime()) > max(self._lead / 4, min(self._pass, first)):
            warm()
            self._pass = uptime() - before
        self._pass *= 0.9  # or one stall would end them


class VirtualClock:
    """Jumps to each time that it is asked to wait for. Add to `time` to act out a delay."""

    real = False

    def __init__(self) -> None:
        self.time = 0.0

    def now(self) -> float:
        return self.time

    def wait_until(self, due: float) -> None:
        if due > self.time:
            self.time = due
