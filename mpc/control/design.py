"""From a model's responses to the planning problem: how far to look, and what a move costs.

A move costs the variance that it adds to the closed loop's error. It meets the model's error, which
makes innovations, which the loop answers as it does any other. That is cautious control (Åström
and Wittenmark, Adaptive Control, chapter 7): authority grows with knowledge, with no rule for it.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.fft import irfft, rfft
from numpy.typing import NDArray

from ..._native.jit import Array
from ..learning.regression import Work
from ..model.regressors import Lags, moving_mean
from ..model.response import Response
from ..settings import Settings

Flags = NDArray[np.bool_]
POINTS, MOVES = 32, 10  # along the horizon, of each output and each input
CERTAIN = 2.0  # deviations, by which a response must differ from zero
SETTLED = 0.1  # of a step response's peak
TERMINAL = 0.3  # the weight of the horizon's end, over that of all before it
STIFFNESS = 300.0  # of a soft limit or a rate limit, over the weight of an error


class Preferences(NamedTuple):
    weights: Array  # of the outputs
    smoothness: Array | float  # of the inputs
    horizon: int  # the least, after the dead time


class Design(NamedTuple):
    """Rows and variables are those of `Cost`."""

    shocks: Array  # (outputs, samples) as in `Response`
    steps: Array  # (outputs, inputs, samples)
    bands: Array
    ahead: Lags  # (outputs, POINTS) samples
    starts: Lags  # (MOVES,) of the moves
    matrix: Array  # (rows, variables)
    scale: Array  # (variables,) which gives the cost a unit diagonal
    weights: Array  # (rows,)
    stiffness: Array
    penalty: Array  # (inputs,) of a unit move
    sensitivity: Array  # (inputs,) that for a wholly wrong model, over `penalty`
    doubt: Array  # (inputs,) the model's relative variance, as the loop feels it
    uncertainty: Array  # (inputs,) its relative deviation, well beyond the horizon
    times: Lags  # (inputs,) until the effect is plain
    known: Lags  # (inputs,) how far ahead it is known
    ignored: list[int]  # outputs that matter, but have answered no input

    def response_time(self, delays: Lags) -> int:
        """From its dead time until the strongest pair has made 63% of its largest response."""
        steps = abs(self.steps[..., : self.ahead.max()]).reshape(delays.size, -1)
        pair = steps.max(axis=1).argmax()
        return int(np.argmax(steps[pair] >= 0.63 * steps[pair].max()) + 1 - delays.flat[pair])


@lru_cache(1024)
def ladder(count: int, last: int) -> Lags:
    """So many rising whole numbers from 1 to at least `last`, whose gaps widen geometrically."""
    rungs = [1]
    for left in range(count - 1, 0, -1):
        rungs.append(max(rungs[-1] + 1, round(rungs[-1] * (last / rungs[-1]) ** (1 / left))))
    return np.array(rungs)


def design(
    responses: list[Response],
    seen: Flags,
    delays: Lags,
    typical: Array,
    noise: float,
    preferences: Preferences,
    settings: Settings,
) -> Work[Design]:
    """seen, delays: (outputs, inputs). typical: each output's response to a usual innovation."""
    shocks, steps, bands, power, doubt = map(np.array, zip(*responses, strict=True))
    (outputs, inputs, length), importance = steps.shape, preferences.weights * seen.any(axis=1)
    importance = importance if importance.any() else 1e-6 * seen.any(axis=1)
    sure = np.maximum(abs(steps) - CERTAIN * bands, 0.0) * seen[..., None]
    rate = (sure * np.sqrt(importance)[:, None, None]).max(axis=0) / np.arange(1, length + 1)
    times = np.argmax(rate >= 0.8 * rate.max(axis=1, keepdims=True), axis=1) + 1
    sure = bands < CERTAIN * np.maximum.accumulate(sure, axis=2)
    known, first = _last(sure), np.where(seen, delays, length).min(axis=1) % length
    yield 70 + steps.size / 60
    longest = _longest(steps, sure, int(first.max()), times.max(), preferences, settings)
    ends = np.minimum(np.maximum(known.max(axis=1), first + preferences.horizon), longest)
    spans, horizon = (ends - first).tolist(), ends.max()
    ahead = first[:, None] + [np.minimum(ladder(POINTS, span), span) for span in spans]
    starts = ladder(MOVES, max(int(settings.moving * max(spans)), 1)) - 1
    yield 100 + steps.size / 60

    borders = np.column_stack([2 * first + 1, ahead[:, 1:] + ahead[:, :-1], 2 * ends + 1]) / 2
    cells = borders[:, 1:] - borders[:, :-1]
    cells[:, -1] += TERMINAL * (ends - first)
    weights = cells * np.reshape(importance, (-1, 1))
    padded = np.concatenate([np.zeros((outputs, inputs, starts[-1] + 1)), steps], axis=2)
    every = np.arange(outputs)
    moves = padded[every[:, None, None], :, ahead[..., None] - starts + starts[-1]]
    moves = moves.reshape(outputs, POINTS, -1)
    flat, pulls = (
        moves.reshape(weights.size, -1),
        weights * typical[every[:, None], ahead.clip(max=length - 1)],
    )
    gram, pulls = (flat.T * weights.ravel()) @ flat, (pulls[:, None] @ moves)[:, 0].T
    plain = importance @ steps[:, np.arange(inputs), times - 1] ** 2
    floor = settings.quiet * noise + settings.gentle**2 * plain * times**2 + 1e-12
    penalty, spectra = floor + settings.gain_error**2 * plain, rfft(steps, 2 * length)
    gaps = starts[1:] - starts[:-1]
    widths, shifts = np.append(gaps, gaps[-1]), np.zeros((outputs, inputs, 2 * length))
    counted, idle = np.arange(horizon) < ends[:, None], np.where(seen.any(axis=0), 0.0, 1e9)
    yield 130 + steps.size / 40 + gram.size * len(flat) / 1e4

    sensitivity = doubted = np.zeros(inputs)
    for _ in range(2):  # the loop depends on the penalty, and the penalty on the loop
        costs = ((penalty + idle) / widths[:, None]).ravel() + 1e-12 * gram.diagonal()
        answer = np.linalg.solve(gram + np.diag(costs), pulls)
        shifts[..., starts + 1] = answer.reshape(MOVES, inputs, outputs).T
        left = -irfft(np.einsum("cif,oif->cof", rfft(shifts), spectra))[..., :horizon]
        left[every, every] += typical[:, :horizon]
        errors = importance @ abs(rfft(left * counted, 2 * length)) ** 2 / length
        sensitivity, doubted = (np.einsum("cf,cif->i", errors, each) for each in (power, doubt))
        penalty = floor + settings.caution * doubted + settings.gain_error**2 * sensitivity
        yield 110 + outputs * (outputs + inputs) * length / 25 + len(gram) ** 3 / 4e3

    size, penalty = len(gram), penalty * preferences.smoothness
    matrix = np.vstack([flat, np.eye(size)])
    matrix[:, :-inputs] -= matrix[:, inputs:].copy()  # the variables are levels, not moves
    weights = np.append(weights, penalty / widths[:, None]) / weights.sum()
    scale = (weights @ matrix**2) ** -0.5
    stiffness = STIFFNESS * np.append(
        cells * seen.any(axis=1, keepdims=True) / cells.sum(), scale**-2
    )
    errors, peaks = (abs(each[..., : 2 * horizon]).max(axis=2) ** 2 for each in (bands, steps))
    uncertainty = np.sqrt(importance @ errors / (importance @ peaks + 1e-100))
    ignored = np.flatnonzero(preferences.weights * ~seen.any(axis=1)).tolist()
    problem = ahead, starts, matrix * scale, scale, weights, stiffness
    facts = (
        penalty,
        sensitivity / penalty,
        doubted / (sensitivity + 1e-100),
        uncertainty,
        times,
        known.max(axis=0),
    )
    yield 80 + matrix.size / 200
    return Design._make((shocks, steps, bands, *problem, *facts, ignored))


def _last(flags: Flags) -> Lags:
    """How many entries there are up to the last true one, along the last axis."""
    return (flags * np.arange(1, flags.shape[-1] + 1)).max(axis=-1)


def _longest(
    steps: Array,
    sure: Flags,
    delay: int,
    time: int,
    preferences: Preferences,
    settings: Settings,
) -> int:
    """The horizon: as far as the response is known, unless it has long settled."""
    known = max(_last(sure).max(), 1)
    part, sure, final = steps[..., :known], sure[..., :known], steps[..., known - 1, None]
    moving = abs(part - final) > SETTLED * abs(part).max(axis=(0, 2))[:, None]
    span = settings.settling * (_last(moving & sure).max() - delay)
    if (
        abs(final[sure.any(axis=2)]).max(initial=0)
        > 1.5 * abs(steps[..., (known + delay) // 2 - 1]).max()
    ):
        turned = _last(
            (part * final <= 0) & sure
        ).max()  # it ramps, perhaps after an inverse response
        span = min(span, settings.ramping * max(time - delay, delay, turned))
    horizon = max(min(known, delay + span), delay + preferences.horizon)
    return int(min(max(horizon, delay + 2), steps.shape[-1]))


def reach(design: Design, past: Array, settings: Settings) -> Array:
    """The least and the most that each input has earned, given a tape.

    It may leave the values at which it has stood for a while, the more so the better it is known.
    """
    bounds, stretch = [], max(int(settings.sustain * design.ahead.max()), 1)
    for u, time, uncertainty in zip(past.T, design.times, design.uncertainty, strict=False):
        shown = u[: max(len(u) - time, 1)]
        held = moving_mean(shown, stretch)
        room = max(np.ptp(shown), settings.first_probe) * settings.reach / (uncertainty + 1e-3)
        bounds.append((held.min() - room, held.max() + room))
    return np.transpose(bounds)
