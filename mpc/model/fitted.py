"""A fitted model. Between a monotone curve on each signal, each output has a linear equation:

    Δwₜ = a · (Δwₜ₋₁, …) + Σᵢ bᵢ · (Δvᵢ,ₜ₋₁, …) + eₜ

v are the inputs and disturbances and w is the output, each through its curve. Nothing ever changes
a model: a new fit makes a new one.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._native.jit import Array
from ..settings import NEGLIGIBLE
from .curves import Curves
from .regressors import Lags, taps

Flags = NDArray[np.bool_]


class Term(NamedTuple):
    """What one signal's past increments add to an output's next increment.

    Attributes:
        edges: Of the bins in which the lags are pooled. A coefficient weighs the lag of each inner
            edge, and the weights between those are interpolated.
        coefficients: The posterior mean.
        errors: Draws from the posterior, less that mean. Row k of all the terms of an output is
            one joint draw.
        scale: The prior's deviation of each coefficient.
        delay: The dead time, in steps of the model.
        evidence: The log Bayes factor against no effect at all.
        seen: Whether that is enough to count as an effect.
        taps: The weight of each lag, as far as they matter.
    """

    edges: Lags
    coefficients: Array
    errors: Array
    scale: Array
    delay: int
    evidence: float
    seen: bool
    taps: Array

    def times(self, factor: float) -> Term:
        names = "coefficients", "errors", "scale", "taps"
        term = self._replace(**{name: factor * getattr(self, name) for name in names})
        return term._replace(scale=abs(term.scale))


def taps_that_matter(edges: Lags, coefficients: Array, scale: Array) -> Array:
    last = np.flatnonzero(scale >= NEGLIGIBLE * scale.max())[-1]
    return taps(edges, coefficients)[: edges[last + 2]]


class Equation(NamedTuple):
    own: Term  # a
    drivers: tuple[Term, ...]  # b, of each input and then each disturbance
    start: Term  # answers a step at the first row, and so stands for what the plant was doing then
    variance: float  # of e

    @property
    def interval(self) -> int:
        """The steps between the output's results: its own past is known only from so far back."""
        return self.own.delay + 1

    @property
    def terms(self) -> list[Term]:
        return [self.own, *self.drivers, self.start]


class FittedModel(NamedTuple):
    """Signals are scaled, and time is in steps."""

    curves: Curves
    equations: tuple[Equation, ...]  # of each output
    noise: Array  # the deviation of each output's readings
    inputs: int  # how many of the drivers are inputs
    rows: int  # that it was fitted to
    span: int  # for which its responses are worth following
    support: int  # vectors, that gave the curves
    strokes: Array  # of the actuators: see `strokes.py`

    @property
    def seen(self) -> Flags:
        """(outputs, inputs)"""
        return np.array([[term.seen for term in terms] for terms in self._input_terms])

    @property
    def delays(self) -> Lags:
        """(outputs, inputs)"""
        return np.array([[term.delay for term in terms] for terms in self._input_terms])

    @property
    def _input_terms(self) -> list[tuple[Term, ...]]:
        return [each.drivers[: self.inputs] for each in self.equations]

    def dead_times(self) -> list[int]:
        """The shortest of each input and disturbance; 0 if it has shown no effect."""
        columns = zip(*(each.drivers for each in self.equations), strict=True)
        return [min((term.delay for term in terms if term.seen), default=0) for terms in columns]

    def rescaled(self, factors: Array, offsets: Array) -> FittedModel:
        """The same model, of signals that are each multiplied by a factor and then offset."""
        of_drivers, of_outputs = np.split(factors, [-len(self.equations)])
        nodes = self.curves.nodes * factors[:, None] + offsets[:, None]
        values = self.curves.values * factors[:, None]
        equations = []
        for factor, equation in zip(of_outputs.tolist(), self.equations, strict=True):
            drivers = tuple(map(Term.times, equation.drivers, factor / of_drivers, strict=True))
            start, variance = equation.start.times(factor), equation.variance * factor * factor
            equations.append(Equation(equation.own, drivers, start, variance))
        curves, noise = Curves(nodes, values), self.noise * of_outputs
        strokes = self.strokes / of_drivers[: self.inputs]
        return self._replace(
            curves=curves, equations=tuple(equations), noise=noise, strokes=strokes
        )
