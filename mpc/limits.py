"""The user's bounds and ranges: checked once, then the scale for every signal."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._native.jit import Array, Records, records
from .relay import Relay

MAX_CHANNELS = 16  # of each kind
MAX_LEVELS = 64


class Limits(NamedTuple):
    """A signal's scaled value is (value − centre) / half.

    Rates, targets, soft limits and a zone's `slack`, which is half its width, are scaled.
    """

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


def entries(name: str, given: Any, count: int, depth: int) -> list[Any]:
    """One entry for all signals, or one for each. An entry is None, or has so many dimensions."""
    several = hasattr(given, "__len__") and (
        not depth or any(x is None or np.ndim(x) for x in given)
    )
    listed = list(given) if several else [given] * count
    if len(listed) != count or any(x is not None and np.ndim(x) != depth for x in listed):
        raise ValueError(
            f"{name} must have {count} entries, each None or {'a list' if depth else 'a number'}"
        )
    return listed


def directions(given: Any, outputs: int, inputs: int) -> Array:
    """(outputs, inputs) of 1, −1, and 0 for a sign that is not known. A row may stand alone."""
    wrong = f"direction must hold 1, -1 or None, in {outputs} row(s) of {inputs}, not {given}"
    if given is None:
        return np.zeros((outputs, inputs))
    try:
        signs = np.nan_to_num(np.array(given, float, ndmin=2))
    except TypeError, ValueError:
        raise ValueError(wrong) from None
    if signs.shape != (outputs, inputs) or not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(wrong)
    return signs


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
    u_target: Any = None,
    u_cost: Any = None,
    zones: Any = None,
) -> Limits:
    bounds = pairs("u_bounds", u_bounds)
    inputs = _signals(bounds, "start", "du_max", "rate", "target", "cost")
    inputs["start"] = starting_inputs(bounds, u0)
    inputs["du_max"] = each("du_max", du_max, math.inf, len(inputs))
    if (inputs["du_max"] <= 0).any():
        raise ValueError("du_max must be positive")
    inputs["rate"] = inputs["du_max"] / inputs["half"]
    targets = np.array(entries("u_target", u_target, len(inputs), 0), float)
    if (targets < bounds[:, 0]).any() or (targets > bounds[:, 1]).any():
        raise ValueError(f"u_target {u_target} lies outside u_bounds {bounds.tolist()}")
    costs = np.array([x or 0.0 for x in entries("u_cost", u_cost, len(inputs), 0)]) * inputs["half"]
    if not np.isfinite(costs).all():
        raise ValueError(f"u_cost must be finite, not {u_cost}")
    inputs["target"] = (targets - inputs["centre"]) / inputs["half"]
    inputs["cost"] = costs / (abs(costs).max() or 1.0)
    outputs = _signals(pairs("y_range", y_range), "floor", "ceiling", "middle", "slack")
    unlimited = [(-math.inf, math.inf)] * len(outputs)
    soft = pairs("soft_limits", unlimited if soft_limits is None else soft_limits, finite=False)
    if len(soft) != len(outputs):
        raise ValueError(f"soft_limits needs a pair for each of the {len(outputs)} outputs")
    outputs["floor"], outputs["ceiling"] = (soft.T - outputs["centre"]) / outputs["half"]
    for output, zone, limit in zip(
        outputs, entries("zones", zones, len(outputs), 1), soft, strict=True
    ):
        if zone is not None:
            ((low, high),) = pairs("zones", zone)
            if high <= limit[0] or low >= limit[1]:
                raise ValueError(f"zones: {zone} lies outside soft_limits {limit.tolist()}")
            output.middle, output.slack = (low + high) / 2, (high - low) / 2 / output.half
    return Limits(inputs, _signals(pairs("d_range", d_range)), outputs)


def checked_relays(
    u_bounds: ArrayLike, u0: ArrayLike | None, levels: Any, min_dwell: Any
) -> tuple[Array, dict[int, Relay]]:
    """The bounds, narrowed to the levels, and a relay for each input that has them."""
    bounds = pairs("u_bounds", u_bounds)
    start, relays = starting_inputs(bounds, u0), {}
    given = entries("levels", levels, len(bounds), 1)
    dwells = entries("min_dwell", min_dwell, len(bounds), 0)
    for i, ((low, high), own, dwell) in enumerate(zip(bounds, given, dwells, strict=True)):
        if not 0 <= (dwell or 0) < math.inf or (dwell and own is None and np.ndim(min_dwell)):
            raise ValueError(f"min_dwell of input {i + 1} needs levels, and to be 0 or more")
        if own is not None:
            values = np.unique(np.array(own, float))
            if not 2 <= len(values) <= MAX_LEVELS or not low <= values[0] <= values[-1] <= high:
                raise ValueError(
                    f"levels needs 2 to {MAX_LEVELS} values within u_bounds, not {own}"
                )
            relays[i] = Relay(values.tolist(), math.ceil(dwell or 0), start[i])
            bounds[i] = values[0], values[-1]
            if u0 is not None and start[i] not in values:
                raise ValueError(f"u0 of input {i + 1} is none of its levels, {values.tolist()}")
    if not relays and any(dwells):
        raise ValueError("min_dwell needs levels")
    return bounds, relays


def _signals(ranges: Array, *more: str) -> Records:
    signals = records(len(ranges), **dict.fromkeys(("low", "high", "centre", "half", *more), float))
    signals["low"], signals["high"] = low, high = ranges.T
    signals["centre"], signals["half"] = (low + high) / 2, (high - low) / 2
    return signals
