"""Newton's step of `svm.descents` by conjugate gradients, for a margin set too large to factor.

The step may cross many limits, so it is projected back, as by J. J. Moré and G. Toraldo (1991).
"""

import numpy as np
from scipy.linalg.blas import dsymv  # pyright: ignore[reportAttributeAccessIssue]

from .._native.jit import Array
from .descents import Samples

ROUGH = 0.03  # of the residual: as far as it pays to follow a step that has crossed a limit
SHARES = 1.0, 0.5, 0.25, 0.1, 0.03  # of the step, tried in turn


def move_conjugately(samples: Samples, matrix: Array, enough: float, limit: int) -> int:
    """Lower the dual, until h is within `enough` of its floor. Return the number of products.

    Only the upper triangle of `matrix` is read.
    """
    theta, lack = samples.theta, samples.floor - samples.h
    low = np.where(samples.floor < 0, 0.0, samples.lower) - theta  # the floor is −ε sign θ
    high = np.where(samples.floor > 0, 0.0, samples.upper) - theta
    lack -= lack.mean()
    step, residual, direction, products = np.zeros_like(theta), lack.copy(), lack.copy(), 0
    first = norm = lack @ lack
    while products < limit and abs(residual).max() > enough:
        if norm < ROUGH**2 * first and ((step < low) | (step > high)).any():
            break
        bent, products = dsymv(1.0, matrix.T, direction, lower=True), products + 1
        if not (curvature := direction @ bent) > 0:
            break
        step += norm / curvature * direction
        residual -= norm / curvature * bent
        residual -= residual.mean()
        norm, former = residual @ residual, norm
        direction = residual + norm / former * direction
    for share in SHARES:
        move, products = _project(share * step, low, high), products + 1
        if move @ dsymv(0.5, matrix.T, move, lower=True) < move @ lack:
            ends = np.where(move == low, samples.lower, samples.upper)
            at_end = ((move == low) | (move == high)) & (move != -theta)
            theta[:] = np.where(at_end, ends, theta + move)
            break
    return products


def _project(step: Array, low: Array, high: Array) -> Array:
    """A step nearby that is within the limits and sums to zero; failing that, no step."""
    move = step.clip(low, high)
    excess = move.sum()
    room = np.where(move == step, np.minimum(move - low, high - move), 0.0)
    if not abs(excess) < room.sum():
        return np.zeros_like(step)
    return move - excess / room.sum() * room
