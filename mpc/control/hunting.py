"""Watches the outcome. A loop that hunts backs off until it is quiet, whatever the cause.

A signal hunts if, under steady set points and disturbances, it makes several swings in a row that
hardly shrink. An output's swings must be larger than its noise and its usual loads explain (Harris,
1989), and an input's must cover much of its range. Each further swing doubles the backoff, which
slows the answer to surprises and makes moves dearer.

A sticky valve or a coarse sensor makes a limit cycle that is too slow to count so, and that backing
off would not cure. Regular swings therefore only cost trust. A refit takes such a cycle for loads,
so here only the sensor's noise is allowed for.

Hunting usually begins with a move that the plant answers late, so that backs the loop off a little
at once. Only moves that go as predicted wear a backoff off: a quiet hold proves nothing.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.fft import irfft, rfft

from ..._native.jit import Array, Records, portable
from ..settings import (
    ALARM,
    CYCLE_BAND,
    CYCLE_SLOWING,
    CYCLE_SMOOTHING,
    CYCLES,
    DISTRUST,
    DISTURBED,
    GROWING,
    INPUT_SWING,
    LEAST_CYCLE,
    LEAST_SWING,
    MOST_BACKOFF,
    ONSET,
    PROBE_SWING,
    RECOVERY,
    REGULAR,
    RELENTING,
    SHRINKING,
    SLOWEST_SWING,
    SMOOTHING,
    SWING_BAND,
    SWINGS,
    USUAL_MEMORY,
    WILD_SWING,
    Settings,
)
from .swings import Likeness, empty_swings, has_swung, smooth


class Hunting(NamedTuple):
    outputs: Records  # their swings
    inputs: Records  # likewise
    cycles: Records  # the outputs' swings again, under more smoothing
    distrust: Array  # (outputs,) steps for which its swings still cost trust
    usual: Array  # the least `unavoidable` of late, since a refit may take hunting for loads
    backoffs: Array  # in response times
    disturbances: Array  # where each was when it last moved


def empty_hunting(inputs: int, disturbances: int, outputs: int) -> Hunting:
    distrust, backoffs = np.zeros((2, outputs))
    usual, resting = np.full(outputs, np.inf), np.zeros(disturbances)
    swings = empty_swings(outputs), empty_swings(inputs), empty_swings(outputs)
    return Hunting(*swings, distrust, usual, backoffs, resting)


def unavoidable(shocks: Array, deviations: Array, time: int) -> Array:
    """The deviation of each smoothed output that comes too quickly for any control to remove.

    shocks: their responses to a unit innovation. time: the plant's response time.
    """
    share, size = 1 / (1 + SMOOTHING * time), 8 * time
    kernel = share * (1 - share) ** np.arange(size // 2)
    smoothed = irfft(rfft(shocks[:, :time], size) * rfft(kernel, size))
    return deviations * np.linalg.norm(smoothed, axis=1)


def relent(hunting: Hunting) -> None:
    """There is a model of a new plant, which may have removed the cause."""
    hunting.backoffs[:] *= RELENTING
    hunting.distrust[:] = 0
    for swings in hunting.outputs, hunting.inputs, hunting.cycles:
        swings["streak"] = swings["alarm"] = 0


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
        found = o if hunting.distrust[o] else found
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
    hunting.distrust[o] = max(hunting.distrust[o] - 1, 0.0)
    smooth(hunting.outputs, o, y, SMOOTHING * time)
    if not _swings_quickly(hunting.outputs, o, harmless, time, steady, SWINGS):
        return
    hunts = hunting.outputs[o].streak >= SWINGS
    if hunts:
        _back_off(hunting, o, settings)
    if hunts or hunting.distrust[o]:
        _distrust(hunting.outputs, o, time, hunting)


@portable
def watch_cycle(hunting: Hunting, o: int, y: float, noise: float, time: int, steady: bool) -> None:
    """Enter a step. noise: the deviation that the readings show, whatever the model says."""
    cycle, lag = hunting.cycles[o], CYCLE_SMOOTHING * time
    harmless = LEAST_CYCLE + CYCLE_BAND * noise / math.sqrt(1 + 2 * lag)
    alike = Likeness(REGULAR, 1 / REGULAR, CYCLE_SLOWING * cycle.last_age + time)
    cycle.streak *= steady
    smooth(hunting.cycles, o, y, lag)
    swung = has_swung(hunting.cycles, o, harmless, steady, alike)
    if swung and cycle.streak >= (SWINGS if hunting.distrust[o] else CYCLES):
        _distrust(hunting.cycles, o, time, hunting)


@portable
def watch_input(
    hunting: Hunting, i: int, u: float, time: int, steady: bool, settings: Settings
) -> None:
    """A valve may rattle too quickly for any output to show it. A sound plan also swings thrice."""
    hunting.inputs[i].streak *= steady
    hunting.inputs[i].value = u
    swung = _swings_quickly(hunting.inputs, i, INPUT_SWING, time, steady, SWINGS + 1)
    if swung and hunting.inputs[i].streak > SWINGS:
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
def _back_off(hunting: Hunting, o: int, settings: Settings) -> None:
    """Small swings may be a sticky valve's, which a still slower loop would only lengthen."""
    most = MOST_BACKOFF * (1 + hunting.outputs[o].last_size / WILD_SWING)
    hunting.backoffs[o] = min(2 * hunting.backoffs[o] + settings.backoff, most)


@portable
def _swings_quickly(
    swings: Records, k: int, harmless: float, time: int, steady: bool, enough: int
) -> bool:
    """Enter a signal's step. Return whether a swing has ended. `enough` in a row raise alarm."""
    swing = swings[k]
    longest = float(max(SLOWEST_SWING * time, 2 * swing.last_age))
    if not has_swung(swings, k, harmless, steady, Likeness(SHRINKING, GROWING, longest)):
        return False
    if swing.streak >= enough or swing.alarm:
        swing.alarm = ALARM * _lasted(swings, k, time)
    return True


@portable
def _distrust(swings: Records, o: int, time: int, hunting: Hunting) -> None:
    hunting.distrust[o] = max(hunting.distrust[o], DISTRUST * _lasted(swings, o, time))


@portable
def _lasted(swings: Records, k: int, time: int) -> int:
    """The steps that a signal's last swing counts for."""
    return max(2 * time, swings[k].last_age)
