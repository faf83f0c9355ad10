"""Fits the whole model to a tape, in slices that are spread over many samples."""

import math
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array
from ..model.curves import Curves, through
from ..model.regressors import running_sum
from ..settings import Settings
from . import kernel
from .regression import Data, Regression, Work, regress, robust_weights

STRETCH = 16  # rows that a sample of the SVM pools, about, until its window is full
QUIETEST = 1e-5  # no reading is taken to be better
MEDIAN_BEND = 0.6745 * math.sqrt(6)  # of the second difference of unit white noise
QUANTUM_NOISE = 0.3  # the deviation that a sensor's step stands for


class Known(NamedTuple):
    """What the user has said."""

    noise: Array  # of each output, or 0
    dead_time: int
    window: int
    epsilon: float | None


class Fit(NamedTuple):
    curves: Curves
    outputs: list[Regression]
    noise: Array  # the deviation of each output's readings
    data: list[Data]

    def amplified(self, gains: Array, inputs: int) -> "Fit":
        """With the inputs' effect on each output multiplied."""
        outputs = []
        for gain, (terms, variance) in zip(gains, self.outputs, strict=True):
            driven = [each._replace(theta=gain * each.theta) for each in terms[1 : 1 + inputs]]
            outputs.append(Regression([terms[0], *driven, *terms[1 + inputs :]], variance))
        return self._replace(outputs=outputs)

    def dead_times(self, settings: Settings) -> list[int]:
        """The shortest of each input and disturbance; 0 if it has shown no effect."""
        priors = ([term.prior for term in each.terms[1:-1]] for each in self.outputs)
        return [
            min((int(prior.delay) for prior in each if prior.evidence > settings.proof), default=0)
            for each in zip(*priors, strict=True)
        ]


def sensor_noise(y: Array, read: Array, stated: float, settings: Settings) -> tuple[float, float]:
    """The deviation that the readings are taken to have, and the variance that they hide."""
    steps = np.diff(y[read > 0][-1024:])
    if len(steps) < 2:
        return max(stated, QUIETEST), max(stated, QUIETEST) ** 2
    bends, moves = abs(np.diff(steps)), abs(steps[steps != 0])
    shown = np.partition(bends, len(bends) // 2)[len(bends) // 2] / MEDIAN_BEND
    quantum = moves.min() if 0 < len(moves) < 0.9 * len(steps) and moves.min() < 0.1 else 0.0
    least = max(settings.least_noise * min(np.ptp(y), 2.0), QUIETEST)
    noise = stated or max(shown, QUANTUM_NOISE * quantum, least)
    return noise, max(noise**2 - shown**2, least**2)


def fit_linear(
    rows: Array,
    weights: Array,
    curves: Curves,
    last: Fit | None,
    lags: int,
    known: Known,
    settings: Settings,
) -> Work[Fit]:
    """Fit each output's regression, between the given curves."""
    drivers, sums, slopes = rows.shape[1] - weights.shape[1], [], []
    for nodes, values, x in zip(*curves, rows.T, strict=True):
        bent, slope = through(nodes, values, x)
        sums.append(running_sum(bent))
        slopes.append(slope)
        yield 15 + len(x) / 100
    start = running_sum(np.minimum(np.arange(len(rows)), 1.0))
    fits, noises, sets = [], [], []
    for o, read in enumerate(weights.T):
        channel, old = drivers + o, last.outputs[o] if last else None
        noise, unseen = sensor_noise(rows[:, channel], read, known.noise[o], settings)
        signals = [sums[channel], *sums[:drivers], start]
        data = Data(
            signals,
            read / slopes[channel] ** 2,
            max(read.sum(), 1.0),
            unseen,
            known.dead_time,
            lags,
        )
        yield 60 + len(rows) / 100
        if old and any(term.prior.evidence > settings.proof for term in old.terms[1:-1]):
            data = data._replace(weights=robust_weights(old, data, settings))
            yield 30 + len(rows) * len(signals) / 150
        fits.append((yield from regress(old, data, settings)))
        noises.append(noise)
        sets.append(data)
    return Fit(curves, fits, np.array(noises), sets)


def fit_curves(rows: Array, fit: Fit, known: Known, settings: Settings) -> Work[tuple[Curves, int]]:
    """Better curves for the next fit, and the number of their support vectors."""
    bases, effects, pooled, tubes = [], [], [], []
    for channel, x in enumerate(np.ascontiguousarray(rows.T)):
        bases.append(kernel.basis(fit.curves, channel, x, settings))
        yield 60
        effects.append((yield from kernel.sensitivities(bases[-1], x)))
    drivers, each = (
        len(bases) - len(fit.outputs),
        min(known.window, len(rows) // STRETCH + 20) // len(fit.outputs),
    )
    for o, (output, data) in enumerate(zip(fit.outputs, fit.data, strict=True)):
        pooled.append(
            (yield from kernel.samples(output, data, drivers + o, effects, each, settings))
        )
        tube = settings.tube if known.epsilon is None else 2 * known.epsilon / output.variance**0.5
        tubes += [tube] * len(pooled[-1])
    return (yield from kernel.learn(bases, np.vstack(pooled), np.array(tubes)))
