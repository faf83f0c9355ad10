"""The closed loop's sensitivity, and the least hesitation that keeps its peak low.

Away from its bounds the controller is linear. Its move is Δu = −K f, where f holds the free
response at the points of the horizon. A past move adds the step response S to f, and a past
surprise s adds its own response H, as far as that is no longer withheld:

    (I + A) Δu = −B s        Aⱼ = K S(ahead + j)        Bⱼ = K H(ahead + j) (1 − βʲ⁺¹)

The outputs are H s + S Δu, of which H s would have come with no control. That gives the
sensitivity. Any predictor of the bank may come to be in charge, so the worst of them counts.
"""

import math

import numpy as np

from ..._native.jit import Array, Complex
from ..model.fitted import Flags
from ..settings import HESITATIONS, MOVES, POINTS, RISE_MARKS
from .design import Design

SLOWEST_WAVE = 4  # times the length of the responses, in a radian of the lowest frequency
DESIGN_FREQUENCIES = 80
HALVINGS = 5  # of the span of `HESITATIONS`, in its logarithm


class Sensitivity:
    """Of each output's loop, with the others closed."""

    def __init__(self, design: Design, surprises: Array, dearness: Array, count: int) -> None:
        """surprises: H, as in `Predictor`. dearness: of each input's moves. count: frequencies."""
        first_move, steps = _first_move(design, dearness), np.insert(design.steps, 0, 0.0, axis=2)
        (inputs, outputs, _), lags = first_move.shape, steps.shape[2] + 2
        self.frequencies = np.geomspace(1 / (SLOWEST_WAVE * lags), math.pi, count)
        self._waves = np.vander(np.exp(-1j * self.frequencies), lags, increasing=True)
        steps, surprises = (_straight_on(x, lags + design.horizon) for x in (steps, surprises))
        own_moves = np.zeros((inputs, inputs, lags))
        answers = np.zeros((outputs, surprises.shape[1], inputs, lags))
        for o, gains in enumerate(first_move.transpose(1, 0, 2)):
            seen_at = design.ahead[o][:, None] + np.arange(lags)
            own_moves += (gains @ steps[o][:, seen_at]).transpose(1, 0, 2)
            answers[o] = gains @ surprises[o][:, seen_at]
        own_moves[..., 0] = np.eye(inputs)
        self._answers = _bends(answers)
        a, plant, open_loop = (
            self._transform(_bends(each[..., :lags])) for each in (own_moves, steps, surprises)
        )
        self._effects = (plant @ np.linalg.inv(a))[:, :, None] / open_loop[..., None]
        self._at_once = self._transform(self._answers)

    def given(self, waits: Array) -> Complex:
        """(loops, frequencies): of each output, under each predictor.

        waits: the steps for which each output's surprises are withheld.
        """
        told = self._at_once.copy()
        for o, share in enumerate(waits / (1 + waits)):
            told[:, o] -= share * self._transform(self._answers[o], share)
        removed = np.einsum("foqi,foqi->oqf", self._effects, told)
        return 1 - removed.reshape(-1, len(told))

    def _transform(self, bends: Array, share: float = 1.0) -> Complex:
        """Of the sequences that have these bends, times shareʲ. The frequencies come first."""
        faded = bends * share ** np.arange(bends.shape[-1])
        sums = np.tensordot(self._waves, faded, (1, -1))
        return np.asarray(sums.T / (1 - share * self._waves[:, 1]) ** 2, np.complex128).T


def apparent_dead_times(steps: Array, seen: Flags) -> Array:
    """Of each output's strongest response: with the small lags and any inverse response.

    It is where the line through two points of the rise meets zero.
    steps: (outputs, inputs, steps). seen: (outputs, inputs).
    """
    (low, high), times = RISE_MARKS, []
    for pairs, flags in zip(steps, seen, strict=True):
        step = pairs[(abs(pairs).max(axis=1) * flags).argmax()]
        step = np.append(0.0, step * np.sign(step[-1]))
        steepest = (step[1:] / np.arange(1, len(step))).argmax() + 1
        rise = np.maximum.accumulate(step[: steepest + 1])
        early, late = np.interp([low * rise[-1], high * rise[-1]], rise, np.arange(len(rise)))
        times.append(max(early - (late - early) * low / (high - low), 0.0) + 0.5)  # and the hold
    return np.where(seen.any(axis=1), times, 0.0)


def least_waits(design: Design, surprises: Array, delays: Array, peak: float) -> Array:
    """The shortest that keep the sensitivity below its `peak`, in proportion to these delays."""
    loop = Sensitivity(design, surprises, np.ones(len(design.inputs)), DESIGN_FREQUENCIES)
    short, long = HESITATIONS
    if abs(loop.given(short * delays)).max() < peak:
        return short * delays
    for _ in range(HALVINGS):
        middle = math.sqrt(short * long)
        enough = abs(loop.given(middle * delays)).max() < peak
        short, long = (short, middle) if enough else (middle, long)
    return long * delays


def _first_move(design: Design, dearness: Array) -> Array:
    """K: (inputs, outputs, POINTS). An input that the plan does not use has none."""
    inputs = len(dearness)
    points = len(design.weights) - MOVES * inputs
    weights = design.weights * np.append(np.ones(points), np.tile(dearness, MOVES))
    used = np.tile(design.inputs["seen"] & ~design.inputs["contrary"], MOVES)
    matrix, gains = design.matrix[used], np.zeros((len(used), points))
    gains[used] = np.linalg.solve((matrix * weights) @ matrix.T, (matrix * weights)[:, :points])
    return (gains * design.scale[:, None])[:inputs].reshape(inputs, -1, POINTS)


def _straight_on(responses: Array, length: int) -> Array:
    """Beyond its end, a response goes on in a straight line."""
    last, slope = responses[..., -1:], np.diff(responses[..., -2:])
    beyond = last + slope * np.arange(1, length - responses.shape[-1] + 1)
    return np.concatenate([responses, beyond], axis=-1)


def _bends(sequences: Array) -> Array:
    """Second differences, which die away even for a ramp."""
    return np.diff(sequences, 2, prepend=np.zeros((*sequences.shape[:-1], 2)))
