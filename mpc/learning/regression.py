"""Bayesian regression of one output's increment on the past increments of every signal.

The output's own lags make this a Kalman predictor, which can be learned in closed loop. Each term
has a prior of its own (see `prior`), which is chosen with all the other terms marginalised.
"""

import math
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.fft import irfft, rfft

from ..._native.jit import Array
from ..model.features import Feature
from ..model.fitted import Equation, Term, equation_of, taps_that_matter
from ..model.regressors import (
    Lags,
    add_filtered,
    edges_around,
    fast_length,
    moving_mean,
    white_noise_gram,
    write_regressors,
)
from ..settings import (
    DRAWS,
    EXTRA_LAGS,
    FEWEST_AHEAD,
    FIRST_SCALE,
    GROWTH,
    GROWTH_LAGS,
    LATE_PROOF,
    LATE_ROWS,
    LONGEST,
    OUTLIER_WIDTH,
    OVERREACH,
    Settings,
)
from . import seldom
from .prior import Prior, back_substitute, chain_precision, eliminate, weigh

CHUNK = 512  # rows whose regressors are made at once, and so stay in the processor's cache
TARGET = np.array([-1, 0, 1])  # the edges whose regressor is the present increment


class Data(NamedTuple):
    sums: list[Array]  # the running sum of each term's signal
    weights: Array  # of each row
    believed: float  # rows, as far as they are still believed
    noise: float  # the deviation of the readings
    unseen_noise: float  # the variance of white noise that the readings are taken to hide
    dead_time: int  # the least
    own_lags: int  # the most. More would make a quiet plant's predictor ever slower
    interval: int  # rows between the output's results: see `seldom.py`
    features: tuple[Feature, ...] = ()  # whose sums follow those of the drivers
    output_slopes: tuple[Array, ...] = ()  # of each of those, along the output, in each row


class Regression(NamedTuple):
    equation: Equation
    factor: Array  # upper Cholesky, of the precision of all the coefficients over their `scale`
    scale: Array
    deviation: float  # of the noise, that this assumes


class _Layout(NamedTuple):
    """A term before it is fitted."""

    edges: Lags
    scale: Array  # as last found
    delay: int
    onsets: tuple[int, int]  # between which its response starts
    correlation: float


def correlations(terms: int, settings: Settings) -> list[float]:
    return [settings.correlation] * (terms - 1) + [settings.drift_correlation]


def longest_lag(rows: int) -> int:
    return int(OVERREACH * rows) + EXTRA_LAGS


def residuals(equation: Equation, data: Data) -> Array:
    """The data may have more features than the equation."""
    predicted = np.zeros(len(data.weights))
    add_filtered(predicted, data.sums[0], TARGET, np.array([-1.0]))
    plain, varying = 1 + len(equation.drivers), dict(equation.varying)
    terms = [*equation.terms[:plain], *map(varying.get, data.features), equation.start]
    for term, sums in zip(terms, data.sums, strict=True):
        if term:
            add_filtered(predicted, sums, term.edges, term.coefficients)
    return -predicted


def robust_weights(last: Equation, data: Data, settings: Settings) -> Array:
    """A stretch that the model misses, as after a load's step, counts as so much noisier."""
    errors = residuals(last, data) * np.sign(data.weights)
    local = moving_mean(errors**2, OUTLIER_WIDTH)
    return data.weights / np.maximum(local / (settings.outlier**2 * last.variance), 1.0)


def regressors(edges: list[Lags], data: Data, first: int) -> Array:
    """A chunk of the target and of every regressor, weighted."""
    root = np.sqrt(data.weights[first : first + CHUNK])
    out, row = np.empty((1 + sum(len(each) - 2 for each in edges), len(root))), 0
    for each, sums in zip([TARGET, *edges], [data.sums[0], *data.sums], strict=False):
        write_regressors(out[row:], sums, each, first, root)
        row += len(each) - 2
    return out


def regress(last: Equation | None, data: Data, settings: Settings) -> Regression:
    """Fit afresh. The last fit says where the lags should be finest, and how far they must go."""
    layouts = _layouts(last, data, settings)
    gram = _gram([each.edges for each in layouts], data)
    # The sensor's noise is a prior on the variance, or a few rows would be fitted to perfection.
    gram[-1, -1] += settings.noise_rows * data.noise**2
    count = data.believed + settings.noise_rows
    assumed = last.variance if last else max(gram[-1, -1] / count, data.unseen_noise)
    gram /= assumed
    priors = _priors(gram, layouts, count)
    scale = np.concatenate([each.scale for each in priors])
    factor = _marginalised(gram, layouts, scale)
    variance = float(max(factor[-1, -1] * assumed / count, data.unseen_noise))
    solved = np.empty((1 + DRAWS, len(scale)))  # the mean, and then the draws
    solved[0], solved[1:] = factor[:-1, -1], _shocks(len(scale)) * math.sqrt(variance / assumed)
    back_substitute(factor, solved)
    ends = np.cumsum([len(each.scale) for each in priors[:-1]])
    parts = zip(layouts, priors, np.split(solved * scale, ends, axis=1), strict=True)
    equation = equation_of(
        [_term(*each, settings.proof) for each in parts], data.features, variance
    )
    return Regression(equation, factor, scale, math.sqrt(assumed))


def _term(layout: _Layout, prior: Prior, solved: Array, proof: float) -> Term:
    edges, mean, errors = layout.edges, solved[0].copy(), solved[1:]
    taps, seen = taps_that_matter(edges, mean, prior.scale), prior.evidence > proof
    return Term(edges, mean, errors, prior.scale, prior.delay, prior.evidence, seen, taps)


def _gram(edges: list[Lags], data: Data) -> Array:
    """Of every regressor, and last of the target."""
    gram = np.zeros((1 + sum(len(each) - 2 for each in edges),) * 2)
    for first in range(0, len(data.weights), CHUNK):
        chunk = regressors(edges, data, first)
        gram += chunk @ chunk.T
    _add_unseen_noise(gram, edges, data)
    return _reordered(gram, np.append(np.arange(1, len(gram)), 0))


def _add_unseen_noise(gram: Array, edges: list[Lags], data: Data) -> None:
    """It is in the target and its own past, and in each feature by its slope along the output.

    Features that were spared it would stand in for that past, with sharp taps that ring elsewhere.
    So would they in rows that count for little, which is why every row counts alike here.
    """
    first = len(edges) - 1 - len(data.features)
    noisy = [np.append(-1, edges[0]), *edges[first:-1]]
    slopes = np.array([np.ones(len(data.weights)), *data.output_slopes])
    signals = np.arange(len(noisy)).repeat([len(each) - 2 for each in noisy])
    weights = np.sign(data.weights) * data.weights.sum() / max(np.count_nonzero(data.weights), 1)
    products = _reordered((slopes * weights) @ slopes.T, signals)
    rows = np.arange(len(signals))
    rows[signals > 0] += sum(len(each) - 2 for each in edges[1:first])
    gram[np.ix_(rows, rows)] += data.unseen_noise * products * white_noise_gram(noisy)


def _priors(gram: Array, layouts: list[_Layout], count: float) -> list[Prior]:
    """Weigh each term in turn, given the priors just found before it and the last fit's after it.

    Half of the terms are marginalised at a time, so all this costs about two factorisations.
    """
    if len(layouts) == 1:
        (term,), size = layouts, len(gram) - 1
        backwards = _reordered(gram, np.append(np.arange(size)[::-1], size))
        return [weigh(backwards, count, term.edges, term.delay, term.onsets, term.correlation)]
    first, second = layouts[: len(layouts) // 2], layouts[len(layouts) // 2 :]
    split, size = sum(len(each.scale) for each in first), len(gram) - 1
    swapped = _reordered(gram, np.concatenate([np.arange(split, size), np.arange(split), [size]]))
    scale = np.concatenate([each.scale for each in second])
    left = _marginalised(swapped, second, scale)[len(scale) :, len(scale) :]
    found = _priors(left, first, count)
    scale = np.concatenate([each.scale for each in found])
    return found + _priors(_marginalised(gram, first, scale)[split:, split:], second, count)


def _marginalised(gram: Array, layouts: list[_Layout], scale: Array) -> Array:
    """Eliminate the leading terms, under priors of this scale. See `eliminate`."""
    factors = np.ones(len(gram))
    factors[: len(scale)] = scale
    matrix = gram * factors * factors[:, None]
    ends = np.cumsum([0, *(len(each.scale) for each in layouts)]).tolist()
    for term, (start, stop) in zip(layouts, pairwise(ends), strict=True):
        matrix[start:stop, start:stop] += chain_precision(stop - start, term.correlation)
    eliminate(matrix, len(scale))
    return matrix


def _reordered(matrix: Array, order: Lags) -> Array:
    return matrix.take(order, 0).take(order, 1)


def _layouts(last: Equation | None, data: Data, settings: Settings) -> list[_Layout]:
    layouts, errors, rows = [], None, len(data.weights)
    plain = len(data.sums) - len(data.features)
    earliests = [data.interval - 1, *[data.dead_time] * (plain - 2), 0]
    olds = [last.own, *last.drivers, last.start] if last else [None] * plain
    for k, (old, correlation) in enumerate(zip(olds, correlations(plain, settings), strict=True)):
        driven, earliest = 0 < k < plain - 1, earliests[k]
        delay, reach = earliest, longest_lag(rows)
        if old and old.seen:
            delay = old.delay if driven else earliest
            reach = min(reach, GROWTH * len(old.taps) + GROWTH_LAGS)
        elif last and driven and rows > LATE_ROWS:
            if errors is None:
                errors = residuals(last, data) * np.sign(data.weights)
            delay = max(delay, _late_response(errors, data.sums[k]))
        reach = max(reach, delay + FEWEST_AHEAD) if k else delay + min(reach, data.own_lags)
        edges = edges_around(delay, reach, settings.spacing ** (1 if driven else 2))
        if not k and data.interval > 1:
            edges = seldom.own_edges(data.interval, reach, settings.spacing**2)
        scale = _scale_like(old, edges) if old else FIRST_SCALE / edges[1:-1]
        onsets = earliest, LONGEST if driven else earliest
        layouts.append(_Layout(edges, scale, delay, onsets, correlation))
    if last:
        layouts[-1:-1] = [_layout_of(each, last, data, settings) for each in data.features]
    return layouts


def _layout_of(feature: Feature, last: Equation, data: Data, settings: Settings) -> _Layout:
    """Its lags are those of its first factor's own term, but coarser.

    They end early, since a long tail would only serve to follow a slow load.
    """
    driven = feature.first < len(last.drivers)
    parent = last.drivers[feature.first] if driven else last.own
    reach = parent.delay + max(min(len(parent.taps) - parent.delay, data.own_lags), FEWEST_AHEAD)
    edges = edges_around(parent.delay, reach, settings.spacing**2)
    old = dict(last.varying).get(feature)
    scale = _scale_like(old, edges) if old else FIRST_SCALE * _scale_like(parent, edges)
    return _Layout(edges, scale, parent.delay, (0, LONGEST if driven else 0), settings.correlation)


def _scale_like(term: Term, edges: Lags) -> Array:
    return np.interp(edges[1:-1], term.edges[1:-1], term.scale)


def _late_response(errors: Array, sums: Array) -> int:
    """The lag at which a signal's increments clearly show in the errors, or 0.

    A sharp response behind a long dead time would otherwise be lost in the wide bins there.
    """
    moves, size = np.diff(sums[LONGEST - 1 :], 2), 2 * fast_length(len(errors))
    match = abs(irfft(rfft(errors[1:], size) * rfft(moves, size).conj()))
    match = match[: min(len(errors), LONGEST) // 2]
    chance = math.sqrt(np.mean(errors**2) * (moves @ moves))
    return int(match.argmax()) if match.max() > LATE_PROOF * chance else 0


@cache
def _shocks(size: int) -> Array:
    return np.random.default_rng(0).choice([-1.0, 1.0], (size, DRAWS)).T
