"""Runs the model alongside the plant, and holds what is still to come.

Entry j of a pending array is what the past adds to an output's increment, j + 1 steps from now.
The predictors of the bank are mixed by how well they have just done (interacting multiple models:
Blom and Bar-Shalom, 1988).

`correct` takes a reading, and `foresee` gives a plan what it needs of it. The long updates can then
wait for `absorb`, after the command has gone out.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, compiled, portable, records
from ..._native.vectors import add_scaled, clip, dot, fill, finite
from ..model.curves import slope, unwarp, warp
from ..settings import CHECKS, LOADS, LONGEST, TAILS, WILDEST, Settings
from .law import Law, top_speed
from .log import Log, recent, recent_row
from .screen import (
    SOUND,
    believes,
    empty_screens,
    how_much_coarser,
    how_much_noisier,
    is_overdue,
    is_stale,
    owes,
)
from .variation import Move, add_move

CATCHING_UP = 4  # within a travel of so much, an actuator has met its command


class Estimator(NamedTuple):
    own: Array  # (outputs, LONGEST + 1) pending from each output's own past
    forced: Array  # from the inputs and the disturbances
    echo: Array  # the part of `forced` that the bank would take for a load, if the gain were wrong
    loads: Array  # (outputs, LOADS, LONGEST + 1) what each predictor of the bank expects
    told: Array  # (outputs, LONGEST + 1) stands in for those in the plan: see `hesitation.py`
    coming: Array  # (outputs, LONGEST + 1) scratch, which `foresee` fills
    chances: Array  # (outputs, LOADS)
    errors: Array  # (outputs, LOADS) of the latest reading, until that is absorbed
    now: Array  # (channels,) the latest value of each signal
    scratch: Array  # for `add_move`
    expected: Array  # (outputs,)
    sensors: Records  # of the outputs
    screens: Records  # likewise
    hesitations: Records  # likewise
    gaps: Records  # of each output's predictors in turn


def empty_estimator(drivers: int, outputs: int) -> Estimator:
    sensors = records(
        outputs,
        memory=int,  # as in `Predictor`, and so are the next two
        deviation=float,
        lasting=float,
        gap=int,  # steps with no sound reading, since the last that was believed
        gap_effect=float,  # of the inputs, over those steps
        gap_load=float,  # and of the loads that the mixture expected
        jump=float,  # the part of the latest reading's error that only moves the level
        likeliest=int,  # predictor of the bank
        innovation=float,  # of the regression, in its deviations
        effect=float,  # what the inputs added to its prediction, likewise
        mistimed=float,  # the variance that an error in its timing could lately cause, likewise
        pending_effect=float,  # the sum of the squares of what they are still to add, likewise
        surprise=float,  # the error of the whole estimator, in its own deviations
        forced=float,  # what the inputs were to add in the latest step
        idle=int,  # steps since any input or disturbance moved
        behind=int,  # 1 while a reading is not yet absorbed
        change=float,  # that it showed, through the output's curve
        new_echo=float,  # the inputs' effect on it, beyond what `echo` had
        unit=float,  # `deviation`, through the curve
    )
    gaps = records(
        outputs * LOADS,
        lead=float,  # by how much it has expected more than the mixture, since the last reading
        total=float,  # of its response to a surprise, over those steps
        squares=float,
        spread=float,  # of its latest error, over the regression's
    )
    hesitations = records(
        outputs,
        share=float,  # of what the plan's forecast expected, which it keeps in this step
        missed=float,  # the change that it did not expect, until that is absorbed
        explained=float,  # what a known error of the gain added, likewise
        level=float,  # by which the output is beyond what the plan has been told
        told=float,  # the latest change, as far as the plan has been told of it
    )
    chances = np.zeros((outputs, LOADS))
    chances[:, 0] = 1.0
    own, forced, echo, told, coming = np.full((5, outputs, LONGEST + 1), 0.0)  # touched early
    loads, errors = np.full((outputs, LOADS, LONGEST + 1), 0.0), np.zeros((outputs, LOADS))
    now, expected = np.zeros(drivers + outputs), np.zeros(outputs)
    scratch = np.zeros(CHECKS + len(now))
    pending, screens = (own, forced, echo, loads, told, coming), empty_screens(outputs)
    return Estimator(
        *pending, chances, errors, now, scratch, expected, sensors, screens, hesitations, gaps
    )


def forget_loads(estimator: Estimator) -> None:
    estimator.loads[:] = estimator.told[:] = estimator.hesitations["level"] = 0.0


@portable
def adopt(estimator: Estimator, law: Law, log: Log, elapsed: int) -> None:
    """Take a new law, so many steps after the last row that its model was fitted to."""
    for o in range(len(estimator.sensors)):
        sensor, new = estimator.sensors[o], law.predictor.outputs[o]
        # What the bank expects must not come to count for more, or an old load would run away.
        # If it would count for twice as much, it is of another kind, and is never corrected.
        kept = clip(2 * sensor.lasting / new.lasting - 1, 0.0, 1.0) if finite(new.lasting) else 0.0
        for j in range(max(sensor.memory, new.memory)):
            still = elapsed + j < new.memory
            estimator.own[o, j] = law.predictor.pending_own[o, elapsed + j] if still else 0.0
            estimator.forced[o, j] = law.predictor.pending_forced[o, elapsed + j] if still else 0.0
            estimator.echo[o, j] *= j < new.memory
            estimator.told[o, j] *= kept if j < new.memory else 0.0
            for q in range(LOADS):
                estimator.loads[o, q, j] *= kept if j < new.memory else 0.0
        sensor.memory, sensor.deviation, sensor.lasting = new.memory, new.deviation, new.lasting
        _recall(estimator, law, log, o, min(elapsed, log.state[0].rows - 1))
    _recall_variation(estimator, law, log, min(elapsed, log.state[0].rows - 1))


@portable
def _recall_variation(estimator: Estimator, law: Law, log: Log, rows: int) -> None:
    drivers = law.predictor.driven.shape[1]
    for age in range(min(rows, law.variation.taps.shape[1])):
        row = recent_row(log, age)
        for c in range(len(estimator.now)):
            reached = warp(law.curves, c, row[c])
            change = reached - warp(law.curves, c, recent(log, age + 1, c))
            pending = estimator.forced if c < drivers else estimator.own
            moved = Move(c, reached - change / 2, change, age)
            add_move(pending, estimator.scratch, law.variation, law.curves, row, moved)


@portable
def _recall(estimator: Estimator, law: Law, log: Log, o: int, rows: int) -> None:
    """Add what so many of the latest rows leave pending under the new taps.

    An actuator's position is found again too, since its speed may be new.
    """
    drivers = law.predictor.driven.shape[1]
    for k in range(drivers + 1):
        channel = k if k < drivers else drivers + o
        taps = law.predictor.driven[o, k] if k < drivers else law.predictor.own[o]
        pending = estimator.forced[o] if k < drivers else estimator.own[o]
        last, is_input = len(taps), k < len(law.design.inputs)
        while last and taps[last - 1] == 0:
            last -= 1
        speed = top_speed(law, k) if is_input else math.inf
        oldest = min(min(last, rows) + int(CATCHING_UP / speed), log.state[0].rows - 1, LONGEST)
        value = recent(log, max(oldest, 0), channel)
        for lag in range(oldest - 1, -1, -1):
            earlier, value = value, clip(recent(log, lag, channel), value - speed, value + speed)
            if lag < min(last, rows):
                change = warp(law.curves, channel, value) - warp(law.curves, channel, earlier)
                add_scaled(pending[: last - lag], change, taps[lag:])
        if is_input and oldest >= 0:
            estimator.now[k] = value


@portable
def move(estimator: Estimator, law: Law, channel: int, value: float) -> None:
    """An input or a disturbance takes a new value."""
    if value == estimator.now[channel]:
        return
    curves, now = law.curves, estimator.now
    reached = warp(curves, channel, value)
    change, now[channel] = reached - warp(curves, channel, now[channel]), value
    if len(law.variation.slopes):
        moved = Move(channel, reached - change / 2, change, 0)
        add_move(estimator.forced, estimator.scratch, law.variation, curves, now, moved)
    for o in range(len(estimator.sensors)):
        pending = estimator.forced[o, : estimator.sensors[o].memory]
        add_scaled(pending, change, law.predictor.driven[o, channel])
        estimator.sensors[o].idle = 0


@portable
def correct(estimator: Estimator, law: Law, o: int, reading: float, settings: Settings) -> None:
    """Enter an output's reading. NaN is none."""
    curves, sensor, chances = law.curves, estimator.sensors[o], estimator.chances[o]
    channel = len(estimator.now) - len(estimator.sensors) + o
    last, load = float(estimator.now[channel]), 0.0
    for q in range(LOADS):
        load += chances[q] * estimator.loads[o, q, 0]
    before, own, forced = warp(curves, channel, last), estimator.own[o, 0], estimator.forced[o, 0]
    expected: float = unwarp(curves, channel, before + own + forced + load)
    if not (abs(expected) < WILDEST or abs(expected) < abs(last)):
        expected = last
    steepness, effect = slope(curves, channel, last), sensor.gap_effect + forced
    gate, patience = settings.spike * sensor.deviation, settings.staleness * law.time
    owed = abs(owes(estimator.screens, o, reading, forced * min(sensor.lasting, LONGEST)))
    if sensor.gap < patience and is_stale(estimator.screens, o, reading, expected, gate):
        reading = math.nan
    gate += max(abs(effect), owed) / steepness
    used = believes(estimator.screens, law, o, reading, reading - expected, gate)
    estimator.expected[o], estimator.now[channel] = expected, reading if used else expected
    change = warp(curves, channel, estimator.now[channel]) - before
    unit, error = sensor.deviation * steepness, change - own - forced - load
    sensor.behind, sensor.unit, sensor.jump, sensor.surprise = 1, unit, 0.0, 0.0
    sensor.new_echo = forced - estimator.echo[o, 0] if used else 0.0
    excused = _excused(estimator, law, o, settings)
    if used:
        _weigh_bank(estimator, law, o, error, load, excused)
        spread = estimator.gaps[o * LOADS + sensor.likeliest].spread
        sensor.surprise = error / unit / math.sqrt(spread + settings.excused * sensor.mistimed)
    elif not finite(reading) or estimator.screens[o].fault != SOUND:  # and not merely held back
        _widen_gap(estimator, law, o, load)
    sensor.change = change - sensor.jump
    if estimator.screens[o].unread:
        unit, sensor.surprise = math.inf, 0.0
    sensor.innovation, sensor.effect = (error + load + sensor.gap_load) / unit, effect / unit
    if sensor.gap and not is_overdue(estimator.screens, o):
        sensor.gap_effect, sensor.gap_load = effect, sensor.gap_load + load
    else:
        sensor.gap_effect = sensor.gap_load = 0.0


@portable
def _excused(estimator: Estimator, law: Law, o: int, settings: Settings) -> float:
    """Enter a step. Return the variance that a mistimed move or a worse sensor could cause."""
    sensor, forced = estimator.sensors[o], estimator.forced[o, 0]
    shift = settings.mistiming * law.predictor.outputs[o].delay
    timing, sensor.forced = shift * (forced - sensor.forced) / sensor.unit, forced
    sensor.mistimed = max(timing**2, sensor.mistimed * (1 - 1 / max(law.time, 2)))
    noisier = how_much_noisier(estimator.screens, o, sensor.deviation)
    coarser = how_much_coarser(estimator.screens, o, sensor.deviation)
    return sensor.mistimed + settings.noisiness * (max(noisier, coarser) ** 2 - 1)


@portable
def _widen_gap(estimator: Estimator, law: Law, o: int, load: float) -> None:
    """Enter a step with no reading, in which the mixture expected so much of a load."""
    sensor, responses = estimator.sensors[o], law.predictor.responses[o]
    sensor.gap += 1
    age = min(sensor.gap, responses.shape[1] - 1)
    for q in range(LOADS):
        gap, response = estimator.gaps[o * LOADS + q], responses[q, age]
        gap.lead += estimator.loads[o, q, 0] - load
        gap.total += response
        gap.squares += response**2


@portable
def _weigh_bank(
    estimator: Estimator, law: Law, o: int, error: float, load: float, excused: float
) -> None:
    """Enter the mixture's error. Predictors are judged by Student's t, so no likelihood is 0.

    An error that is `excused` says little about loads: to take it for one would make the loop ring.
    """
    sensor, chances, total = estimator.sensors[o], estimator.chances[o], 0.0
    quietest = 1 + estimator.gaps[o * LOADS].squares
    for q in range(LOADS):
        gap = estimator.gaps[o * LOADS + q]
        missed = error + load - estimator.loads[o, q, 0] - gap.lead
        share = _fresh_share(gap.total, gap.squares, law.predictor.responses[o, q, -1])
        spread = law.predictor.spreads[o, q] * (1 + gap.squares) / quietest
        gap.spread, spread = spread, spread + excused
        tail = 1 + (missed / sensor.unit) ** 2 / (TAILS * spread)
        chances[q] *= 1 / (tail ** (TAILS // 2) * math.sqrt(tail * spread)) + 1e-200
        estimator.errors[o, q] = share * missed
        sensor.jump += chances[q] * ((1 - share) * missed + gap.lead)
        total += chances[q]
        gap.lead = gap.total = gap.squares = 0.0
    for q in range(LOADS):
        chances[q] /= total
    sensor.gap, sensor.jump, sensor.likeliest = 0, sensor.jump / total, _likeliest(chances)


@portable
def _fresh_share(total: float, squares: float, final: float) -> float:
    """Of an error, the share that counts as a surprise of this step. The rest only moves the level.

    After a gap, an error is the sum of many steps' surprises, each times its response h so far.
    The likeliest such surprises add up to Σh / Σh² of it. They are stood in for by one fresh
    surprise that has as much still to come, given the `final` value of h.
    """
    if not squares or final == 1:
        return 1.0
    return clip((final * (1 + total) / (1 + squares) - 1) / (final - 1), 0.0, 1.0)


@portable
def _likeliest(chances: Array) -> int:
    best = 0
    for q in range(LOADS):
        best = q if chances[q] > chances[best] else best
    return best


@compiled
def foresee(estimator: Estimator, law: Law, o: int, count: int) -> int:
    """Fill in `coming` with all that is pending. Return for how many steps: `count` at most."""
    sensor = estimator.sensors[o]
    coming, first = estimator.coming[o, : min(count, sensor.memory)], sensor.behind
    own, forced, taps = estimator.own[o, first:], estimator.forced[o, first:], law.predictor.own[o]
    change = sensor.change
    for j in range(len(coming)):
        coming[j] = own[j] + forced[j] + change * taps[j]
    for q in range(LOADS):
        chance, error = estimator.chances[o, q], estimator.errors[o, q]
        load, gains = estimator.loads[o, q, first:], law.predictor.gains[o, q]
        for j in range(len(coming)):
            coming[j] += chance * (load[j] + error * gains[j])
    return len(coming)


@portable
def absorb(estimator: Estimator, law: Law, o: int, settings: Settings) -> Array:
    """Move on by the step whose reading `correct` has entered. Return the mixture's loads."""
    sensor, gains, taps = estimator.sensors[o], law.predictor.gains[o], law.predictor.own[o]
    memory, forced = sensor.memory, estimator.forced[o]
    _shift(estimator.own[o], memory, sensor.change, taps)
    if len(law.variation.slopes):
        _add_own_move(estimator, law, o)
    _shift(forced, memory, 0.0, taps)
    _shift(estimator.echo[o], memory, sensor.new_echo, gains[sensor.likeliest])
    for q in range(LOADS):
        _shift(estimator.loads[o, q], memory, estimator.errors[o, q], gains[q])
        estimator.errors[o, q] = 0.0
    sensor.pending_effect = dot(forced[:memory], forced) / sensor.unit**2
    sensor.behind, sensor.change, sensor.idle = 0, 0.0, sensor.idle + 1
    return _interact(estimator, o, settings.switching)


@portable
def _add_own_move(estimator: Estimator, law: Law, o: int) -> None:
    """As the plan was told of it, or the slopes would pass the sensor's noise straight on."""
    now, hesitation = estimator.now, estimator.hesitations[o]
    channel = len(now) - len(estimator.sensors) + o
    reached = warp(law.curves, channel, now[channel]) - hesitation.level
    moved = Move(channel, reached - hesitation.told / 2, hesitation.told, 0)
    add_move(estimator.own, estimator.scratch, law.variation, law.curves, now, moved)


@portable
def _shift(pending: Array, memory: int, size: float, taps: Array) -> None:
    for j in range(memory):
        pending[j] = pending[j + 1] + size * taps[j]


@portable
def _interact(estimator: Estimator, o: int, switching: float) -> Array:
    """Any predictor may take over from the mixture, and starts from its state if it does."""
    chances, loads = estimator.chances[o], estimator.loads[o]
    mixed = estimator.coming[o, : estimator.sensors[o].memory]
    fill(mixed, 0.0)
    for q in range(LOADS):
        add_scaled(mixed, chances[q], loads[q])
    for q in range(LOADS):
        chances[q] = (1 - switching) * chances[q] + switching / LOADS
        share, load = switching / LOADS / chances[q], loads[q]
        for j in range(len(mixed)):
            load[j] += share * (mixed[j] - load[j])
    return mixed
