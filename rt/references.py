"""Scheduled set points, handed to the controller as views of one array."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from ..hal.device import Array
from .scheduler import ticks_in

Steps = Sequence[tuple[float, float]]  # (time, value), in order; the first holds from the start


class References:
    """`references[tick]` has `rows` rows: the set points at that tick and the following ones.

    No hold is stored longer than `rows`, so memory does not grow with the length of the run.
    """

    def __init__(self, schedules: Sequence[Steps], period: float, rows: int = 1) -> None:
        ticks = [[0, *(ticks_in(time, period) for time, _ in steps[1:])] for steps in schedules]
        starts = sorted(set().union(*ticks))
        levels = [
            [
                steps[bisect_right(at, start) - 1][1]
                for steps, at in zip(schedules, ticks, strict=True)
            ]
            for start in starts
        ]
        lengths = np.minimum(np.diff(starts, append=np.inf), rows).astype(int)
        self._stored = np.repeat(np.array(levels, float), lengths, axis=0)
        self._changes: list[float] = [*starts[1:], np.inf]
        self._ends, self._rows = np.cumsum(lengths).tolist(), rows
        self._since, self._until, self._view = 0, -1.0, self._stored

    def __getitem__(self, tick: int) -> Array:
        if not self._since <= tick <= self._until:  # deep within a hold, the view stays the same
            hold = bisect_right(self._changes, tick)
            self._since, self._until = tick, self._changes[hold] - self._rows
            first = self._ends[hold] - int(min(self._changes[hold] - tick, self._rows))
            self._view = self._stored[first : first + self._rows]
        return self._view
