"""A sample's signals, and their way between the user's units and the scale of [−1, 1]."""

import math
from typing import NamedTuple

import numpy as np

from .._native.jit import Array, Records, compiled, portable
from .._native.vectors import clip, finite
from .limits import Limits
from .settings import FARTHEST

BAD_SET_POINT, BAD_Y, BAD_REF, NO_MODEL = range(-1, -5, -1)  # faults of a caller


class Signals(NamedTuple):
    limits: Limits
    u: Array  # in the user's units: as last applied or, until that is known, as commanded
    d: Array  # the disturbances' readings, likewise
    ref: Array  # (rows, outputs) the set points now and in each coming sample, likewise
    readings: Array  # scaled: of the disturbances, and then of the outputs. NaN where there is none
    command: Array  # scaled
    applied: Array  # scaled


def empty_signals(limits: Limits, lookahead: int) -> Signals:
    inputs, disturbances, outputs = limits
    start = (inputs["start"] - inputs["centre"]) / inputs["half"]
    return Signals(
        limits,
        u=inputs["start"].copy(),
        d=np.zeros(len(disturbances)),
        ref=np.zeros((lookahead, len(outputs))),
        readings=np.zeros(len(disturbances) + len(outputs)),
        command=start,
        applied=start.copy(),
    )


@compiled
def take_readings(signals: Signals, y: Array, ref: Array, width: int, most: int) -> int:
    """Fill in `readings`, and so many rows of `ref` at most. Return how many, or a fault.

    ref: the flattened set points. width: their columns if they were a table, −1 if they were a
    vector, and 0 for a number.
    """
    outputs = signals.limits.outputs
    count = len(outputs)
    if len(y) != count:
        return BAD_Y
    if width != count and not (-2 < width <= 0 and count in (1, len(ref))):
        return BAD_REF
    rows = min(len(ref) // count, most)
    for row in range(rows):
        for o in range(count):
            wanted = outputs[o].middle if outputs[o].slack else ref[row * count + o]
            if not finite(wanted):
                return BAD_SET_POINT
            signals.ref[row, o] = wanted
    for j in range(len(signals.d)):
        signals.readings[j] = scaled_reading(signals.d[j], signals.limits.disturbances, j)
    for o in range(count):
        signals.readings[len(signals.d) + o] = scaled_reading(y[o], outputs, o)
    return rows or BAD_SET_POINT


@portable
def scaled_reading(reading: float, limits: Records, j: int) -> float:
    scaled = clip((reading - limits[j].centre) / limits[j].half, -FARTHEST, FARTHEST)
    return scaled if finite(reading) else math.nan


@compiled
def is_complete(signals: Signals) -> bool:
    """Whether every signal has a reading."""
    complete = True
    for reading in signals.readings:
        complete &= finite(reading)
    return complete


@compiled
def give_command(signals: Signals) -> None:
    """Move `u` to the command, within the bounds and the rate limits."""
    u, command = signals.u, signals.command
    for i in range(len(u)):
        limit = signals.limits.inputs[i]
        wanted = limit.centre + limit.half * command[i]
        if abs(command[i]) >= 1:
            wanted = limit.high if command[i] > 0 else limit.low
        if finite(wanted):
            u[i] = clip(wanted, u[i] - limit.du_max, u[i] + limit.du_max)
        u[i] = clip(u[i], limit.low, limit.high)


@compiled
def take_applied(signals: Signals, applied: Array) -> bool:
    """Return whether the applied inputs are all known. Where one is not, `u` stands in."""
    u, known = signals.u, True
    for i in range(len(u)):
        limit = signals.limits.inputs[i]
        if abs(applied[i] - limit.centre) <= FARTHEST * limit.half:
            u[i] = applied[i]
        else:
            known = False
        signals.applied[i] = (u[i] - limit.centre) / limit.half
    return known
