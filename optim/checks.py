"""Users' arrays and bounds, checked once at the door."""

from typing import Any

import numpy as np

from .._native.jit import Array


def finite_array(name: str, given: Any, dimensions: int) -> Array:
    """`given` as a C-ordered array of floats. It may be the caller's own array."""
    try:
        array = np.asarray(given, float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    if array.size == 0:
        raise ValueError(f"{name} is empty")
    if array.ndim != dimensions:
        raise ValueError(f"{name} must be {dimensions}-dimensional, but has shape {array.shape}")
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ValueError(f"{name} holds NaN or infinity, first at {where}")
    return array


def read_bounds(bounds: Any, size: int) -> tuple[Array, Array]:
    """From None, `scipy.optimize.Bounds`, one (low, high), or a list of one pair per variable.

    In the one pair, low and high may be numpy arrays. None stands for no bound.
    """
    try:
        if bounds is None or hasattr(bounds, "lb"):
            sides = (None, None) if bounds is None else (bounds.lb, bounds.ub)
        elif isinstance(bounds, tuple) and any(isinstance(each, np.ndarray) for each in bounds):
            sides = bounds
        else:
            sides = np.array(bounds, object).T
        low, high = (
            np.broadcast_to(np.where(np.equal(side, None), default, side), size).astype(float)  # pyright: ignore
            for side, default in zip(sides, (-np.inf, np.inf), strict=True)
        )
    except TypeError, ValueError:
        raise ValueError(f"bounds must be one (low, high) pair, or {size} such pairs") from None
    for i in np.flatnonzero(~((low <= high) & (low < np.inf) & (high > -np.inf)))[:1]:
        fault = "are crossed" if low[i] > high[i] else "hold NaN or leave no finite value"
        raise ValueError(f"the bounds of variable {i} {fault}: ({low[i]}, {high[i]})")
    return low, high
