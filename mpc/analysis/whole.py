"""The controller's own model, whole, as a plant. Signals are scaled, and time is in samples.

The model steps on the means of several samples. In between, the outputs head for where they will be
if the drivers' means stay as they are so far.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, compiled, records
from ..._native.vectors import clip
from ..model import simulation
from ..model.curves import Curves, unwarp, unwarped, warp, warped
from ..model.fitted import FittedModel
from ..model.local import linearised
from ..model.regressors import moving_mean
from ..model.response import respond
from ..model.simulation import Simulation, levels_in, simulation_at
from ..model.strokes import followed
from ..settings import LONGEST
from .process import FARTHEST, Run, runner

PATIENCE, SETTLED = 30, 1e-6  # it comes to rest in so many of its spans
CLOSE = 0.1  # rows within so far of a point count about alike
RESTING = 3  # response times, over which a rest is judged
RESTLESS = 10  # the distance that a unit of `unrest` counts as
FIRST = 5  # readings, whose mean stands for those before them


class _Step(NamedTuple):
    """The model's step that is under way."""

    sums: Array  # of the drivers
    positions: Array  # of the drivers, in the step before
    speeds: Array  # at which they can move
    outputs: Array  # scratch
    clock: Records


class Whole(NamedTuple):
    model: FittedModel
    means: Array  # (rows, channels) of the recorded signals, over a while
    unrest: Array  # (rows,) their deviation meanwhile
    levels: Array  # see `simulation.py`
    stride: int  # samples in a step
    lead: float  # steps, by which a reading is ahead of the mean of its step

    def rest(self, drivers: Array, near: Array) -> tuple[Run, Array]:
        """The plant at rest, and its outputs there. If it never settles, it starts at `near`."""
        _, run = self._started(drivers, self.steady(drivers, near))
        held = np.tile(drivers, (self.model.span * self.stride, 1))
        for _ in range(PATIENCE):
            course = run(held)
            if np.ptp(course, axis=0).max() < SETTLED and abs(course[-1]).max() < FARTHEST:
                return run, course[-1]
        return self._started(drivers, near)[1], near

    def steady(self, drivers: Array, near: Array) -> Array:
        """The outputs at which the plant rests. One that integrates is at `near`.

        In a simulation, small errors of the gains add up across the range. So this goes from the
        nearest recorded rests, with the gains that hold there.
        """
        count, curves = len(drivers), self.model.curves
        centre = self.nearby(np.append(drivers, math.nan * near))
        start, end = warped(curves, np.array([centre, np.append(drivers, near)]))
        for o, equation in enumerate(linearised(self.model, centre[None])[0].equations):
            sums = np.array([term.taps.sum() for term in equation.drivers])
            if abs(leak := 1 - equation.own.taps.sum()) > 1 / LONGEST:
                end[count + o] = start[count + o] + sums @ (end - start)[:count] / leak
        return unwarped(curves, end[None])[0, count:].clip(-FARTHEST, FARTHEST)

    def nearby(self, point: Array) -> Array:
        """Where the plant has come nearest to resting there. NaN leaves an entry open."""
        squares = np.nansum((self.means - point) ** 2, axis=1) + (RESTLESS * self.unrest) ** 2
        return np.average(self.means, axis=0, weights=(squares + CLOSE**2) ** -3)

    def after(self, drivers: Array, y: Array) -> Run:
        """The plant after these rows, the last ones of which led to these readings."""
        early = -len(drivers) % self.stride  # so that a step ends with the last row
        drivers = np.pad(drivers, ((early, 0), (0, 0)), "edge")
        readings = np.vstack([np.full((len(drivers) + 1, y.shape[1]), math.nan), y])
        means = _means(readings[-len(drivers) :].reshape(-1, self.stride, y.shape[1]), axis=1)
        plant, run = self._started(drivers[0], np.nan_to_num(_means(y[:FIRST], axis=0)))
        first = max(len(means) - len(y) // self.stride, 0)
        run(drivers[: first * self.stride])
        for step, read in enumerate(means[first:], first):
            run(drivers[step * self.stride : (step + 1) * self.stride])
            for o in np.flatnonzero(np.isfinite(read)).tolist():
                channel = drivers.shape[1] + o
                simulation.move(plant, channel, warp(self.model.curves, channel, read[o]))
        return run

    def finer(self, times: int) -> Whole:
        """With so many samples for each present one."""
        return self._replace(stride=self.stride * times)

    def _started(self, drivers: Array, y: Array) -> tuple[Simulation, Run]:
        model, speeds = self.model, np.full(len(drivers), math.inf)
        np.divide(1, model.strokes, out=speeds[: model.inputs], where=model.strokes > 0)
        clock = records(stride=int, done=int, lead=float)
        clock[0] = self.stride, 0, self.lead
        step = _Step(np.zeros(len(drivers)), drivers.copy(), speeds, np.zeros(len(y)), clock)
        plant = simulation_at(model, self.levels, np.append(drivers, y))
        return plant, runner(_run, plant, step, model.curves, outputs=len(y))


def _means(readings: Array, axis: int) -> Array:
    """NaN where there is no reading."""
    with np.errstate(invalid="ignore"):
        return np.nansum(readings, axis) / np.isfinite(readings).sum(axis)


def whole(model: FittedModel, rows: Array, stride: int) -> Whole:
    """At the level that fits most of these recorded rows, so without a passing load."""
    rows = followed(rows, model.strokes)
    levels = np.median(levels_in(model, rows), axis=0)
    width = min(RESTING * _response_time(model, np.median(rows, axis=0)) + 1, len(rows))
    means = np.column_stack([moving_mean(each, width) for each in rows.T])
    spreads = sum(moving_mean(each**2, width) for each in rows.T) - (means**2).sum(axis=1)
    return Whole(
        model, means, np.sqrt(spreads.clip(0)), levels, stride, (stride - 1) / (2 * stride)
    )


def _response_time(model: FittedModel, point: Array) -> int:
    """The steps in which the strongest response there makes half of its way."""
    (local,) = linearised(model, point[None])
    steps = abs(np.vstack([respond(x, model.inputs, model.span).steps for x in local.equations]))
    strongest = steps[steps.max(axis=1).argmax()]
    return int(np.argmax(strongest >= strongest.max() / 2))


@compiled
def _run(plant: Simulation, step: _Step, curves: Curves, drivers: Array, out: Array) -> None:
    clock, count = step.clock[0], drivers.shape[1]
    for t in range(len(out)):
        clock.done += 1
        ended = clock.done == clock.stride
        for j in range(count):
            step.sums[j] += drivers[t, j]
            was, speed = step.positions[j], step.speeds[j]
            position = clip(step.sums[j] / clock.done, was - speed, was + speed)
            simulation.move(plant, j, warp(curves, j, position))
            if ended:
                step.sums[j], step.positions[j] = 0.0, position
        simulation.predict(plant, step.outputs)
        for o in range(out.shape[1]):
            last = plant.past[count + o, plant.clock[0].newest]
            value = last + (clock.done / clock.stride + clock.lead) * (step.outputs[o] - last)
            out[t, o] = clip(unwarp(curves, count + o, value), -FARTHEST, FARTHEST)
        if ended:
            simulation.advance(plant, step.outputs)
            clock.done = 0
