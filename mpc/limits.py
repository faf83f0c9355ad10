"""The user's bounds and ranges: checked once, then the scale for every signal."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._native.jit import Array, Records, records

MAX_CHANNELS = 16  # of each kind


class Limits(NamedTuple):
    """A signal's scaled value is (value − centre) / half. Rates and soft limits are scaled."""

    inputs: Records
    disturbances: Records
    outputs: Records


def pairs(name: str, given: ArrayLike | None, finite: bool = True) -> Array:
    """One (low, high) pair or a list of them, as an array of the shape (signals, 2)."""
    if given is None:
        return np.zeros((0, 2))
    array = np.array(given, float, ndmin=2)
    if array.shape[1:] != (2,) or not 0 < len(array) <= MAX_CHANNELS:
        raise ValueError(f"{name} must be a (low, high) pair, or a list of 1 to {MAX_CHANNELS}")
    if not (array[:, 0] < array[:, 1]).all() or (finite and not np.isfinite(array).all()):
        raise ValueError(f"{name} needs finite pairs with low below high, not {array.tolist()}")
    return array


def each(name: str, given: ArrayLike | None, default: ArrayLike, count: int) -> Array:
    """One number for all signals, or one for each."""
    array = np.array(default if given is None else given, float, ndmin=1)
    if array.shape not in ((1,), (count,)) or np.isnan(array).any():
        raise ValueError(f"{name} must be a number or a list of {count}, not {array.tolist()}")
    return np.resize(array, count)


def starting_inputs(bounds: Array, u0: ArrayLike | None) -> Array:
    """By default, inputs start as near to zero as their bounds allow."""
    start = each("u0", u0, np.clip(0.0, *bounds.T), len(bounds))
    if (start != np.clip(start, *bounds.T)).any():
        raise ValueError(f"u0 {start.tolist()} lies outside u_bounds {bounds.tolist()}")
    return start


def checked_limits(
    u_bounds: ArrayLike,
    y_range: ArrayLike,
    u0: ArrayLike | None = None,
    du_max: ArrayLike | None = None,
    soft_limits: ArrayLike | None = None,
    d_range: ArrayLike | None = None,
) -> Limits:
    bounds = pairs("u_bounds", u_bounds)
    inputs = _signals(bounds, "start", "du_max", "rate")
    inputs["start"] = starting_inputs(bounds, u0)
    inputs["du_max"] = each("du_max", du_max, math.inf, len(inputs))
    if (inputs["du_max"] <= 0).any():
        raise ValueError("du_max must be positive")
    inputs["rate"] = inputs["du_max"] / inputs["half"]
    outputs = _signals(pairs("y_range", y_range), "floor", "ceiling")
    unlimited = [(-math.inf, math.inf)] * len(outputs)
    soft = pairs("soft_limits", unlimited if soft_limits is None else soft_limits, finite=False)
    if len(soft) != len(outputs):
        raise ValueError(f"soft_limits needs a pair for each of the {len(outputs)} outputs")
    outputs["floor"], outputs["ceiling"] = (soft.T - outputs["centre"]) / outputs["half"]
    return Limits(inputs, _signals(pairs("d_range", d_range)), outputs)


def _signals(ranges: Array, *more: str) -> Records:
    signals = records(len(ranges), **dict.fromkeys(("low", "high", "centre", "half", *more), float))
    signals["low"], signals["high"] = low, high = ranges.T
    signals["centre"], signals["half"] = (low + high) / 2, (high - low) / 2
    return signals
