"""Chooses the kernel's weights from the samples themselves.

Read as a Gaussian process, the kernel K gives the targets y a probability, their *evidence*.
Minimising yᵀK⁻¹y + log det K drives the weight of a lag or a nonlinearity that the plant lacks
towards zero, and sharpens the Gaussian where the plant bends. Its derivative by a weight w is
Σᵢⱼ (K⁻¹ − θθᵀ)ᵢⱼ ∂Kᵢⱼ/∂w, with θ = K⁻¹y. The search is Rprop on the weights' logarithms.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, bind, compiled
from ..._native.vectors import add_rows, add_scaled, dot, fill, multiply
from ..narx.kernel import (
    GAUSSIAN,
    LOAD,
    NOISE,
    PLANT,
    RIDGE,
    Points,
    Row,
    Weights,
    empty_points,
    empty_row,
    empty_weights,
    kernel_row,
)

MOST_SAMPLES = 200
BIAS_VARIANCE = 0.1
FIRST_STEP, LONGEST_STEP, LENGTHEN, SHORTEN = 0.6, 1.5, 1.3, 0.5
STRIP = 8  # rows


class Work(NamedTuple):
    points: Points
    weights: Weights
    slopes: Weights  # by each weight's logarithm
    root: Array  # (samples, samples) T, lower triangular, with TᵀT = K⁻¹
    vectors: Array  # (3, samples) θ and scratch
    row: Row


@compiled
def _factor(work: Work, o: int, count: int) -> None:
    """Work out T and θ, a sample at a time."""
    root, total = work.root, work.row.total
    for i in range(count):
        kernel_row(work.row, work.points, work.weights, o, i, i + 1)
        for j in range(i + 1):
            total[j] += BIAS_VARIANCE
        ridge = work.points.ridge[o, i] * work.weights.terms[o, RIDGE]
        solved, new = work.vectors[1, :i], root[i, : i + 1]
        fill(new, 0.0)
        for j in range(0, i, STRIP):  # in strips, which skip most of the zeros
            end = min(j + STRIP, i)
            multiply(solved[j:end], root[j:], total[:end], 0)
            add_rows(new[:end], solved[j:end], root[j:])
        scale = 1 / math.sqrt(max(total[i] - dot(solved, solved), 0.0) + ridge)
        for j in range(i):
            new[j] *= -scale
        new[i], work.vectors[0, i] = scale, 0.0
        add_scaled(work.vectors[0, : i + 1], dot(new, work.points.targets[o]), new)


@compiled
def _differentiate(work: Work, o: int, count: int) -> None:
    """Add this output's part of the derivatives."""
    points, row, theta = work.points, work.row, work.vectors[0]
    terms, slopes = work.weights.terms[o], work.slopes.terms[o]
    for i in range(count):
        kernel_row(row, points, work.weights, o, i, i + 1)
        w, column = work.vectors[1, : i + 1], work.vectors[2, : count - i]
        for j in range(len(column)):
            column[j] = work.root[i + j, i]
        fill(w, 0.0)
        add_rows(w, column, work.root[i:])
        for j in range(i + 1):
            w[j] = 2 * (w[j] - theta[i] * theta[j])  # twice, for the other triangle
        w[i] /= 2
        slopes[RIDGE] += terms[RIDGE] * w[i] * points.ridge[o, i]
        slopes[NOISE] += terms[NOISE] * dot(w, row.shared)
        slopes[LOAD] += terms[LOAD] * dot(w, row.recent)
        slopes[PLANT] += terms[PLANT] * dot(w, row.plant)
        gaussian = terms[GAUSSIAN]
        for j in range(i + 1):
            w[j] *= 1 + terms[PLANT]
        sums = row.scratch[: len(points.linear)]
        multiply(sums, points.linear, w, 0)
        for f in range(len(sums)):
            work.slopes.linear[o, f] += work.weights.linear[o, f] * points.linear[f, i] * sums[f]
        slopes[GAUSSIAN] += gaussian * dot(w, row.rbf)
        for f in range(len(points.gaussian)):
            z, spread = points.gaussian[f], 0.0
            for j in range(i + 1):
                spread += w[j] * row.rbf[j] * (z[j] - z[i]) ** 2
            work.slopes.sharpness[f] -= work.weights.sharpness[f] * gaussian * spread


class Evidence:
    def __init__(self, like: Points) -> None:
        sizes = len(like.linear), len(like.gaussian), len(like.targets)
        count = min(like.targets.shape[1], MOST_SAMPLES)
        points, weights = empty_points(*sizes, count), [empty_weights(*sizes) for _ in range(2)]
        arrays = np.zeros((count, count)), np.zeros((3, count))
        self._work = work = Work(points, weights[0], weights[1], *arrays, empty_row(points))
        self._factor = bind(_factor, work, rest=(int, int))
        self._differentiate = bind(_differentiate, work, rest=(int, int))
        self.weights = work.weights.every

    def improve(
        self,
        points: Points,
        held: list[int],
        start: Array,
        prior: Array,
        spread: Array,
        rounds: int,
    ) -> None:
        """Search from `start`, and leave the result in `weights`.

        Before the samples, each weight is believed to lie within a factor e^spread of `prior`.
        """
        newest = np.array(held[-len(self._work.root) :], int)
        count, slopes = len(newest), self._work.slopes.every
        for copy, array in zip(self._work.points, points, strict=True):
            copy[..., :count] = array.take(newest, axis=-1)
        self.weights[:] = start
        logs, before = np.log(start / prior), np.zeros_like(start)
        steps = np.full_like(start, FIRST_STEP)
        for _ in range(rounds):
            slopes[:] = 2 * logs / spread**2
            for o in range(len(points.targets)):
                self._factor(o, count)
                self._differentiate(o, count)
            signs = np.sign(np.nan_to_num(slopes))
            turn = signs * before
            steps *= np.where(turn < 0, SHORTEN, np.where(turn > 0, LENGTHEN, 1.0))
            logs -= signs * np.minimum(steps, LONGEST_STEP)
            self.weights[:], before = prior * np.exp(logs), np.where(turn >= 0, signs, 0.0)
