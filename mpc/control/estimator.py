"""Runs the model alongside the plant: screens each reading, and holds what is still to come.

`pending[j]` is what the past adds to the regression j + 1 samples from now. The regression is the
best predictor on average, so on a quiet plant it answers a load slowly. Its innovations therefore
pass through a bank of Kalman predictors, each for a load that wanders at another rate, which are
mixed by how well they have just done (interacting multiple models: Blom and Bar-Shalom, 1988).

`weigh` takes the readings, and `foresee` gives a plan what it needs of them. The long updates can
then wait for `absorb`, after the command has gone out.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.fft import irfft, rfft

from ..._native.jit import Array, Records, bind, compiled, portable, records
from ..._native.vectors import add_scaled, assign, dot, fill, finite
from ..learning.history import Tape
from ..learning.regression import Regression, Work
from ..model.curves import Curves, bend, slope, straight, unbend
from ..model.regressors import LONGEST, fast_length
from ..settings import Settings

LOADS = 5  # predictors in the bank; the first expects no load at all
TYPICAL = 2  # the one that the plan is designed for
OWN, FORCED, ECHO, BANK = range(4)  # the rows of `pending`; the bank has the rest
STILL = 7.0  # deviations, within which an output stands still
SMALLEST_SPIKE = 0.02
LONGEST_SPIKE = 3  # samples
LARGE = 3.0  # deviations, from which an innovation is checked before it is acted on


class Estimator(NamedTuple):
    curves: Curves
    own: Array  # (outputs, LONGEST) a
    driven: Array  # (outputs, inputs and disturbances, LONGEST) b
    gains: Array  # (outputs, LOADS, LONGEST) what each predictor expects after a unit surprise
    spreads: Array  # (outputs, LOADS) its variance, over the regression's
    chances: Array  # (outputs, LOADS)
    errors: Array  # (outputs, LOADS) of the latest reading, until that is absorbed
    pending: Array  # (outputs, BANK + LOADS, LONGEST + 1)
    coming: Array  # (outputs, LONGEST + 1) their sum, with the bank mixed
    now: Array  # (channels,) the latest value of each signal
    expected: Array  # (outputs,)
    sensors: Records  # of the outputs


def empty_estimator(drivers: int, outputs: int) -> Estimator:
    sensors = records(
        outputs,
        memory=int,  # the length of the taps
        deviation=float,  # of the innovations, in the output's own scale
        lasting=float,  # as in `Predictor`
        unrest=float,  # how large they have just been
        held=float,  # how far off the reading in doubt was
        doubts=int,  # readings in a row that were held back
        spikes=int,
        unread=int,  # readings in a row that were missing, held back or clipped
        level=float,  # where it has stood,
        still=int,  # and for how many samples
        varied=bool,  # it has not always read the same
        innovation=float,  # of the regression, in its deviations
        effect=float,  # what the inputs added to its prediction, likewise
        awaited=float,  # the squares of what they are still to add
        surprise=float,  # the error of the whole estimator, in its own
        behind=int,  # 1 while a reading is not yet absorbed
        change=float,  # that it showed, bent
        echo=float,  # the inputs' effect on it, as far as the bank has not taken that for a load
        unit=float,  # `deviation`, bent
    )
    sensors[["memory", "deviation"]] = 1, SMALLEST_SPIKE / 2
    shapes = (LONGEST,), (drivers, LONGEST), (LOADS, LONGEST), (LOADS,), (LOADS,), (LOADS,)
    shapes += (BANK + LOADS, LONGEST + 1), (LONGEST + 1,)
    arrays = [np.full((outputs, *shape), 0.0) for shape in shapes]
    signals = np.zeros(drivers + outputs), np.zeros(outputs)
    estimator = Estimator._make((straight(drivers + outputs), *arrays, *signals, sensors))
    estimator.spreads[:], estimator.chances[:, 0] = 1.0, 1.0
    return estimator


def bound(
    estimator: Estimator, readings: Array, applied: Array, tape: Tape, settings: Settings
) -> tuple[Callable[..., Any], ...]:
    """`weigh`, `absorb`, `recall` and `record`, on these arrays."""
    return (
        bind(weigh, estimator, readings, settings),
        bind(absorb, estimator, readings, settings),
        bind(recall, estimator, tape.rows, rest=(int,)),
        bind(record, estimator, tape.rows, tape.weights, applied, rest=(int, float, int)),
    )


class Predictor(NamedTuple):
    """One output's part of an `Estimator`."""

    taps: Array  # (terms, memory) without the start's
    start: Array  # the start's
    gains: Array
    spreads: Array
    deviation: float
    lasting: float  # how far a unit innovation moves the output in the end
    load: Array  # the innovations after a step at the strongest input, from its dead time on
    typical: Array  # the output's response to an innovation, under a typical load


def predictor(fit: Regression, shock: Array, inputs: int, settings: Settings) -> Work[Predictor]:
    """The bank's gains are the minimum-phase factors of its innovations' spectra."""
    memory = max(len(term.taps) for term in fit.terms[:-1])
    taps, size = np.zeros((len(fit.terms) - 1, memory)), 2 * fast_length(memory + 1)
    for row, term in zip(taps, fit.terms, strict=False):
        row[: len(term.taps)] = term.taps
    seen = [k for k in range(1, 1 + inputs) if fit.terms[k].prior.evidence > settings.proof]
    direct = abs(rfft(np.append(1.0, -taps[0]), size)) ** 2
    load = (abs(rfft(taps[seen], size)) ** 2).sum(axis=0) + 1e-20 * direct
    yield 90 + size / 30
    rates = settings.slowest_load * settings.load_ratio ** np.arange(LOADS - 1)
    rates = np.append(0.0, rates)[:, None]
    spectra = rates * (load / load.mean() + settings.output_load * direct / direct.mean())
    cepstra = irfft(np.log1p(spectra))[:, : size // 2]
    spreads, cepstra[:, 0] = np.exp(cepstra[:, 0]), 0.0
    gains = irfft(np.exp(rfft(cepstra, size)))[:, : memory + 1]
    yield 60 + size / 7
    typical = np.convolve(gains[TYPICAL, : len(shock)], shock)[: len(shock)]
    yield 10 + len(shock) * min(memory, len(shock)) / 8e3
    strongest = max(fit.terms[1 : 1 + inputs], key=lambda term: term.prior.evidence)
    signature = np.append(strongest.taps[strongest.prior.delay :], 0.0)
    bank, deviation = (gains[:, 1:], spreads), math.sqrt(fit.variance)
    return Predictor(
        taps,
        fit.terms[-1].taps,
        *bank,
        deviation,
        abs(shock[len(shock) // 2 :]).max(),
        signature,
        typical,
    )


def adopt(estimator: Estimator, curves: Curves, predictors: list[Predictor], age: int) -> None:
    """Take a new model, `age` samples after its tape began. `recall` must follow."""
    estimator.curves.nodes[:], estimator.curves.values[:] = curves
    for o, (taps, start, gains, spreads, deviation, lasting, *_) in enumerate(predictors):
        sensor, memory, start = estimator.sensors[o], taps.shape[1], start[age:]
        stale = slice(memory, max(sensor.memory, memory))
        estimator.own[o, stale] = estimator.driven[o, :, stale] = estimator.gains[o, :, stale] = 0.0
        estimator.own[o, :memory], estimator.driven[o, :, :memory] = taps[0], taps[1:]
        estimator.gains[o, :, :memory], estimator.spreads[o] = gains, spreads
        estimator.pending[o, :, stale] = estimator.coming[o, stale] = 0.0
        estimator.pending[o, :ECHO, :memory], estimator.pending[o, OWN, : len(start)] = 0.0, start
        # What the bank expects must not come to count for more, or an old load would run away.
        estimator.pending[o, BANK:, :memory] *= min(sensor.lasting / lasting, 1.0)
        sensor.lasting = lasting
        sensor.memory, sensor.deviation = max(memory, len(start)), deviation


@compiled
def recall(estimator: Estimator, rows: Array, length: int) -> None:
    """Work out what is pending under newly adopted taps, from a tape that ends at this sample."""
    curves, (outputs, drivers, _) = estimator.curves, estimator.driven.shape
    for o in range(outputs):
        memory = estimator.sensors[o].memory
        for k in range(drivers + 1):
            channel = k if k < drivers else drivers + o
            taps = estimator.driven[o, k] if k < drivers else estimator.own[o]
            pending = estimator.pending[o, FORCED if k < drivers else OWN]
            later, last = bend(curves, channel, rows[length - 1, channel]), memory
            while last and taps[last - 1] == 0:
                last -= 1
            for lag in range(min(last, length - 1)):
                earlier = bend(curves, channel, rows[length - 2 - lag, channel])
                add_scaled(pending[: last - lag], later - earlier, taps[lag:])
                later = earlier


@portable
def move(estimator: Estimator, channel: int, value: float) -> None:
    """An input or a disturbance takes a new value."""
    curves, now = estimator.curves, estimator.now
    change = bend(curves, channel, value) - bend(curves, channel, now[channel])
    now[channel] = value
    for o in range(len(estimator.sensors) if change else 0):
        pending = estimator.pending[o, FORCED, : estimator.sensors[o].memory]
        add_scaled(pending, change, estimator.driven[o, channel])


@compiled
def weigh(estimator: Estimator, readings: Array, settings: Settings) -> bool:
    """Enter the outputs' readings, which are last. NaN is none. Return whether one is large."""
    outputs, large = len(estimator.sensors), False
    for o in range(outputs):
        _correct(estimator, o, readings[len(readings) - outputs + o], settings)
        large |= abs(estimator.sensors[o].innovation) > LARGE
    return large


@portable
def foresee(estimator: Estimator, o: int, count: int) -> int:
    """Fill in `coming`, for so many samples. Return for how many, as the memory may be shorter."""
    sensor, pending = estimator.sensors[o], estimator.pending[o]
    coming, first = estimator.coming[o, : min(count, sensor.memory)], sensor.behind
    assign(coming, pending[OWN, first:])
    add_scaled(coming, 1.0, pending[FORCED, first:])
    add_scaled(coming, sensor.change, estimator.own[o])
    for q in range(LOADS):
        chance, error = estimator.chances[o, q], estimator.errors[o, q]
        state, gains = pending[BANK + q, first:], estimator.gains[o, q]
        for j in range(len(coming)):
            coming[j] += chance * (state[j] + error * gains[j])
    return len(coming)


@compiled
def absorb(estimator: Estimator, readings: Array, settings: Settings) -> None:
    """Move on by the sample that was weighed, and enter its disturbances, which are first."""
    outputs, first = len(estimator.sensors), len(estimator.now) - len(readings)
    for o in range(outputs):
        sensor, pending, gains = estimator.sensors[o], estimator.pending[o], estimator.gains[o]
        memory, best = sensor.memory, _likeliest(estimator.chances[o])
        _shift(pending[OWN], memory, sensor.change, estimator.own[o])
        _shift(pending[FORCED], memory, 0.0, estimator.own[o])
        _shift(pending[ECHO], memory, sensor.echo, gains[best])
        for q in range(LOADS):
            _shift(pending[BANK + q], memory, estimator.errors[o, q], gains[q])
        sensor.awaited = dot(pending[FORCED, :memory], pending[FORCED]) / sensor.unit**2
        _interact(estimator, o, settings.switching)
        sensor.behind, sensor.change = 0, 0.0
        fill(estimator.errors[o], 0.0)
    for j in range(len(readings) - outputs):
        if finite(readings[j]):
            move(estimator, first + j, readings[j])


@portable
def _correct(estimator: Estimator, o: int, reading: float, settings: Settings) -> None:
    curves, sensor, pending = estimator.curves, estimator.sensors[o], estimator.pending[o]
    channel, chances = estimator.driven.shape[1] + o, estimator.chances[o]
    last, load = float(estimator.now[channel]), 0.0
    for q in range(LOADS):
        load += chances[q] * pending[BANK + q, 0]
    before, own, forced = bend(curves, channel, last), pending[OWN, 0], pending[FORCED, 0]
    expected: float = unbend(curves, channel, before + own + forced + load)
    estimator.expected[o] = expected = (
        expected if abs(expected) < 3 or abs(expected) < abs(last) else last
    )
    steepness = slope(curves, channel, last)
    used = _screen(estimator.sensors, o, reading - expected, abs(forced) / steepness, settings)
    clipped = reading == last and (reading >= 1 or (reading <= -1 and sensor.varied))
    sensor.unread = 0 if used and not clipped else sensor.unread + 1
    sensor.varied |= used and reading != last
    estimator.now[channel] = reading if used else expected
    change = bend(curves, channel, reading if used else expected) - before
    innovation, unit = change - own - forced, sensor.deviation * steepness
    sensor.behind, sensor.change, sensor.unit = 1, change, unit
    sensor.echo, total = forced - pending[ECHO, 0] if used else 0.0, 0.0
    for q in range(LOADS):
        error = estimator.errors[o, q] = innovation - pending[BANK + q, 0] if used else 0.0
        spread = estimator.spreads[o, q]
        if used:  # Student's t, so that no likelihood is ever zero
            tail = 1 + (error / unit) ** 2 / (20 * spread)
            chances[q] *= 1 / (tail**10 * math.sqrt(tail * spread)) + 1e-200
        total += chances[q]
    for q in range(LOADS):
        chances[q] /= total
    unit, spread = math.inf if sensor.unread else unit, estimator.spreads[o, _likeliest(chances)]
    sensor.innovation, sensor.effect = innovation / unit, forced / unit
    sensor.surprise = (innovation - load) / unit / math.sqrt(spread)


@portable
def _likeliest(chances: Array) -> int:
    best = 0
    for q in range(LOADS):
        best = q if chances[q] > chances[best] else best
    return best


@portable
def _interact(estimator: Estimator, o: int, switching: float) -> None:
    """Any predictor may take over from the mixture, and starts from its state if it does."""
    chances, bank = estimator.chances[o], estimator.pending[o, BANK:]
    mixed = estimator.coming[o, : estimator.sensors[o].memory]
    fill(mixed, 0.0)
    for q in range(LOADS):
        add_scaled(mixed, chances[q], bank[q])
    for q in range(LOADS):
        chances[q] = (1 - switching) * chances[q] + switching / LOADS
        share, state = switching / LOADS / chances[q], bank[q]
        for j in range(len(mixed)):
            state[j] += share * (mixed[j] - state[j])


@portable
def _shift(pending: Array, memory: int, size: float, taps: Array) -> None:
    for j in range(memory):
        pending[j] = pending[j + 1] + size * taps[j]


@portable
def _screen(sensors: Records, o: int, error: float, effect: float, settings: Settings) -> bool:
    """A reading far from what was expected waits until the next one agrees with it."""
    sensor = sensors[o]
    if not finite(error):
        return False
    gate = settings.spike * sensor.deviation + SMALLEST_SPIKE + 2 * sensor.unrest + effect
    confirmed = sensor.doubts > 0 and 0.5 * sensor.held**2 < error * sensor.held
    if abs(error) > gate and not confirmed and sensor.doubts < LONGEST_SPIKE:
        sensor.held, sensor.doubts, sensor.spikes = error, sensor.doubts + 1, sensor.spikes + 1
        return False
    if confirmed:
        sensor.spikes -= 1
    sensor.doubts, sensor.unrest = 0, max(abs(error), 0.7 * sensor.unrest)
    return True


@compiled
def record(
    estimator: Estimator,
    rows: Array,
    weights: Array,
    applied: Array,
    row: int,
    known: float,
    hold: int,
) -> bool:
    """Enter the applied inputs, and write the sample to a tape. `known` is of the inputs before.

    Once the outputs have stood still for `hold` samples, the rows teach nothing and get no weight.
    Return whether this one still does.
    """
    for i in range(len(applied)):
        move(estimator, i, applied[i])
    assign(rows[row], estimator.now)
    informative, outputs = False, len(estimator.sensors)
    for o in range(outputs):
        sensor, y = estimator.sensors[o], estimator.now[o - outputs]
        sensor.still += 1
        if abs(y - sensor.level) > STILL * sensor.deviation:
            sensor.level, sensor.still = y, 0
        informative |= sensor.still < hold
    for o in range(outputs):
        weights[row, o] = known if informative and not estimator.sensors[o].unread else 0.0
    return informative
