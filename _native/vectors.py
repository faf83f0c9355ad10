"""Loops that the compiler turns into vector instructions.

At these sizes, calling BLAS costs more than the arithmetic. Matrices are C-ordered and may be
larger than needed: the vectors' lengths say how much of them counts.
"""

import numpy as np

from .jit import Array, portable

_LOG2_E = 1.4426950408889634
_LN2 = 0.6931471805599453
_LOWEST_POWER = -200.0  # exp is 1e-87 here: nothing, but clear of slow subnormal numbers
_EXPONENT_BIAS, _MANTISSA_BITS = 1023, 52


@portable
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@portable
def add_scaled(out: Array, factor: float, x: Array) -> None:
    for i in range(len(out)):
        out[i] += factor * x[i]


@portable
def assign(out: Array, x: Array) -> None:
    for i in range(len(out)):
        out[i] = x[i]


@portable
def fill(out: Array, value: float) -> None:
    for i in range(len(out)):
        out[i] = value


@portable
def finite(x: float) -> bool:
    """numba's `math.isfinite` looks at x − x, which reassociation folds to 0 where x is a sum."""
    return abs(x) < np.inf


@portable
def clip(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


@portable
def multiply(out: Array, matrix: Array, x: Array, start: int) -> None:
    """out = matrix[:, start:] @ x, four rows at a time."""
    grouped = len(out) // 4 * 4
    for i in range(0, grouped, 4):
        a, b = matrix[i, start:], matrix[i + 1, start:]
        c, d = matrix[i + 2, start:], matrix[i + 3, start:]
        p = q = r = s = 0.0
        for j in range(len(x)):
            p, q, r, s = p + a[j] * x[j], q + b[j] * x[j], r + c[j] * x[j], s + d[j] * x[j]
        out[i], out[i + 1], out[i + 2], out[i + 3] = p, q, r, s
    for i in range(grouped, len(out)):
        out[i] = dot(x, matrix[i, start:])


@portable
def add_rows(out: Array, x: Array, matrix: Array) -> None:
    """out += x @ matrix, four rows at a time."""
    grouped = len(x) // 4 * 4
    for i in range(0, grouped, 4):
        a, b, c, d = matrix[i], matrix[i + 1], matrix[i + 2], matrix[i + 3]
        p, q, r, s = x[i], x[i + 1], x[i + 2], x[i + 3]
        for j in range(len(out)):
            out[j] += p * a[j] + q * b[j] + r * c[j] + s * d[j]
    for i in range(grouped, len(x)):
        add_scaled(out, x[i], matrix[i])


@portable
def exp(x: float) -> float:
    """exp(x) for x below 709, to 1e-14. Unlike the C library's, it vectorises."""
    x = x if x > _LOWEST_POWER else _LOWEST_POWER
    twos = np.floor(x * _LOG2_E + 0.5)
    r = x - twos * _LN2
    r2 = r * r
    high = (1 / 40320 + r * (1 / 362880)) + r2 * (1 / 3628800 + r * (1 / 39916800))
    middle = (1 / 24 + r * (1 / 120)) + r2 * (1 / 720 + r * (1 / 5040))
    taylor = (1 + r) + r2 * ((1 / 2 + r * (1 / 6)) + r2 * (middle + r2 * r2 * high))
    bits = (np.int64(np.int32(twos)) + _EXPONENT_BIAS) << _MANTISSA_BITS
    return taylor * float(np.int64(bits).view(np.float64))
