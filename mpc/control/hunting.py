"""Watches the outcome. A loop that hunts backs off until it is quiet, whatever the cause.

A signal hunts if, under steady set points and disturbances, it makes several swings in a row that
hardly shrink. An output's swings must be larger than its noise and its usual loads explain (Harris,
1989), and an input's must cover much of its range. Each further swing doubles the backoff, which
slows the answer to surprises and makes moves dearer.

A sticky valve or a coarse sensor makes a limit cycle that is too slow to count so, and that backing
off would not cure. Regular swings therefore only cost trust.

Hunting usually begins with a move that the plant answers late, so that backs the loop off a little
at once. Only moves that go as predicted wear a backoff off: a quiet hold proves nothing.
"""

from typing import NamedTuple

import numpy as np
from numpy.fft import irfft, rfft

from ..._native.jit import Array, Records, portable, records
from ..settings import (
    ALARM,
    CYCLE_GROWTH,
    CYCLE_SLOWING,
    CYCLES,
    DISTRUST,
    DISTURBED,
    GROWING,
    INPUT_SWING,
    LEAST_SWING,
    MOST_BACKOFF,
    ONSET,
    PROBE_SWING,
    RECOVERY,
    RELENTING,
    SHRINKING,
    SLOWEST_CYCLE,
    SLOWEST_SWING,
    SMOOTHING,
    SWING_BAND,
    SWINGS,
    USUAL_MEMORY,
    WILD_SWING,
    Settings,
)


class Hunting(NamedTuple):
    outputs: Records  # their swings
    inputs: Records  # likewise
    smoothed: Array  # (outputs,)
    usual: Array  # the least `unavoidable` of late, since a refit may take hunting for loads
    backoffs: Array  # in response times
    disturbances: Array  # where each was when it last moved


def empty_hunting(inputs: int, disturbances: int, outputs: int) -> Hunting:
    smoothed, backoffs = np.zeros((2, outputs))
    usual, resting = np.full(outputs, np.inf), np.zeros(disturbances)
    return Hunting(_swings(outputs), _swings(inputs), smoothed, usual, backoffs, resting)


def _swings(count: int) -> Records:
    return records(
        count,
        rising=bool,
        turned=float,  # where the present swing began
        farthest=float,  # that it has gone
        age=int,  # steps since it was noticed
        excused=bool,  # a set point, a disturbance or a person had a part in it
        last_size=float,  # of the last swing that was not excused
        last_age=int,
        streak=int,  # such swings in a row
        alarm=int,  # steps for which the signal still counts as hunting
        alike=int,  # swings in a row that were regular, as a limit cycle's are
        distrust=int,  # steps for which either kind still costs trust
    )


def unavoidable(shocks: Array, deviations: Array, time: int) -> Array:
    """The deviation of each smoothed output that comes too quickly for any control to remove.

    shocks: their responses to a unit innovation. time: the plant's response time.
    """
    share, size = _smoothing(time), 8 * time
    kernel = share * (1 - share) ** np.arange(size // 2)
    smoothed = irfft(rfft(shocks[:, :time], size) * rfft(kernel, size))
    return deviations * np.linalg.norm(smoothed, axis=1)


def relent(hunting: Hunting) -> None:
    """There is a model of a new plant, which may have removed the cause."""
    hunting.backoffs[:] *= RELENTING
    for swings in hunting.outputs, hunting.inputs:
        swings["streak"] = swings["alarm"] = swings["alike"] = swings["distrust"] = 0


@portable
def is_hunting(hunting: Hunting, o: int) -> bool:
    found = hunting.outputs[o].alarm > 0
    for swing in hunting.inputs:
        found |= swing.alarm > 0
    return found


@portable
def has_hunted(hunting: Hunting) -> int:
    """An output that has lately done so, or cycled; or −1."""
    found = -1
    for o in range(len(hunting.outputs)):
        found = o if hunting.outputs[o].distrust else found
    return found


@portable
def is_disturbed(hunting: Hunting, disturbances: Array) -> bool:
    """Enter a step. Return whether a measured disturbance has moved."""
    moved = False
    for j in range(len(hunting.disturbances)):
        if abs(disturbances[j] - hunting.disturbances[j]) > DISTURBED:
            hunting.disturbances[j], moved = disturbances[j], True
    return moved


@portable
def harmless_swing(
    hunting: Hunting, o: int, unavoidable: float, noisier: float, time: int, probing: bool
) -> float:
    """Enter a step. noisier: the factor by which the sensor's noise has grown."""
    hunting.usual[o] = min(unavoidable, hunting.usual[o] * (1 + 1 / (USUAL_MEMORY * time)))
    return LEAST_SWING + SWING_BAND * hunting.usual[o] * noisier + PROBE_SWING * probing


@portable
def watch_output(
    hunting: Hunting, o: int, y: float, harmless: float, time: int, steady: bool, settings: Settings
) -> None:
    """Enter a step. steady: only the plant, the plan and any probe are moving the outputs."""
    hunting.smoothed[o] += (y - hunting.smoothed[o]) * _smoothing(time)
    if _swings_again(hunting.outputs, o, hunting.smoothed[o], harmless, time, steady, SWINGS):
        _back_off(hunting, o, settings)


@portable
def watch_input(
    hunting: Hunting, i: int, u: float, time: int, steady: bool, settings: Settings
) -> None:
    """A valve may rattle too quickly for any output to show it. A sound plan also swings thrice."""
    hunting.inputs[i].streak *= steady
    if _swings_again(hunting.inputs, i, u, INPUT_SWING, time, steady, SWINGS + 1):
        for o in range(len(hunting.backoffs)):
            _back_off(hunting, o, settings)


@portable
def watch_moves(
    hunting: Hunting, o: int, shortfall: float, borne_out: bool, time: int, settings: Settings
) -> None:
    """Enter a step. shortfall: the share of the latest moves' effect that has not come."""
    wanted = settings.precaution * shortfall
    if wanted > hunting.backoffs[o]:
        hunting.backoffs[o] = min(hunting.backoffs[o] + wanted / (ONSET * time), wanted)
    elif borne_out:
        hunting.backoffs[o] *= 1 - 1 / (RECOVERY * time)


@portable
def _smoothing(time: int) -> float:
    return 1 / (1 + SMOOTHING * time)


@portable
def _back_off(hunting: Hunting, o: int, settings: Settings) -> None:
    """Small swings may be a sticky valve's, which a still slower loop would only lengthen."""
    most = MOST_BACKOFF * (1 + hunting.outputs[o].last_size / WILD_SWING)
    hunting.backoffs[o] = min(2 * hunting.backoffs[o] + settings.backoff, most)


@portable
def _swings_again(
    swings: Records, k: int, value: float, harmless: float, time: int, steady: bool, enough: int
) -> bool:
    """Enter a signal's step. Return whether a swing has ended that makes `enough` in a row."""
    swing = swings[k]
    swing.age, swing.excused = swing.age + 1, swing.excused or not steady
    swing.alarm, swing.distrust = max(swing.alarm - 1, 0), max(swing.distrust - 1, 0)
    if swing.age > max(SLOWEST_SWING * time, 2 * swing.last_age):
        swing.streak = 0
    if swing.age > min(SLOWEST_CYCLE * time, CYCLE_SLOWING * swing.last_age + time):
        swing.alike = 0
    if (value > swing.farthest) == swing.rising:
        swing.farthest = value
    if abs(value - swing.farthest) <= harmless:
        return False
    counts = not swing.excused
    if counts:
        _count_swing(swings, k, time, enough)
    swing.turned, swing.farthest = swing.farthest, value
    swing.rising, swing.age, swing.excused = not swing.rising, 0, False
    return counts and swing.streak >= enough


@portable
def _count_swing(swings: Records, k: int, time: int, enough: int) -> None:
    swing = swings[k]
    size, last, lasted = (
        abs(swing.farthest - swing.turned),
        swing.last_size,
        max(2 * time, swing.age),
    )
    swing.streak = swing.streak + 1 if SHRINKING * last < size < GROWING * last else 1
    swing.alike = swing.alike + 1 if SHRINKING * last < size < CYCLE_GROWTH * last else 1
    swing.last_size, swing.last_age = size, swing.age
    if swing.streak >= enough or swing.alarm:
        swing.alarm = ALARM * lasted
    if swing.streak >= enough or swing.alike >= CYCLES or swing.distrust:
        swing.distrust = max(swing.distrust, DISTRUST * lasted)
