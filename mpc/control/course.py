"""Makes the plan's predictions follow its course through a model whose dynamics vary.

Let L be an output's path under the law's linear model, at the points of the horizon. Each slope
adds its excess s, times its signal's increments, times its own step response K:

    Dₚ = Lₚ + Σₘ sₘ Kₘₚ Δvₘ + Σ_q s_q K_qₚ (D_q − D_q₋₁)

The first sum is over the moves, and the second over the output's own stretches up to p. The
excesses are taken along the last plan's course, so D is linear in the moves, and is found point by
point. It is exact once the plan stops changing. This is quasi-LPV predictive control (Cisneros,
Voss and Werner, 2016).
"""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, portable
from ..._native.vectors import add_scaled, assign, fill
from ..model.curves import warp
from ..settings import CHECKS, LEAST_DAMPED, MOVES, POINTS
from .cost import Cost
from .law import Law
from .variation import excess, restraint, scaled


class Course(NamedTuple):
    paths: Array  # (outputs, POINTS) D, under the last plan
    free: Array  # (outputs, POINTS) and with no move
    feedback: Array  # (outputs, POINTS, POINTS) the sum of s_q K_qₚ over an output's own slopes
    nodes: Array  # (channels, POINTS + 2) scratch: each warped signal now, and along its course
    met: Array  # (POINTS + MOVES, channels) scratch: likewise, in each stretch and at each move
    last: Array  # (variables,) scratch
    checks: Array  # (CHECKS,) scratch


def empty_course(inputs: int, channels: int, outputs: int) -> Course:
    paths, free = np.zeros((2, outputs, POINTS))
    nodes, met = np.zeros((channels, POINTS + 2)), np.zeros((POINTS + MOVES, channels))
    feedback = np.zeros((outputs, POINTS, POINTS))
    return Course(paths, free, feedback, nodes, met, np.zeros(MOVES * inputs), np.zeros(CHECKS))


def follow(course: Course, cost: Cost, law: Law, levels: Array, now: Array) -> float:
    """Rewrite the outputs' rows of the cost's matrix, for the course of these planned levels."""
    _set_nodes(course, law, levels, now)
    for o in range(len(course.paths)):
        for v in range(len(cost.matrix)):
            assign(_effects(cost, v, o), law.design.matrix[v, o * POINTS :])
        _meet(course, law, o)
        _add_own_slopes(course, law, o)
        for i in range(levels.shape[1]):
            _add_slopes_of_input(course, cost, law, o, i)
        fill(course.last, 0.0)
        for q in range(POINTS):
            for v in range(len(course.last)):
                row = _effects(cost, v, o)
                course.last[v] = _advance(row, course.feedback[o], q, course.last[v])
    cost.curvatures[0] = np.nan  # so that the Hessian is made anew
    return 0


@portable
def bend(course: Course, o: int) -> None:
    """Turn an output's free response from L into D."""
    last = 0.0
    for q in range(POINTS):
        last = _advance(course.free[o], course.feedback[o], q, last)


@portable
def note_paths(course: Course, cost: Cost) -> None:
    """Of the plan at which the cost was last evaluated."""
    for o in range(len(course.paths)):
        for p in range(POINTS):
            r = o * POINTS + p
            course.paths[o, p] = course.free[o, p] + cost.values[r] - cost.free[r]


@portable
def _effects(cost: Cost, v: int, o: int) -> Array:
    """Of a variable, on an output."""
    return cost.matrix[v, o * POINTS : (o + 1) * POINTS]


@portable
def _advance(path: Array, feedback: Array, q: int, last: float) -> float:
    """Settle point q, given the one before, and pass its stretch's effect on. Return its value."""
    change = (path[q] - last) / max(1 - feedback[q, q], LEAST_DAMPED)
    add_scaled(path, change, feedback[q])
    path[q] = last + change
    return last + change


@portable
def _set_nodes(course: Course, law: Law, levels: Array, now: Array) -> None:
    inputs, drivers = levels.shape[1], len(now) - len(course.paths)
    for c in range(len(now)):
        nodes = course.nodes[c]
        fill(nodes, warp(law.curves, c, now[c]))
        for m in range(MOVES if c < inputs else 0):
            nodes[m + 1] = warp(law.curves, c, levels[m, c])
        for p in range(POINTS if c >= drivers else 0):
            nodes[p + 1] += course.paths[c - drivers, p]


@portable
def _meet(course: Course, law: Law, o: int) -> None:
    """Find every signal in each of an output's stretches, and half way through each move."""
    for c in range(len(course.nodes)):
        nodes, positions = course.nodes[c], law.variation.positions[o, c]
        for k in range(POINTS + MOVES):
            before = int(positions[k])
            value = nodes[before] + (positions[k] - before) * (nodes[before + 1] - nodes[before])
            course.met[k, c] = scaled(law.variation, c, value)


@portable
def _add_own_slopes(course: Course, law: Law, o: int) -> None:
    variation, channel = law.variation, len(course.nodes) - len(course.paths) + o
    for q in range(POINTS):
        point, feedback = course.met[q], course.feedback[o, q]
        share = restraint(course.checks, variation, o, channel, point)
        fill(feedback, 0.0)
        for k in range(len(variation.slopes)):
            if variation.slopes[k].first == channel:
                add_scaled(feedback, share * excess(variation, k, point), variation.kernels[k, q])


@portable
def _add_slopes_of_input(course: Course, cost: Cost, law: Law, o: int, i: int) -> None:
    """A variable is a level, so it adds to its own move and takes from the next."""
    variation, scale, inputs = law.variation, law.design.scale, len(law.design.inputs)
    for m in range(MOVES):
        point, v = course.met[POINTS + m], m * inputs + i
        share = restraint(course.checks, variation, o, i, point)
        for k in range(len(variation.slopes)):
            if variation.slopes[k].output != o or variation.slopes[k].first != i:
                continue
            size, kernel = share * excess(variation, k, point), variation.kernels[k, m]
            add_scaled(_effects(cost, v, o), size * float(scale[v]), kernel)
            if m:
                add_scaled(_effects(cost, v - inputs, o), -size * float(scale[v - inputs]), kernel)
