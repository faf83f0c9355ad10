"""From a model's responses to the planning problem: how far to look, and what a move costs.

A move costs the variance that it adds to the closed loop's error. It meets the model's error, which
makes innovations, which the loop answers as it does any other. That is cautious control (Åström
and Wittenmark, Adaptive Control, chapter 7): authority grows with knowledge, with no rule for it.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from numpy.fft import irfft, rfft

from ..._native.jit import Array
from ..model.regression import Work
from ..model.regressors import Lags
from ..model.response import RUNAWAY, Response
from ..settings import Settings

POINTS, MOVES = 32, 10  # along the horizon, of each output and each input
CERTAIN = 2.0  # deviations, by which a response must differ from zero
SETTLED = 0.1  # of a step response's peak


class Wishes(NamedTuple):
    weights: Array  # of the outputs
    smoothness: float
    horizon: int  # the least, after the dead time


class Design(NamedTuple):
    ahead: Lags  # (outputs, POINTS) samples
    starts: Lags  # (MOVES,) of the moves
    matrix: Array  # (outputs × POINTS, MOVES × inputs) the effect of each input's level
    cells: Array  # (outputs × POINTS,) the samples that each point stands for
    weights: Array
    penalty: Array  # (inputs,) of a unit move
    power: Array  # (inputs,) what that would be if the model were wholly wrong
    doubt: Array  # (inputs,) the model's relative variance, as the loop feels it
    vague: Array  # (inputs,) its relative deviation at the horizon's end
    times: Lags  # (inputs,) until the effect is plain
    known: Lags  # (inputs,) how far ahead the effect is known


@lru_cache(1024)
def ladder(count: int, last: int) -> Lags:
    """So many rising whole numbers from 1 to at least `last`, whose gaps widen geometrically."""
    rungs = [1]
    for left in range(count - 1, 0, -1):
        rungs.append(max(rungs[-1] + 1, round(rungs[-1] * (last / rungs[-1]) ** (1 / left))))
    return np.array(rungs)


def design(
    responses: list[Response],
    seen: NDArray[np.bool_],
    delays: Lags,
    shocks: Array,
    noise: float,
    wishes: Wishes,
    settings: Settings,
) -> Work[Design]:
    """seen, delays: (outputs, inputs). shocks: each output's response to a typical innovation."""
    _, steps, bands, power, doubt = map(np.array, zip(*responses, strict=True))
    (outputs, inputs, length), roots = steps.shape, np.sqrt(wishes.weights)[:, None, None]
    sure = np.maximum(abs(steps) - CERTAIN * bands, 0.0) * seen[..., None]
    rate = (sure * roots).max(axis=0) / np.arange(1, length + 1)
    times = np.argmax(rate >= 0.8 * rate.max(axis=1, keepdims=True), axis=1) + 1
    sure *= bands < np.maximum.accumulate(sure, axis=2)
    known = _last(sure > 0)
    first = np.where(seen, delays, length).min(axis=1) % length
    longest = _horizon(responses, steps, sure, known.max(), first.max(), times.max(), wishes, settings)
    ends = np.minimum(np.maximum(known.max(axis=1), first + wishes.horizon), longest)
    ahead = np.array([(d + ladder(POINTS, end - d)).clip(max=end) for d, end in zip(first, ends, strict=True)])
    horizon, known = ends.max(), known.max(axis=0)
    starts = ladder(MOVES, max(int(settings.moving * (ends - first).max()), 1)) - 1
    yield 120 + steps.size / 50
    cells = np.diff((ahead[:, 1:] + ahead[:, :-1]) / 2, prepend=ahead[:, :1] - 0.5, append=ends[:, None] + 0.5)
    cells[:, -1] += settings.terminal * (ends - first)
    cells *= seen.any(axis=1)[:, None]
    weights = (cells * wishes.weights[:, None]).ravel()
    padded = np.concatenate([np.zeros((outputs, inputs, starts[-1] + 1)), steps], axis=2)
    lags = ahead[..., None] - starts + starts[-1]
    moves = padded[np.arange(outputs)[:, None, None], :, lags].reshape(len(weights), -1)
    gram, widths = (moves.T * weights) @ moves, move_widths(starts)
    largest = ((steps[..., :horizon] * roots) ** 2).sum(axis=0)[np.arange(inputs), np.minimum(times, horizon) - 1]
    floor = settings.quiet * noise + settings.gentle**2 * largest * times**2 + 1e-12
    penalty = floor + settings.gain_error**2 * largest
    step_spectra, shifts = rfft(steps, 2 * length), np.zeros((outputs, inputs, 2 * length))
    pulls = np.einsum("ogv,og->vo", moves.reshape(outputs, POINTS, -1), weights.reshape(outputs, -1) * np.take_along_axis(shocks, ahead - 1, 1))
    yield 120 + steps.size / 50 + gram.size * len(weights) / 1e4
    felt = doubted = np.zeros(inputs)
    for _ in range(2):
        costs = np.outer(1 / widths, np.where(seen.any(axis=0), penalty, 1e9)).ravel()
        answer = np.linalg.solve(gram + np.diag(costs + 1e-12 * gram.diagonal()), pulls)
        shifts[..., starts] = answer.reshape(MOVES, inputs, outputs).T
        left = -irfft(np.einsum("cif,oif->cof", rfft(shifts), step_spectra))[..., :horizon]
        left[np.arange(outputs), np.arange(outputs)] += shocks[:, :horizon]
        left *= np.arange(horizon) < ends[:, None] * seen.any(axis=1)[:, None]
        spectra = wishes.weights @ abs(rfft(left, 2 * length)) ** 2 / length
        felt, doubted = (np.einsum("cf,cif->i", spectra, each) for each in (power, doubt))
        penalty = floor + settings.caution * doubted + settings.gain_error**2 * felt
        yield 100 + outputs * (outputs + inputs) * length / 30 + len(gram) ** 3 / 4e3
    levels = moves.copy()
    levels[:, :-inputs] -= moves[:, inputs:]
    ends, peaks = bands[..., :2 * horizon].max(axis=2) ** 2, abs(steps[..., :2 * horizon]).max(axis=2) ** 2
    vague = np.sqrt(wishes.weights @ ends / (wishes.weights @ peaks + 1e-300))
    relative = doubted / (felt + 1e-300)
    return Design(ahead, starts, levels, cells.ravel(), weights, penalty * wishes.smoothness, felt, relative, vague, times, known)


def move_widths(starts: Lags) -> Array:
    gaps = starts[1:] - starts[:-1]
    return np.append(gaps, gaps[-1]).astype(float)


def _last(flags: NDArray[np.bool_]) -> Lags:
    """How many entries there are up to the last true one, along the last axis."""
    return (flags.shape[-1] - flags[..., ::-1].argmax(axis=-1)) * flags.any(axis=-1)


def _horizon(
    responses: list[Response], steps: Array, sure: Array, known: int, delay: int, time: int, wishes: Wishes, settings: Settings
) -> int:
    """As far as the response is known, unless it has long settled by then, or has run away."""
    part = slice(max(known, 1))
    final = steps[..., part][..., -1:]
    moving = abs(steps - final) * (sure > 0) > SETTLED * abs(steps[..., part]).max(axis=(0, 2))[:, None]
    settled = max(_last(moving[..., part]).max(), delay)
    longest = settings.settling * (settled - delay)
    if (abs(final[..., 0]) * sure.any(axis=2)).max() > 1.5 * abs(steps[..., (known + delay) // 2 - 1]).max():
        turned = _last((steps * final < 0) & (sure > 0)).max()
        longest = min(longest, settings.ramping * max(time - delay, delay, turned))
    horizon = max(min(known, delay + longest), delay + wishes.horizon)
    bounded = min(_last(np.maximum.accumulate(abs(each.shock)) < RUNAWAY) for each in responses)
    return int(min(max(min(horizon, bounded), delay + 2), steps.shape[-1]))
