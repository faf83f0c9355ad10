"""The dual of `svm.dual` for many samples at once, without their whole kernel matrix.

Each round moves pairs among the samples that are furthest from optimal (T. Joachims, 1999), and
then brings every h up to date. So only a sample whose θ moves needs its row of the matrix. Newton's
step over the margin set follows whenever the pairs have done as much work as it would take: then
neither can waste much more time than the other needs. For a large margin set, conjugate gradients
stand in for it as long as they do well.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf  # pyright: ignore[reportAttributeAccessIssue]

from .._native.jit import Array
from .conjugate import move_conjugately
from .descents import Samples, move_margin, move_pairs, set_limits
from .kernels import Kernel
from .path import ROUNDING
from .rows import Indices, Rows

EXACT = 1e-9  # of the targets' scale: the error in h that may remain
SUM_ERROR = 1e-16  # of the sum of magnitudes, likewise
CHOSEN = 256  # samples in a round
PAIRS = 512  # at most, in a round
REDUCTION = 0.1  # of the worst error in h, at which a round ends
WHOLE, WHOLE_REDUCTION = 450, 1e-3  # so few samples are all in each round, which goes further
MAX_ROUNDS = 5000  # more are taken for a cycle
SWEEP = 64  # margin samples for each round that must pass between conjugate gradients
PRODUCTS = 40  # at most, in one run of them
PAIR_COST = 8  # multiply-adds that a pair is worth, for each sample of its round
FACTOR_COST = 0.02  # likewise for the factor, times the cube of its size


class Problem(NamedTuple):
    slots: Indices  # of the samples
    target: Array
    lower: Array
    upper: Array
    epsilon: float


class Batch:
    """`solve` improves `theta` and `bias`, which start from zero."""

    def __init__(
        self, problem: Problem, kernel: Kernel, xs: Array, diagonal: float, ridge: float
    ) -> None:
        self._table = np.zeros((len(Samples._fields), len(xs)))
        self._all = Samples(*self._table)
        self._all.h[:], self._all.lower[:] = -problem.target, problem.lower
        self._all.upper[:], self._epsilon = problem.upper, problem.epsilon
        self._rows, self._diagonal, self._ridge = Rows(kernel, xs), diagonal or 1.0, ridge
        self._scale = abs(problem.target).max() + problem.epsilon
        self._previous = np.zeros(0, np.int64)
        self._room = np.empty((len(xs) + 1) * len(xs))  # for a matrix; memory only as it is used
        self._credit = 0.0  # multiply-adds that factors may take
        self.theta, self.bias = self._all.theta, 0.0
        set_limits(self._all, self._epsilon)

    def solve(self) -> bool:
        """Return whether the optimum was reached."""
        theta, h, _, _, floor, ceiling = self._all
        rounds = 0  # since the margin set last moved
        for _ in range(min(len(h) + CHOSEN, MAX_ROUNDS)):
            below, above = floor - h, h - ceiling
            error = below.max() + above.max()
            enough = EXACT * self._scale + SUM_ERROR * abs(theta).sum() * self._diagonal
            if error <= enough:
                self._centre_bias()
                return True
            if len(h) <= WHOLE:
                self._move_pairs(np.arange(len(h)), WHOLE_REDUCTION * error)
            else:
                self._move_pairs(self._choose(below, above), REDUCTION * error)
            margin, rounds = np.flatnonzero(floor == ceiling), rounds + 1
            size = len(margin)
            if size > 1 and self._credit >= self._factor_cost(size):
                self._move_margin(margin)
                rounds = 0
            elif CHOSEN < size <= rounds * SWEEP:
                self._move_conjugately(margin, enough / 4)
                rounds = 0
        return False

    def _choose(self, below: Array, above: Array) -> Indices:
        """The worst of each side, and those that moved last: without them the rounds zigzag."""
        count = (CHOSEN - len(self._previous)) // 2
        worst = [side.argpartition(-count)[-count:] for side in (below, above)]
        return np.unique(np.concatenate([self._previous, *worst]))

    def _move_pairs(self, chosen: Indices, close: float) -> None:
        part, size = Samples(*self._table.take(chosen, axis=1)), len(chosen)
        matrix, work = self._matrix(chosen)[:size], np.empty((2, size))
        pairs = move_pairs(part, matrix, self._epsilon, close, PAIRS, work)
        moved = self._accept(chosen, part.theta)
        free = moved[self._all.floor[moved] == self._all.ceiling[moved]]
        if len(free) > CHOSEN // 2:  # take turns
            free = np.setdiff1d(free, self._previous, assume_unique=True)[: CHOSEN // 2]
        self._previous = free
        self._credit += (PAIR_COST * pairs + size) * size + len(moved) * len(self.theta)

    def _move_margin(self, margin: Indices) -> None:
        part, size = Samples(*self._table.take(margin, axis=1)), len(margin)
        factor = self._matrix(margin)
        factor[:size] += self._diagonal  # the shift of `svm.dual`
        self._credit -= self._factor_cost(size)
        if dpotrf(factor[:size].T, lower=True, clean=False, overwrite_a=True)[1]:
            return  # rounding outweighs the ridge: leave it to the pairs
        steps = move_margin(part, factor, np.empty_like(margin), size, np.empty((3, size)))
        self._accept(margin, part.theta.clip(part.lower, part.upper))
        self._credit -= steps * size**2

    def _factor_cost(self, size: int) -> float:
        return size * (FACTOR_COST * size**2 + len(self.theta))

    def _move_conjugately(self, margin: Indices, enough: float) -> None:
        part, size = Samples(*self._table.take(margin, axis=1)), len(margin)
        products = move_conjugately(part, self._matrix(margin, upper=True)[:size], enough, PRODUCTS)
        self._accept(margin, part.theta.clip(part.lower, part.upper))
        if products < PRODUCTS:  # conjugate gradients do well enough
            self._credit = min(self._credit, 0.0)
        else:
            self._credit += products * size**2 / 2

    def _matrix(self, chosen: Indices, upper: bool = False) -> Array:
        """K + diag ρ, and the spare row that a factor needs."""
        matrix = self._room[: (len(chosen) + 1) * len(chosen)].reshape(-1, len(chosen))
        self._rows.block(matrix[:-1], chosen, upper)
        matrix.ravel()[:: len(chosen) + 1] += self._ridge
        return matrix

    def _accept(self, chosen: Indices, theta: Array) -> Indices:
        """Give the chosen samples their new θ, and return those that moved."""
        change = theta - self.theta[chosen]
        moved, change = chosen[change != 0], change[change != 0]
        self.theta[chosen] = theta
        self._rows.add(self._all.h, change, moved)
        self._all.h[moved] += self._ridge * change
        set_limits(self._all, self._epsilon)
        return moved

    def _centre_bias(self) -> None:
        """A θ within rounding of an end of its interval goes there, so as not to fix the bias."""
        theta, h, lower, upper, floor, ceiling = self._all
        near = ROUNDING * abs(theta).max()
        ends = np.where(theta > upper / 2, upper, np.where(theta < lower / 2, lower, 0.0))
        if (abs(theta - ends) <= near).all():
            theta[:] = ends
            set_limits(self._all, self._epsilon)
        down, up = (floor - h).max(), (ceiling - h).min()
        self.bias = float((down + up) / 2 if up - down < np.inf else np.clip(0.0, down, up))
