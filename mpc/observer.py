"""An extended Kalman filter on the learned model.

It estimates the recent outputs without their noise, and an offset that stands for unmeasured
loads. It leans on the model while all is calm, so that noise does not move the inputs, and on the
readings during a move or when they keep falling on one side, which raises its *alarm*.
"""

import math
from typing import NamedTuple

import numpy as np

from .._native.jit import Array, Records, compiled, inlined, portable, records
from .._native.vectors import add_rows, add_scaled, assign, clip, dot, fill, finite
from .narx.cost import Cost
from .narx.history import History, gather
from .narx.kernel import LAGS
from .narx.planner import load
from .narx.rollout import differentiate, output_index, predict, row_start
from .screen import QUIETEST, screen

# Each step adds these deviations to the newest output and to the offset.
OUTPUT_CALM = 0.029  # for each unit of noise
OFFSET_CALM = 0.0041
OUTPUT_MOVING = 0.23  # for each unit of predicted change
OFFSET_MOVING = 0.028
OUTPUT_ALARM = 0.72  # for each unit of alarm, in deviations of the innovation
OFFSET_ALARM = 0.73
MOTION_MEMORY = 0.41
DRIFT_GAIN = 0.54  # of the running mean of the innovations, in their deviations
DRIFT_LIMIT = 1.2  # past which that mean is an alarm
LARGEST_INNOVATION = 6.0
LEEWAY = 4.0  # deviations of the prediction, within which a reading is no spike
CLEAR_MOVE = 3.0  # noise deviations; only such steps test the model
SKILL_MEMORY = 0.92
UNREST_GAIN = 0.03
STILL = 0.93  # noise deviations of change, below which a new model must not move the plant


class Observer(NamedTuple):
    state: Array  # (1 + LAGS, outputs) the offset, then the outputs, newest first
    covariance: Array  # (state.size, state.size)
    work: Array  # (2 * outputs, state.size)
    means: Array  # (channels,)
    leeway: Array  # (disturbances + outputs,)
    outputs: Records


def empty_observer(inputs: int, disturbances: int, outputs: int) -> Observer:
    size = (1 + LAGS) * outputs
    notes = records(
        outputs,
        noise=float,  # of a step's mean reading
        change=float,  # predicted over the latest step
        motion=float,  # its square, fading
        drift=float,
        missed=float,  # over recent clear moves: the squared innovations beyond the noise ...
        moved=float,  # ... and the squared changes that were read
        tests=int,
        unrest=float,  # the share of recent steps with an alarm
        ahead=float,  # the next output, by the model that is being replaced
    )
    notes["noise"] = QUIETEST
    shapes = (1 + LAGS, outputs), (size, size), (2 * outputs, size), inputs + disturbances + outputs
    leeway = np.array([math.inf] * disturbances + [0.05] * outputs)
    return Observer(*map(np.zeros, shapes), leeway, notes)  # pyright: ignore[reportCallIssue]


@compiled
def sense(
    observer: Observer,
    cost: Cost,
    history: History,
    sensors: Records,
    readings: Array,
    expected: Array,
    n: int,
    stride: int,
    step_ends: bool,
) -> bool:
    """Screen sample n into the history. Return whether a reading is still in doubt."""
    mask, first = len(history.rows) - 1, len(readings) - len(observer.outputs)
    if step_ends:
        _advance(observer, cost, history, n, stride)
    assign(expected, history.rows[(n - 1) & mask, history.inputs :])
    for o in range(len(observer.outputs)):
        note = observer.outputs[o]
        note.noise = sensors[first + o].noise / math.sqrt(stride)
        sensors[first + o].moving = note.motion > (stride * note.noise) ** 2
        expected[first + o] += note.change / stride
        if step_ends and stride == 1:
            expected[first + o] = observer.state[1, o]
        if step_ends:
            j = len(observer.outputs) + o
            observer.leeway[first + o] = LEEWAY * math.sqrt(observer.covariance[j, j])
    screen(sensors, history, readings, expected, observer.leeway, n)
    mark = history.marks[n & mask]
    mark.alarm = 0.0
    if step_ends and (stride > 1 or mark.read):
        _correct(observer, history, n, stride)
    doubts = 0
    for j in range(len(sensors)):
        doubts += sensors[j].doubts
    return doubts > 0


@portable
def recall(observer: Observer, cost: Cost) -> None:
    """Replace the outputs in the trace's past with their estimates."""
    for o in range(len(observer.outputs)):
        cost.model.offset[o] = observer.state[0, o]
        for lag in range(1, LAGS + 1):
            cost.trace.values[output_index(cost.model, -lag, o)] = observer.state[lag, o]


@compiled
def restart(observer: Observer, cost: Cost, history: History, n: int, stride: int) -> None:
    """Start again from the readings up to sample n, keeping the offset."""
    outputs, covariance = len(observer.outputs), observer.covariance
    load(cost, history, n, stride, 0)
    for j in range(len(covariance)):
        lag, o = divmod(j, outputs)
        fill(covariance[j], 0.0)
        covariance[j, j] = (observer.outputs[o].noise * (1.0 if lag else 0.2)) ** 2
        if not lag:
            note = observer.outputs[o]
            note.change = note.motion = note.drift = 0.0
            if not finite(observer.state[0, o] + note.missed + note.moved + note.unrest):
                observer.state[0, o] = note.missed = note.moved = note.unrest = 0.0
        else:
            observer.state[lag, o] = cost.trace.values[output_index(cost.model, -lag, o)]


@compiled
def rebase(observer: Observer, cost: Cost, replaced: bool) -> None:
    """Call before and after the model is replaced, to take the difference out of the offset.

    The new model has learned from the same errors as the offset, which must not count twice.
    """
    recall(observer, cost)
    predict(cost.model, cost.trace, 1)
    for o in range(len(observer.outputs)):
        note, ahead = observer.outputs[o], cost.trace.values[output_index(cost.model, 0, o)]
        if replaced:
            offset, rise = observer.state[0, o], ahead - note.ahead
            absorbed = clip(rise, min(offset, 0.0), max(offset, 0.0))
            still = 1 / (1 + note.motion / (STILL * note.noise) ** 2)
            observer.state[0, o] -= absorbed + still * (rise - absorbed)
        note.ahead = ahead


@portable
def _advance(observer: Observer, cost: Cost, history: History, n: int, stride: int) -> None:
    """Predict the step that ends at sample n."""
    model, state, covariance = cost.model, observer.state, observer.covariance
    outputs, size = len(observer.outputs), len(covariance)
    load(cost, history, n - stride, stride, 0)
    recall(observer, cost)
    predict(model, cost.trace, 1)
    differentiate(model, cost.trace, 1)
    slopes, crossed = observer.work[:outputs], observer.work[outputs:]
    for o in range(outputs):
        for j in range(size):
            lag, p = divmod(j, outputs)
            index = output_index(model, -lag, p) - row_start(model, -model.size[0].depth)
            slopes[o, j] = cost.trace.gradients[0, o, index] if lag else 1.0 * (p == o)
        fill(crossed[o], 0.0)
        add_rows(crossed[o], slopes[o], covariance)
    for i in range(size - 1, -1, -1):  # each lag grows one step older
        for j in range(size - 1, -1, -1):
            covariance[i, j] = covariance[_newer(i, outputs), _newer(j, outputs)]
    for o in range(outputs):
        for j in range(size):
            covariance[outputs + o, j] = covariance[j, outputs + o] = crossed[o, _newer(j, outputs)]
    for o in range(outputs):
        for p in range(outputs):
            covariance[outputs + o, outputs + p] = dot(crossed[o], slopes[p])
    for i in range(size):  # left alone, the asymmetry of rounding grows until the filter fails
        for j in range(i):
            covariance[j, i] = covariance[i, j]
    for o in range(outputs):
        for lag in range(LAGS, 1, -1):
            state[lag, o] = state[lag - 1, o]
        note, j = observer.outputs[o], outputs + o
        state[1, o] = cost.trace.values[output_index(model, 0, o)]
        note.change = state[1, o] - state[2, o]
        note.motion = max(note.change**2, MOTION_MEMORY * note.motion)
        covariance[j, j] += OUTPUT_MOVING**2 * note.motion + (OUTPUT_CALM * note.noise) ** 2
        covariance[o, o] += OFFSET_MOVING**2 * note.motion + (OFFSET_CALM * note.noise) ** 2


@inlined
def _newer(j: int, outputs: int) -> int:
    return j - outputs if j >= 2 * outputs else j


@portable
def _correct(observer: Observer, history: History, n: int, stride: int) -> None:
    state, covariance, gain = observer.state, observer.covariance, observer.work[0]
    outputs, means, mark = (
        len(observer.outputs),
        observer.means,
        history.marks[n % len(history.rows)],
    )
    gather(history, means, n, stride)
    for o in range(outputs):
        note, j = observer.outputs[o], outputs + o
        innovation = means[len(means) - outputs + o] - state[1, o]
        variance = covariance[j, j] + note.noise**2
        surprise = clip(innovation / math.sqrt(variance), -LARGEST_INNOVATION, LARGEST_INNOVATION)
        note.drift += DRIFT_GAIN * (surprise - note.drift)
        alarm = max(abs(note.drift) - DRIFT_LIMIT, 0.0)
        mark.alarm = max(mark.alarm, alarm)
        note.unrest += UNREST_GAIN * (min(alarm, 1.0) - note.unrest)
        if abs(note.change) > CLEAR_MOVE * note.noise:
            note.missed = SKILL_MEMORY * note.missed + innovation**2 - note.noise**2
            note.moved = SKILL_MEMORY * note.moved + (innovation + note.change) ** 2
            note.tests += 1
        covariance[o, o] += (OFFSET_ALARM * alarm) ** 2 * variance
        covariance[j, j] += (OUTPUT_ALARM * alarm) ** 2 * variance
        variance = covariance[j, j] + note.noise**2
        assign(gain, covariance[j])
        for i in range(len(gain)):
            state[i // outputs, i % outputs] += gain[i] / variance * innovation
            add_scaled(covariance[i], -gain[i] / variance, gain)
