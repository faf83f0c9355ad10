"""Times a controller from outside, by its reads and writes. Times are the plant's, in seconds."""

import math
from collections.abc import Set
from typing import Any

from ...rt import Histogram

_GRACE = 0.5  # of a period, by which a command may be overdue: the two clocks are not in step


class Pace:
    """A command may come as several writes. The next begins when an input is written again."""

    def __init__(self, period: float, deadline: float | None) -> None:
        self._period, self._deadline = period, deadline or period
        self.times = {name: Histogram() for name in ("period", "jitter", "reaction")}
        self.commands = self.silences = 0
        self.last = 0.0  # when the latest command came
        self._longest = 0.0
        self._written: Set[int] = frozenset()
        self._read_at: float | None = None
        self._slowest = -1.0  # reaction since the last sample
        self._counted = self._owed = 0  # misses: of the present silence; not yet in a sample

    def read(self, now: float) -> None:
        self._read_at = now

    def wrote(self, inputs: Set[int], now: float) -> None:
        if self.commands and not inputs & self._written:
            self._written |= inputs
            return
        self._count_silence(now)
        if self.commands:
            self.times["period"].add(now - self.last)
            self.times["jitter"].add(abs(now - self.last - self._period))
            if self._read_at is not None:
                self.times["reaction"].add(reaction := now - self._read_at)
                self._slowest = max(self._slowest, reaction)
                self._owed += reaction > self._deadline and not self._counted
        self.commands += 1
        self.last, self._written, self._read_at, self._counted = now, set(inputs), None, 0

    def sample(self, now: float) -> tuple[bool, float]:
        """Whether a deadline was missed, and the slowest reaction (or NaN) since the last call."""
        self._count_silence(now)
        late, slowest, self._slowest = self._owed > 0, self._slowest, -1.0
        self._owed -= late
        return late, slowest if slowest >= 0 else math.nan

    def summary(self) -> dict[str, Any]:
        silences = {"count": self.silences, "longest": self._longest}
        return {"commands": self.commands, "silences": silences}

    def _count_silence(self, now: float) -> None:
        self._longest = max(self._longest, gap := now - self.last)
        if (missed := math.floor(gap / self._period - _GRACE)) > self._counted:
            self.silences += not self._counted
            self._owed += missed - self._counted
            self._counted = missed
