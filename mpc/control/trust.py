"""Checks the model's predictions against what then happened. A load alone costs no trust.

A change of gain makes the innovations follow the inputs' predicted effect, and a load's step makes
them follow its own signature. Both are fitted to the latest innovations, for every time of onset
(a generalised likelihood ratio test: Willsky and Jones, 1976). Any other fault, such as makes a
loop hunt, leaves the estimator's errors correlated (Mehra's whiteness test, 1970).
"""

import math
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, bind, compiled, portable, records
from ..._native.vectors import clip, dot
from ..diagnosis import Diagnosis
from ..settings import Settings
from .estimator import Predictor

WINDOW, SPAN = 64, 6  # entries that the gain is judged by, and the response times that they cover
SHORTEST_MEMORY = 20  # samples that the whiteness is judged by
LOUDEST = 5.0  # deviations; no one error counts for more there
HARMLESS = 1.7  # deviations; errors below this count for less, however alike they are
CHANCE = 5.0  # squared correlations of white noise stay below this, over the samples in them
CANCELLING = -1.3  # from here to 0, a gain is what cancelling a load would look like
SOONEST = 2  # entries after an onset, before it is judged
SLACK = 1.5  # times what neither explains, by which a gain must explain more than a load
EARLIER = 20  # onsets before the window, ever farther apart
BEGUN = 0.01  # of a move's effect must have come: its first trace says nothing of the rest
STUCK = 0.15  # of the model's gain: with less, the actuator has failed, and that is not learned


class Recent(NamedTuple):
    """For each output, oldest first, in deviations. An entry pools `pace` samples."""

    innovations: Array  # (outputs, WINDOW)
    effects: Array  # what the inputs were to add
    signatures: Array  # of a load's step
    checks: Records


class _Fit(NamedTuple):
    explained: float  # of the innovations' squares
    gain: float
    moved: float  # the effect's square, as far as it tells of the gain
    age: int


def empty_checks(outputs: int) -> Records:
    return records(
        outputs,
        pooled=int,  # samples in the newest entry
        gain=float,  # by how much the plant is stronger than its model, if that is no chance
        last=float,  # the estimator's two latest errors
        before=float,
        mean=float,  # recent means: of the error,
        size=float,  # of its size,
        surprise=float,  # of its square,
        once=float,  # and of its products with those two
        twice=float,
        missed=float,  # the correlation that they amount to
        hunting=float,  # and the part of it that swings, where a load's would stay
        tested=float,  # the effect's square, summed since the plant was last new
        since=int,  # samples since the predictions last held
        failing=int,  # those of them in which they failed on a move
    )


class Trust:
    """`confidence` is a half where the model's relative error is `settings.misfit`."""

    def __init__(self, sensors: Records, settings: Settings) -> None:
        self.checks = empty_checks(len(sensors))
        windows = np.zeros((2, len(sensors), WINDOW))
        self._recent = Recent(
            windows[0], windows[1], np.zeros((len(sensors), WINDOW + EARLIER**2)), self.checks
        )
        self._check = bind(_check, self._recent, sensors, settings, rest=(int, int))
        self._settings, self._pace, self._memory = settings, 1, SHORTEST_MEMORY
        self.doubt, self.misfit, self.confidence, self.trusted = math.inf, 0.0, 0.0, False
        self.proved = False  # it has been trusted at some time
        self.changed = False  # the predictions have failed for so long that the plant must have
        self.strained = False  # the plan is allowing for a gain that is not the model's

    def adopt(self, doubt: float, time: int, predictors: list[Predictor]) -> None:
        """doubt: the relative variance that a new model itself admits to. time: of its response."""
        self.doubt, self._memory = doubt, max(2 * time, SHORTEST_MEMORY)
        self.checks["gain"][abs(self.checks["gain"]) <= self._settings.misfit / 2] = 0.0
        self._pace = pace = SPAN * time // WINDOW + 1
        for signature, each in zip(self._recent.signatures, predictors, strict=True):
            pooled = np.add.reduceat(each.load, np.arange(0, len(each.load), pace))[
                : WINDOW + EARLIER**2
            ]
            signature[:], signature[: len(pooled)] = 0.0, pooled

    def check(self) -> None:
        self.misfit, tested, self.changed, self.strained = self._check(self._pace, self._memory)
        error = (self.doubt + self.misfit**2) / self._settings.misfit**2
        self.confidence = tested / (1 + error)
        self.trusted = self.confidence > (0.5 if self.trusted else 0.8)
        self.proved |= self.trusted

    def gains(self) -> Array:
        """Of the plant over its model. A weaker one is left to the fit: to err there is unsafe."""
        gains = 1 + self.checks["gain"]
        return np.where((gains > -STUCK) & (gains < 1), 1.0, gains)

    def start_over(self) -> None:
        """The model is of a new plant, and has yet to prove itself."""
        self.checks[:], self._recent.innovations[:], self._recent.effects[:] = 0, 0.0, 0.0

    def vouch(self) -> None:
        """The model has proved itself elsewhere."""
        self.checks["tested"] = math.inf
        self.check()

    def complaint(self) -> int | None:
        if self.misfit < self._settings.misfit:
            return None
        o = int((self.checks["gain"] ** 2 + self.checks["missed"] ** 2).argmax())
        gain = self.checks["gain"][o]
        if abs(gain) < self.checks["missed"][o]:
            return Diagnosis.MISPREDICTED.of(o)
        weaker = Diagnosis.REVERSED if 1 + gain < -STUCK else Diagnosis.WEAKER
        return (Diagnosis.STRONGER if gain > 0 else weaker).of(o)


@compiled
def _check(
    recent: Recent, sensors: Records, settings: Settings, pace: int, memory: int
) -> tuple[float, float, bool, bool]:
    """Enter a sample. Return the worst relative error, how far tested, `changed` and `strained`."""
    worst, tested, changed, strained = 0.0, 0.0, False, False
    for o in range(len(sensors)):
        state, sensor, age = recent.checks[o], sensors[o], 0
        innovations, effects = recent.innovations[o], recent.effects[o]
        innovations[-1] += sensor.innovation / math.sqrt(pace)
        effects[-1] += sensor.effect / math.sqrt(pace)
        state.pooled += 1
        if state.pooled >= pace:
            state.pooled, state.tested = 0, state.tested + min(effects[-1] ** 2, LOUDEST**2)
            if state.gain or dot(innovations, innovations) > WINDOW + settings.significance:
                age = pace * _judge_gain(recent, o, settings.significance, sensor.awaited)
            for k in range(WINDOW - 1):
                innovations[k], effects[k] = innovations[k + 1], effects[k + 1]
            innovations[-1] = effects[-1] = 0.0
        _judge_whiteness(recent.checks, o, clip(sensor.surprise, -LOUDEST, LOUDEST), memory)
        error = math.hypot(state.gain, state.missed)
        if error < settings.misfit / 2:
            state.since = state.failing = 0
        else:
            state.since = state.since + 1 if state.since else max(age, 1)
            moving = abs(sensor.effect) * math.sqrt(pace) > 1
            if moving and math.hypot(state.gain, state.hunting) > settings.misfit:
                state.failing += 1
        patience = settings.persistence * pace * (1 if state.gain else memory / SHORTEST_MEMORY + 1)
        changed |= state.failing > patience and abs(1 + state.gain) > STUCK
        if CANCELLING < state.gain < 0:  # as after a load, until more moves bear it out
            error = math.hypot(state.gain * min(state.failing / memory, 1.0), state.missed)
        worst, tested = max(worst, error), tested + state.tested
        strained |= state.gain != 0
    return worst, min(tested / (4 * settings.significance), 1.0), changed, strained


@portable
def _judge_gain(recent: Recent, o: int, significance: float, awaited: float) -> int:
    """Set `gain`, which fades while the inputs move too little to tell. Return the onset's age."""
    total, state = dot(recent.innovations[o], recent.innovations[o]), recent.checks[o]
    by_load, by_gain, by_both = 0.0, _Fit(0.0, 0.0, 0.0, 0), _Fit(0.0, 0.0, 0.0, 0)
    for k in range(-EARLIER, WINDOW - SOONEST):
        first, onset = max(k, 0), -(k**2) if k < 0 else k
        e, x = recent.innovations[o, first:], recent.effects[o, first:]
        load = recent.signatures[o, first - onset : WINDOW - onset]
        ll, le, lx = dot(load, load) + 1e-100, dot(load, e), dot(load, x)
        xx, xe = dot(x, x) + 1e-9, dot(x, e)
        by_load = max(by_load, le**2 / ll)
        fit = _Fit(xe**2 / xx, xe / xx, xx, WINDOW - first)
        by_gain = fit if fit.explained > by_gain.explained else by_gain
        xx, xe = max(xx - lx**2 / ll, 1e-9), xe - lx * le / ll
        fit = _Fit(le**2 / ll + xe**2 / xx, xe / xx, xx, WINDOW - first)
        by_both = fit if fit.explained > by_both.explained else by_both
    chance = significance + max(total - by_both.explained - WINDOW, 0.0) * SLACK
    found, explained = by_both, by_both.explained - by_load
    # A load that comes just as the input moves is unlikely, unless the move is to cancel it.
    if by_gain.explained > by_both.explained - chance and not CANCELLING < by_gain.gain < 0:
        found, explained = by_gain, by_gain.explained
    if explained > chance and found.moved > significance + BEGUN * awaited:
        state.gain = found.gain * (1 - (chance / explained) ** 2)
    elif min(state.gain**2, 1.0) * found.moved > significance:
        state.gain = 0.0
    else:  # or a wrong sign could hold an input at its bound, where nothing tests it
        state.gain *= 1 - 1 / WINDOW
    return found.age


@portable
def _judge_whiteness(checks: Records, o: int, surprise: float, memory: int) -> None:
    state = checks[o]
    state.surprise += (surprise**2 - state.surprise) / memory
    state.mean += (surprise - state.mean) / memory
    state.size += (abs(surprise) - state.size) / memory
    state.once += (surprise * state.last - state.once) / memory
    state.twice += (surprise * state.before - state.twice) / memory
    state.last, state.before = surprise, state.last
    square = max(state.surprise, HARMLESS**2)
    once, twice = clip(state.once / square, -0.97, 0.97), state.twice / square
    share = min(
        (once**2 + twice**2 - 2 * once**2 * twice) / (1 - once**2), 1.0
    )  # that they predict
    chance = CHANCE / memory
    state.missed = math.sqrt(share - chance**2 / share) if share > chance else 0.0
    state.hunting = state.missed * (1 - abs(state.mean) / (state.size + 1e-9))
