"""Ticks at absolute times. A tick whose time has passed is skipped, never caught up."""

import math
from collections.abc import Iterator

from .clock import Clock
from .timing import Histogram

Tick = tuple[int, float, int]  # its number, when it was due, and the ticks skipped before it


def ticks_in(seconds: float, period: float) -> int:
    """The number of the first tick at or after `seconds`, forgiving rounding errors."""
    return math.ceil(seconds / period - 1e-6)


class Scheduler:
    def __init__(self, clock: Clock, period: float, duration: float | None = None) -> None:
        self.clock, self.period = clock, period
        self.count = math.inf if duration is None else max(ticks_in(duration, period), 1)
        self.lateness = Histogram()  # of each wake-up
        self.skipped = 0
        self.overrun = 0.0  # s for which the last command stayed, beyond its period

    def __iter__(self) -> Iterator[Tick]:
        now, wait_until, period = self.clock.now, self.clock.wait_until, self.period
        start, wanted, last, stalled = now(), 0, 0, False
        while wanted < self.count:
            # A tick still runs if less than half its period has gone.
            ticks = (now() - start) / period + 0.5
            tick = wanted if ticks < wanted + 1 else int(ticks)
            due = start + tick * period
            wait_until(due)
            lateness = now() - due
            self.lateness.add(lateness)
            if lateness >= period:
                if not stalled:  # rejoin the grid, or the next tick would follow at once
                    stalled = True
                    continue
                tick += int(lateness / period)  # this timer is always late: take what it gives
                due = start + tick * period
            if tick > wanted:
                self.skipped += int(min(tick, self.count)) - wanted
            if tick < self.count:
                last = tick
                yield tick, due, tick - wanted
            wanted, stalled = tick + 1, False
        wait_until(start + self.count * period)  # the last command gets its whole period
        self.overrun = now() - (start + last * period + period)
