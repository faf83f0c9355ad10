"""Lets the regression learn from an output whose results come only once in so many rows.

The change between two results is the sum of the increments in between. So the same equation holds
between sums of every signal over that interval, at the row of each result. The output's own past is
known only up to the result before, so its term starts an interval back.
"""

import numpy as np

from ..._native.jit import Array
from ..model.regressors import Lags, spaced
from ..settings import LATE_RESULT, LONGEST, PUNCTUAL


def interval_of(read: Array) -> int:
    """The rows between results, of late. A gap that does not recur is an outage."""
    gaps = np.diff(np.flatnonzero(read)[-PUNCTUAL - 1 :])
    return int(min(gaps.min(), LONGEST // 2)) if len(gaps) == PUNCTUAL else 1


def own_edges(interval: int, last: int, ratio: float) -> Lags:
    """Half an interval apart or more, since finer bins allow modes that no result would show."""
    edges = np.append([0, interval - 1], interval + interval // 2 * spaced(ratio))
    edges = edges[edges <= LONGEST]
    return edges[: max(np.searchsorted(edges, last) + 1, 4)]


def bridged(values: Array, read: Array) -> Array:
    """With straight lines between the results, in place of the estimator's guesses."""
    results = np.flatnonzero(read)
    return np.interp(np.arange(len(values)), results, values[results])


def thinned(read: Array, interval: int) -> Array:
    """Results that come sooner share their sums, and so their weight. A late one gets none."""
    if interval == 1:
        return read
    results, weights = np.flatnonzero(read), np.zeros(len(read))
    gaps = np.diff(results, prepend=-1)
    weights[results] = np.minimum(gaps / interval, 1.0) * (gaps <= LATE_RESULT * interval)
    return read * weights


def summed(signals: Array, interval: int) -> Array:
    """Over the latest interval, along the last axis."""
    if interval == 1:
        return signals
    sums = signals.cumsum(axis=-1)
    sums[..., interval:] -= sums[..., :-interval].copy()
    return sums
