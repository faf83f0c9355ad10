"""Is there a w within bounds with Gw ≥ h? Box minimises f(w) = ‖(h − Gw)₊‖², and a proof decides.

Yes is proved by w itself. No is proved by Farkas's lemma: multipliers y ≥ 0 for which no w within
the bounds has yᵀGw ≥ yᵀh. At the minimum of f, the shortfalls (h − Gw)₊ are such multipliers.
Both proofs allow for rounding only, and the solver's own status counts for nothing.
"""

from typing import NamedTuple

import numpy as np

from .._native.jit import Array
from ..optim import BoxSettings, GoldenSection, Optimiser, box_solver
from ..optim.descent import Descent, DescentSettings
from ..optim.ray import Ray, empty_trail

ROUNDING = 1e-12  # of the magnitudes in a sum
ROUNDS, REFINEMENTS, PROJECTIONS = 30, 4, 5
TALL, BATCH = 10_000, 40  # rows; and rows for each weight, that join the sample at a time
_BOX = BoxSettings(
    max_iterations=100, gradient_tolerance=0.0, target=ROUNDING**2 / 100, inner_accuracy=1e-2
)


class UndecidedError(RuntimeError):
    """The solver proved neither answer."""


class System(NamedTuple):
    g: Array
    h: Array
    low: Array
    high: Array
    data: int  # the leading rows, which share a unit; each later row may have its own


class Shortfall:
    """f, as an objective."""

    def __init__(self, g: Array, h: Array) -> None:
        self.g, self.h = g, h

    def value(self, x: Array) -> float:
        gaps = self.h - self.g @ x
        self.rows = np.flatnonzero(gaps > 0)
        self.gaps = gaps[self.rows]
        return float(self.gaps @ self.gaps)

    def expand(self, x: Array, gradient: Array) -> None:
        active = self.g[self.rows]
        gradient[:], self.hessian = -2 * (self.gaps @ active), 2 * (active.T @ active)

    def curve(self, v: Array, out: Array) -> None:
        np.dot(self.hessian, v, out=out)

    def direct(self, ray: Ray) -> None:
        """Newton's direction by least squares, which does not square the condition number."""
        ray.trail.p[:] = np.linalg.lstsq(self.g[self.rows] * ray.trail.free, self.gaps)[0]


def solve(system: System, level_rows: bool = True) -> tuple[bool, Array]:
    """The proved verdict, and the w that is nearest to feasible."""
    (g, h, low, high, _), units = _scaled(system, level_rows)
    f, w = Shortfall(g, h), np.zeros(len(low))
    box = box_solver(len(w), _BOX._replace(max_inner_iterations=20 + 4 * len(w)))
    refiner = Descent(DescentSettings(1, 0.0), f, GoldenSection(1e-2), empty_trail(len(w)))
    _start_from_few_rows(box, g, h, w, low, high)
    for optimiser in ROUNDS * [box, *[refiner] * REFINEMENTS]:
        optimiser.minimise(f, w, low, high)
        holds = not len(broken(g, h, w, floor=0.1))
        if holds or _refuted(f, w, low, high):
            return holds, (w * units).clip(system.low, system.high)
    raise UndecidedError(
        "no verdict: rounding hides the answer. Subtract any large offset from the columns, and"
        " drop columns that nearly repeat others"
    )


def broken(g: Array, h: Array, w: Array, floor: float = 0.0) -> np.ndarray:
    """The rows that fall short by more than rounding."""
    gaps = h - g @ w
    rows = np.flatnonzero(~(gaps <= 0))
    return rows[~(gaps[rows] <= ROUNDING * (abs(g[rows]) @ abs(w) + abs(h[rows]) + floor))]


def _start_from_few_rows(
    box: Optimiser, g: Array, h: Array, w: Array, low: Array, high: Array
) -> None:
    """Few rows of a tall system bind. Satisfy a sample, add the nearest rows, and repeat."""
    batch = BATCH * len(w)
    if len(h) < max(TALL, 10 * batch):
        return
    rows = np.arange(0, len(h), len(h) // batch)
    for _ in range(ROUNDS):
        if box.minimise(Shortfall(g[rows], h[rows]), w, low, high).value > ROUNDING:
            return
        gaps = h - g @ w
        if np.isin(gaps.argmax(), rows) or gaps.max() <= 0:
            return
        rows = np.union1d(rows, np.argpartition(gaps, -batch)[-batch:])


def _refuted(f: Shortfall, w: Array, low: Array, high: Array) -> bool:
    f.value(w)
    g, gaps = f.g[f.rows], f.gaps
    y, pull = gaps, gaps @ g
    free = ((w > low) | (pull > 0)) & ((w < high) | (pull < 0))
    for _ in range(PROJECTIONS):
        pull = y @ g
        pull[abs(pull) <= ROUNDING * np.linalg.norm(y) * np.sqrt(np.einsum("ij,ij->j", g, g))] = 0
        gain = pull[pull > 0] @ (high - w)[pull > 0] + pull[pull < 0] @ (low - w)[pull < 0]
        rounding = ROUNDING / 100 * (y @ abs(g) @ abs(w) + y @ abs(f.h[f.rows]))
        if y @ gaps > gain + rounding:
            return True
        # An inexact minimum leaves some pull on the free weights: project it out of y.
        kept, y = y > 0, y.copy()
        part = g[np.ix_(kept, free)]
        y[kept] = np.maximum(y[kept] - part @ np.linalg.lstsq(part, y[kept])[0], 0.0)
    return False


def _scaled(system: System, level_rows: bool) -> tuple[System, Array]:
    """The same system free of units, and the unit of each weight. Powers of two scale exactly."""
    g, h, low, high, data = system
    columns = _largest(g[:data], 0)
    known = columns > 0
    columns[known] = _power_of_two(columns[known])
    rows = np.ones(len(h))
    if level_rows:
        rows[data:] = _power_of_two(_largest(g[data:, known] / columns[known], 1))
    rest = abs(g[data:, ~known]) / rows[data:, None]
    columns[~known] = _power_of_two(rest.min(axis=0, where=rest > 0, initial=np.inf))
    if level_rows:
        rows[data:] = _power_of_two(_largest(g[data:] / columns, 1))
    g, h = g / columns, h / rows
    g[data:] /= rows[data:, None]
    forced = np.zeros(len(low)).clip(low, high) * columns
    level = _power_of_two(_largest(h[:data], 0) or max(h.max(), _largest(forced, 0)))
    units = level / columns
    return System(g, h / level, low / units, high / units, data), units


def _largest(array: Array, axis: int) -> Array:
    return np.maximum(array.max(axis, initial=0.0), -array.min(axis, initial=0.0))


def _power_of_two(size: Array | float) -> Array:
    """The next one up; 1 for zero and infinity."""
    return np.ldexp(1.0, np.frexp(np.where(np.isfinite(size), size, 0.0))[1])
