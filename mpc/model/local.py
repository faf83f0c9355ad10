"""The linear model that holds for small moves about one operating point."""

import numpy as np

from ..._native.jit import Array
from .curves import warped
from .features import Region, slope_at
from .fitted import Equation, FittedModel, Term
from .regressors import taps


def linearised(model: FittedModel, points: Array) -> list[FittedModel]:
    """At each row, which has a value of every signal. They keep the curves."""
    if not model.varies:
        return [model] * len(points)
    region, signals = model.region, warped(model.curves, points)
    local = [_linearised(each, o, region, signals) for o, each in enumerate(model.equations)]
    return [model._replace(equations=each) for each in zip(*local, strict=True)]


def _linearised(equation: Equation, o: int, region: Region, signals: Array) -> list[Equation]:
    drivers, once = len(equation.drivers), np.ones(len(signals))
    sums = {j: [(once, term)] for j, term in enumerate(equation.drivers)}
    sums[drivers + o] = [(once, equation.own)]
    for feature, term in equation.varying:
        for slope in feature.slopes(drivers, drivers + o):
            sums[slope.first].append((slope_at(slope, region, signals), term))
    return [
        Equation(own, tuple(driven), equation.start, equation.variance)
        for *driven, own in zip(*map(_summed, sums.values()), strict=True)
    ]


def _summed(parts: list[tuple[Array, Term]]) -> list[Term]:
    """At each point, so many times each term, with a bin for each lag.

    The findings are the first term's.
    """
    (once, first), length = parts[0], max(len(term.taps) for _, term in parts)
    if len(parts) == 1:
        return [first] * len(once)
    weights = np.zeros((len(parts), 1 + len(first.errors), length))
    for rows, (_, term) in zip(weights, parts, strict=True):
        whole = taps(term.edges, np.vstack([term.coefficients, term.errors]))
        rows[:, : len(term.taps)] = whole[:, : len(term.taps)]
    sums, edges = np.tensordot([each for each, _ in parts], weights, (0, 0)), np.arange(length + 2)
    return [
        first._replace(edges=edges, coefficients=x[0], errors=x[1:], scale=abs(x[0]), taps=x[0])
        for x in sums
    ]
