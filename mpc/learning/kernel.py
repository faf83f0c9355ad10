"""The support vector machine learns the curves, from what the linear model leaves over.

The logarithm of each curve's slope is a function in the space of a Gaussian kernel, so every curve
is monotone. About the last curves, a residual is a linear functional of those functions, and the
kernel between two residuals follows. The SVM's solution is then one Gauss-Newton step, with its
usual tube and its bound on the pull of any one sample.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array
from ..model.curves import Curves, through
from ..model.fitted import Equation
from ..model.regressors import add_filtered, running_sum
from ..settings import (
    CURVE_RARITY,
    CURVE_SIZES,
    LONGEST_STEP,
    MODES,
    NODES,
    STEEPEST,
    Settings,
)
from . import seldom
from .prior import chain_precision
from .regression import CHUNK, TARGET, Data, correlations, regressors, residuals
from .support import dual_solution, stretches

SIZES = np.array(CURVE_SIZES)
RARITY = CURVE_RARITY * np.arange(len(SIZES))


class Basis(NamedTuple):
    """One curve, over the span of its data."""

    nodes: Array
    log_slopes: Array  # (NODES − 1,)
    modes: Array  # (MODES, NODES − 1) of the log slope, each with unit prior variance
    weights: Array  # (MODES,) that give the present curve


@cache
def _modes(width: float) -> tuple[Array, Array]:
    """A Gaussian kernel's leading eigenfunctions, and their pseudo-inverse."""
    x = np.linspace(-1, 1, NODES - 1)
    kernel = np.exp(-0.5 * ((x - x[:, None]) / (2 * width)) ** 2) + np.outer(x, x)
    centring = np.eye(len(x)) - 1 / len(x)  # a constant factor belongs to the linear model
    variances, vectors = np.linalg.eigh(centring @ kernel @ centring)
    modes = (vectors * np.sqrt(abs(variances)))[:, -MODES:].T
    return modes, np.linalg.pinv(modes)


def basis(curves: Curves, channel: int, x: Array, settings: Settings) -> Basis:
    nodes = np.linspace(x.min() - 1e-6, x.max() + 1e-6, NODES)
    slopes = through(curves.nodes[channel], curves.values[channel], (nodes[1:] + nodes[:-1]) / 2)[1]
    modes, inverse = _modes(settings.kernel_width)
    size = settings.curvature * np.sqrt(min(nodes[-1] - nodes[0], 2.0))
    return Basis(nodes, np.log(slopes), size * modes, np.log(slopes) @ inverse / size)


def _integral(nodes: Array, slopes: Array) -> Array:
    values = np.zeros((*slopes.shape[:-1], NODES))
    np.cumsum(slopes * (nodes[1] - nodes[0]), axis=-1, out=values[..., 1:])
    return values


def sensitivities(base: Basis, x: Array) -> tuple[Array, Array]:
    """Each mode's effect on the warped signal, as a running sum, and on the log slope."""
    tables = _integral(base.nodes, base.modes * np.exp(base.log_slopes))
    warped = np.array([through(base.nodes, table, x)[0] for table in tables])
    pieces = ((x - base.nodes[0]) / (base.nodes[1] - base.nodes[0])).astype(int)
    return running_sum(warped), base.modes.take(pieces, axis=1, mode="clip")


def samples(
    equation: Equation,
    data: Data,
    channel: int,
    effects: list[tuple[Array, Array]],
    count: int,
    settings: Settings,
) -> Array:
    """So many samples for the SVM: the modes' effects on an output's residual, and then that."""
    rows = _effects_on_residual(equation, data, channel, effects)
    _project_out(rows[:-1], equation, data, settings)
    return _pooled(rows, count)


def _effects_on_residual(
    equation: Equation, data: Data, channel: int, effects: list[tuple[Array, Array]]
) -> Array:
    """A row for each mode of each curve, and last the residual. Its noise has unit variance."""
    error = residuals(equation, data)
    rows = np.zeros((len(effects) * MODES + 1, len(error)))
    rows[-1] = error
    for c, term in [*enumerate(equation.drivers), (channel, equation.own)]:
        modes = seldom.summed(effects[c][0], data.interval)
        for sums, row in zip(modes, rows[c * MODES :], strict=False):
            add_filtered(row, sums, term.edges, term.coefficients)
            if term is equation.own:
                add_filtered(row, sums, TARGET, np.array([-1.0]))
    rows[channel * MODES : (channel + 1) * MODES] += error * effects[channel][1]
    rows *= np.sqrt(data.weights / equation.variance)
    return rows


def _project_out(rows: Array, equation: Equation, data: Data, settings: Settings) -> None:
    """Take away whatever the linear model could explain as well."""
    terms, firsts = equation.terms, range(0, rows.shape[1], CHUNK)
    scale = np.concatenate([term.scale for term in terms]) / np.sqrt(equation.variance)
    chunks = [regressors([term.edges for term in terms], data, first)[1:] for first in firsts]
    gram, crossed = np.zeros((len(scale),) * 2), np.zeros((len(scale), len(rows)))
    for first, x in zip(firsts, chunks, strict=True):
        gram += x @ x.T
        crossed += x @ rows[:, first : first + CHUNK].T
    gram, start = gram * scale * scale[:, None], 0
    for term, rho in zip(terms, correlations(len(terms), settings), strict=True):
        block = slice(start, start := start + len(term.scale))
        gram[block, block] += chain_precision(len(term.scale), rho)
    shared = np.linalg.solve(gram, crossed * scale[:, None]).T * scale
    for first, x in zip(firsts, chunks, strict=True):
        rows[:, first : first + CHUNK] -= shared @ x


def _pooled(rows: Array, count: int) -> Array:
    """Each sample pools a stretch of the history, with weights that keep its noise's variance.

    The stretches are shortest where the modes' effects are largest. Within one, a step counts by
    how well it matches the step at which they peak.
    """
    effects = rows[:-1]
    size = np.sqrt(np.einsum("kt,kt->t", effects, effects))
    firsts = stretches(size, count)
    lengths = np.diff(firsts, append=len(size))
    peaks = np.flatnonzero(size == np.maximum.reduceat(size, firsts).repeat(lengths))
    peaks = peaks[np.searchsorted(peaks, firsts)].repeat(lengths)
    match = np.einsum("kt,kt->t", effects, effects.take(peaks, axis=1))
    pooled = np.add.reduceat(rows * match, firsts, axis=1)
    return (pooled / np.sqrt(np.add.reduceat(match**2, firsts) + 1e-300)).T


def learn(bases: list[Basis], pooled: Array, tube: Array) -> tuple[Curves, int]:
    """The new curves, and the number of support vectors."""
    present = np.concatenate([each.weights for each in bases])
    features, target = pooled[:, :-1], pooled[:, -1] + pooled[:, :-1] @ present
    sizes = _sizes(features, target)
    features = features * sizes
    theta = dual_solution(features @ features.T, target, tube)
    steps = (sizes * (theta @ features) - present).reshape(len(bases), MODES)
    values = []
    for base, step in zip(bases, steps, strict=True):
        change = step @ base.modes
        logs = base.weights @ base.modes + change.clip(-LONGEST_STEP, LONGEST_STEP)
        values.append(_integral(base.nodes, np.exp(logs.clip(-STEEPEST, STEEPEST))))
    curves = Curves(np.array([each.nodes for each in bases]), np.array(values))
    return curves, int(np.count_nonzero(theta))


def _sizes(features: Array, target: Array) -> Array:
    """How nonlinear each curve is likely to be, by the evidence. One entry for each feature."""
    gram, along = features.T @ features, target @ features
    sizes = np.full(len(gram), np.median(SIZES))
    for first in range(0, len(gram), MODES):
        trials = np.tile(sizes, (len(SIZES), 1))
        trials[:, first : first + MODES] = SIZES[:, None]
        precision = gram * trials[:, None] * trials[..., None] + np.eye(len(gram))
        weights = np.linalg.solve(precision, (trials * along)[..., None])[..., 0]
        left = np.maximum(target @ target - (weights * trials) @ along, 1e-9)
        spread = np.maximum(left / len(target), 1.0)  # what no curve explains is noise too
        misfit = left / spread + len(target) * np.log(spread)
        sizes = trials[np.argmin(misfit + np.linalg.slogdet(precision)[1] + RARITY)]
    return sizes
