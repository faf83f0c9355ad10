"""Bayesian regression of one output's increment on the past increments of every signal:

    Δwₜ = a · (Δwₜ₋₁, …) + Σᵢ bᵢ · (Δvᵢ,ₜ₋₁, …) + eₜ

The output's own lags make this a Kalman predictor, which can be learned in closed loop. A last
term answers a step at the tape's start, and so stands for whatever the plant was doing by then.
"""

import math
from collections.abc import Generator
from functools import cache
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.fft import irfft, rfft

from ..._native.jit import Array
from ..model.regressors import (
    LONGEST,
    Lags,
    add_filtered,
    edges_around,
    fast_length,
    moving_mean,
    taps,
    white_noise_gram,
    write_regressors,
)
from ..settings import Settings
from .prior import Prior, back_substitute, chain_precision, eliminate, weigh

T = TypeVar("T")
Work = Generator[float, None, T]  # yields about how many microseconds each slice of it took

DRAWS = 16  # from the posterior
CHUNK = 512  # samples in a slice
TARGET = np.array([-1, 0, 1])  # the edges whose regressor is the present increment
NEGLIGIBLE = 1e-3  # of a term's largest scale
SHARP, ECHO = 60, 4.0  # samples, from which a late response is sought; deviations that show it


class Term(NamedTuple):
    edges: Lags
    prior: Prior
    theta: Array
    errors: Array  # (DRAWS, coefficients) from the posterior, less its mean
    taps: Array  # as far as they matter


def _term(edges: Lags, prior: Prior, solved: Array) -> Term:
    last = np.flatnonzero(prior.scale >= NEGLIGIBLE * prior.scale.max())[-1]
    return Term(
        edges, prior, solved[0].copy(), solved[1:], taps(edges, solved[0])[: edges[last + 2]]
    )


class Regression(NamedTuple):
    terms: list[Term]  # the output's own, each input's and disturbance's, and the start's
    variance: float  # of e


class Data(NamedTuple):
    sums: list[Array]  # the running sum of each term's signal
    weights: Array  # of each sample
    believed: float  # samples, as far as they are still believed
    unseen_noise: float  # the variance of white noise that the readings are taken to hide
    dead_time: int  # the least
    own_lags: int  # the most. More would make a quiet plant's predictor ever slower


def correlations(terms: int, settings: Settings) -> list[float]:
    return [settings.correlation] * (terms - 1) + [settings.drift_correlation]


def residuals(terms: list[Term], data: Data) -> Array:
    predicted = np.zeros(len(data.weights))
    add_filtered(predicted, data.sums[0], TARGET, np.array([-1.0]))
    for term, sums in zip(terms, data.sums, strict=False):
        add_filtered(predicted, sums, term.edges, term.theta)
    return -predicted


def robust_weights(last: Regression, data: Data, settings: Settings) -> Array:
    """A stretch that the model misses, as after a load's step, counts as so much noisier."""
    errors = residuals(last.terms, data) * np.sign(data.weights)
    local = moving_mean(errors**2, 5)
    return data.weights / np.maximum(local / (settings.outlier**2 * last.variance), 1.0)


def regressors(edges: list[Lags], data: Data, first: int) -> Array:
    """A chunk of the target and of every regressor, weighted."""
    root = np.sqrt(data.weights[first : first + CHUNK])
    out, row = np.empty((1 + sum(len(each) - 2 for each in edges), len(root))), 0
    for each, sums in zip([TARGET, *edges], [data.sums[0], *data.sums], strict=False):
        write_regressors(out[row:], sums, each, first, root)
        row += len(each) - 2
    return out


def regress(last: Regression | None, data: Data, settings: Settings) -> Work[Regression]:
    """Fit afresh. The last fit says where the lags should be finest, and how far they must go."""
    edges, scales, delays = yield from _layout(last, data, settings)
    ends = np.cumsum([1, *map(len, scales)])
    gram, own = np.zeros((ends[-1], ends[-1])), slice(ends[1])
    yield 15 * len(edges)
    for first in range(0, len(data.weights), CHUNK):
        chunk = regressors(edges, data, first)
        gram += chunk @ chunk.T
        yield 15 + chunk.size * (len(chunk) + 20) / 25e3
    count, rhos = data.believed, correlations(len(edges), settings)
    gram[own, own] += (
        data.weights.sum() * data.unseen_noise * white_noise_gram(np.append(-1, edges[0]))
    )
    variance = last.variance if last else max(gram[0, 0] / count, data.unseen_noise)
    gram /= variance
    scale, chain = np.concatenate([[1.0], *scales]), np.zeros_like(gram)
    blocks = [np.arange(first, end) for first, end in pairwise(ends)]
    for block, rho in zip(blocks, rhos, strict=True):
        chain[block[0] : block[-1] + 1, block[0] : block[-1] + 1] = chain_precision(len(block), rho)
    priors = []
    yield 80
    for k, block in enumerate(blocks):
        others = np.concatenate([each for each in blocks if each is not block])
        left = _marginalised(gram, chain, scale, others, np.append(block[::-1], 0))
        yield 30 + len(gram) ** 3 / 8e3
        driven = 0 < k <= len(data.sums) - 2
        onsets = (data.dead_time, LONGEST) if driven else (0, 0)
        left = np.ascontiguousarray(left[len(others) :, len(others) :])
        priors.append(weigh(left, count, edges[k], delays[k], onsets, rhos[k]))
        scale[block] = priors[-1].scale
        yield 25 + len(block) ** 2 / 10
    factor = _marginalised(gram, chain, scale, np.arange(1, len(gram)), np.array([0]))
    new = max(factor[-1, -1] * variance / count, data.unseen_noise)
    solved = np.vstack([factor[:-1, -1], _shocks(len(gram) - 1).T * math.sqrt(new / variance)])
    back_substitute(factor, solved := np.ascontiguousarray(solved))
    solved *= scale[1:]
    yield 100 + len(gram) ** 3 / 8e3
    parts = zip(edges, priors, np.split(solved, ends[1:-1] - 1, axis=1), strict=True)
    terms = [_term(*each) for each in parts]
    yield 30 * len(terms)
    return Regression(terms, new)


def _layout(
    last: Regression | None, data: Data, settings: Settings
) -> Work[tuple[list[Lags], list[Array], list[int]]]:
    """Each term's edges, its scale as last found, and its dead time."""
    edges, scales, delays, errors = [], [], [], None
    for k in range(len(data.sums)):
        driven, old = 0 < k < len(data.sums) - 1, last.terms[k] if last else None
        delay, reach = data.dead_time if driven else 0, int(1.5 * len(data.weights)) + 10
        if old and old.prior.evidence > settings.proof:
            delay, reach = old.prior.delay, min(reach, 2 * len(old.taps) + 32)
        elif last and driven and len(data.weights) > SHARP:
            errors = (
                residuals(last.terms, data) * np.sign(data.weights) if errors is None else errors
            )
            delay = max(delay, _echo(errors, data.sums[k]))
            yield 60 + len(errors) / 12
        ratio = settings.spacing ** (1 if driven else 2)
        edges.append(
            edges_around(delay, max(reach, delay + 4) if k else min(reach, data.own_lags), ratio)
        )
        lags = edges[-1][1:-1]
        scales.append(np.interp(lags, old.edges[1:-1], old.prior.scale) if old else 0.1 / lags)
        delays.append(delay)
    return edges, scales, delays


def _echo(errors: Array, sums: Array) -> int:
    """The lag at which a signal's increments clearly show in the errors, or 0.

    A sharp response behind a long dead time would otherwise be lost in the wide bins there.
    """
    moves, size = np.diff(sums[LONGEST - 1 :], 2), 2 * fast_length(len(errors))
    match = irfft(rfft(errors[1:], size) * rfft(moves, size).conj())[
        : min(len(errors), LONGEST) // 2
    ]
    chance = math.sqrt(np.mean(errors**2) * (moves @ moves))
    return int(abs(match).argmax()) if abs(match).max() > ECHO * chance else 0


def _marginalised(gram: Array, chain: Array, scale: Array, gone: Lags, kept: Lags) -> Array:
    order = np.concatenate([gone, kept])
    factors = np.concatenate([scale[gone], np.ones(len(kept))])
    matrix = gram.take(order, 0).take(order, 1) * factors * factors[:, None]
    matrix[: len(gone), : len(gone)] += chain.take(gone, 0).take(gone, 1)
    eliminate(matrix, len(gone))
    return matrix


@cache
def _shocks(size: int) -> Array:
    return np.random.default_rng(0).choice([-1.0, 1.0], (size, DRAWS))
