"""A prior in place of a model order: responses start after a dead time, are smooth, and die away.

The coefficients of one term are θₖ = scaleₖ xₖ, where x is a Gauss-Markov chain of unit variance
and the scale falls exponentially with the lag: the DC kernel (Pillonetto and others, 2014). Its
size, decay time and onset are unknown, so each combination is weighed by its evidence, and the
scale is their average. The chain's precision is tridiagonal. Taken from the last lag to the
first, one Cholesky factorisation therefore passes through every onset.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, compiled
from ..._native.vectors import add_scaled
from ..settings import Settings
from .regressors import Lags

_SIZES, _DECAYS = np.geomspace(1e-4, 100, 12), np.geomspace(1, 1000, 8)
SIZE, DECAY = _SIZES.repeat(len(_DECAYS)), np.tile(_DECAYS, len(_SIZES))
SURELY_STARTED = 0.3  # the chance that the response has begun, at what is called its dead time


class Prior(NamedTuple):
    scale: Array  # of each coefficient
    delay: int
    evidence: float  # the log Bayes factor against no response at all


def chain_precision(size: int, correlation: float) -> Array:
    innovations = np.eye(size) - correlation * np.eye(size, k=-1)
    innovations[1:] /= math.sqrt(1 - correlation**2)
    return innovations.T @ innovations


def weigh(
    gram: Array, count: float, edges: Lags, delay: int, onsets: tuple[int, int], settings: Settings
) -> Prior:
    """Weigh the priors of one term, whose response starts between the two `onsets`.

    gram: of its regressors, from the last to the first, and then of the target. It is over the
        noise's variance, with all other terms marginalised.
    delay: from which the scale falls.
    """
    starts, lags = edges[-3::-1], edges[-2:0:-1] - 1
    shape = np.exp(-np.minimum(np.maximum(lags - delay, 0)[:, None] / DECAY, 40)) / DECAY
    explained, volume = np.empty((2, *shape.shape))
    factor = np.empty((len(gram), *shape.shape))
    _factorise(gram, shape * SIZE, settings.correlation, factor, explained, volume)
    total = max(gram[-1, -1], 1e-9 * count)
    left = np.maximum(1 - explained / total, 1e-9)
    evidence = -0.5 * (count * np.log(left) + np.log(volume).cumsum(axis=0))
    chance = np.log((lags + 3) / (starts + 2)) * ((starts >= onsets[0]) & (starts <= onsets[1]))
    if not chance.any():
        return Prior(np.zeros(len(lags)), delay, 0.0)
    usual = np.exp(-0.5 * (np.log(SIZE / settings.usual_gain) / settings.gain_spread) ** 2)
    best = evidence[chance > 0].max()
    weights = np.exp((evidence - best).clip(-200, 0)) * chance[:, None] * usual
    mass = weights.sum()
    started = weights[::-1].cumsum(axis=0) / mass
    size = math.exp(started[-1] @ np.log(SIZE))
    scale = size * np.sqrt((started * shape[::-1] ** 2).sum(axis=1))
    onset = int(edges[np.argmax(started.sum(axis=1) >= SURELY_STARTED)])
    return Prior(scale, onset, best + math.log(mass / (chance.sum() * usual.sum())))


@compiled
def _factorise(
    gram: Array, scales: Array, rho: float, factor: Array, explained: Array, volume: Array
) -> None:
    """For all priors at once, along the last axis, and for the chain that ends at each k.

    explained: how much of the target's square the first k + 1 regressors explain.
    volume: factors whose running product is the posterior's precision over the prior's.
    """
    size, lanes = scales.shape
    tie = rho**2 / (1 - rho**2)  # what the next link adds to a diagonal
    for k in range(size):
        for i in range(k, size + 1):
            entry = factor[i, k]
            link = (1 + tie * (2 if k else 1)) if i == k else -tie / rho if i == k + 1 < size else 0.0
            for n in range(lanes):
                entry[n] = gram[i, k] * scales[k, n] * (scales[i, n] if i < size else 1.0) + link
            for j in range(k):
                a, b = factor[i, j], factor[k, j]
                for n in range(lanes):
                    entry[n] -= a[n] * b[n]
        pivot, target = factor[k, k], factor[size, k]
        for n in range(lanes):
            last = max(pivot[n] - tie, 1e-3)
            explained[k, n], volume[k, n] = target[n] ** 2 / last, last
            pivot[n] = math.sqrt(last + tie)
        for i in range(k + 1, size + 1):
            entry = factor[i, k]
            for n in range(lanes):
                entry[n] /= pivot[n]
    for k in range(size - 1, 0, -1):
        for n in range(lanes):
            volume[k, n] *= (1 - rho**2) * factor[k - 1, k - 1, n] ** 2 / volume[k - 1, n]
    for j in range(size - 1):
        for k in range(j + 1, size):
            for n in range(lanes):
                explained[k, n] += factor[size, j, n] ** 2


@compiled
def eliminate(matrix: Array, count: int) -> None:
    """Turn the first rows into the upper Cholesky factor's, and the rest into a Schur complement."""
    for k in range(count):
        row = matrix[k, k:]
        root = math.sqrt(max(row[0], 1e-3))
        for j in range(len(row)):
            row[j] /= root
        row[0] = root
        for i in range(k + 1, len(matrix)):
            add_scaled(matrix[i, k + 1 :], -matrix[k, i], row[1:])
