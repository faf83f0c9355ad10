"""Real and virtual time, in seconds."""

from time import sleep
from typing import Protocol

from ..hal.clock import uptime


class Clock(Protocol):
    real: bool

    def now(self) -> float: ...

    def wait_until(self, due: float) -> None: ...


class RealClock:
    """Sleeps until `spin` seconds before the time is due, and then busy-waits.

    It spins less rather than sleep for under `rest` seconds. Spin only under SCHED_FIFO: the
    ordinary scheduler punishes it with long preemptions.
    """

    real = True
    now = staticmethod(uptime)

    def __init__(self, spin: float = 0.0, rest: float = 0.0) -> None:
        self.spin, self.rest = spin, rest

    def wait_until(self, due: float) -> None:
        if (left := due - uptime()) > 0:
            sleep(max(left - self.spin, min(left, self.rest)))
        while uptime() < due:
            pass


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
