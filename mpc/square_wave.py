"""The square wave that shadow mode adds to the inputs, so that there is something to learn from."""

import numpy as np

from .._native.jit import Array
from .settings import FIRST_HOLD, HOLD_SPREAD, LONGEST_HOLD


class SquareWave:
    """Each input is its size above or below where it would be, for times of every length."""

    def __init__(self, sizes: Array, seed: int) -> None:
        self._random, self._sizes = np.random.default_rng([seed, 1]), sizes
        self._signs = self._random.choice([-1.0, 1.0], len(sizes))
        self._left = 0 * sizes
        self._age = 0

    def advance(self) -> Array:
        self._age, self._left = self._age + 1, self._left - 1
        for i in np.flatnonzero(self._left <= 0):
            longest = max(LONGEST_HOLD * self._age, FIRST_HOLD)
            self._left[i] = longest / HOLD_SPREAD ** self._random.random()
            self._signs[i] = -self._signs[i]
        return self._signs * self._sizes
