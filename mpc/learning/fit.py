"""Fits the whole model to recorded signals: the equations between given curves, and new curves."""

import math
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array
from ..model.curves import Curves, through, warped
from ..model.features import region_of
from ..model.fitted import Equation, FittedModel
from ..model.regressors import running_sum
from ..model.strokes import followed
from ..settings import (
    COARSEST_STEP,
    EXTRA_SAMPLES,
    FEWEST_OWN_LAGS,
    GROWTH,
    LONGEST,
    MOST_OWN_LAGS,
    NOISE_WINDOW,
    POOLED_ROWS,
    QUANTISED,
    QUANTUM_NOISE,
    QUIETEST,
    Settings,
)
from . import kernel, seldom, speed
from .regression import Data, longest_lag, regress, robust_weights
from .selection import Warped, is_proved, selected, with_features
from .support import learn_variation

MEDIAN_BEND = 0.6745 * math.sqrt(6)  # of the second difference of unit white noise


class Known(NamedTuple):
    """What the user has said."""

    inputs: int
    noise: Array  # of each output, or 0
    dead_time: int
    window: int
    epsilon: float | None


class Progress(NamedTuple):
    """What one fit hands on to the next."""

    model: FittedModel | None
    curves: Curves  # for the next model
    support: int = 0  # vectors, that gave them
    horizon: int = 0  # of the plan that was designed for the model, if one was
    memory: int = 0  # steps, for which that model remembers
    slowest: tuple[float, ...] = ()  # stroke that each actuator may be found to have
    sure: bool = False  # of some input's effect, so that it is time to look for what is nonlinear


def sensor_noise(y: Array, span: float, stated: float, settings: Settings) -> tuple[float, float]:
    """The deviation that the readings are taken to have, and the variance that they hide."""
    steps = np.diff(y[-NOISE_WINDOW:])
    if len(steps) < 2:
        return max(stated, QUIETEST), max(stated, QUIETEST) ** 2
    bends, moves = abs(np.diff(steps)), abs(steps[steps != 0])
    shown = np.partition(bends, len(bends) // 2)[len(bends) // 2] / MEDIAN_BEND
    quantised = 0 < len(moves) < QUANTISED * len(steps) and moves.min() < COARSEST_STEP
    least = max(settings.least_noise * min(span, 2.0), QUIETEST)
    noise = stated or max(shown, QUANTUM_NOISE * moves.min() if quantised else 0.0, least)
    return noise, max(noise**2 - shown**2, least**2)


def fit_model(
    rows: Array, weights: Array, last: Progress, known: Known, settings: Settings
) -> tuple[FittedModel, list[Data]]:
    """Also return the data of each output's equation, which `fit_curves` needs."""
    strokes = last.model.strokes if last.model else np.zeros(known.inputs)
    model, sets = _fit_equations(rows, weights, strokes, last, known, settings)
    others = speed.promising_strokes(rows, model, sets, last.slowest, settings)
    if others is None:
        return model, sets
    trial = _fit_equations(rows, weights, others, last, known, settings)
    return trial if speed.fits_better(trial[0], model, settings) else (model, sets)


def _fit_equations(
    rows: Array, weights: Array, strokes: Array, last: Progress, known: Known, settings: Settings
) -> tuple[FittedModel, list[Data]]:
    rows = followed(rows, strokes)
    ends = np.array([rows.min(axis=0) - QUIETEST, rows.max(axis=0) + QUIETEST])
    warped_rows = Warped(warped(last.curves, rows), region_of(last.curves, ends))
    fits = [
        _fit_equation(o, data, warped_rows, last, known, settings)
        for o, data in enumerate(data_sets(rows, weights, last, known, settings))
    ]
    equations, sets = tuple(each for each, _ in fits), [data for _, data in fits]
    span, noises = min(longest_lag(len(rows)), LONGEST), np.array([each.noise for each in sets])
    model = FittedModel(
        last.curves, equations, noises, known.inputs, len(rows), span, last.support, strokes, ends
    )
    if last.model and last.horizon and (last.model.seen == model.seen).all():
        model = model._replace(span=min(span, GROWTH * last.horizon))
    return model, sets


def _fit_equation(
    o: int, data: Data, rows: Warped, last: Progress, known: Known, settings: Settings
) -> tuple[Equation, Data]:
    old, plain = last.model.equations[o] if last.model else None, data
    if old and any(term.seen for term in old.drivers):
        plain = data._replace(weights=robust_weights(old, data, settings))
        wanted = last.sure and data.interval == 1 and settings.variation
        # What the old equation missed may be a load, but may as well be what features are for.
        lenient = data._replace(weights=np.sqrt(data.weights * plain.weights))
        if wanted and (features := selected(old, lenient, rows, o, settings)):
            varying = with_features(lenient, features, rows, o)
            first = regress(old, varying, settings).equation
            if is_proved(first, old, varying, settings):
                varying = varying._replace(weights=data.weights)
                return _fit_varying(first, old, varying, last.support, known, settings)
    plain = with_features(plain, [], rows, o)
    return regress(old, plain, settings).equation, plain


def _fit_varying(
    first: Equation, old: Equation, data: Data, support: int, known: Known, settings: Settings
) -> tuple[Equation, Data]:
    """The rows are weighed anew by a first fit, since those that the old one missed show the most.

    support: the vectors that the curves have.
    """
    data = data._replace(weights=robust_weights(first, data, settings))
    room = min(_samples(len(data.weights), known) // 2, known.window - support)
    count, tube = max(room // len(known.noise), 2), _tube(first, known, settings)
    return learn_variation(regress(old, data, settings), data, count, tube), data


def data_sets(
    rows: Array, weights: Array, last: Progress, known: Known, settings: Settings
) -> list[Data]:
    drivers = rows.shape[1] - weights.shape[1]
    signals = [through(*each) for each in zip(*last.curves, rows.T, strict=True)]
    sums = [running_sum(values) for values, _ in signals]
    start = running_sum(np.minimum(np.arange(len(rows)), 1.0))
    own_lags = last.horizon * settings.own_lags or MOST_OWN_LAGS
    own_lags = int(min(max(own_lags, FEWEST_OWN_LAGS), MOST_OWN_LAGS))
    sets = []
    for o, read in enumerate(weights.T):
        channel = drivers + o
        (values, slopes), interval = signals[channel], seldom.interval_of(read)
        own = running_sum(seldom.bridged(values, read)) if interval > 1 else sums[channel]
        read = seldom.thinned(read, interval)
        results = rows[read > read.max() / 2, channel]
        noise, unseen = sensor_noise(results, np.ptp(rows[:, channel]), known.noise[o], settings)
        data = Data(
            [seldom.summed(each, interval) for each in (own, *sums[:drivers], start)],
            read / slopes**2,
            max(read.sum(), 1.0),
            noise,
            unseen,
            known.dead_time,
            own_lags,
            interval,
        )
        if last.model and (features := last.model.equations[o].features):
            region = region_of(last.curves, last.model.ends)
            data = with_features(data, features, Warped(warped(last.curves, rows), region), o)
        sets.append(data)
    return sets


def fit_curves(
    rows: Array, model: FittedModel, sets: list[Data], known: Known, settings: Settings
) -> tuple[Curves, int]:
    """Better curves for the next fit, and the number of their support vectors."""
    columns, outputs = followed(rows, model.strokes).T.copy(), len(model.equations)
    bases = [kernel.basis(model.curves, c, x, settings) for c, x in enumerate(columns)]
    effects = [*map(kernel.sensitivities, bases, columns, strict=True)]
    count = max(_samples(len(rows), known) // (2 if model.varies else 1) // outputs, 1)
    pooled, tubes = [], []
    for o, (equation, data) in enumerate(zip(model.equations, sets, strict=True)):
        channel = len(columns) - outputs + o
        pooled.append(kernel.samples(equation, data, channel, effects, count, settings))
        tubes += [_tube(equation, known, settings)] * len(pooled[-1])
    return kernel.learn(bases, np.vstack(pooled), np.array(tubes))


def _samples(rows: int, known: Known) -> int:
    """That the SVM holds. If the dynamics vary, half are for that and half for the curves."""
    return min(known.window, rows // POOLED_ROWS + EXTRA_SAMPLES)


def _tube(equation: Equation, known: Known, settings: Settings) -> float:
    if known.epsilon is None:
        return settings.tube
    return 2 * known.epsilon / math.sqrt(equation.variance)
