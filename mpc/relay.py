"""Drives an input that has only a few levels, so that its mean follows a continuous command.

It is a sigma-delta modulator. What the input owes to the command runs up and down in a triangle
about zero, of the least height at which the shorter phase still lasts the dwell.

The functions serve compiled code, where a relay's `state` is a record, and `Relay`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._native.jit import portable
from .._native.vectors import clip
from .settings import EARLY, RELAY_MEMORY

Levels = Any  # rising values, in a list or an array


@dataclass
class RelayState:
    dwell: int  # samples
    age: int  # samples at the present level
    present: int  # the level's place
    average: float  # of the levels lately
    owed: float = 0.0
    early: bool = False  # it rests at its first or last level, and is to leave that early


@portable
def nearest(levels: Levels, value: float) -> int:
    best = 0
    for k in range(1, len(levels)):
        if abs(levels[k] - value) < abs(levels[best] - value):
            best = k
    return best


def allowed(state: Any, levels: Levels, value: float) -> int:
    """The level nearest to the value, once the dwell is over."""
    return nearest(levels, value) if state.age >= state.dwell else state.present


@portable
def choose(state: Any, worths: Levels, wanted: float) -> int:
    """The level to apply. `wanted` is on the scale of `worths`: what each level does."""
    upper = 1
    while upper < len(worths) - 1 and worths[upper] <= wanted:
        upper += 1
    low, high, now = worths[upper - 1], worths[upper], state.present
    wanted = clip(wanted, low, high)
    swing = state.dwell * max(wanted - low, high - wanted) / 2
    if state.early:
        state.owed, state.early = EARLY * swing * (-1 if now else 1), False
    if state.age >= state.dwell:
        owed = state.owed + (wanted - worths[now]) / 2  # half way through this sample
        if now < upper:
            now = upper if owed >= swing or wanted >= high else upper - 1
        else:
            now = upper - 1 if owed <= -swing or wanted <= low else upper
    state.owed = clip(state.owed + wanted - worths[now], -2 * swing, 2 * swing)
    return now


@portable
def follow(state: Any, levels: Levels, applied: float, samples: int) -> None:
    """This was really applied, for so many samples. NaN is the present level."""
    level = state.present if math.isnan(applied) else nearest(levels, applied)
    state.age = state.age + samples if level == state.present else samples
    state.present = level
    state.average += (levels[level] - state.average) / (RELAY_MEMORY * state.dwell)


class Relay:
    """Ask it with `choose`, and tell it what was really applied with `follow`."""

    def __init__(self, levels: Sequence[float], dwell: int, start: float) -> None:
        self.levels, dwell = sorted(levels), max(dwell, 1)
        present = nearest(self.levels, start)
        self.state = RelayState(dwell, dwell, present, self.levels[present])

    def choose(self, wanted: float) -> float:
        return self.levels[choose(self.state, self.levels, wanted)]

    def follow(self, applied: float, samples: int = 1) -> None:
        follow(self.state, self.levels, applied, samples)
