"""A first-order lag, such as a sensor has that no longer sits tight. Its `time` is in steps."""

import numpy as np

from ..._native.jit import Array, compiled
from ..settings import LONGEST
from .fitted import Term, taps_that_matter
from .regressors import edges_around, taps

DIED_AWAY = 7  # time constants, after which a thousandth is left


@compiled
def _lag(signal: Array, time: float) -> None:
    last = 0.0
    for t in range(len(signal)):
        signal[t] = last = last + (signal[t] - last) / (1 + time)


def lagged(signal: Array, time: float) -> Array:
    """From rest at 0."""
    signal = signal.copy()
    _lag(signal, time)
    return signal


def behind_a_lag(term: Term, time: float, spacing: float) -> Term:
    """The term whose effect is this one's, lagged. spacing: of its edges.

    Step responses are matched, and not taps, so that the gain stays as it is.
    """
    edges = edges_around(term.delay, term.edges[-1] + int(DIED_AWAY * time), spacing)
    old = taps(term.edges, np.vstack([term.scale, term.coefficients, term.errors]))
    old = np.pad(old, ((0, 0), (0, LONGEST)))[:, : edges[-1]]
    scale, *wanted = (lagged(each, time) for each in old)
    steps = taps(edges, np.eye(len(edges) - 2)).cumsum(axis=1)
    solved = np.linalg.lstsq(steps.T, np.cumsum(wanted, axis=1).T)[0].T
    mean, errors, scale = solved[0].copy(), solved[1:].copy(), abs(scale[edges[1:-1] - 1])
    new = taps_that_matter(edges, mean, scale)
    return term._replace(edges=edges, coefficients=mean, errors=errors, scale=scale, taps=new)
