"""A fitted model. Between a monotone curve on each signal, each output has an equation:

    Δwₜ = a · (Δwₜ₋₁, …) + Σᵢ bᵢ · (Δvᵢ,ₜ₋₁, …) + Σⱼ cⱼ · (Δφⱼ,ₜ₋₁, …) + eₜ

v are the inputs and disturbances and w is the output, each through its curve. φ are products of
those (see `features.py`), of which a linear plant has none. Nothing ever changes a model: a new fit
makes a new one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._native.jit import Array
from ..settings import NEGLIGIBLE
from .curves import Curves
from .features import Feature, Region, region_of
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
    varying: tuple[tuple[Feature, Term], ...] = ()  # c
    support: int = 0  # vectors, that gave those

    @property
    def interval(self) -> int:
        """The steps between the output's results: its own past is known only from so far back."""
        return self.own.delay + 1

    @property
    def terms(self) -> list[Term]:
        return [self.own, *self.drivers, *(term for _, term in self.varying), self.start]

    @property
    def features(self) -> list[Feature]:
        return [feature for feature, _ in self.varying]

    @property
    def coefficients(self) -> Array:
        """Those of all its terms, one after another."""
        return np.concatenate([term.coefficients for term in self.terms])

    def with_coefficients(self, coefficients: Array) -> Equation:
        ends = np.cumsum([len(term.scale) for term in self.terms[:-1]])
        terms = [
            term._replace(coefficients=x, taps=taps_that_matter(term.edges, x, term.scale))
            for term, x in zip(self.terms, np.split(coefficients, ends), strict=True)
        ]
        return equation_of(terms, self.features, self.variance, self.support)


def equation_of(
    terms: Sequence[Term], features: Sequence[Feature], variance: float, support: int = 0
) -> Equation:
    """From its `terms`."""
    own, *others, start = terms
    drivers = len(others) - len(features)
    varying = tuple(zip(features, others[drivers:], strict=True))
    return Equation(own, tuple(others[:drivers]), start, variance, varying, support)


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
    ends: Array  # (2, channels) the least and the most of each signal that it was fitted to

    @property
    def varies(self) -> bool:
        return any(each.varying for each in self.equations)

    @property
    def size(self) -> int:
        """All its support vectors."""
        return self.support + sum(each.support for each in self.equations)

    @property
    def region(self) -> Region:
        return region_of(self.curves, self.ends)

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
            varying = tuple((feature, term.times(factor)) for feature, term in equation.varying)
            equations.append(
                Equation(equation.own, drivers, start, variance, varying, equation.support)
            )
        curves, noise = Curves(nodes, values), self.noise * of_outputs
        strokes = self.strokes / of_drivers[: self.inputs]
        ends = self.ends * factors + offsets
        return self._replace(
            curves=curves, equations=tuple(equations), noise=noise, strokes=strokes, ends=ends
        )
