"""A guard for kernels that can be indefinite, such as the sigmoid.

With an indefinite matrix the dual is not convex, and the path may end at a point that is no
optimum without ever noticing. So a Cholesky factor of the whole matrix is kept beside it.
"""

import numpy as np
from numpy.typing import NDArray

from .._native.jit import Array, compiled
from ..optim import cholesky

ALLOWANCE = 1e-11  # of the diagonal: an eigenvalue this far below zero may be rounding


@compiled
def admits(factor: Array, row: Array, held: NDArray[np.int64], own: float, largest: float) -> bool:
    """Border the factor with a new sample, if the matrix stays positive semidefinite."""
    solved = factor[len(factor) - 1, : len(held)]
    for i in range(len(held)):
        solved[i] = row[held[i]]
    cholesky.solve_lower(factor, solved)
    return cholesky.append(factor, solved, own + ALLOWANCE * largest + 1e-300, 0.0) > 0


@compiled
def release(factor: Array, size: int, index: int) -> None:
    cholesky.delete(factor, size, index, (factor[len(factor) - 1],))
