"""How far the plant may differ from its model before the default controller's loop is unstable.

Away from its bounds the controller is linear. Its move is Δu = −K f, where f holds the free
response at the points of the horizon. A past move adds the step response S to f, and a past
surprise s adds its own response H, as far as that is no longer withheld:

    (I + A) Δu = −B s        Aⱼ = K S(ahead + j)        Bⱼ = K H(ahead + j) (1 − βʲ⁺¹)

The outputs are H s + S Δu, of which H s would have come with no control. That gives the
sensitivity. Any predictor of the bank may come to be in charge, so the worst of them counts.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.fft import irfft, rfft

from .._native.jit import Array
from .._native.threads import one_thread
from .analysis.nyquist import delay_margin, gain_margin, phase_margin
from .analysis.path import Complex
from .control.law import Law
from .model.fitted import FittedModel
from .model.regressors import fast_length
from .model.response import respond
from .settings import LOADS, MOVES, POINTS

FREQUENCIES = 300
HORIZONS = 4  # for which a response is followed. Beyond that, it goes on in a straight line


class LoopMargins(NamedTuple):
    """The worst of the outputs' loops, each with the others closed. Infinite if nothing limits it.

    Attributes:
        gain: The factor by which the plant's gain may grow.
        phase: In degrees.
        delay: By which its dead time may grow.
        peak: Of the sensitivity: the most by which the loop amplifies a disturbance.
    """

    gain: float
    phase: float
    delay: float
    peak: float


@one_thread
def loop_margins(model: FittedModel, law: Law, waits: Array, dearness: Array) -> LoopMargins | None:
    """In steps. None if the plant is unstable, since its responses do not end.

    waits: for which each output's surprises are withheld. dearness: of each input's moves.
    """
    if not law.predictor.outputs["delay"].any():
        return None
    lags = HORIZONS * law.design.horizon
    frequencies = np.geomspace(1 / lags, math.pi, FREQUENCIES)
    sensitivities = _sensitivities(model, law, waits, dearness, frequencies, lags)
    loops = 1 / sensitivities - 1
    return LoopMargins(
        min(map(gain_margin, loops)),
        min(map(phase_margin, loops)),
        min(delay_margin(loop, frequencies) for loop in loops),
        float(abs(sensitivities).max()),
    )


def _sensitivities(
    model: FittedModel, law: Law, waits: Array, dearness: Array, frequencies: Array, lags: int
) -> Complex:
    """(loops, frequencies): of each output, under each predictor."""
    design, first_move = law.design, _first_move(law, dearness)
    steps, surprises = _responses(model, law, fast_length(lags + design.horizon + 1))
    inputs, outputs, _ = first_move.shape
    own_moves, answers = np.zeros((inputs, inputs, lags)), np.zeros((LOADS, inputs, outputs, lags))
    for o, gains in enumerate(first_move.transpose(1, 0, 2)):
        seen_at = design.ahead[o][:, None] + np.arange(lags)
        told = 1 - (waits[o] / (1 + waits[o])) ** np.arange(1, lags + 1)
        own_moves += (gains @ steps[o][:, seen_at]).transpose(1, 0, 2)
        answers[:, :, o] = gains @ surprises[o][:, seen_at] * told
    own_moves[..., 0] = np.eye(inputs)
    waves = np.vander(np.exp(-1j * frequencies), lags, increasing=True)
    a, b, plant, open_loop = (
        _transform(each[..., :lags], waves) for each in (own_moves, answers, steps, surprises)
    )
    moves = -np.linalg.solve(a[:, None], b)
    closed = np.einsum("foi,fqio->foq", plant, moves)
    return (1 + closed / open_loop).reshape(len(frequencies), -1).T


def _first_move(law: Law, dearness: Array) -> Array:
    """K: (inputs, outputs, POINTS). An input that the plan does not use has none."""
    design, inputs = law.design, len(dearness)
    points = len(design.weights) - MOVES * inputs
    weights = design.weights * np.append(np.ones(points), np.tile(dearness, MOVES))
    used = np.tile(design.inputs["seen"] & ~design.inputs["contrary"], MOVES)
    matrix, gains = design.matrix[used], np.zeros((len(used), points))
    gains[used] = np.linalg.solve((matrix * weights) @ matrix.T, (matrix * weights)[:, :points])
    return (gains * design.scale[:, None])[:inputs].reshape(inputs, -1, POINTS)


def _responses(model: FittedModel, law: Law, length: int) -> tuple[Array, Array]:
    """S: (outputs, inputs, length), and H: (outputs, LOADS, length), from the cause's own step."""
    responses = [respond(each, model.inputs, length) for each in model.equations]
    steps = np.insert([each.steps for each in responses], 0, 0.0, axis=2)
    filters = np.insert(law.predictor.gains[..., : length - 1], 0, 1.0, axis=2)
    shocks = rfft(np.array([each.shock for each in responses]), 2 * length)[:, None]
    return steps, irfft(rfft(filters, 2 * length) * shocks)[..., :length]


def _transform(sequences: Array, waves: Complex) -> Complex:
    """With the frequencies first. It sums second differences, which die away even for a ramp."""
    bends = np.diff(sequences, 2, prepend=np.zeros((*sequences.shape[:-1], 2)))
    return np.tensordot(waves / (1 - waves[:, 1:2]) ** 2, bends, (1, -1))
