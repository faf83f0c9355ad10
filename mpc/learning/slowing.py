"""Finds that an actuator or a sensor has become slow, after its plant was learned.

The model is then still right, and only one number is missing: the actuator's stroke, or the time
constant of the sensor's new lag. One large move is enough to show it.

A false finding spoils a good model. So it must explain the errors far better than any rival
does: another gain and dead time, a step that nobody commanded, or an actuator that has long been
stuck. A stroke of over a horizon looks much like that, and needs still more proof.

A false stroke only slows the loop, but a false lag makes it too bold. So a slower actuator is one
more rival of a slower sensor, and a long lag is not believed at all.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array
from ..model.fitted import FittedModel
from ..model.lags import behind_a_lag, lagged
from ..model.regressors import add_filtered
from ..model.strokes import followed, positions
from ..settings import LEAST_LAG, LONGEST, SLOWER, SLOWEST_LAG, SLOWEST_STROKE, TRIED, Settings
from .fit import Known, Progress, data_sets
from .regression import Data, residuals
from .speed import limitable, sums_of, witness


class _Finding(NamedTuple):
    merit: float  # the error that the best rival leaves, over that which this leaves
    model: FittedModel


def slowed_model(
    rows: Array, weights: Array, kept: Progress, first: int, known: Known, settings: Settings
) -> FittedModel | None:
    """The kept model with one part slower, if that explains its errors from row `first` on."""
    assert kept.model
    model, reached = kept.model, followed(rows, kept.model.strokes)
    sets = data_sets(reached, weights, kept._replace(curves=model.curves), known, settings)
    errors = [_Errors(model, o, data, reached, first) for o, data in enumerate(sets)]
    actuators = list(_slower_actuators(model, errors, rows, kept.slowest, settings))
    rival = max((each.merit for each in actuators), default=0.0)
    sensors = _slower_sensors(model, errors, kept.horizon, settings)
    findings = [
        *(each for each in actuators if each.merit > settings.explaining),
        *(each for each in sensors if each.merit > settings.explaining * max(rival, 1.0)),
    ]
    return max(findings, key=lambda each: each.merit).model if findings else None


class _Errors:
    """Of one output's equation, from row `first` on."""

    def __init__(self, model: FittedModel, o: int, data: Data, reached: Array, first: int) -> None:
        self.first, self.reached = first, reached
        self._model, self._data, self._terms = model, data, model.equations[o].drivers
        self._root = np.sqrt(data.weights[first:] / model.equations[o].variance)
        self._errors = self._root * residuals(model.equations[o], data)[first:]

    def effect(self, i: int, values: Array) -> Array:
        """Of these values of driver i, on the output's increment in every row."""
        term, effect = self._terms[i], np.zeros(len(values))
        sums = sums_of(values, self._model, self._data, i)
        add_filtered(effect, sums, term.edges, term.coefficients)
        return effect

    def best_of(self, changes: Array, inputs: list[int], settings: Settings) -> tuple[int, float]:
        """Which of these changes to the increments explains most, and its merit.

        The rivals concern these inputs. What noise alone would leave counts for neither side.
        """
        squares = ((self._errors - self._root * changes[:, self.first :]) ** 2).sum(axis=1)
        left = min(self._left_by_rivals(i) for i in inputs)
        noise = min(squares.min(), np.count_nonzero(self._root))
        merit = (left - noise) / (squares.min() - noise + settings.significance)
        return int(squares.argmin()), merit

    def _left_by_rivals(self, i: int) -> float:
        reached, first, root = self.reached[:, i], self.first, self._root
        stopped = reached[np.minimum(np.arange(len(reached)), first)]
        whole = self.effect(i, reached)[first:]
        expected, stuck = whole - self.effect(i, stopped)[first:], self._errors + root * whole
        shown = self._errors + root * expected
        load = np.append(self._terms[i].taps, 0 * shown)[: len(shown)]
        return min(
            float(stuck @ stuck), _left_by(shown, expected, root), _left_by(shown, load, root)
        )


def _left_by(shown: Array, effect: Array, root: Array) -> float:
    """The least squares if that effect has any size, and any delay. root: of the rows' weights."""
    products = np.correlate(root * shown, effect, "full")[len(shown) - 1 :]
    squares = np.correlate(root**2, effect**2, "full")[len(shown) - 1 :]
    return float(shown @ shown - (products**2 / (squares + 1e-100)).max())


def _slower_actuators(
    model: FittedModel,
    errors: list[_Errors],
    commands: Array,
    slowest: tuple[float, ...],
    settings: Settings,
) -> Iterator[_Finding]:
    """Each is tried as if it had always been slow, since the rows may begin within a move."""
    for i in limitable(commands, model, slowest):
        shown = errors[witness(model, i)]
        largest = abs(np.diff(commands[shown.first :, i])).max(initial=0.0)
        if not largest:
            continue
        least = SLOWER * max(model.strokes[i], 1 / largest)
        tried = np.geomspace(least, max(SLOWEST_STROKE * slowest[i], least), TRIED)
        effects = np.array([shown.effect(i, positions(commands[:, i], each)) for each in tried])
        best, merit = shown.best_of(effects - shown.effect(i, shown.reached[:, i]), [i], settings)
        strokes = model.strokes.copy()
        strokes[i], horizons = tried[best], max(tried[best] / slowest[i], 1.0)
        yield _Finding(merit / horizons**2, model._replace(strokes=strokes))


def _slower_sensors(
    model: FittedModel, errors: list[_Errors], horizon: int, settings: Settings
) -> Iterator[_Finding]:
    tried = np.geomspace(LEAST_LAG, LONGEST, TRIED)
    for o, (equation, shown) in enumerate(zip(model.equations, errors, strict=True)):
        if equation.varying or not (inputs := np.flatnonzero(model.seen[o]).tolist()):
            continue
        drivers = range(len(equation.drivers))
        effect = np.sum([shown.effect(i, shown.reached[:, i]) for i in drivers], axis=0)
        effects = np.array([lagged(effect, each) for each in tried])
        best, merit = shown.best_of(effects - effect, inputs, settings)
        if tried[best] < SLOWEST_LAG * horizon:
            equations = list(model.equations)
            terms = (behind_a_lag(x, tried[best], settings.spacing) for x in equation.drivers)
            equations[o] = equation._replace(drivers=tuple(terms))
            yield _Finding(merit, model._replace(equations=tuple(equations)))
