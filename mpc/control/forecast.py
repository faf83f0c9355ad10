"""Where the plan leads, and how far off that may be."""

import numpy as np
from numpy.fft import irfft, rfft

from ..._native.jit import Array, Records
from ..model.curves import bent, straightened
from .design import CERTAIN, MOVES, POINTS, ladder
from .estimator import BANK, FORCED, OWN, Estimator
from .planner import Planner

UNMODELLED = 0.03  # of a step response: an error that no posterior knows of


def forecast(
    planner: Planner, estimator: Estimator, checks: Records, past: Array
) -> tuple[Array, Array, Array]:
    """Steps ahead, each output there, and the half-width of its 95% band.

    The band adds up the innovations to come, as large as they have just been, and the model's
    error times how far the inputs have lately moved and are still to move.
    """
    design, problem, curves = planner.design, planner.problem, estimator.curves
    assert design
    horizon, inputs, outputs = int(design.ahead.max()), len(problem.inputs), len(problem.outputs)
    ahead = np.unique(ladder(POINTS, horizon).clip(max=horizon))
    course = bent(
        curves, np.vstack([past[-horizon:, :inputs], estimator.now[:inputs], problem.levels])
    )
    moves, travel = np.zeros((inputs, horizon)), np.ptp(course, axis=0)[:, None]
    moves[:, design.starts.clip(max=horizon - 1)] = np.diff(course[-MOVES - 1 :], axis=0).T
    path, width = np.empty((2, horizon, outputs))
    for o, (steps, bands) in enumerate(zip(design.steps, design.bands, strict=True)):
        shock, deviation = design.shocks[o, :horizon], estimator.sensors[o].deviation
        forced = _convolved(moves, steps, horizon).sum(axis=0)
        pending = estimator.pending[o, :, :horizon]
        coming = pending[OWN] + pending[FORCED] + estimator.chances[o] @ pending[BANK:]
        path[:, o] = _convolved(coming, shock, horizon)
        path[:, o] += (1 + checks[o].gain) * forced
        gains = np.insert(estimator.gains[o, :, :horizon], 0, 1.0, axis=1)
        answers = _convolved(gains, shock, horizon) ** 2
        noise = (estimator.chances[o] * estimator.spreads[o]) @ answers.cumsum(axis=1)
        noise *= deviation**2 * max(checks[o].surprise, 1.0)
        errors = np.maximum.accumulate(bands + UNMODELLED * abs(steps), axis=1)[:, :horizon]
        width[:, o] = CERTAIN * np.sqrt(noise + ((errors * travel) ** 2).sum(axis=0))
    path, width = (
        path[ahead - 1] + bent(curves, estimator.now[None])[:, -outputs:],
        width[ahead - 1],
    )
    low, path, high = (straightened(curves, path + k * width, -outputs) for k in (-1, 0, 1))
    return ahead.astype(float), path, np.maximum(high - path, path - low)


def _convolved(one: Array, other: Array, length: int) -> Array:
    spectra = (rfft(each[..., :length], 2 * length) for each in (one, other))
    return irfft(next(spectra) * next(spectra))[..., :length]
