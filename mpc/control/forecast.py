"""Where the plan leads, and how far off that may be."""

import numpy as np

from ..._native.jit import Array
from ..model.curves import unwarped, warped
from ..model.regressors import convolved
from ..settings import CERTAIN, MOVES, NOVELTY, POINTS, UNMODELLED
from .course import bend
from .design import ladder
from .law import Law
from .log import RING
from .state import State


def forecast(state: State, law: Law, coming: Array, ends: Array) -> tuple[Array, Array, Array]:
    """Steps ahead, each output there, and the half-width of its 95% band.

    The band adds up the innovations to come, as large as they have just been, and the model's
    error times how far the inputs have lately moved and are still to move.

    coming: (outputs, horizon), as `foresee` gives it.
    ends: (2, channels) of the model's data, beyond which its error grows.
    """
    design, curves, estimator, checks = law.design, law.curves, state.estimator, state.trust.checks
    (outputs, inputs, _), horizon, rows = (
        design.steps.shape,
        design.horizon,
        state.log.state["rows"][0],
    )
    ahead = np.unique(ladder(POINTS, horizon).clip(max=horizon))
    past = state.log.table[np.arange(max(rows - horizon, 0), rows) % RING, :inputs]
    course = warped(curves, np.vstack([past, estimator.now[:inputs], state.planner.levels]))
    moves, travel = np.zeros((inputs, horizon)), np.ptp(course, axis=0)[:, None]
    moves[:, design.starts.clip(max=horizon - 1)] = np.diff(course[-MOVES - 1 :], axis=0).T
    unmodelled = UNMODELLED + NOVELTY * _beyond_data(state, ends)
    path, width = np.empty((2, horizon, outputs))
    for o, (steps, bands) in enumerate(zip(design.steps, design.bands, strict=True)):
        shock, deviation = design.backwards[o, ::-1], estimator.sensors[o].deviation
        forced = convolved(moves, steps, horizon).sum(axis=0)
        path[:, o] = convolved(coming[o], shock, horizon) + (1 + checks[o].gain) * forced
        if len(law.variation.slopes):
            path[:, o] += _variation(state, law, o, path[:, o])
        gains = np.insert(law.predictor.gains[o, :, :horizon], 0, 1.0, axis=1)
        answers = convolved(gains, shock, horizon) ** 2
        noise = (estimator.chances[o] * law.predictor.spreads[o]) @ answers.cumsum(axis=1)
        noise *= deviation**2 * max(checks[o].surprise, 1.0)
        errors = np.maximum.accumulate(bands + unmodelled * abs(steps), axis=1)[:, :horizon]
        width[:, o] = CERTAIN * np.sqrt(noise + ((errors * travel) ** 2).sum(axis=0))
    path = path[ahead - 1] + warped(curves, estimator.now[None])[:, -outputs:]
    width = width[ahead - 1]
    low, path, high = (unwarped(curves, path + k * width, -outputs) for k in (-1, 0, 1))
    return ahead.astype(float), path, np.maximum(high - path, path - low)


def _beyond_data(state: State, ends: Array) -> float:
    """The farthest that a disturbance, an output or its set point lies."""
    signals, limits = state.signals, state.signals.limits.outputs
    now, (low, high) = state.estimator.now[len(signals.u) :], ends[:, len(signals.u) :]
    wanted = (signals.ref[0] - limits["centre"]) / limits["half"]
    points = np.array([now, np.append(now[: len(signals.d)], wanted.clip(-1, 1))])
    return float(abs(points - points.clip(low, high)).max())


def _variation(state: State, law: Law, o: int, linear: Array) -> Array:
    """What dynamics that vary add to an output's path under the law's linear model."""
    ahead, course = law.design.ahead[o], state.planner.course
    course = course._replace(free=np.tile(linear[ahead - 1], (len(course.free), 1)))
    problem, rows = state.planner.problem, slice(o * POINTS, (o + 1) * POINTS)
    moves = problem.x @ (problem.cost.matrix - law.design.matrix)[:, rows]
    course.free[o] -= problem.x @ law.design.matrix[:, rows]
    free = course.free[o].copy()
    bend(course, o)
    added = np.append(0.0, course.free[o] - free + moves)
    return np.interp(np.arange(1, len(linear) + 1), np.append(0, ahead), added)
