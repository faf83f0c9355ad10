"""Products of the warped signals, through which the dynamics vary with the operating point.

Each signal is scaled so that its data span [−1, 1]. A *feature* is a product of powers of one or
two of them, and enters an output's equation as one more driving signal. Its increment is

    Δφ = Σ ∂φ/∂x Δx

over its factors x. Each summand is a *slope*. The derivatives are taken half way through the move,
and at the nearest point within the data, so beyond those the dynamics stay as they last were.

Another output has no slope of its own. It only sets the others, and so can carry no input's effect.
"""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, portable
from .curves import Curves, warped

HIGHEST_POWER = 3  # of a feature's factors together


class Feature(NamedTuple):
    """Of two channels. With a second power of 0, it is a power of the first alone."""

    first: int
    first_power: int
    second: int
    second_power: int

    def slopes(self, drivers: int, own: int) -> list[Feature]:
        """The same product, once with each factor first whose moves count for the channel `own`."""
        both = self, Feature(self.second, self.second_power, self.first, self.first_power)
        return [x for x in both if x.first_power and (x.first < drivers or x.first == own)]


class Region(NamedTuple):
    """That the data span, in warped signals."""

    middle: Array  # (channels,)
    half: Array


def region_of(curves: Curves, ends: Array) -> Region:
    """ends: (2, channels) the least and the most of each signal."""
    low, high = warped(curves, ends)
    return Region((low + high) / 2, (high - low) / 2)


def placed(region: Region, signals: Array) -> Array:
    """Warped signals, along the last axis, in the scale of the features."""
    return ((signals - region.middle) / region.half).clip(-1, 1)


@portable
def derivative[X: (float, Array)](power: int, x: X, other_power: int, other: X) -> X:
    """Of xᵖ times a power of the other, by x."""
    result = power + 0.0 * x
    for _ in range(power - 1):
        result = result * x
    for _ in range(other_power):
        result = result * other
    return result


def slope_at(slope: Feature, region: Region, signals: Array) -> Array:
    """At these values of the warped signals, which lie along the last axis."""
    x = placed(region, signals).T
    found = derivative(slope.first_power, x[slope.first], slope.second_power, x[slope.second])
    return found / region.half[slope.first]


def slope_along(channel: int, feature: Feature, region: Region, signals: Array) -> Array:
    """In each row of the warped signals. It is 0 unless that channel is a factor."""
    slopes = (slope_at(each, region, signals) for each in feature.slopes(0, channel))
    return sum(slopes, np.zeros(len(signals)))


def increments(slope: Feature, region: Region, signals: Array) -> Array:
    """Between the rows of the warped signals. In each row, the later channels move first."""
    (first, power, second, other_power), (middle, half) = slope, region
    moving = (signals[:, first] - middle[first]) / half[first]
    other = signals[1:, second] if second > first else signals[:-1, second]
    other = ((other - middle[second]) / half[second]).clip(-1, 1)
    half_way = ((moving[1:] + moving[:-1]) / 2).clip(-1, 1)
    return derivative(power, half_way, other_power, other) * np.diff(moving)


def values(feature: Feature, region: Region, signals: Array, drivers: int, own: int) -> Array:
    """In each row of the warped signals, from 0 in the first."""
    moves = sum(increments(each, region, signals) for each in feature.slopes(drivers, own))
    return np.append(0.0, np.cumsum(moves))


def value_at(feature: Feature, region: Region, signals: Array) -> float:
    """At one row of the warped signals, or the nearest point within the data."""
    x = placed(region, signals)
    return x[feature.first] ** feature.first_power * x[feature.second] ** feature.second_power
