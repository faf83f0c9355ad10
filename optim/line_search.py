"""Searches along a line, for a minimum within an interval."""

import math
from typing import NamedTuple, Protocol

from .._native.jit import with_methods
from .._native.vectors import finite

GOLDEN = (3 - math.sqrt(5)) / 2
NEWTON_ROUNDS = 100


class Line(Protocol):
    def height(self, s: float) -> float: ...

    def slope_at(self, s: float) -> float: ...

    def curvature_at(self, s: float) -> float:
        """`slope_at(s)` was the latest call."""
        ...


class Search(Protocol):
    def search(self, line: Line, low: float, high: float) -> float: ...


@with_methods
class GoldenSection(NamedTuple):
    tolerance: float = 1e-4  # the final interval, as a share of the first

    def search(self, line: Line, low: float, high: float) -> float:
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
        return right if at_right < at_left else left


@with_methods
class Bisection(NamedTuple):
    """Halve the interval, and keep the half in which the slope turns upwards."""

    tolerance: float = 1e-4

    def search(self, line: Line, low: float, high: float) -> float:
        for _ in range(math.ceil(-math.log2(self.tolerance))):
            middle = (low + high) / 2
            low, high = (middle, high) if line.slope_at(middle) < 0 else (low, middle)
        return (low + high) / 2


@with_methods
class NewtonRaphson(NamedTuple):
    """s ← s − f′/f″. A step that leaves the interval, or gains too little, becomes a bisection."""

    tolerance: float = 1e-4

    def search(self, line: Line, low: float, high: float) -> float:
        s, move, small = (low + high) / 2, high - low, self.tolerance * (high - low)
        for _ in range(NEWTON_ROUNDS):
            slope = line.slope_at(s)
            low, high = (s, high) if slope < 0 else (low, s)
            curvature = line.curvature_at(s) if finite(slope) else 0.0
            newton = -slope / curvature if curvature > 0 else math.inf
            useful = low <= s + newton <= high and abs(newton) <= abs(move) / 2
            move = newton if useful else (low + high) / 2 - s
            s += move
            if abs(move) <= small:
                break
        return s


SEARCHES = {
    "golden-section": GoldenSection,
    "bisection": Bisection,
    "newton-raphson": NewtonRaphson,
}
