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
from ...svm.dual import empty_dual
from ...svm.machine import Machine
from ..model.curves import NODES, Curves, through
from ..model.regressors import add_filtered, running_sum
from ..settings import Settings
from .prior import chain_precision
from .regression import CHUNK, TARGET, Data, Regression, Work, correlations, regressors, residuals

MODES = 7  # of the kernel, which hold nearly all of its variance
SIZES = np.array([0.01, 0.03, 0.1, 0.3, 1.0])  # of a curve's prior, from which the evidence picks
RARITY = 3.0 * np.arange(len(SIZES))  # −2 log of the chance of each, before any data
LONGEST_STEP, STEEPEST = 0.7, 4.0  # of a log slope
PULL = 3.0  # the SVM's C, in deviations of the noise
SLICE = 3e5  # multiply-adds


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


def sensitivities(base: Basis, x: Array) -> Work[tuple[Array, Array]]:
    """Each mode's effect on the bent signal, as a running sum, and on the log slope."""
    tables, bent = _integral(base.nodes, base.modes * np.exp(base.log_slopes)), []
    for table in tables:
        bent.append(running_sum(through(base.nodes, table, x)[0]))
        yield 12 + len(x) / 130
    pieces = ((x - base.nodes[0]) / (base.nodes[1] - base.nodes[0])).astype(int)
    return np.array(bent), base.modes.take(pieces, axis=1, mode="clip")


def samples(
    fit: Regression,
    data: Data,
    channel: int,
    effects: list[tuple[Array, Array]],
    count: int,
    settings: Settings,
) -> Work[Array]:
    """So many samples for the SVM: the modes' effects on one output's residual, then the residual.

    Whatever the linear model could explain as well is projected out. Each sample pools a stretch
    of the tape, with weights that leave its noise at unit variance.
    """
    error, length = residuals(fit.terms, data), len(data.weights)
    rows = np.zeros((len(effects) * MODES + 1, length))
    rows[-1], own = error, fit.terms[0]
    for c, term in [*enumerate(fit.terms[1:-1]), (channel, own)]:
        for sums, row in zip(effects[c][0], rows[c * MODES :], strict=False):
            add_filtered(row, sums, term.edges, term.theta)
            if term is own:
                add_filtered(row, sums, TARGET, np.array([-1.0]))
            yield 4 + length * len(term.edges) / 8e3
    rows[channel * MODES : (channel + 1) * MODES] += error * effects[channel][1]
    rows *= np.sqrt(data.weights / fit.variance)
    yield 20 + rows.size / 1e3
    scale = np.concatenate([term.prior.scale for term in fit.terms]) / np.sqrt(fit.variance)
    gram, crossed, chunks = np.zeros((len(scale),) * 2), np.zeros((len(scale), len(rows) - 1)), []
    for first in range(0, length, CHUNK):
        chunks.append(x := regressors([term.edges for term in fit.terms], data, first)[1:])
        gram += x @ x.T
        crossed += x @ rows[:-1, first : first + CHUNK].T
        yield 20 + x.size * (len(x) + 2 * len(rows) + 20) / 25e3
    gram, first = gram * scale * scale[:, None], 0
    for term, rho in zip(fit.terms, correlations(len(fit.terms), settings), strict=True):
        block = slice(first, first := first + len(term.theta))
        gram[block, block] += chain_precision(len(term.theta), rho)
    shared = np.linalg.solve(gram, crossed * scale[:, None]).T * scale
    yield 80 + len(gram) ** 3 / 4e3
    for first, x in zip(range(0, length, CHUNK), chunks, strict=True):
        rows[:-1, first : first + CHUNK] -= shared @ x
        yield 8 + x.size * len(rows) / 15e3
    size = np.sqrt(np.einsum("kt,kt->t", rows[:-1], rows[:-1]))
    total = np.sqrt(size).cumsum()
    firsts = np.unique(np.searchsorted(total, np.arange(count) * total[-1] / count))
    peaks = np.flatnonzero(
        size == np.maximum.reduceat(size, firsts).repeat(np.diff(firsts, append=length))
    )
    peaks = peaks[np.searchsorted(peaks, firsts)].repeat(np.diff(firsts, append=length))
    yield 110 + rows.size / 1e3
    match = np.einsum("kt,kt->t", rows[:-1], rows[:-1].take(peaks, axis=1))
    pooled = np.add.reduceat(rows * match, firsts, axis=1)
    yield 30 + rows.size / 400
    return (pooled / np.sqrt(np.add.reduceat(match**2, firsts) + 1e-300)).T


def learn(bases: list[Basis], pooled: Array, tube: Array) -> Work[tuple[Curves, int]]:
    """The new curves, and the number of support vectors."""
    present = np.concatenate([each.weights for each in bases])
    features, target = pooled[:, :-1], pooled[:, -1] + pooled[:, :-1] @ present
    sizes = yield from _sizes(features, target)
    features, theta = features * sizes, np.zeros(len(target))
    machine = Machine(empty_dual(features @ features.T, theta))
    yield 90 + len(target) ** 2 / 300
    for slot, value in enumerate(target):
        machine.add(slot, value, -PULL, PULL, tube[slot], 1.0)
    yield len(target)
    while machine.settle(SLICE) < 0:
        yield 65
    steps = (sizes * (theta @ features) - present).reshape(len(bases), MODES)
    values = []
    for base, step in zip(bases, steps, strict=True):
        change = step @ base.modes
        logs = base.weights @ base.modes + change.clip(-LONGEST_STEP, LONGEST_STEP)
        values.append(_integral(base.nodes, np.exp(logs.clip(-STEEPEST, STEEPEST))))
    yield 80 + 20 * len(bases)
    curves = Curves(np.array([each.nodes for each in bases]), np.array(values))
    return curves, int(np.count_nonzero(theta))


def _sizes(features: Array, target: Array) -> Work[Array]:
    """How bent each curve is likely to be, by the evidence. One entry for each feature."""
    gram, along = features.T @ features, target @ features
    sizes = np.full(len(gram), SIZES[2])
    for first in range(0, len(gram), MODES):
        trials = np.tile(sizes, (len(SIZES), 1))
        trials[:, first : first + MODES] = SIZES[:, None]
        precision = gram * trials[:, None] * trials[..., None] + np.eye(len(gram))
        weights = np.linalg.solve(precision, (trials * along)[..., None])[..., 0]
        left = np.maximum(target @ target - (weights * trials) @ along, 1e-9)
        spread = np.maximum(left / len(target), 1.0)  # what no curve explains is noise too
        misfit = left / spread + len(target) * np.log(spread)
        sizes = trials[np.argmin(misfit + np.linalg.slogdet(precision)[1] + RARITY)]
        yield 100 + len(gram) ** 3 / 300
    return sizes
