"""Runs a fitted model freely, with its own outputs in place of readings.

Summed over time, an equation holds between the warped signals themselves, and not their increments:

    wₜ = a · (wₜ₋₁, …) + Σᵢ bᵢ · (vᵢ,ₜ₋₁, …) + Σⱼ cⱼ · (φⱼ,ₜ₋₁, …) + κ

A load moves the *level* κ. The controller keeps track of that, but here it stays as it is given.
"""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, portable, records
from ..._native.vectors import assign, clip, dot
from ..settings import FARTHEST
from . import features
from .curves import warped
from .features import Feature, Region, derivative
from .fitted import FittedModel
from .regressors import convolved


class Simulation(NamedTuple):
    """Its signals are the warped channels, and then each output's features."""

    terms: Records
    taps: Array  # (terms, lags)
    slopes: Records
    region: Region
    levels: Array  # (outputs,)
    past: Array  # (signals, 2 lags) from `newest` on, the latest first
    clock: Records


def _signals(model: FittedModel, rows: Array) -> Array:
    """(signals, rows)"""
    channels, drivers = warped(model.curves, rows), len(model.equations[0].drivers)
    products = [
        features.values(feature, model.region, channels, drivers, drivers + o)
        + features.value_at(feature, model.region, channels[0])
        for o, equation in enumerate(model.equations)
        for feature in equation.features
    ]
    return np.array([*channels.T, *products])


def simulation_at(model: FittedModel, levels: Array, row: Array) -> Simulation:
    """Every signal has long stood as in this row."""
    drivers, channels = len(model.equations[0].drivers), len(row)
    found, sloped = [], []
    for o, equation in enumerate(model.equations):
        found += [(o, j, term.taps) for j, term in enumerate(equation.drivers)]
        found.append((o, drivers + o, equation.own.taps))
        for feature, term in equation.varying:
            signal = channels + len(found) - (o + 1) * (drivers + 1)
            found.append((o, signal, term.taps))
            sloped += [(signal, *each) for each in feature.slopes(drivers, drivers + o)]
    lags = max(len(each) for *_, each in found) + 1
    terms, taps = (
        records(len(found), output=int, signal=int, lags=int),
        np.zeros((len(found), lags)),
    )
    for k, (o, signal, own) in enumerate(found):
        terms[k], taps[k, : len(own)] = (o, signal, len(own)), own
    slopes = records(len(sloped), signal=int, **dict.fromkeys(Feature._fields, int))
    slopes[:] = sloped
    past = _signals(model, row[None]).repeat(2 * lags, axis=1)
    return Simulation(terms, taps, slopes, model.region, levels, past, records(newest=int))


def levels_in(model: FittedModel, rows: Array) -> Array:
    """(rows, outputs) the level that would have predicted each row from those before it."""
    plant = simulation_at(model, np.zeros(len(model.equations)), rows[0])
    signals, outputs = _signals(model, rows), len(model.equations)
    levels = signals[rows.shape[1] - outputs : rows.shape[1]].copy()
    for (o, signal, _), taps in zip(plant.terms.tolist(), plant.taps, strict=True):
        first = signals[signal, 0]
        levels[o] -= first * taps.sum()
        levels[o, 1:] -= convolved(taps, signals[signal] - first, len(rows))[:-1]
    return levels.T


@portable
def move(plant: Simulation, channel: int, value: float) -> None:
    """In the newest row, a warped signal takes this value."""
    now, region = plant.past[:, plant.clock[0].newest], plant.region
    change, half_way = value - now[channel], (value + now[channel]) / 2
    first = clip((half_way - region.middle[channel]) / region.half[channel], -1.0, 1.0)
    for slope in plant.slopes:
        if slope.first == channel:
            second = (now[slope.second] - region.middle[slope.second]) / region.half[slope.second]
            size = derivative(
                slope.first_power, first, slope.second_power, clip(float(second), -1.0, 1.0)
            )
            now[slope.signal] += size * change / region.half[channel]
    now[channel] = value


@portable
def predict(plant: Simulation, outputs: Array) -> None:
    """The warped outputs of the row after the newest. One that runs away is held."""
    assign(outputs, plant.levels)
    for k in range(len(plant.terms)):
        term = plant.terms[k]
        past = plant.past[term.signal, plant.clock[0].newest :]
        outputs[term.output] += dot(plant.taps[k, : term.lags], past)
    for o in range(len(outputs)):
        outputs[o] = clip(outputs[o], -FARTHEST, FARTHEST)


@portable
def advance(plant: Simulation, outputs: Array) -> None:
    """Begin a new row, which has these warped outputs."""
    clock, lags = plant.clock[0], plant.taps.shape[1]
    if not clock.newest:
        for k in range(len(plant.past)):
            assign(plant.past[k, lags:], plant.past[k])
        clock.newest = lags
    clock.newest -= 1
    for k in range(len(plant.past)):
        plant.past[k, clock.newest] = plant.past[k, clock.newest + 1]
    for o in range(len(outputs)):
        move(plant, len(plant.region.half) - len(outputs) + o, outputs[o])
