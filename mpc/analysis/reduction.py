"""Finds the simplest process model whose step response stays within a given one's band.

The numerator is linear, so only the delay and the poles are searched (variable projection).
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..._native.jit import Array
from .path import INTEGRATOR, Complex, Path, held, powers

POINTS = 80  # of the response, closest together where it begins
CLOSE = 0.6  # deviations, within which a model must stay in the mean
PLAUSIBLE = 2.5  # and a ramp, to be preferred where no settling has been seen
BETTER = 0.7  # failing that, the share of its misfit that a more complex one must leave
FLOOR = 2e-3  # of the response so far and of its first rise: no band is taken to be narrower
DAMPINGS = 0.1, 0.3, 1.05, 2.0, 5.0  # that a search starts from
RISING = 1.25  # a response that grows by this in the later half of its known part may be a ramp


class Shape(NamedTuple):
    """Its parameters are the delay and the logarithms of each section's rate and damping."""

    lags: int  # stable poles
    zeros: int = 0
    integrates: bool = False
    unstable: bool = False

    def poles(self, theta: Array) -> Complex:
        values = np.exp(theta[1:].clip(-14, 4)).tolist()
        poles: list[complex] = [INTEGRATOR] if self.integrates else []
        if self.unstable:
            poles.append(values.pop(0))
        lags = values
        for k, (rate, damping) in enumerate(zip(lags[::2], lags[1::2], strict=False)):
            root = damping + (complex(damping**2 - 1) ** 0.5 or 1e-5)
            rate *= 1 + 1e-5 * (k + 1)  # no two poles may coincide
            poles += -rate * root, -rate / root
        return np.array([*poles, -lags[-1]] if len(lags) % 2 else poles, complex)

    @property
    def size(self) -> int:
        return self.lags + self.zeros + (1 if self.unstable else 0)


class Structured(NamedTuple):
    path: Path
    shape: Shape
    theta: Array


STABLE = [Shape(*each) for each in ((1, 0), (2, 0), (2, 1), (3, 0), (3, 1), (4, 1), (4, 3))]
HEADED = (0, 0), (1, 0), (1, 1), (2, 0), (2, 1)  # the lags and zeros beside a pole that is no lag


def least_squares(errors: Callable[[Array], Array], theta: Array, rounds: int) -> Array:
    from scipy.optimize import leastsq

    # MINPACK's differences are relative to each parameter, so none may be near zero.
    options = {"ftol": 1e-4, "epsfcn": 1e-13, "maxfev": rounds * (len(theta) + 1), "factor": 0.1}
    found: Any = leastsq(lambda x: errors(x - 20), theta + 20, full_output=True, **options)
    return found[0] - 20


def reduced(step: Array, band: Array, onset: int, unstable: bool) -> Structured:
    """step, band: entry k is k + 1 samples after the step. onset: about when it starts to move."""
    vague = band > 0.25 * np.maximum.accumulate(abs(step))
    known = int(np.flatnonzero(~vague)[-1]) + 1 if not vague.all() else len(step)
    onset = min(onset, known - 1)
    after = np.geomspace(1, len(step) - onset, POINTS).round()
    times = np.unique(np.r_[onset + after, onset - after[::4] + 1].clip(1)).astype(int)
    sizes = np.maximum.accumulate(abs(step))
    rise = sizes[min(3 * onset + 20, known) - 1]
    weights = 1 / (band + FLOOR * (sizes + rise) + 1e-12)[times - 1]
    wanted = step[times - 1] * weights

    def solve(shape: Shape, theta: Array) -> tuple[Path, Array]:
        poles, delay = shape.poles(theta), abs(theta[0])
        basis = powers(poles, shape.zeros + 1)
        x = (held(poles, np.maximum(times - delay, 0)[:, None]) @ basis).real * weights[:, None]
        numerator = projection(x, wanted)
        return Path(poles, basis @ numerator, float(delay)), x @ numerator - wanted

    def simplest(options: list[Shape]) -> tuple[Structured, float]:
        best, least = None, math.inf
        for shape, theta, errors in fits(lambda *x: solve(*x)[1], options, onset, known):
            path, error = solve(shape, theta)[0], math.sqrt(np.mean(errors**2))
            unproved = path.integrates and (-known * path.poles.real[1:] < 1).any()
            if not best or (error < max(BETTER * least, CLOSE) and not unproved):
                best, least = Structured(path, shape, theta), error
            if least < CLOSE:
                break
        assert best
        return best, least

    if unstable or abs(step[known - 1]) > RISING * abs(step[(known + onset) // 2 - 1]):
        found, error = simplest([Shape(*each, not unstable, unstable) for each in HEADED])
        if unstable or error < PLAUSIBLE:
            return found
    return simplest(STABLE)[0]


def fits(
    errors: Callable[[Shape, Array], Array], options: list[Shape], onset: float, longest: int
) -> Iterator[tuple[Shape, Array, Array]]:
    """Each shape, its best parameters and their errors. Its search starts from those before."""
    found: dict[Shape, Array] = {}
    for shape in options:
        own = partial(errors, shape)
        start = min(_starts(shape, found, onset, longest), key=lambda x: np.sum(own(x) ** 2))
        found[shape] = theta = least_squares(own, start, 25)
        yield shape, theta, own(theta)


def projection(x: Array, y: Array) -> Array:
    """Least squares, whatever the columns' scales."""
    gram = x.T @ x
    return np.linalg.solve(gram + np.diag(1e-12 * gram.diagonal() + 1e-200), y @ x).astype(float)


def _starts(shape: Shape, found: dict[Shape, Array], onset: float, longest: int) -> Iterator[Array]:
    """Simpler models that have been found, with the poles that they lack on a grid."""
    rates = np.log(np.geomspace(2, 1 / longest, 10))
    singles, pairs = rates[:, None], [*product(rates, np.log(DAMPINGS))]
    kin = {each.lags: theta for each, theta in found.items() if each[2:] == shape[2:]}
    delays = [[onset + 0.3], [0.6 * onset + 0.1]]
    bare = [np.r_[*each] for each in product(delays, singles)] if shape.unstable else delays
    if shape.lags in kin:
        yield kin[shape.lags]
    if shape.lags < 2:
        yield from (np.r_[*each] for each in product(bare, *[singles] * shape.lags))
        return
    stem = kin.get(shape.lags - 2 + shape.lags % 2, np.array(delays[0]))
    yield from (np.r_[stem, each] for each in (singles if shape.lags % 2 else pairs))
    if shape.lags == 2:  # the one lag that was found, and a shorter one in place of some delay
        delay, *head, rate = kin[1]
        for share in (0.03, 0.1, 0.3, 0.8):
            sooner = max(abs(delay) - share * math.exp(-rate), 0.1)
            damping = (1 + share) / 2 / math.sqrt(share)
            yield np.r_[sooner, head, rate - math.log(share) / 2, math.log(damping)]
