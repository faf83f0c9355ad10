"""A Cholesky factor A = UᵀU that grows and shrinks by a row. U is the corner of a larger array."""

import math

from .._native.jit import Array, portable
from .._native.vectors import add_scaled, dot


@portable
def solve_lower(factor: Array, x: Array) -> None:
    """x ← U⁻ᵀ x"""
    for i in range(len(x)):
        x[i] /= factor[i, i]
        add_scaled(x[i + 1 :], -x[i], factor[i, i + 1 :])


@portable
def solve_upper(factor: Array, x: Array) -> None:
    """x ← U⁻¹ x"""
    for i in range(len(x) - 1, -1, -1):
        x[i] = (x[i] - dot(x[i + 1 :], factor[i, i + 1 :])) / factor[i, i]


@portable
def append(factor: Array, solved: Array, diagonal: float, least: float) -> float:
    """Border A with a column a, given `solved` = U⁻ᵀa. Return the squared pivot.

    A pivot below `least` means that A is no longer positive definite; `least` is stored instead.
    """
    size = len(solved)
    for i in range(size):
        factor[i, size] = solved[i]
    pivot = diagonal - dot(solved, solved)
    factor[size, size] = math.sqrt(max(pivot, least))
    return pivot


@portable
def delete(factor: Array, size: int, index: int, solved: tuple[Array, ...]) -> None:
    """Remove a row and column of A by Givens rotations. Each U⁻ᵀb in `solved` stays valid."""
    for i in range(index):
        row = factor[i, index:size]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    # The removed row is rotated into each later one, which moves up and left to close the gap.
    spare = factor[size]
    for j in range(index + 1, size):
        spare[j] = factor[index, j]
    for i in range(index + 1, size):
        source, moved, rest = factor[i, i:size], factor[i - 1, i - 1 :], spare[i:]
        scale = 1 / math.sqrt(source[0] ** 2 + rest[0] ** 2)
        cos, sin = source[0] * scale, rest[0] * scale
        for j in range(len(source)):
            moved[j], rest[j] = cos * source[j] + sin * rest[j], cos * rest[j] - sin * source[j]
        for x in solved:
            x[i - 1], x[i] = cos * x[i] + sin * x[i - 1], cos * x[i - 1] - sin * x[i]
