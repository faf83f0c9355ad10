"""Times, kept in histograms of constant size."""

from itertools import accumulate
from math import floor, log2
from typing import NamedTuple

_SHORTEST = 2.0**-30  # s; about a nanosecond
_PER_OCTAVE = 32  # so a bin is 2.2% wide
_BINS = 60 * _PER_OCTAVE
_PERCENTILES = (50, 90, 99, 99.9)


class Histogram:
    """Percentiles err upwards by at most one bin; `worst` is exact. Negative times count as 0."""

    __slots__ = ("counts", "worst")

    def __init__(self) -> None:
        self.counts = [0] * _BINS
        self.worst = 0.0

    def add(self, seconds: float) -> None:
        if seconds > _SHORTEST:
            self.counts[floor(log2(seconds / _SHORTEST) * _PER_OCTAVE)] += 1
            if seconds > self.worst:
                self.worst = seconds
        else:
            self.counts[0] += 1

    @staticmethod
    def edge(index: int) -> float:
        """The upper edge of a bin, in seconds."""
        return _SHORTEST * 2 ** ((index + 1) / _PER_OCTAVE)

    def percentile(self, percent: float) -> float:
        rank = max(sum(self.counts) * percent / 100, 1)
        reached = (i for i, below in enumerate(accumulate(self.counts)) if below >= rank)
        return min(self.edge(next(reached, 0)), self.worst)

    def coarse(self, per_octave: int) -> tuple[list[int], list[float]]:
        """Counts in wider bins, from the first used to the last, and those bins' edges."""
        width = _PER_OCTAVE // per_octave
        counts = [sum(self.counts[i : i + width]) for i in range(0, _BINS, width)]
        used = [i for i, count in enumerate(counts) if count] or [0]
        edges = [self.edge(i * width - 1) for i in range(used[0], used[-1] + 2)]
        return counts[used[0] : used[-1] + 1], edges

    def microseconds(self, percentiles: tuple[float, ...] = _PERCENTILES) -> dict[str, float]:
        names: dict[float, str] = {0: "min", 100: "max"}
        return {
            names.get(each, f"p{each:g}"): round(self.percentile(each) * 1e6, 2)
            for each in (*percentiles, 100)
        }


class Timing(NamedTuple):
    lateness: Histogram  # from the tick to waking up
    read: Histogram
    solve: Histogram
    write: Histogram
    learn: Histogram
    delay: Histogram  # from asking the sensors to the actuators' confirmation
    slack: Histogram  # from the end of learning to the next tick

    def microseconds(self) -> dict[str, dict[str, float]]:
        table = {name: each.microseconds() for name, each in self._asdict().items()}
        table["slack"] = self.slack.microseconds((0, 0.1, 1, 50))  # its bad end is the low one
        return table
