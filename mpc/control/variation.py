"""How the dynamics differ elsewhere from those at a law's own operating point.

A model whose dynamics vary has a law for each of a few *places*. Each is designed for the linear
model that holds there, and the nearest is in charge. Every slope of a feature then adds what it has
beyond its value at that place, so all the laws of a model predict alike.

Where data are scarce, those excesses could reverse a signal's effect, or make the output's own
recurrence unstable. The plan would then hold the input at a bound, or rattle it. So they are scaled
down until each of a few *checks* keeps a share of its value at the place. A driving signal's checks
are its effect over ever longer times. The output's are the real parts of A(ω) / A₀(ω), where A is
one less the spectrum of its own taps. While they are positive, A is as stable as A₀.
"""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, portable, records
from ..._native.vectors import add_scaled, clip, fill
from ..model.curves import Curves, warp, warped
from ..model.features import Feature, Region, derivative, increments, slope_at
from ..model.fitted import FittedModel
from ..model.regressors import Lags, convolved
from ..settings import CHECKS, MOVES, POINTS, WEAKEST
from .design import Design
from .predictor import Predictor, pending


class Variation(NamedTuple):
    """It has no slopes if the model is linear between its curves."""

    slopes: Records
    region: Region
    places: Array  # (laws, channels) in warped signals
    place: int  # of this law
    taps: Array  # (slopes, lags)
    shares: Array  # (slopes, CHECKS) that a unit of each adds to the checks of its signal
    kernels: Array  # (slopes, POINTS, POINTS) K in `course.py`, of each move or stretch
    positions: Array  # (outputs, channels, POINTS + MOVES) of `Course.met`, among `Course.nodes`


class Move(NamedTuple):
    """Of one warped signal."""

    channel: int
    half_way: float  # its value then
    change: float
    age: int  # steps


def _empty_slopes(count: int) -> Records:
    return records(
        count,
        output=int,
        **dict.fromkeys(Feature._fields, int),
        here=float,  # its value at the law's place
    )


def no_variation() -> Variation:
    none, region = np.zeros((0, 0)), Region(np.zeros(0), np.zeros(0))
    return Variation(_empty_slopes(0), region, none, 0, none, none, none[None], none[None])


def variation_for(
    model: FittedModel, places: Array, place: int, design: Design, predictor: Predictor
) -> Variation:
    region, places = model.region, warped(model.curves, places)
    drivers = len(model.equations[0].drivers)
    found = [
        (o, slope, term.taps)
        for o, equation in enumerate(model.equations)
        for feature, term in equation.varying
        for slope in feature.slopes(drivers, drivers + o)
    ]
    slopes, kernels = _empty_slopes(len(found)), np.zeros((len(found), POINTS, POINTS))
    taps = np.zeros((len(found), max(len(each) for *_, each in found)))
    shares, time = np.zeros((len(found), CHECKS)), design.inputs["time"].max()
    for k, (o, slope, own_taps) in enumerate(found):
        slopes[k] = o, *slope, slope_at(slope, region, places[place])
        taps[k, : len(own_taps)] = own_taps
        shock = design.backwards[o, ::-1]
        step = convolved(own_taps, shock, design.horizon)
        if slope.first < model.inputs:
            kernels[k, :MOVES] = _after_moves(step, design.starts, design.ahead[o])
        if slope.first < drivers:
            usual = convolved(predictor.driven[o, slope.first], shock, design.horizon)
            shares[k] = _shares_of_effect(step, usual, time)
        else:
            kernels[k] = _after_ramps(step, design.ahead[o])
            shares[k] = _shares_of_recurrence(own_taps, predictor.own[o], design.horizon)
    positions = _positions(design, drivers)
    return Variation(slopes, region, places, place, taps, shares, kernels, positions)


def _shares_of_effect(step: Array, usual: Array, time: int) -> Array:
    """How many times the usual step response this one has, over that time and longer ones."""
    lasts = np.linspace(min(time, len(step)), len(step), CHECKS, dtype=int) - 1
    return np.cumsum(step * usual)[lasts] / (np.cumsum(usual**2)[lasts] + 1e-100)


def _shares_of_recurrence(taps: Array, own: Array, horizon: int) -> Array:
    """At frequencies from one that the horizon can just show, to the highest."""
    frequencies = np.pi * np.geomspace(1 / (2 * horizon), 1, CHECKS)
    turns = np.exp(-1j * np.outer(np.arange(max(len(taps), len(own))) + 1, frequencies))
    return (taps @ turns[: len(taps)] / (own @ turns[: len(own)] - 1)).real


def _after_moves(step: Array, starts: Lags, ahead: Array) -> Array:
    return np.append(0.0, step)[(ahead - starts[:, None]).clip(0)]


def _after_ramps(step: Array, ahead: Array) -> Array:
    """Each rises by 1, from one point of the horizon to the next."""
    sums, before = np.append([0.0, 0.0], step.cumsum()), np.append(0, ahead[:-1])
    early, late = ((ahead - each[:, None]).clip(0) for each in (before, ahead))
    return (sums[early] - sums[late]) / np.maximum(ahead - before, 1)[:, None]


def _positions(design: Design, drivers: int) -> Array:
    outputs, inputs, _ = design.steps.shape
    grids = np.insert(design.ahead, 0, 0, axis=1)
    positions = np.zeros((outputs, drivers + outputs, POINTS + MOVES))
    for grid, found in zip(grids, positions, strict=True):
        middles = (grid[1:] + grid[:-1]) / 2
        found[:inputs, :POINTS] = np.searchsorted(design.starts, middles - 0.5, "right")
        found[:inputs, POINTS:] = np.arange(MOVES) + 0.5
        for other, row in zip(grids, found[drivers:], strict=True):
            row[:] = np.interp(np.append(middles, design.starts), other, np.arange(POINTS + 1))
    return positions


def with_variation(predictor: Predictor, variation: Variation, signals: Array) -> Predictor:
    """With what the slopes leave pending after these rows of the warped signals."""
    own, forced = predictor.pending_own.copy(), predictor.pending_forced.copy()
    drivers, lags = predictor.driven.shape[1], variation.taps.shape[1]
    signals = signals[-lags - 1 :]
    for (o, *slope, here), taps in zip(variation.slopes.tolist(), variation.taps, strict=True):
        moves = increments(Feature(*slope), variation.region, signals)
        moves -= here * np.diff(signals[:, slope[0]])
        (forced if slope[0] < drivers else own)[o, :lags] += pending(taps, moves)
    return predictor._replace(pending_own=own, pending_forced=forced)


@portable
def scaled(variation: Variation, channel: int, value: float) -> float:
    """A warped value, in the scale of the features."""
    region = variation.region
    return clip((value - region.middle[channel]) / region.half[channel], -1.0, 1.0)


@portable
def excess(variation: Variation, k: int, point: Array) -> float:
    """Of slope k, over that at the law's place, at this point of the features' scale."""
    slope = variation.slopes[k]
    first, second = float(point[slope.first]), float(point[slope.second])
    found = derivative(slope.first_power, first, slope.second_power, second)
    return found / variation.region.half[slope.first] - slope.here


@portable
def restraint(checks: Array, variation: Variation, o: int, channel: int, point: Array) -> float:
    """The share of their excess that a signal's slopes keep at a point. checks: scratch."""
    fill(checks, 0.0)
    for k in range(len(variation.slopes)):
        if variation.slopes[k].output == o and variation.slopes[k].first == channel:
            add_scaled(checks, -excess(variation, k, point), variation.shares[k])
    lost = 1 - WEAKEST
    for each in checks:
        lost = max(lost, each)
    return (1 - WEAKEST) / lost


@portable
def add_move(
    pending: Array, scratch: Array, variation: Variation, curves: Curves, row: Array, move: Move
) -> None:
    """The other signals stood as in this row. scratch: has room for that, and for the checks."""
    checks, point = scratch[:CHECKS], scratch[CHECKS:]
    for c in range(len(point)):
        value = move.half_way if c == move.channel else warp(curves, c, row[c])
        point[c] = scaled(variation, c, value)
    for o in range(len(pending)):
        change = move.change * restraint(checks, variation, o, move.channel, point)
        for k in range(len(variation.slopes)):
            if variation.slopes[k].output == o and variation.slopes[k].first == move.channel:
                taps = variation.taps[k, move.age :]
                add_scaled(pending[o, : len(taps)], change * excess(variation, k, point), taps)
