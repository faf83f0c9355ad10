"""Two ways to lower the dual of `svm.dual` over a few of its samples, while Σθ stays.

Pairs, or sequential minimal optimisation, quickly find which θ lie at zero or at a bound, but are
slow to finish. Newton's step is exact once that is known.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._native.jit import Array, compiled, portable
from .._native.vectors import add_scaled, assign, dot
from ..optim import cholesky


class Samples(NamedTuple):
    theta: Array
    h: Array  # less the bias
    lower: Array
    upper: Array
    floor: Array  # of h, at this θ
    ceiling: Array


@portable
def _place(samples: Samples, i: int, theta: float, epsilon: float) -> None:
    floor, ceiling = epsilon if theta < 0 else -epsilon, -epsilon if theta > 0 else epsilon
    samples.theta[i] = theta
    samples.floor[i] = floor if theta < samples.upper[i] else -math.inf
    samples.ceiling[i] = ceiling if theta > samples.lower[i] else math.inf


@compiled
def set_limits(samples: Samples, epsilon: float) -> None:
    for i in range(len(samples.theta)):
        _place(samples, i, samples.theta[i], epsilon)


@compiled
def move_pairs(
    samples: Samples, matrix: Array, epsilon: float, close: float, limit: int, work: Array
) -> int:
    """Move pairs until one bias brings every h within `close` of its limits. Return how many.

    Raise the θ whose h is furthest below its floor, and lower by as much the θ that then gains
    most (R.-E. Fan, P.-H. Chen and C.-J. Lin, 2005). `matrix` is K + diag ρ; `work` has two rows.
    """
    theta, h, lower, upper, floor, ceiling = samples
    diagonal, score = work[0], work[1]
    for k in range(len(h)):
        diagonal[k] = matrix[k, k]
    for pairs in range(limit):
        for k in range(len(h)):
            score[k] = floor[k] - h[k]
        i = _largest(score)
        lack, raised, own = score[i], matrix[i], diagonal[i]
        flattest = 1e-15 * own + 1e-300
        for k in range(len(h)):
            gap = lack + h[k] - ceiling[k]
            curvature = max(own + diagonal[k] - 2 * raised[k], flattest)
            score[k] = gap * gap / curvature if gap > close else 0.0
        j = _largest(score)
        if not score[j] > 0:
            return pairs
        top, bottom = 0.0 if theta[i] < 0 else upper[i], 0.0 if theta[j] > 0 else lower[j]
        curvature, lowered = max(own + diagonal[j] - 2 * raised[j], flattest), matrix[j]
        step = min((lack + h[j] - ceiling[j]) / curvature, top - theta[i], theta[j] - bottom)
        _place(samples, i, top if step == top - theta[i] else theta[i] + step, epsilon)
        _place(samples, j, bottom if step == theta[j] - bottom else theta[j] - step, epsilon)
        for k in range(len(h)):
            h[k] += step * (raised[k] - lowered[k])
    return limit


@portable
def _largest(x: Array) -> int:
    """By bit patterns, since the maximum of integers vectorises and that of floats does not."""
    bits, most = x.view(np.int64), np.iinfo(np.int64).min
    for k in range(len(x)):
        most = max(most, _ordered(bits[k]))
    first = len(x)
    for k in range(len(x)):
        first = min(first, k if _ordered(bits[k]) == most else len(x))
    return first


@portable
def _ordered(bits: int) -> int:
    """An integer that sorts as the float with these bits does."""
    return bits ^ np.iinfo(np.int64).max if bits < 0 else bits


@compiled
def move_margin(
    samples: Samples, factor: Array, members: NDArray[np.int64], limit: int, work: Array
) -> int:
    """Newton's steps for margin samples. Return how many it took, up to `limit`.

    A step solves (K + diag ρ) d + b = floor − h with Σd = 0. If a θ meets zero or its bound on the
    way, it stays there, and the others go on. `factor` is the matrix's; `work` has three rows.
    """
    theta, ones, lack, count = samples.theta, work[0], work[1], len(samples.theta)
    for i in range(count):
        members[i], ones[i], lack[i] = i, 1.0, samples.floor[i] - samples.h[i]
    cholesky.solve_lower(factor, ones)
    cholesky.solve_lower(factor, lack)
    for steps in range(min(count - 1, limit)):
        size = count - steps
        ones, lack, d = ones[:size], lack[:size], work[2, :size]
        for _ in range(2):  # the second time removes what rounding left of a large bias
            add_scaled(lack, -dot(ones, lack) / dot(ones, ones), ones)
        assign(d, lack)
        cholesky.solve_upper(factor, d)
        length, who, end = 1.0, -1, 0.0
        for j in range(size):
            i = members[j]
            bound = samples.upper[i] if d[j] > 0 else samples.lower[i]
            stop = 0.0 if samples.floor[i] * d[j] > 0 else bound  # the floor is −ε sign θ
            if d[j] != 0 and (stop - theta[i]) / d[j] < length:
                length, who, end = max((stop - theta[i]) / d[j], 0.0), j, stop
        for j in range(size):
            theta[members[j]] += length * d[j]
            lack[j] *= 1 - length
        if who < 0:
            return steps + 1
        theta[members[who]] = end
        cholesky.delete(factor, size, who, (ones, lack))
        for j in range(who, size - 1):
            members[j] = members[j + 1]
    return min(count - 1, limit)
