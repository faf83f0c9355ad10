"""The kernel between two training samples. Each output weighs its terms differently.

With the features l = Lφ and z = Gφ of each sample,

    k = (Σ a l l' + g exp(−Σ c (z − z')²)) (1 + p) + s exp(−|τ − τ'|) + v e·e'

The first factor is the plant, and p weighs its terms together. The clock τ runs if an unmeasured
load drifts, so that old samples keep explaining the plant's shape and new ones its present state.
The last term is sensor noise: a reading enters the regressors of the next few samples too, so
their errors are correlated, and a fit that ignores this is biased.
"""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, portable
from ..._native.vectors import add_rows, dot, exp, fill

LAGS = 6  # past outputs that the model may use
LOAD_CLOCK, STEP_CLOCK = CLOCKS = range(2)
GAUSSIAN, PLANT, LOAD, NOISE, RIDGE = range(5)


class Points(NamedTuple):
    """The last axis of each array is the sample."""

    linear: Array  # (features, slots) l
    gaussian: Array  # (features, slots) z
    clocks: Array  # (2, slots) τ, and a count of model steps
    noise: Array  # (outputs, LAGS + 1, slots) e: each reading's noise in the error, newest first
    ridge: Array  # (outputs, slots) the variance of the error's independent part
    targets: Array  # (outputs, slots)


class Weights(NamedTuple):
    every: Array  # the others are views of it
    linear: Array  # (outputs, features) a
    sharpness: Array  # (features,) c
    terms: Array  # (outputs, 5) g, p, s, v, and a factor on the ridge


class Row(NamedTuple):
    """One sample's kernel with the others, and its parts."""

    total: Array
    plant: Array  # the first factor
    rbf: Array  # exp(−Σ c (z − z')²)
    recent: Array  # exp(−|τ − τ'|)
    shared: Array  # e·e'
    scratch: Array


def empty_points(linear: int, gaussian: int, outputs: int, slots: int) -> Points:
    shapes = (linear,), (gaussian,), (len(CLOCKS),), (outputs, LAGS + 1), (outputs,), (outputs,)
    return Points(*(np.zeros((*shape, slots)) for shape in shapes))


def empty_weights(linear: int, gaussian: int, outputs: int) -> Weights:
    every = np.zeros(outputs * (linear + 5) + gaussian)
    a, c, terms = np.split(every, [outputs * linear, outputs * linear + gaussian])
    return Weights(every, a.reshape(outputs, linear), c, terms.reshape(outputs, 5))


def empty_row(points: Points) -> Row:
    return Row(*np.zeros((len(Row._fields), max(points.linear.shape))))


@portable
def kernel_row(row: Row, points: Points, weights: Weights, o: int, i: int, count: int) -> None:
    """Fill `row` for output o, between sample i and the first `count` samples."""
    total, plant, rbf, scratch = row.total, row.plant, row.rbf, row.scratch
    recent, shared = row.recent, row.shared
    fill(rbf[:count], 0.0)
    for f in range(len(weights.sharpness)):
        z, centre, sharpness = points.gaussian[f], points.gaussian[f, i], weights.sharpness[f]
        for j in range(count):
            rbf[j] -= sharpness * (z[j] - centre) ** 2
    _exponentiate(rbf[:count])
    _fade(recent[:count], points.clocks[LOAD_CLOCK], points.clocks[LOAD_CLOCK, i])
    steps, noise = points.clocks[STEP_CLOCK], points.noise[o]
    for j in range(count):
        shared[j] = 0.0
        if abs(steps[i] - steps[j]) <= LAGS:
            gap, newer, older = int(steps[i] - steps[j]), i, j
            if gap < 0:
                gap, newer, older = -gap, j, i
            shared[j] = dot(noise[gap:, newer], noise[:, older])
    g, p, s, v = weights.terms[o, :RIDGE]
    for j in range(count):
        plant[j] = g * rbf[j]
    for f in range(len(points.linear)):
        scratch[f] = weights.linear[o, f] * points.linear[f, i]
    add_rows(plant[:count], scratch[: len(points.linear)], points.linear)
    for j in range(count):
        total[j] = plant[j] * (1 + p) + s * recent[j] + v * shared[j]


@portable
def _exponentiate(x: Array) -> None:
    for j in range(len(x)):
        x[j] = exp(x[j])


@portable
def _fade(out: Array, clock: Array, now: float) -> None:
    for j in range(len(out)):
        out[j] = -abs(clock[j] - now)
    _exponentiate(out)
