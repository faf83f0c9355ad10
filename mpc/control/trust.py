"""Checks the model's predictions against what then happened. A load alone costs no trust.

A change of gain makes the innovations follow the inputs' predicted effect, and a load's step makes
them follow its own signature. Both are fitted to the latest innovations, for every time of onset
(a generalised likelihood ratio test: Willsky and Jones, 1976). Any other fault, such as makes a
loop hunt, leaves the estimator's errors correlated (Mehra's whiteness test, 1970).
"""

import math
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, portable, records
from ..._native.vectors import clip, dot, fill
from ..diagnosis import Diagnosis, about
from ..model.fitted import Flags
from ..settings import (
    AWAY,
    BEGUN,
    CANCELLING,
    CHANCE,
    DISTRUSTED,
    DISTURBED,
    EARLIER,
    HARMLESS,
    LOUDEST,
    MOST_ALIKE,
    REVERSED,
    SHORTEST_MEMORY,
    SLACK,
    SOONEST,
    STUCK,
    TESTED,
    TRUSTED,
    UNCONFIRMED,
    WINDOW,
    Settings,
)
from ..signals import Signals, scaled_reading
from .hunting import Hunting, empty_hunting, has_hunted, is_hunting, relent
from .law import Law


class Trust(NamedTuple):
    """The windows are oldest first, in deviations. An entry pools the law's `pace` steps."""

    innovations: Array  # (outputs, WINDOW)
    effects: Array  # what the inputs were to add
    checks: Records  # of the outputs
    hunting: Hunting
    directed: Flags  # (outputs,) the user has stated a sign of its gains
    ground: Array  # (2, disturbances and outputs) between which the binding model was proved
    verdict: Records


class Standing(NamedTuple):
    """Of the model in use."""

    proved: bool  # it, or an earlier one, has been sound
    holding: bool  # it is sound, and needs no probing
    failing: bool  # its predictions are missing
    reversed: bool  # the plant answers its moves the opposite way
    away: bool  # the plant has lately been taken off the ground on which it was proved


class _Fit(NamedTuple):
    explained: float  # of the innovations' squares
    gain: float
    moved: float  # the effect's square, as far as it tells of the gain
    age: int


def empty_trust(inputs: int, disturbances: int, directed: Flags) -> Trust:
    outputs = len(directed)
    checks = records(
        outputs,
        pooled=int,  # steps in the newest entry
        gain=float,  # by how much the plant is stronger than its model, if that is no chance
        last=float,  # the estimator's two latest errors
        before=float,
        offset=float,  # recent means: of the error,
        magnitude=float,  # of its size,
        surprise=float,  # of its square,
        once=float,  # and of its products with those two
        twice=float,
        missed=float,  # the correlation that they amount to
        hunting=float,  # and the part of it that swings, where a load's would stay
        tested=float,  # the effect's square, summed since the plant was last new
        reversed=int,  # steps for which the gain has been of the opposite sign
        turned=bool,  # that has outlasted a dead time, so it is no brief load
        since=int,  # steps since the predictions began to fail
        failing=float,  # those in which they failed on a move, less those in which they held
    )
    verdict = records(
        doubt=float,  # the relative variance that the model itself admits to
        misfit=float,  # the relative error that its predictions have shown
        confidence=float,  # a half, where the two come to `settings.misfit`
        sound=bool,  # the model has won that confidence, and not lost it
        trusted=bool,  # and no output has lately hunted
        proved=bool,  # it has been sound at some time
        changed=bool,  # the predictions have failed for so long that the plant must have
        reopened=bool,  # a change is suspected, so probes are to test the model
        binding=bool,  # on its own ground, refits must agree with the model
        away=int,  # steps for which the plant still counts as off that
        disturbed=int,  # steps for which a measured disturbance's latest move may still act
        lagging=bool,  # moves have had less effect than a kept model expects
        stuck=bool,  # they have had none
        strained=bool,  # the plan is allowing for a gain that is not the model's
    )
    innovations, effects = np.zeros((2, outputs, WINDOW))
    hunting = empty_hunting(inputs, disturbances, outputs)
    ground = np.zeros((2, disturbances + outputs))
    return Trust(innovations, effects, checks, hunting, directed, ground, verdict)


def start_over(trust: Trust) -> None:
    """The model is of a new plant, and has yet to prove itself."""
    for part in trust.checks, trust.innovations, trust.effects:
        part[:] = 0
    trust.verdict["reopened"] = False
    relent(trust.hunting)


def reopen(trust: Trust) -> None:
    """The model must prove itself again."""
    trust.verdict["reopened"], trust.checks["tested"] = True, 0


def failing_since(trust: Trust) -> int:
    """The steps since the predictions last held."""
    return int(trust.checks["since"].max())


def forgive(trust: Trust) -> None:
    """The suspected change was a passing fault, so the failures so far no longer count."""
    trust.checks["failing"] = 0


def standing(trust: Trust, probing: bool, settings: Settings) -> Standing:
    verdict = trust.verdict
    return Standing(
        proved=verdict["proved"].item(),
        holding=verdict["sound"].item() and not probing,
        failing=verdict["misfit"].item() > settings.misfit / 2 or verdict["lagging"].item(),
        reversed=1 + min(trust.checks["gain"].tolist()) < -STUCK,
        away=verdict["away"].item() > 0,
    )


@portable
def watch_ground(trust: Trust, signals: Signals, now: Array, law: Law) -> None:
    """Enter a step. now: every signal.

    An output is off the ground only together with its set point. If either is alone there, the
    likelier cause is a fault.
    """
    verdict, disturbances = trust.verdict[0], len(signals.d)
    verdict.away = max(verdict.away - 1, 0)
    for j in range(len(signals.readings)):
        value = wanted = now[len(signals.u) + j]
        if j >= disturbances:
            o = j - disturbances
            wanted = scaled_reading(signals.ref[0, o], signals.limits.outputs, o)
        below, above = trust.ground[0, j] - DISTURBED, trust.ground[1, j] + DISTURBED
        if max(value, wanted) < below or min(value, wanted) > above:
            verdict.away = AWAY * law.time


@portable
def is_kept(trust: Trust) -> bool:
    """Whether refits are barred from following a weaker plant."""
    return trust.verdict[0].binding and not trust.verdict[0].away


@portable
def adopt(trust: Trust, law: Law, doubt: float, settings: Settings) -> None:
    verdict = trust.verdict[0]
    verdict.doubt = doubt
    if not law.modelled:
        verdict.sound = verdict.trusted = verdict.changed = False
        verdict.confidence = 0.0
    for state in trust.checks:
        if abs(state.gain) <= settings.misfit / 2:
            state.gain = 0.0


@portable
def check(trust: Trust, law: Law, sensors: Records, settings: Settings) -> None:
    """Enter a step."""
    verdict, memory = trust.verdict[0], max(2 * law.time, SHORTEST_MEMORY)
    verdict.misfit = 0.0
    verdict.changed = verdict.strained = verdict.lagging = verdict.stuck = False
    for o in range(len(sensors)):
        state = trust.checks[o]
        age = _enter(trust, law, sensors, o, settings.significance)
        _judge_whiteness(trust.checks, o, clip(sensors[o].surprise, -LOUDEST, LOUDEST), memory)
        if is_hunting(trust.hunting, o):
            state.missed = state.hunting = 1.0
        _judge_sign(trust, law, o)
        holding = _count_failures(trust, law, sensors, o, age, settings)
        patience = settings.persistence * law.pace
        patience *= 1 if state.gain else memory / SHORTEST_MEMORY + 1
        verdict.changed |= state.failing > patience and not holding
        gain = state.gain
        if CANCELLING < gain < 0:  # as after a load, until more moves bear it out
            gain *= min(state.failing / memory, 1.0)
        verdict.misfit = max(verdict.misfit, math.sqrt(gain**2 + state.missed**2))
        verdict.strained |= state.gain != 0
        verdict.stuck |= 1 + state.gain < STUCK
    verdict.stuck &= verdict.misfit > settings.misfit
    conclude(trust, settings)


@portable
def _judge_sign(trust: Trust, law: Law, o: int) -> None:
    """A load that opposes a measured disturbance looks like a reversal, though no input moved."""
    state = trust.checks[o]
    state.reversed = state.reversed + 1 if 1 + state.gain < -REVERSED else 0
    lasting = state.reversed > law.predictor.outputs[o].delay and not trust.directed[o]
    state.turned = lasting and (state.turned or not trust.verdict[0].disturbed)


@portable
def _count_failures(
    trust: Trust, law: Law, sensors: Records, o: int, age: int, settings: Settings
) -> bool:
    """Return whether the predictions hold. age: of any change of gain that was just found.

    One large move that failed stays in the windows for long. So a later step that the model
    predicts better than that finding does counts for the model.
    """
    state, sensor, verdict = trust.checks[o], sensors[o], trust.verdict[0]
    holding = math.sqrt(state.gain**2 + state.missed**2) < settings.misfit / 2
    wrong = state.gain**2 + state.hunting**2 > settings.misfit**2
    weaker = is_kept(trust) and state.gain < -settings.misfit / 2  # which no refit can follow
    belied = abs(sensor.innovation) < abs(sensor.innovation - state.gain * sensor.effect)
    verdict.lagging |= weaker
    if is_moving(sensors, law, o):
        if holding or belied:
            state.failing = max(state.failing - 1, 0.0)
        elif wrong or weaker:
            state.failing += 1
    if holding and not state.failing:
        state.since = 0
    else:
        state.since = state.since + 1 if state.since else max(age, 1)
    return holding


@portable
def is_moving(sensors: Records, law: Law, o: int) -> bool:
    """Whether the inputs' effect on an output stands out from its noise."""
    return abs(sensors[o].effect) * math.sqrt(law.pace) > 1


@portable
def shortfall(trust: Trust, o: int) -> float:
    """The share of the latest moves' effect that has not come."""
    return clip(-trust.checks[o].gain, 0.0, 1.0)


@portable
def _how_tested(trust: Trust, settings: Settings) -> float:
    """From 0 to 1: how far the inputs have moved since the plant was last new."""
    tested = 0.0
    for state in trust.checks:
        tested += state.tested
    return min(tested / (TESTED * settings.significance), 1.0)


@portable
def needs_confirming(trust: Trust, settings: Settings) -> bool:
    """Whether the plant seems to have changed, and no model for it has passed a test yet.

    If a model's sign is wrong, the input stays at a bound, where only a probe would show that.
    """
    verdict = trust.verdict[0]
    untested = verdict.reopened or _how_tested(trust, settings) < 1
    return verdict.proved and not verdict.sound and untested


@portable
def conclude(trust: Trust, settings: Settings) -> None:
    verdict = trust.verdict[0]
    error = (verdict.doubt + verdict.misfit**2) / settings.misfit**2
    confidence, quiet = _how_tested(trust, settings) / (1 + error), has_hunted(trust.hunting) < 0
    verdict.sound = confidence > (DISTRUSTED if verdict.sound else TRUSTED)
    verdict.confidence = confidence if quiet else confidence * DISTRUSTED
    verdict.trusted = verdict.sound and quiet
    verdict.proved |= verdict.sound
    verdict.reopened &= not verdict.sound


@portable
def complaint(trust: Trust, settings: Settings) -> int:
    """The code of a `Diagnosis`, or 0."""
    if trust.verdict[0].misfit < settings.misfit:
        return 0
    o, checks = 0, trust.checks
    for k in range(len(checks)):
        if (
            checks[k].gain ** 2 + checks[k].missed ** 2
            > checks[o].gain ** 2 + checks[o].missed ** 2
        ):
            o = k
    gain = checks[o].gain
    if is_hunting(trust.hunting, o):
        return about(Diagnosis.HUNTING, o)
    if abs(gain) < checks[o].missed:
        return about(Diagnosis.MISPREDICTED, o)
    if gain > 0:
        return about(Diagnosis.STRONGER, o)
    return about(Diagnosis.REVERSED if 1 + gain < -STUCK else Diagnosis.WEAKER, o)


@portable
def _enter(trust: Trust, law: Law, sensors: Records, o: int, significance: float) -> int:
    """Add a step to an output's windows. Return the age of any change of gain just found."""
    state, sensor, age = trust.checks[o], sensors[o], 0
    innovations, effects = trust.innovations[o], trust.effects[o]
    innovations[-1] += sensor.innovation / math.sqrt(law.pace)
    effects[-1] += sensor.effect / math.sqrt(law.pace)
    state.pooled += 1
    if state.pooled >= law.pace:
        state.pooled, state.tested = 0, state.tested + min(effects[-1] ** 2, LOUDEST**2)
        if state.gain or dot(innovations, innovations) > WINDOW + significance:
            age = law.pace * _judge_gain(trust, law, o, significance, sensor.pending_effect)
        if state.gain > 0 and sensor.idle > UNCONFIRMED * law.pace:
            state.gain = 0.0  # a load that came and went looks the same, and is likelier
            fill(innovations, 0.0)
        for k in range(WINDOW - 1):
            innovations[k] = innovations[k + 1]
        for k in range(WINDOW - 1):
            effects[k] = effects[k + 1]
        innovations[-1] = effects[-1] = 0.0
    return age


@portable
def _judge_gain(trust: Trust, law: Law, o: int, significance: float, pending_effect: float) -> int:
    """Set `gain`. A weaker one fades while nothing tests it. Return the age of its onset."""
    innovations, effects, state = trust.innovations[o], trust.effects[o], trust.checks[o]
    by_load, by_gain, by_both = 0.0, _Fit(0.0, 0.0, 0.0, 0), _Fit(0.0, 0.0, 0.0, 0)
    for k in range(-EARLIER, WINDOW - SOONEST):
        first, onset = max(k, 0), -(k**2) if k < 0 else k
        e, x, load = (
            innovations[first:],
            effects[first:],
            law.predictor.signatures[o, first - onset :],
        )
        ll, xx, le, lx, xe = 1e-100, 1e-9, 0.0, 0.0, 0.0  # their inner products
        for j in range(len(e)):
            ll, le, lx = ll + load[j] ** 2, le + load[j] * e[j], lx + load[j] * x[j]
            xx, xe = xx + x[j] ** 2, xe + x[j] * e[j]
        by_load = max(by_load, le**2 / ll)
        fit = _Fit(xe**2 / xx, xe / xx, xx, WINDOW - first)
        by_gain = fit if fit.explained > by_gain.explained else by_gain
        xx, xe = max(xx - lx**2 / ll, 1e-9), xe - lx * le / ll
        fit = _Fit(le**2 / ll + xe**2 / xx, xe / xx, xx, WINDOW - first)
        by_both = fit if fit.explained > by_both.explained else by_both
    unexplained = dot(innovations, innovations) - by_both.explained
    chance = significance + max(unexplained - WINDOW, 0.0) * SLACK
    found, explained = by_both, by_both.explained - by_load
    # A load that comes just as the input moves is unlikely, unless the move is to cancel it.
    if by_gain.explained > by_both.explained - chance and not CANCELLING < by_gain.gain < 0:
        found, explained = by_gain, by_gain.explained
    still_stronger = found.gain > state.gain / 2 > 0  # to drop that on weak evidence is unsafe
    if explained > chance and found.moved > significance + BEGUN * pending_effect:
        state.gain = found.gain * (1 - (chance / explained) ** 2)
        if state.gain < -1:  # a response that only comes late can look reversed
            lasting = _lasting_gain(innovations[-found.age :], effects[-found.age :])
            state.gain = clip(lasting, state.gain, -1.0)
    elif min(state.gain**2, 1.0) * found.moved > significance and not still_stronger:
        state.gain = 0.0
    elif state.gain < 0:  # or a wrong sign could hold an input at its bound, where nothing tests it
        state.gain *= 1 - 1 / WINDOW
    else:  # a great excess makes the moves so small that they could never refute all of it
        state.gain = min(
            state.gain, max(found.gain, 0.0) + math.sqrt(significance / (found.moved + 1e-9))
        )
    return found.age


@portable
def _lasting_gain(innovations: Array, effects: Array) -> float:
    """As `gain`, but from the running sums, which a shift in time hardly changes."""
    innovation = effect = products = 0.0
    squares = 1e-9
    for j in range(len(effects)):
        innovation, effect = innovation + innovations[j], effect + effects[j]
        products, squares = products + innovation * effect, squares + effect**2
    return products / squares


@portable
def allowed_excess(trust: Trust, o: int) -> float:
    """The part of `gain` that the plan allows for. It never pushes harder on a weak plant."""
    gain = trust.checks[o].gain
    return gain if gain > 0 or trust.checks[o].turned else 0.0


@portable
def _judge_whiteness(checks: Records, o: int, surprise: float, memory: int) -> None:
    state = checks[o]
    state.surprise += (surprise**2 - state.surprise) / memory
    state.offset += (surprise - state.offset) / memory
    state.magnitude += (abs(surprise) - state.magnitude) / memory
    state.once += (surprise * state.last - state.once) / memory
    state.twice += (surprise * state.before - state.twice) / memory
    state.last, state.before = surprise, state.last
    square = max(state.surprise, HARMLESS**2)
    once, twice = clip(state.once / square, -MOST_ALIKE, MOST_ALIKE), state.twice / square
    predicted = min((once**2 + twice**2 - 2 * once**2 * twice) / (1 - once**2), 1.0)  # a share
    chance = CHANCE / memory
    state.missed = math.sqrt(predicted - chance**2 / predicted) if predicted > chance else 0.0
    state.hunting = state.missed * (1 - abs(state.offset) / (state.magnitude + 1e-9))
