"""Derivatives from differences. No function is ever called outside its bounds."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._native.jit import Array

FORWARD, CENTRAL = 1.5e-8, 6e-6  # the square and cube roots of the rounding error


def derivative(function: Callable[[Array], Any], x: Array, low: Array, high: Array) -> Array:
    """The gradient or Jacobian, to second order: central, or one-sided near a bound."""
    here, slopes = np.asarray(function(x)), []

    def rise(i: int, step: float) -> Array:
        moved = x.copy()
        moved[i] = min(max(x[i] + step, low[i]), high[i])
        return function(moved) - here

    for i, (below, above) in enumerate(zip(x - low, high - x, strict=True)):
        h = min(CENTRAL * max(1.0, abs(x[i])), max(below, above) / 2)
        if h == 0:
            slopes.append(np.zeros_like(here))
        elif h <= min(below, above):
            slopes.append((rise(i, h) - rise(i, -h)) / (2 * h))
        else:
            h = math.copysign(h, above - below)
            slopes.append((4 * rise(i, h) - rise(i, 2 * h)) / (2 * h))
    return np.array(slopes).T


def product(
    gradient: Callable[[Array], Array], x: Array, at_x: Array, low: Array, high: Array, share: float
) -> Callable[[Array], Array]:
    """v ↦ Hv. The entries of v that would cross a bound are differenced backwards."""
    above, below, size = high - x, low - x, np.maximum(1.0, abs(x))

    def multiply(v: Array) -> Array:
        h = share / (abs(v / size).max() or 1.0)
        step = h * v
        crosses = (step > above) | (step < below)
        if not crosses.any():
            return (gradient((x + step).clip(low, high)) - at_x) / h
        forward, backward = x + step * ~crosses, x - step * crosses
        return (gradient(forward.clip(low, high)) - gradient(backward.clip(low, high))) / h

    return multiply
