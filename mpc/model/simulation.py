"""A fitted model as a plant: A w = Σ B v + c between the curves, in scaled signals and model steps."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter, oaconvolve

from ..._native.jit import Array
from .curves import Curves, bent, straightened
from .learning import Fit

FARTHEST = 10.0  # where a simulation that diverges is held


class Simulator(NamedTuple):
    curves: Curves
    a: list[Array]  # of each output: 1, then the weight of each lag
    b: list[list[Array]]  # of each output and driver, from lag 0
    c: Array  # (outputs,)

    def steady(self, drivers: Array) -> Array:
        """The outputs at which each row of inputs and disturbances would settle."""
        gains = np.array([[taps.sum() for taps in row] for row in self.b])
        w = (bent(self.curves, drivers) @ gains.T + self.c) / [a.sum() for a in self.a]
        return self._outputs(w)

    def run(self, drivers: Array, y: Array) -> Array:
        """The outputs for each row of drivers, from rest at the first row and at the outputs `y`."""
        v, start = bent(self.curves, drivers), bent(self.curves, y[None], -len(y))[0]
        w = np.empty((len(v), len(y)))
        for o, (a, b) in enumerate(zip(self.a, self.b, strict=True)):
            w[:, o] = start[o] + lfilter([1.0], a, _drive(b, v) + self.c[o] - a.sum() * start[o])
        return self._outputs(w)

    def misfit(self, rows: Array) -> Array:
        """A w − Σ B v − c in each row: the sum of the innovations so far."""
        signals, outputs = bent(self.curves, rows), len(self.a)
        parts = zip(self.a, self.b, signals.T[-outputs:], strict=True)
        return np.column_stack([_filtered(a, w) - _drive(b, signals) for a, b, w in parts]) - self.c

    def predict(self, rows: Array) -> Array:
        """Each row's outputs, from the rows before it."""
        misfit = self.misfit(rows)
        w = bent(self.curves, rows)[:, -len(self.a) :]
        return self._outputs(w - np.diff(misfit, axis=0, prepend=misfit[:1]))

    def _outputs(self, w: Array) -> Array:
        w = np.nan_to_num(w).clip(-1e6, 1e6)
        return straightened(self.curves, w, -len(self.a)).clip(-FARTHEST, FARTHEST)


def simulator(fit: Fit, rows: Array) -> Simulator:
    """c is that of the tape on average, so a load that came and went is left out."""
    a = [np.append(1.0, -each.terms[0].taps) for each in fit.outputs]
    b = [[np.append(0.0, term.taps) for term in each.terms[1:-1]] for each in fit.outputs]
    misfit = Simulator(fit.curves, a, b, np.zeros(len(a))).misfit(rows)
    weights = np.column_stack([data.weights for data in fit.data]) + 1e-12
    for o, each in enumerate(fit.outputs):
        start = np.append([0.0, 0.0], each.terms[-1].taps)[: len(rows)].cumsum()
        misfit[: len(start), o] -= start - start[-1]
    return Simulator(fit.curves, a, b, np.average(misfit, axis=0, weights=weights))


def _filtered(taps: Array, x: Array) -> Array:
    return oaconvolve(x - x[0], taps)[: len(x)] + taps.sum() * x[0]


def _drive(b: list[Array], v: Array) -> Array:
    return np.sum([_filtered(taps, x) for taps, x in zip(b, v.T, strict=False)], axis=0)
