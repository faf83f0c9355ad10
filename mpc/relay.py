"""Drives an input that has only a few levels, so that its mean follows a continuous command.

It is a sigma-delta modulator. What the input owes to the command runs up and down in a triangle
about zero, of the least height at which the shorter phase still lasts the dwell.
"""

from bisect import bisect_right
from collections.abc import Sequence

EARLY = 0.3  # of the triangle's height: so a first pulse is cut short, which centres a lag's ripple
MEMORY = 10  # dwells, over which `mean` is taken


class Relay:
    """Ask it with `choose`, and tell it what was really applied with `follow`."""

    def __init__(self, levels: Sequence[float], dwell: int, start: float) -> None:
        self.levels, self.dwell = sorted(levels), max(dwell, 1)
        self.present = self.mean = self.nearest(start)
        self._age, self._owed = self.dwell, 0.0  # samples at the present level
        self._early = False

    def nearest(self, value: float) -> float:
        return min(self.levels, key=lambda level: abs(level - value))

    def allowed(self, value: float) -> float:
        """The level nearest to the value, once the dwell is over."""
        return self.nearest(value) if self._age >= self.dwell else self.present

    def choose(self, wanted: float, worths: Sequence[float] | None = None) -> float:
        """The level to apply. `wanted` is on the scale of `worths`: what each level does."""
        levels, worths = self.levels, worths or self.levels
        k = min(max(bisect_right(worths, wanted), 1), len(levels) - 1)
        low, high, now = worths[k - 1], worths[k], levels.index(self.present)
        wanted = min(max(wanted, low), high)
        swing = self.dwell * max(wanted - low, high - wanted) / 2
        if self._early:
            self._owed, self._early = EARLY * swing * (-1 if now else 1), False
        if self._age >= self.dwell:
            owed = self._owed + (wanted - worths[now]) / 2  # half way through this sample
            if now < k:
                now = k if owed >= swing or wanted >= high else k - 1
            else:
                now = k - 1 if owed <= -swing or wanted <= low else k
        self._owed = min(max(self._owed + wanted - worths[now], -2 * swing), 2 * swing)
        return levels[now]

    def settle(self) -> None:
        """It stays at its first or last level. Let it leave that early, so as not to overshoot."""
        self._early = True

    def follow(self, applied: float, samples: int = 1) -> None:
        level = self.nearest(applied) if applied == applied else self.present  # unless NaN
        self._age = self._age + samples if level == self.present else samples
        self.present = level
        self.mean += (level - self.mean) / (MEMORY * self.dwell)
