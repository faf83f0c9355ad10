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
from ..settings import LOADS, LONGEST, TAILS, WILDEST, Settings
from .law import Law
from .log import Log, recent
from .screen import SOUND, believes, empty_screens


class Estimator(NamedTuple):
    own: Array  # (outputs, LONGEST + 1) pending from each output's own past
    forced: Array  # from the inputs and the disturbances
    echo: Array  # the part of `forced` that the bank would take for a load, if the gain were wrong
    loads: Array  # (outputs, LOADS, LONGEST + 1) what each predictor of the bank expects
    coming: Array  # (outputs, LONGEST + 1) scratch, which `foresee` fills
    chances: Array  # (outputs, LOADS)
    errors: Array  # (outputs, LOADS) of the latest reading, until that is absorbed
    now: Array  # (channels,) the latest value of each signal
    expected: Array  # (outputs,)
    sensors: Records  # of the outputs
    screens: Records  # likewise


def empty_estimator(drivers: int, outputs: int) -> Estimator:
    sensors = records(
        outputs,
        memory=int,  # as in `Predictor`, and so are the next two
        deviation=float,
        lasting=float,
        gap=int,  # steps with no sound reading, since the last that was believed
        gap_sum=float,  # of the response to a surprise, over those steps
        gap_squares=float,
        jump=float,  # the part of the latest reading's error that only moves the level
        likeliest=int,  # predictor of the bank
        innovation=float,  # of the regression, in its deviations
        effect=float,  # what the inputs added to its prediction, likewise
        pending_effect=float,  # the sum of the squares of what they are still to add, likewise
        surprise=float,  # the error of the whole estimator, in its own deviations
        behind=int,  # 1 while a reading is not yet absorbed
        change=float,  # that it showed, through the output's curve
        new_echo=float,  # the inputs' effect on it, beyond what `echo` had
        unit=float,  # `deviation`, through the curve
    )
    chances = np.zeros((outputs, LOADS))
    chances[:, 0] = 1.0
    own, forced, echo, coming = np.full((4, outputs, LONGEST + 1), 0.0)  # touched before the loop
    loads, errors = np.full((outputs, LOADS, LONGEST + 1), 0.0), np.zeros((outputs, LOADS))
    now, expected = np.zeros(drivers + outputs), np.zeros(outputs)
    pending, screens = (own, forced, echo, loads, coming), empty_screens(outputs)
    return Estimator(*pending, chances, errors, now, expected, sensors, screens)


@portable
def adopt(estimator: Estimator, law: Law, log: Log, elapsed: int) -> None:
    """Take a new law, so many steps after the last row that its model was fitted to."""
    for o in range(len(estimator.sensors)):
        sensor, new = estimator.sensors[o], law.predictor.outputs[o]
        # What the bank expects must not come to count for more, or an old load would run away.
        kept = min(sensor.lasting / new.lasting, 1.0) if finite(new.lasting) else 0.0
        for j in range(max(sensor.memory, new.memory)):
            still = elapsed + j < new.memory
            estimator.own[o, j] = law.predictor.pending_own[o, elapsed + j] if still else 0.0
            estimator.forced[o, j] = law.predictor.pending_forced[o, elapsed + j] if still else 0.0
            estimator.echo[o, j] *= j < new.memory
            for q in range(LOADS):
                estimator.loads[o, q, j] *= kept if j < new.memory else 0.0
        sensor.memory, sensor.deviation, sensor.lasting = new.memory, new.deviation, new.lasting
        _recall(estimator, law, log, o, min(elapsed, log.state[0].rows - 1))


@portable
def _recall(estimator: Estimator, law: Law, log: Log, o: int, rows: int) -> None:
    """Add what so many of the latest rows leave pending under the new taps."""
    drivers = law.predictor.driven.shape[1]
    for k in range(drivers + 1):
        channel = k if k < drivers else drivers + o
        taps = law.predictor.driven[o, k] if k < drivers else law.predictor.own[o]
        pending = estimator.forced[o] if k < drivers else estimator.own[o]
        later, last = warp(law.curves, channel, recent(log, 0, channel)), len(taps)
        while last and taps[last - 1] == 0:
            last -= 1
        for lag in range(min(last, rows)):
            earlier = warp(law.curves, channel, recent(log, lag + 1, channel))
            add_scaled(pending[: last - lag], later - earlier, taps[lag:])
            later = earlier


@portable
def move(estimator: Estimator, law: Law, channel: int, value: float) -> None:
    """An input or a disturbance takes a new value."""
    change = warp(law.curves, channel, value) - warp(law.curves, channel, estimator.now[channel])
    estimator.now[channel] = value
    for o in range(len(estimator.sensors) if change else 0):
        pending = estimator.forced[o, : estimator.sensors[o].memory]
        add_scaled(pending, change, law.predictor.driven[o, channel])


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
    steepness = slope(curves, channel, last)
    gate = settings.spike * sensor.deviation + abs(forced) / steepness
    used = believes(estimator.screens, o, reading, reading - expected, gate, law.design.horizon)
    estimator.expected[o], estimator.now[channel] = expected, reading if used else expected
    change = warp(curves, channel, estimator.now[channel]) - before
    held_back = finite(reading) and not used and estimator.screens[o].fault == SOUND
    earlier = 0.0 if held_back else _earlier_share(estimator, law, o, used)
    sensor.jump = earlier * (change - own - forced - load)
    change -= sensor.jump
    innovation, unit = change - own - forced, sensor.deviation * steepness
    sensor.behind, sensor.change, sensor.unit = 1, change, unit
    sensor.new_echo = forced - estimator.echo[o, 0] if used else 0.0
    if used:
        _weigh_bank(estimator, law, o, innovation)
    sensor.likeliest = _likeliest(chances)
    unit = math.inf if estimator.screens[o].unread else unit
    sensor.innovation, sensor.effect = innovation / unit, forced / unit
    spread = law.predictor.spreads[o, sensor.likeliest]
    sensor.surprise = (innovation - load) / unit / math.sqrt(spread)


@portable
def _earlier_share(estimator: Estimator, law: Law, o: int, believed: bool) -> float:
    """Of a reading's error, the share that is not to count as a surprise of this step.

    After a gap, the error is the sum of many steps' surprises, each times its response h so far.
    The likeliest such surprises add up to Σh / Σh² of it. To take all of it for one step's would
    make the output seem to move far too fast.
    """
    sensor = estimator.sensors[o]
    responses = law.predictor.responses[o, sensor.likeliest]
    response = responses[min(sensor.gap, len(responses) - 1)] if sensor.gap else 1.0
    sums, squares = sensor.gap_sum + response, sensor.gap_squares + response**2
    if believed:
        sensor.gap, sensor.gap_sum, sensor.gap_squares = 0, 0.0, 0.0
        return 1 - clip(sums / squares, 0.0, 1.0)
    sensor.gap, sensor.gap_sum, sensor.gap_squares = sensor.gap + 1, sums, squares
    return 0.0


@portable
def _weigh_bank(estimator: Estimator, law: Law, o: int, innovation: float) -> None:
    """By Student's t, so that no likelihood is ever zero."""
    chances, unit, total = estimator.chances[o], estimator.sensors[o].unit, 0.0
    for q in range(LOADS):
        error = estimator.errors[o, q] = innovation - estimator.loads[o, q, 0]
        spread = law.predictor.spreads[o, q]
        tail = 1 + (error / unit) ** 2 / (TAILS * spread)
        chances[q] *= 1 / (tail ** (TAILS // 2) * math.sqrt(tail * spread)) + 1e-200
        total += chances[q]
    for q in range(LOADS):
        chances[q] /= total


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
def absorb(estimator: Estimator, law: Law, o: int, settings: Settings) -> None:
    """Move on by the step whose reading `correct` has entered."""
    sensor, gains, taps = estimator.sensors[o], law.predictor.gains[o], law.predictor.own[o]
    memory, forced = sensor.memory, estimator.forced[o]
    _shift(estimator.own[o], memory, sensor.change, taps)
    _shift(forced, memory, 0.0, taps)
    _shift(estimator.echo[o], memory, sensor.new_echo, gains[sensor.likeliest])
    for q in range(LOADS):
        _shift(estimator.loads[o, q], memory, estimator.errors[o, q], gains[q])
        estimator.errors[o, q] = 0.0
    sensor.pending_effect = dot(forced[:memory], forced) / sensor.unit**2
    sensor.behind, sensor.change = 0, 0.0
    _interact(estimator, o, settings.switching)


@portable
def _shift(pending: Array, memory: int, size: float, taps: Array) -> None:
    for j in range(memory):
        pending[j] = pending[j + 1] + size * taps[j]


@portable
def _interact(estimator: Estimator, o: int, switching: float) -> None:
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
