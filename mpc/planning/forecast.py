"""Where the plan leads, and how far off that may be."""

import numpy as np
from scipy.signal import fftconvolve

from ..._native.jit import Array, Records
from ..estimator import Estimator
from ..model.curves import through
from .design import CERTAIN, POINTS, ladder
from .planner import Planner

UNMODELLED = 0.03  # of a step response: an error that no posterior knows of


def forecast(
    planner: Planner, estimator: Estimator, checks: Records, past: Array
) -> tuple[Array, Array, Array]:
    """Steps ahead, each output there, and the half-width of its 95% band.

    The band adds up the innovations to come, as large as they have just been, and the model's
    error times how far the inputs have lately moved and are still to move.
    """
    design, problem, (nodes, values) = planner.design, planner.problem, estimator.curves
    assert design
    horizon, inputs = int(design.ahead.max()), len(problem.inputs)
    ahead = np.unique(ladder(POINTS, horizon).clip(max=horizon))
    moves, travel = np.zeros((inputs, horizon)), np.zeros((inputs, 1))
    for i in range(inputs):
        course = np.concatenate([past[-horizon:, i], problem.levels[:, i]])
        bent = through(nodes[i], values[i], course)[0]
        moves[i, design.starts.clip(max=horizon - 1)] = np.diff(bent[-len(design.starts) - 1 :])
        travel[i] = np.ptp(bent)
    path, band = np.empty((2, len(ahead), len(problem.outputs)))
    for o, (steps, bands) in enumerate(zip(design.steps, design.bands, strict=True)):
        c, shock, sensor = (
            o - len(problem.outputs),
            design.shocks[o, :horizon],
            estimator.sensors[o],
        )
        free = fftconvolve(estimator.coming[o, :horizon], shock)[:horizon]
        forced = fftconvolve(moves, steps[:, :horizon], axes=1)[:, :horizon].sum(axis=0)
        now = through(nodes[c], values[c], estimator.now[[c]])[0]
        bent = (now + free + (1 + checks[o].gain) * forced)[ahead - 1]
        gains = np.column_stack([np.ones(len(estimator.gains[o])), estimator.gains[o, :, :horizon]])
        answers = fftconvolve(gains, shock[None], axes=1)[:, :horizon] ** 2
        noise = (estimator.chances[o] * estimator.spreads[o]) @ answers.cumsum(axis=1)
        noise *= sensor.deviation**2 * max(checks[o].surprise, 1.0)
        errors = (
            np.maximum.accumulate(bands + UNMODELLED * abs(steps), axis=1)[:, :horizon] * travel
        )
        width = CERTAIN * np.sqrt(noise + (errors**2).sum(axis=0))[ahead - 1]
        low, path[:, o], high = (
            _straightened(nodes[c], values[c], bent + k * width) for k in (-1, 0, 1)
        )
        band[:, o] = np.maximum(high - path[:, o], path[:, o] - low)
    return ahead.astype(float), path, band


def _straightened(nodes: Array, values: Array, bent: Array) -> Array:
    inside = np.interp(bent, values, nodes)
    again, slopes = through(nodes, values, inside)
    return inside + (bent - again) / slopes
