"""A signal's past increments, pooled so that one regression sees every time scale.

The lags are cut into bins at `edges`, which widen geometrically. Regressor j is the signal's mean
over bin j, less its mean over bin j + 1. That weighs the increments with a triangle, so a sum of
regressors is a filter whose taps are piecewise linear. Each costs three reads of a running sum.
"""

from functools import cache, lru_cache

import numpy as np
from numpy.fft import irfft, rfft
from numpy.typing import NDArray

from ..._native.jit import Array, compiled
from ..settings import LONGEST

Lags = NDArray[np.int64]
_SMOOTH = np.sort(
    2.0 ** np.arange(25) * 3.0 ** np.arange(16)[:, None, None] * 5.0 ** np.arange(11)[:, None],
    axis=None,
)


@cache
def spaced(ratio: float) -> Lags:
    edges = [0]
    while edges[-1] < LONGEST:
        edges.append(max(edges[-1] + 1, int(edges[-1] * ratio)))
    return np.array(edges)


@lru_cache(256)
def edges_around(delay: int, last: int, ratio: float) -> Lags:
    """Edges out to `last`, which are finest where the response starts."""
    before, after = delay - spaced(ratio**2)[:0:-1], delay + spaced(ratio)
    edges = np.concatenate(([0] if delay else before[:0], before[before > 0], after))
    return edges[: min(np.searchsorted(edges, last) + 1, np.searchsorted(edges, LONGEST))]


def fast_length(least: int) -> int:
    """The first length from this one on whose only factors are 2, 3 and 5, which suits an FFT."""
    return int(_SMOOTH[_SMOOTH.searchsorted(least)])


def convolved(one: Array, other: Array, length: int) -> Array:
    """Its first entries, along the last axis."""
    size = fast_length(2 * length)
    spectrum = rfft(one[..., :length], size) * rfft(other[..., :length], size)
    return irfft(spectrum, size)[..., :length]


def moving_mean(x: Array, width: int) -> Array:
    """Centred, with the ends reflected."""
    places = np.arange(-(width // 2) - 1, len(x) + (width - 1) // 2)
    sums = np.concatenate([x, x[::-1]]).take(places, mode="wrap").cumsum()
    return (sums[width:] - sums[:-width]) / width


def running_sum(signal: Array) -> Array:
    """Along the last axis, led by the time before the start, in which the signal rested."""
    sums = np.zeros((*signal.shape[:-1], LONGEST + 1 + signal.shape[-1]))
    np.cumsum(signal - signal[..., :1], axis=-1, out=sums[..., LONGEST + 1 :])
    return sums


def _level_weights(edges: Lags, theta: Array) -> Array:
    """What each sample of a bin counts for."""
    weights = np.zeros((*theta.shape[:-1], len(edges) - 1))
    weights[..., :-1] = theta
    weights[..., 1:] -= theta
    return weights / (edges[1:] - edges[:-1])


def taps(edges: Lags, theta: Array) -> Array:
    """The weight of the increment at each lag, for coefficients along the last axis."""
    return _level_weights(edges, theta).repeat(edges[1:] - edges[:-1], axis=-1).cumsum(axis=-1)


def white_noise_gram(terms: list[Lags]) -> Array:
    """The covariance of the regressors of these edges, if their signal is one unit white noise."""
    cuts = np.unique(np.concatenate(terms))
    filters = []
    for edges in terms:
        padded = np.pad(_level_weights(edges, np.eye(len(edges) - 2)), ((0, 0), (1, 1)))
        filters.append(padded[:, np.searchsorted(edges, cuts[:-1], "right")])
    weights = np.vstack(filters)
    return (weights * np.diff(cuts)) @ weights.T


@compiled
def write_regressors(out: Array, sums: Array, edges: Lags, first: int, scale: Array) -> None:
    """One row for each regressor, and a column for each sample from `first` on, times `scale`."""
    now = LONGEST + first
    for j in range(len(edges) - 2):
        near, middle, far = (
            sums[now - edges[j] :],
            sums[now - edges[j + 1] :],
            sums[now - edges[j + 2] :],
        )
        a, b, row = 1 / (edges[j + 1] - edges[j]), 1 / (edges[j + 2] - edges[j + 1]), out[j]
        for t in range(len(scale)):
            row[t] = scale[t] * (a * (near[t] - middle[t]) - b * (middle[t] - far[t]))


@compiled
def add_filtered(out: Array, sums: Array, edges: Lags, theta: Array) -> None:
    """out += θ · regressors, for every sample."""
    for j in range(len(edges) - 1):
        step = (theta[j] if j < len(theta) else 0.0) - (theta[j - 1] if j else 0.0)
        near, far = sums[LONGEST - edges[j] :], sums[LONGEST - edges[j + 1] :]
        step /= edges[j + 1] - edges[j]
        for t in range(len(out)):
            out[t] += step * (near[t] - far[t])
