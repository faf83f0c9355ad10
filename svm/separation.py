"""Separating hyperplanes, after L. C. Quispe Yagua's thesis (1995), chapter 2.

Weights w are sought with upper·w ≥ β ≥ lower·w, within bounds, and with Aw ≥ b. Strict separation
is a system of the same kind in (v, t), with w = v/t and t ≥ 1:

    upper·v − βt ≥ 1    βt − lower·v ≥ 1    Av − bt ≥ 0    low t ≤ v ≤ high t

So no small constant stands for "strictly", and a free β is one more variable.
"""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._native.jit import Array
from ..optim.checks import finite_array, read_bounds
from .feasibility import ROUNDING, System, UndecidedError, broken, solve

MAX_COLUMNS, MAX_GROUPS = 2000, 30


@dataclass(frozen=True)
class Separation:
    """A plane that is clear of every row if that is possible, or else the nearest miss.

    Its margin is not the widest: for that, use `OnlineSVC(C=math.inf, kernel="linear")`.
    """

    separable: bool
    weights: Array  # if not separable, the nearest miss
    beta: float
    residual: float  # the sum of the squared shortfalls of rows and constraints
    margin: float  # the least distance of a row from the plane; negative on the wrong side
    offending_upper: np.ndarray  # rows on the wrong side or, if strict, on the plane
    offending_lower: np.ndarray
    broken_constraints: np.ndarray


class Split(NamedTuple):
    upper: tuple[Hashable, ...]  # labels
    lower: tuple[Hashable, ...]
    upper_rows: np.ndarray  # of the whole table
    lower_rows: np.ndarray
    result: Separation

    @property
    def offending(self) -> np.ndarray:
        above, below = self.result.offending_upper, self.result.offending_lower
        return np.union1d(self.upper_rows[above], self.lower_rows[below])


def separate(
    upper: Any,
    lower: Any,
    beta: float | None = None,
    bounds: Any = None,
    constraints: tuple[Any, Any] | None = None,
    strict: bool = False,
) -> Separation:
    """Are there weights that put each row of `upper` at or above β, and `lower` at or below?

    The weights lie within `bounds`, and meet `constraints` = (A, b) as Aw ≥ b. Without `beta`, it
    is found too, and the separation is strict: otherwise w = 0 would do for any groups.
    A fixed positive β puts the origin below, so the order of the groups matters. With `strict`, no
    row may lie on the plane. There may be up to 2,000 columns, in any units.
    Raises UndecidedError rather than give a verdict that is not proved.
    """
    upper, lower = finite_array("upper", upper, 2), finite_array("lower", lower, 2)
    size, strict = upper.shape[1], strict or beta is None
    if lower.shape[1] != size:
        raise ValueError(f"upper has {size} columns, but lower has {lower.shape[1]}")
    if size > MAX_COLUMNS:
        raise ValueError(f"{size} columns are over the limit of {MAX_COLUMNS}")
    if beta is not None and not np.isfinite(beta):
        raise ValueError(f"beta must be finite, not {beta}")
    a, b = _constraints(constraints, size)
    side = np.repeat([1.0, -1.0], [len(upper), len(lower)])
    g, h = np.concatenate([upper, -lower, a]), np.concatenate([side * (beta or 0.0), b])
    system = System(g, h, *read_bounds(bounds, size), len(side))
    if beta is None:
        separable, weights, beta = _with_free_beta(system, side)
        h[: len(side)] = side * beta
    else:
        separable, weights = _with_fixed_beta(system, strict)
    return _judged(system, len(upper), separable, weights, float(beta), strict)


def separate_groups(rows: Any, labels: Any, **options: Any) -> list[Split]:
    """Split one group after another from those that remain. The options are those of `separate`.

    Any group that can be split off, above or below, goes next; failing that, the nearest miss.
    Removing a group never hinders a later split, so this finds an order if there is one.
    It takes up to 30 groups. Each split has the labels `upper` and `lower`, the `result`, and the
    table's `offending` rows.
    """
    rows, labels = finite_array("rows", rows, 2), np.asarray(labels)
    if labels.shape != rows.shape[:1]:
        raise ValueError(f"there are {len(rows)} rows, but labels has shape {labels.shape}")
    left, splits = list(dict.fromkeys(labels.tolist())), []
    if any(label != label for label in left):
        raise ValueError("labels holds NaN")
    if not 2 <= len(left) <= MAX_GROUPS:
        raise ValueError(f"there must be 2 to {MAX_GROUPS} groups, not {len(left)}")
    symmetric = all(options.get(name) is None for name in ("beta", "bounds", "constraints"))
    while len(left) > 1:
        sides = [((one,), tuple(each for each in left if each != one)) for one in left]
        if len(left) > 2 and not symmetric:
            sides += [pair[::-1] for pair in sides]
        tried = []
        for upper, lower in sides[: 1 if symmetric and len(left) == 2 else None]:
            tried.append(split(rows, labels, upper, lower, **options))
            if tried[-1].result.separable:
                break
        best = min(tried, key=lambda each: (not each.result.separable, len(each.offending)))
        splits.append(best)
        left.remove(min(best.upper, best.lower, key=len)[0])
    return splits


def split(
    rows: Array, labels: np.ndarray, upper: tuple[Any, ...], lower: tuple[Any, ...], **options: Any
) -> Split:
    """Separate the rows with the labels `upper` from those with the labels `lower`."""
    above, below = (np.flatnonzero(np.isin(labels, side)) for side in (upper, lower))
    return Split(upper, lower, above, below, separate(rows[above], rows[below], **options))


def _constraints(constraints: tuple[Any, Any] | None, size: int) -> tuple[Array, Array]:
    if constraints is not None and len(constraints) != 2:
        raise ValueError("constraints must be a pair (A, b)")
    if constraints is None or np.size(constraints[0]) == np.size(constraints[1]) == 0:
        return np.zeros((0, size)), np.zeros(0)
    a = finite_array("the constraints' A", constraints[0], 2)
    b = finite_array("the constraints' b", constraints[1], 1)
    if a.shape != (len(b), size):
        raise ValueError(f"the constraints' A has shape {a.shape}, but needs {(len(b), size)}")
    return a, b


def _with_fixed_beta(system: System, strict: bool) -> tuple[bool, Array]:
    separable, weights = solve(system)
    if not separable:
        if len(system.h) > system.data:  # the nearest miss, with the constraints as they were given
            with suppress(UndecidedError):
                weights = solve(system, level_rows=False)[1]
        return False, weights
    # These weights leave rows on the plane. Ones that do not are better, even if not asked for.
    with suppress(*(() if strict else (UndecidedError,))):
        apart, better = _strictly(system)
        if apart:
            return True, better
    return not strict, weights


def _with_free_beta(system: System, side: Array) -> tuple[bool, Array, float]:
    g, h, low, high, data = system
    centre = side @ g[:data] / data
    g = np.column_stack([g, np.zeros(len(g))])
    g[:data, :-1] -= side[:, None] * centre
    g[:data, -1] = -side
    separable, w = _strictly(System(g, h, np.append(low, -np.inf), np.append(high, np.inf), data))
    return separable, w[:-1], w[-1] + centre @ w[:-1]


def _strictly(system: System) -> tuple[bool, Array]:
    g, h, low, high, data = system
    floors, ceilings, unit = np.isfinite(low), np.isfinite(high), np.eye(len(low))
    rows = np.block(
        [
            [g, -h[:, None]],
            [unit[floors], -low[floors, None]],
            [-unit[ceilings], high[ceilings, None]],
        ]
    )
    # t ≥ 1 and t > 0 allow the same weights, so t may be measured in any unit.
    beta = abs(h[0]) or 1.0
    rows[:, -1] /= beta
    needed, free = (np.arange(len(rows)) < data).astype(float), np.full(len(low), np.inf)
    apart, v = solve(System(rows, needed, np.append(-free, 1.0), np.append(free, np.inf), data))
    return apart, (v[:-1] / v[-1] * beta).clip(low, high)


def _judged(
    system: System, uppers: int, separable: bool, weights: Array, beta: float, strict: bool
) -> Separation:
    g, h, _, _, data = system
    slack = g @ weights - h
    wrong = np.zeros(0, int) if separable else broken(g, h, weights)
    if strict and not separable:
        rounding = ROUNDING * (abs(g[:data]) @ abs(weights) + abs(beta))
        wrong = np.union1d(wrong, np.flatnonzero(slack[:data] <= rounding))
    least = slack[:data].min()
    if separable and strict and not least > 0:
        raise UndecidedError("no verdict: the gap between the groups is lost in rounding")
    least, norm = max(least, 0.0) if separable else least, np.linalg.norm(weights)
    margin = least / norm if norm else least and np.copysign(np.inf, least)
    above, below, others = np.split(wrong, np.searchsorted(wrong, [uppers, data]))
    residual = float(np.square(slack[wrong].clip(max=0)).sum())
    return Separation(
        separable, weights, beta, residual, float(margin), above, below - uppers, others - data
    )
