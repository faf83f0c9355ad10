"""A prior in place of a model order: responses start after a dead time, are smooth, and die away.

The coefficients of one term are θₖ = scaleₖ xₖ, where x is a Gauss-Markov chain of unit variance
and the scale falls with the lag. That is the DC kernel (Pillonetto and others, 2014), but with an
inverse square for its exponential: a slow tail, such as an integrator's, is never ruled out. Its
size, decay time and onset are unknown, so each combination is weighed by its evidence, and the
scale is their average. The chain's precision is tridiagonal. Taken from the last lag to the
first, one Cholesky factorisation therefore passes through every onset.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, compiled
from ..._native.vectors import add_scaled, exp, fill
from ...optim.cholesky import solve_upper
from ..model.regressors import Lags
from ..settings import PRIOR_DECAYS, PRIOR_SIZES, SIZE_SPREAD, SURELY_STARTED, USUAL_SIZE

_SIZES, _DECAYS = np.geomspace(*PRIOR_SIZES), np.geomspace(*PRIOR_DECAYS)
SIZE, DECAY = _SIZES.repeat(len(_DECAYS)), np.tile(_DECAYS, len(_SIZES))
_USUAL = np.exp(-0.5 * (np.log(SIZE / USUAL_SIZE) / SIZE_SPREAD) ** 2)  # sizes are log-normal
USUAL = _USUAL / _USUAL.sum()
LEAST_PIVOT = 1e-3  # a true one is at least 1, so this only keeps rounding from a negative root


class Prior(NamedTuple):
    scale: Array  # of each coefficient
    delay: int
    evidence: float  # the log Bayes factor against no response at all


@cache
def chain_precision(size: int, correlation: float) -> Array:
    innovations = np.eye(size) - correlation * np.eye(size, k=-1)
    innovations[1:] /= math.sqrt(1 - correlation**2)
    return innovations.T @ innovations


def weigh(
    gram: Array,
    count: float,
    edges: Lags,
    delay: int,
    onsets: tuple[int, int],
    rho: float,
) -> Prior:
    """Weigh the priors of one term, whose response starts between the two `onsets`.

    gram: of its regressors, from the last to the first, and then of the target. It is over the
        noise's variance, with all other terms marginalised.
    delay: from which the scale falls.
    """
    size = len(edges) - 2
    work, scale = np.empty((size + 4, size, len(SIZE))), np.empty(size)
    (shapes, weights, sums), factor = work[:3], work[3:]
    _factorise(gram, edges, delay, rho, shapes, factor)
    return Prior(
        scale,
        *_average(shapes, weights, sums, factor, gram[-1, -1], count, edges, *onsets, rho, scale),
    )


@compiled
def _factorise(
    gram: Array, edges: Lags, delay: int, rho: float, shapes: Array, factor: Array
) -> None:
    """The posterior precision's lower Cholesky factor, for every prior along the last axis."""
    size, lanes = shapes.shape
    tie = rho**2 / (1 - rho**2)  # what the next link adds to a diagonal
    for k in range(size):
        for n in range(lanes):
            lag = max(edges[size - k] - 1 - delay, 0) / DECAY[n]
            shapes[k, n] = SIZE[n] / DECAY[n] / (1 + lag / 2) ** 2
    for k in range(size):
        pivot = factor[k, k]
        for i in range(k, size + 1):
            entry, scale = factor[i, k], shapes[min(i, size - 1)]
            link = 1 + tie * min(k + 1, 2) if i == k else -tie / rho if i == k + 1 < size else 0.0
            for n in range(lanes):
                entry[n] = gram[i, k] * shapes[k, n] * (scale[n] if i < size else 1.0) + link
            for j in range(k):
                a, b = factor[i, j], factor[k, j]
                for n in range(lanes):
                    entry[n] -= a[n] * b[n]
            for n in range(lanes):
                entry[n] = (
                    math.sqrt(max(entry[n], tie + LEAST_PIVOT)) if i == k else entry[n] / pivot[n]
                )


@compiled
def _average(
    shapes: Array,
    weights: Array,
    sums: Array,
    factor: Array,
    total: float,
    count: float,
    edges: Lags,
    earliest: int,
    latest: int,
    rho: float,
    out: Array,
) -> tuple[int, float]:
    """Write the mean scale. Return the dead time and the evidence."""
    size, lanes = shapes.shape
    tie, best, chances = rho**2 / (1 - rho**2), -math.inf, 0.0
    left, volume = sums[0], sums[1]
    fill(left, 1.0)
    fill(volume, 1.0)
    total = max(total, 1e-9 * count)
    for k in range(size):  # the chain that ends here lacks its next link
        start, pivot, target = edges[size - 1 - k], factor[k, k], factor[size, k]
        chance = (
            math.log((edges[size - k] + 2) / (start + 2)) if earliest <= start <= latest else 0.0
        )
        chances += chance
        for n in range(lanes):
            last, share = pivot[n] ** 2 - tie, target[n] ** 2 / total
            weights[k, n] = -math.inf
            if chance:
                unexplained = max(left[n] - share * pivot[n] ** 2 / last, 1e-9)
                odds = chance * USUAL[n] / math.sqrt(volume[n] * last)
                weights[k, n] = math.log(odds + 1e-300) - 0.5 * count * math.log(unexplained)
                best = max(best, weights[k, n])
            left[n], volume[n] = left[n] - share, volume[n] * pivot[n] ** 2 * (1 - rho**2)
    if not chances:
        fill(out, 0.0)
        return earliest, 0.0
    started, mass, log_size, spread = sums[0], 0.0, 0.0, 0.0
    fill(started, 0.0)
    for k in range(size - 1, -1, -1):
        spread = mass = 0.0
        for n in range(lanes):
            started[n] += exp(weights[k, n] - best)
            spread, mass = spread + started[n] * (shapes[k, n] / SIZE[n]) ** 2, mass + started[n]
        out[size - 1 - k], sums[1, size - 1 - k] = spread, mass
    for n in range(lanes):
        log_size += started[n] * math.log(SIZE[n]) / mass
    onset = 0
    for k in range(size):
        out[k] = math.exp(log_size) * math.sqrt(out[k] / mass)
        onset = k + 1 if sums[1, k] < SURELY_STARTED * mass else onset
    return edges[onset], best + math.log(mass / chances)


@compiled
def eliminate(matrix: Array, count: int) -> None:
    """Make the first rows an upper Cholesky factor's, and the rest a Schur complement."""
    for k in range(count):
        row = matrix[k, k:]
        root = math.sqrt(max(row[0], LEAST_PIVOT))
        for j in range(len(row)):
            row[j] /= root
        row[0] = root
        for i in range(k + 1, len(matrix)):
            add_scaled(matrix[i, k + 1 :], -matrix[k, i], row[1:])


@compiled
def back_substitute(factor: Array, rows: Array) -> None:
    """Solve for each row in place, with the upper factor that `eliminate` leaves."""
    for k in range(len(rows)):
        solve_upper(factor, rows[k])
