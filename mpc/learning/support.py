"""The support vector machine learns how the dynamics vary. The regression only gives its kernel.

The history is cut into stretches. The features' effect in each has a shape, and the part of the
rows that has that shape is one sample (z, y) of the machine. It minimises

    ½ ‖θ‖² + Σ loss(y − z · θ) + ½ ‖what is left of the residuals‖²

where ‖θ‖ is the prior's norm. The loss is nothing within the tube ε, and has a slope of C at most.
So noise makes no variation, and nor does the odd load that comes just as the plant moves.

What is left says next to nothing of the features' size. With the prior, it makes a Gaussian. Its
covariance Σ follows from the regression's, by taking the samples out again. The kernel is z Σ zᵀ.
"""

import numpy as np

from ..._native.jit import Array
from ...svm.dual import empty_dual
from ...svm.machine import Machine
from ..model.fitted import Equation
from ..model.regressors import Lags, add_filtered
from ..settings import PULL
from .prior import back_substitute
from .regression import CHUNK, Data, Regression, regressors


def dual_solution(kernel: Array, targets: Array, tubes: Array) -> Array:
    """Of samples whose noise has unit variance. It is 0 except at the support vectors."""
    theta = np.zeros(len(targets))
    machine = Machine(empty_dual(kernel, theta))
    for slot, target in enumerate(targets):
        machine.add(slot, target, -PULL, PULL, tubes[slot], 1.0)
        machine.settle()
    return theta


def stretches(sizes: Array, count: int) -> Lags:
    """The first rows of so many at most. They are shortest where the sizes are largest."""
    total = np.sqrt(sizes).cumsum()
    return np.unique(np.searchsorted(total, np.arange(count) * total[-1] / count))


def learn_variation(regression: Regression, data: Data, count: int, tube: float) -> Equation:
    """From so many samples. tube: ε, in deviations of the noise."""
    equation, factor, scale, deviation = regression
    root = np.eye(len(scale))
    back_substitute(factor, root)
    root = (root * scale).T  # times its transpose, the regression's covariance
    samples = _samples(equation, data, count) / deviation
    mean = equation.coefficients
    errors, spread = samples[0] - mean @ samples[1:], root.T @ samples[1:]
    leverages, directions = np.linalg.eigh(spread.T @ spread)
    widening = 1 / (1 - leverages.clip(0, 1 - 1e-9))
    kernel = (directions * (widening - 1)) @ directions.T
    theta = dual_solution(kernel, errors + kernel @ errors, np.full(len(errors), tube))
    step = root @ (spread @ (directions @ (widening * ((theta - errors) @ directions))))
    return equation.with_coefficients(mean + step)._replace(support=int(np.count_nonzero(theta)))


def _samples(equation: Equation, data: Data, count: int) -> Array:
    """A column for each: its target, and then its regressors."""
    effect, first = np.zeros(len(data.weights)), 1 + len(equation.drivers)
    for (_, term), sums in zip(equation.varying, data.sums[first:], strict=False):
        add_filtered(effect, sums, term.edges, term.coefficients)
    effect *= np.sqrt(data.weights)
    firsts, edges = stretches(abs(effect), count), [term.edges for term in equation.terms]
    rows = np.hstack([regressors(edges, data, k) for k in range(0, len(effect), CHUNK)])
    sizes = np.sqrt(np.add.reduceat(effect**2, firsts) + 1e-300)
    return np.add.reduceat(rows * effect, firsts, axis=1) / sizes
