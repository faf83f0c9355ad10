"""From a model's responses to the planning problem: how far to look, and what a move costs.

A move costs the variance that it adds to the closed loop's error. It meets the model's error, which
makes innovations, which the loop answers as it does any other. That is cautious control (Åström
and Wittenmark, Adaptive Control, chapter 7): authority grows with knowledge, with no rule for it.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.fft import irfft, rfft

from ..._native.jit import Array, Records, records
from ..model.fitted import Flags
from ..model.regressors import Lags, moving_mean
from ..model.response import Response
from ..settings import (
    CERTAIN,
    MOVES,
    PLAIN,
    POINTS,
    RAMPS,
    SETTLED,
    STIFFNESS,
    SUREST,
    TERMINAL,
    Settings,
)

IDLE = 1e9  # what moving an input costs in the design, if it has shown no effect
ROUNDS = 2  # in which the cost of a move and the closed loop are made to agree


class Preferences(NamedTuple):
    weights: Array  # of the outputs
    smoothness: Array | float  # of the inputs
    horizon: int  # the least, after the dead time
    direction: Array | float = 0.0  # (outputs, inputs) the sign of each gain; 0 if it is not stated


class Design(NamedTuple):
    """Rows and variables are those of `Cost`."""

    horizon: int  # steps
    backwards: Array  # (outputs, steps) the response to a unit innovation, last step first
    steps: Array  # (outputs, inputs, steps) as in `Response`
    bands: Array
    ahead: Lags  # (outputs, POINTS) steps
    starts: Lags  # (MOVES,) of the moves
    matrix: Array  # (variables, rows)
    scale: Array  # (variables,) which gives the cost a unit diagonal
    weights: Array  # (rows,)
    stiffness: Array
    inputs: Records
    ignored: Flags  # (outputs,) it matters, but has answered no input


def no_design(inputs: int, outputs: int) -> Design:
    """Of a model in which no input has shown an effect."""
    facts = records(
        inputs,
        seen=bool,  # it has shown an effect
        contrary=bool,  # that goes against a stated direction
        time=int,  # until that is plain
        known=int,  # how far ahead it is known
        stroke=float,  # steps that its actuator is given to move by 1
        penalty=float,  # of a unit move
        sensitivity=float,  # that for a wholly wrong model, over `penalty`
        doubt=float,  # the model's relative variance, as the loop feels it
        uncertainty=float,  # its relative deviation, well beyond the horizon
        least=float,  # the values that it has earned
        most=float,
        room=float,  # by which those lie beyond the values at which it has stood
    )
    nothing, lags = np.zeros(0), np.zeros(0, np.int64)
    steps, ignored = np.zeros((outputs, inputs, 0)), np.zeros(outputs, bool)
    problem = lags[None], lags, nothing[None], nothing, nothing, nothing
    return Design(0, nothing[None], steps, steps, *problem, facts, ignored)


class _Grid(NamedTuple):
    """Where the cost looks at the outputs, and where the inputs move."""

    ends: Lags  # (outputs,) of the horizons
    ahead: Lags
    cells: Array  # (outputs, POINTS) the steps that each point stands for
    starts: Lags
    widths: Lags  # (MOVES,) the steps that each move lasts


@lru_cache(1024)
def ladder(count: int, last: int) -> Lags:
    """So many rising whole numbers from 1 to at least `last`, whose gaps widen geometrically."""
    rungs = [1]
    for left in range(count - 1, 0, -1):
        rungs.append(max(rungs[-1] + 1, round(rungs[-1] * (last / rungs[-1]) ** (1 / left))))
    return np.array(rungs)


def design_for(
    response: Response,
    seen: Flags,
    delays: Lags,
    typical: Array,
    noise: float,
    preferences: Preferences,
    settings: Settings,
) -> Design:
    """Each array of `response` has the outputs first. No input has yet earned any reach.

    seen, delays: (outputs, inputs). typical: each output's response to a usual innovation.
    noise: the largest variance of an output's innovations, times its weight.
    """
    steps, bands, answers = response.steps, response.bands, np.asarray(seen.any(axis=1))
    outputs, inputs, length = steps.shape
    facts, matter = no_design(inputs, outputs).inputs, preferences.weights[answers].any()
    importance = np.where(answers, preferences.weights if matter else 1e-6, 0.0)
    certain = np.maximum(abs(steps) - CERTAIN * bands, 0.0) * seen[..., None]
    slopes = (certain * np.sqrt(importance)[:, None, None]).max(axis=0) / np.arange(1, length + 1)
    times = np.argmax(slopes >= PLAIN * slopes.max(axis=1, keepdims=True), axis=1) + 1
    sure = bands < CERTAIN * np.maximum.accumulate(certain, axis=2)
    facts["seen"], facts["time"], facts["known"] = seen.any(axis=0), times, _last(sure).max(axis=0)

    first = np.where(seen, delays, length).min(axis=1) % length
    grid = _grid(steps, sure, first, int(times.max()), preferences, settings)
    horizon, effects = int(grid.ends.max()), _effects_of_moves(steps, grid)
    along = preferences.direction * steps[..., horizon - 1]
    facts["contrary"] = (seen & (along < -bands[..., horizon - 1])).any(axis=0)
    strength = importance @ steps[:, np.arange(inputs), times - 1] ** 2
    floor = settings.quiet * noise + settings.gentle**2 * strength * times**2 + 1e-12
    loop = _Loop(response, typical, importance, grid, effects, facts["seen"])
    penalty, doubted, sensitivity = floor + settings.gain_error**2 * strength, floor, floor
    for _ in range(ROUNDS):
        sensitivity, doubted = loop.variances(penalty)
        penalty = floor + settings.caution * doubted + settings.gain_error**2 * sensitivity
    facts["penalty"] = penalty = penalty * preferences.smoothness
    facts["sensitivity"], facts["doubt"] = sensitivity / penalty, doubted / (sensitivity + 1e-100)
    errors, peaks = (abs(each[..., : 2 * horizon]).max(axis=2) ** 2 for each in (bands, steps))
    facts["uncertainty"] = np.sqrt(importance @ errors / (importance @ peaks + 1e-100))

    matrix = np.vstack([effects.reshape(-1, MOVES * inputs), np.eye(MOVES * inputs)])
    matrix[:, :-inputs] -= matrix[:, inputs:].copy()  # the variables are levels, not moves
    weights = np.append(loop.weights, penalty / grid.widths[:, None]) / loop.weights.sum()
    scale = (weights @ matrix**2) ** -0.5
    stiffness = STIFFNESS * np.append(grid.cells * answers[:, None] / grid.cells.sum(), scale**-2)
    problem = grid.ahead, grid.starts, (matrix * scale).T, scale, weights, stiffness
    ignored = (preferences.weights > 0) & ~answers
    return Design(horizon, response.shock[:, ::-1], steps, bands, *problem, facts, ignored)


def _last(flags: Flags) -> Lags:
    """How many entries there are up to the last true one, along the last axis."""
    return (flags * np.arange(1, flags.shape[-1] + 1)).max(axis=-1)


def _grid(
    steps: Array, sure: Flags, first: Lags, time: int, preferences: Preferences, settings: Settings
) -> _Grid:
    """first: each output's least dead time."""
    longest = _longest(steps, sure, int(first.max()), time, preferences, settings)
    ends = np.minimum(np.maximum(_last(sure).max(axis=1), first + preferences.horizon), longest)
    spans = (ends - first).tolist()
    ahead = first[:, None] + [np.minimum(ladder(POINTS, span), span) for span in spans]
    borders = np.column_stack([2 * first + 1, ahead[:, 1:] + ahead[:, :-1], 2 * ends + 1]) / 2
    cells = borders[:, 1:] - borders[:, :-1]
    cells[:, -1] += TERMINAL * (ends - first)
    starts = ladder(MOVES, max(int(settings.moving * max(spans)), 1)) - 1
    gaps = starts[1:] - starts[:-1]
    return _Grid(ends, ahead, cells, starts, np.append(gaps, gaps[-1]))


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
    half_way = abs(steps[..., (known + delay) // 2 - 1]).max()
    if abs(final[sure.any(axis=2)]).max(initial=0) > RAMPS * half_way:
        turned = _last((part * final <= 0) & sure).max()  # the end of any inverse response
        span = min(span, settings.ramping * max(time - delay, delay, turned))
    horizon = max(min(known, delay + span), delay + preferences.horizon)
    return int(min(max(horizon, delay + 2), steps.shape[-1]))


def _effects_of_moves(steps: Array, grid: _Grid) -> Array:
    """(outputs, POINTS, variables): of a unit move of each input at each start."""
    (outputs, inputs, _), last = steps.shape, grid.starts[-1]
    padded = np.concatenate([np.zeros((outputs, inputs, last + 1)), steps], axis=2)
    since = grid.ahead[..., None] - grid.starts + last
    return padded[np.arange(outputs)[:, None, None], :, since].reshape(outputs, POINTS, -1)


class _Loop:
    """The closed loop without bounds, as it answers a usual innovation of each output."""

    def __init__(
        self,
        response: Response,
        typical: Array,
        importance: Array,
        grid: _Grid,
        effects: Array,
        seen: Flags,
    ) -> None:
        self._response, self._typical, self._importance = response, typical, importance
        self._grid, self._idle = grid, np.where(seen, 0.0, IDLE)
        self.weights = grid.cells * importance[:, None]
        outputs, length = typical.shape
        flat = effects.reshape(self.weights.size, -1)
        errors = typical[np.arange(outputs)[:, None], grid.ahead.clip(max=length - 1)]
        self._hessian = (flat.T * self.weights.ravel()) @ flat
        self._gradients = ((self.weights * errors)[:, None] @ effects)[:, 0].T
        self._spectra = rfft(response.steps, 2 * length)

    def variances(self, penalty: Array) -> tuple[Array, Array]:
        """What a unit move of each input adds: if the model is wholly wrong, and as it is."""
        grid, (outputs, length), inputs = self._grid, self._typical.shape, len(penalty)
        costs = ((penalty + self._idle) / grid.widths[:, None]).ravel()
        hessian = self._hessian + np.diag(costs + 1e-12 * self._hessian.diagonal())
        plans = np.linalg.solve(hessian, self._gradients).reshape(MOVES, inputs, outputs)
        moves, horizon = np.zeros((outputs, inputs, 2 * length)), grid.ends.max()
        moves[..., grid.starts + 1] = plans.T
        left = -irfft(np.einsum("cif,oif->cof", rfft(moves), self._spectra))[..., :horizon]
        left[np.arange(outputs), np.arange(outputs)] += self._typical[:, :horizon]
        counted = np.arange(horizon) < grid.ends[:, None]
        errors = self._importance @ abs(rfft(left * counted, 2 * length)) ** 2 / length
        wrong, doubt = self._response.power, self._response.doubt
        return np.einsum("cf,cif->i", errors, wrong), np.einsum("cf,cif->i", errors, doubt)


def with_reach(design: Design, past: Array, settings: Settings) -> Design:
    """With the least and the most that each input has earned, given the recorded signals.

    It may leave the values at which it has stood for a while, the more so the better it is known.
    """
    inputs, stretch = design.inputs.copy(), max(int(settings.sustain * design.horizon), 1)
    for u, facts in zip(past.T, inputs, strict=False):
        shown = u[: max(len(u) - facts.time, 1)]
        held, tried = moving_mean(shown, stretch), max(np.ptp(shown), settings.first_probe)
        facts.room = room = tried * settings.reach / (facts.uncertainty + SUREST)
        facts.least, facts.most = held.min() - room, held.max() + room
    return design._replace(inputs=inputs)
