"""How the dynamics differ elsewhere from those at a law's own operating point.

A model whose dynamics vary has a law for each of a few *places*. Each is designed for the linear
model that holds there, and the nearest is in charge. Every slope of a feature then adds what it has
beyond its value at that place, so all the laws of a model predict alike.
"""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, portable, records
from ..._native.vectors import add_scaled, clip
from ..model.curves import Curves, warp, warped
from ..model.features import Feature, Region, derivative, increments, slope_at
from ..model.fitted import FittedModel
from ..model.regressors import Lags, convolved
from ..settings import MOVES, POINTS, WEAKEST
from .design import Design
from .predictor import Predictor, pending


class Variation(NamedTuple):
    """It has no slopes if the model is linear between its curves."""

    slopes: Records
    region: Region
    places: Array  # (laws, channels) in warped signals
    place: int  # of this law
    taps: Array  # (slopes, lags)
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
        share=float,  # of its input's early effect there, that a unit of it adds; else 0
    )


def no_variation() -> Variation:
    none = np.zeros((0, 0))
    return Variation(
        _empty_slopes(0), Region(np.zeros(0), np.zeros(0)), none, 0, none, none[None], none[None]
    )


def variation_for(model: FittedModel, places: Array, place: int, design: Design) -> Variation:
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
    for k, (o, slope, own_taps) in enumerate(found):
        slopes[k] = o, *slope, slope_at(slope, region, places[place]), 0.0
        taps[k, : len(own_taps)] = own_taps
        step = convolved(own_taps, design.backwards[o, ::-1], design.horizon)
        if slope.first < model.inputs:
            kernels[k, :MOVES] = _after_moves(step, design.starts, design.ahead[o])
            slopes[k].share = _early_share(step, design, o, slope.first)
        elif slope.first >= drivers:
            kernels[k] = _after_ramps(step, design.ahead[o])
    positions = _positions(design, drivers)
    return Variation(slopes, region, places, place, taps, kernels, positions)


def _early_share(step: Array, design: Design, o: int, i: int) -> float:
    """How many times the design's own response a step response has, until that is plain."""
    own = design.steps[o, i, : design.inputs[i].time][: len(step)]
    return float(step[: len(own)] @ own[: len(step)] / (own @ own + 1e-100))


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
    for (o, *slope, here, _), taps in zip(variation.slopes.tolist(), variation.taps, strict=True):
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
def restraint(variation: Variation, o: int, channel: int, point: Array) -> float:
    """The share of their excess that an input's slopes keep, at this point of the features' scale.

    Where data are scarce, they could cancel its effect, or reverse it. The plan would then hold
    that input at a bound, where nothing would ever show the error.
    """
    lost = 0.0
    for k in range(len(variation.slopes)):
        slope = variation.slopes[k]
        if slope.output == o and slope.first == channel:
            lost -= slope.share * excess(variation, k, point)
    return (1 - WEAKEST) / max(lost, 1 - WEAKEST)


@portable
def add_move(
    pending: Array, point: Array, variation: Variation, curves: Curves, row: Array, move: Move
) -> None:
    """The other signals stood as in this row. point: scratch, with room for that."""
    for c in range(len(point)):
        value = move.half_way if c == move.channel else warp(curves, c, row[c])
        point[c] = scaled(variation, c, value)
    for k in range(len(variation.slopes)):
        slope = variation.slopes[k]
        if slope.first == move.channel:
            size = move.change * excess(variation, k, point)
            size *= restraint(variation, slope.output, slope.first, point) if slope.share else 1.0
            taps = variation.taps[k, move.age :]
            add_scaled(pending[slope.output, : len(taps)], size, taps)
