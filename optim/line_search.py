"""Searches along a line, for a minimum within an interval."""

import math
from typing import NamedTuple, Protocol

from .jit import with_methods

GOLDEN = (3 - math.sqrt(5)) / 2


class Line(Protocol):
    def height(self, s: float) -> float: ...


class Search(Protocol):
    def search(self, line: Line, low: float, high: float) -> tuple[float, int]:
        """The best point found, and the number of evaluations."""
        ...


@with_methods
class GoldenSection(NamedTuple):
    tolerance: float = 1e-4  # the final interval, as a share of the first

    def search(self, line: Line, low: float, high: float) -> tuple[float, int]:
        rounds = math.ceil(math.log(self.tolerance) / math.log(1 - GOLDEN))
        left, right = low + GOLDEN * (high - low), high - GOLDEN * (high - low)
        at_left, at_right = line.height(left), line.height(right)
        for _ in range(rounds):
            if at_right < at_left:
                low, left, at_left = left, right, at_right
                right = high - GOLDEN * (high - low)
                at_right = line.height(right)
            else:  # ties and NaN too, which shortens the step
                high, right, at_right = right, left, at_left
                left = low + GOLDEN * (high - low)
                at_left = line.height(left)
        return (right if at_right < at_left else left), rounds + 2
