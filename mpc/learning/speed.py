"""Looks for a limit on an actuator's speed, which a linear model would take for a lag.

Such a model expects too little of small moves and too much of large ones, so its loop rings. Other
strokes are screened by plain least squares, on the rows in which the input moves most. Only one
that promises much is worth a whole fit.

A false finding slows the loop. So none is believed under which it would take the actuator over a
horizon to move the output, or itself, by half its range: that looks too much like a stuck one.
"""

import math

import numpy as np

from ..._native.jit import Array
from ..model.curves import through
from ..model.fitted import FittedModel
from ..model.regressors import add_filtered, running_sum
from ..model.strokes import positions
from ..settings import OTHER_STROKES, SWITCHED, UNEXPLAINED, Settings
from . import seldom
from .regression import CHUNK, Data, regressors, residuals

type Limits = tuple[float, ...]  # of each input; none before the first design

RIDGE = 1e-8  # of the diagonal, which only keeps the equations solvable


def promising_strokes(
    commands: Array, model: FittedModel, sets: list[Data], slowest: Limits, settings: Settings
) -> Array | None:
    """The model's strokes, with the one change that promises most; or None if none does.

    commands: the recorded rows. sets: each output's data, as the model was fitted to them.
    """
    best, found = 0.0, None
    for i in limitable(commands, model, slowest):
        o = witness(model, i)
        present, moves = model.strokes[i], abs(np.diff(commands[:, i]))
        if not present and model.equations[o].variance < (UNEXPLAINED * model.noise[o]) ** 2:
            continue
        shortest = 1 / moves.max()  # that would show
        others = max(present, shortest) * np.array(OTHER_STROKES)
        others = np.unique(np.append(others[(others > shortest) & (others < slowest[i])], 0.0))
        squares = _squares(commands[:, i], np.append(present, others), model, sets[o], o, i)
        promise = math.log(squares[0] / squares[1:].min()) - _hurdle(present, model, settings)
        if promise > best:
            best, found = promise, model.strokes.copy()
            found[i] = others[squares[1:].argmin()]
    return found


def fits_better(trial: FittedModel, model: FittedModel, settings: Settings) -> bool:
    pairs = zip(trial.equations, model.equations, strict=True)
    gained = max(math.log(old.variance / new.variance) for new, old in pairs)
    (present,) = model.strokes[trial.strokes != model.strokes]
    return gained > _hurdle(present, model, settings)


def limitable(commands: Array, model: FittedModel, slowest: Limits) -> list[int]:
    """The inputs that show an effect and are not switched: a relay's slow edges are just a lag."""
    seen = np.flatnonzero(model.seen.any(axis=0)[: len(slowest)]).tolist()
    return [i for i in seen if len(np.unique(commands[:, i])) > SWITCHED or model.strokes[i]]


def sums_of(reached: Array, model: FittedModel, data: Data, i: int) -> Array:
    """As in `Data`, of these positions of input i."""
    values, _ = through(model.curves.nodes[i], model.curves.values[i], reached)
    return seldom.summed(running_sum(values), data.interval)


def witness(model: FittedModel, i: int) -> int:
    """The output that shows an input's effect best."""
    return int(np.argmax([each.drivers[i].evidence for each in model.equations]))


def _hurdle(present: float, model: FittedModel, settings: Settings) -> float:
    """By which the log of the variance must fall. A first limit slows the loop, so needs more."""
    return settings.significance / model.rows + (0.0 if present else settings.slowing)


def _squares(
    commands: Array, strokes: Array, model: FittedModel, data: Data, o: int, i: int
) -> Array:
    """Of output o's residuals under each stroke of input i, with the two terms refitted."""
    equation = model.equations[o]
    term, target, squares = equation.drivers[i], residuals(equation, data), []
    add_filtered(target, data.sums[1 + i], term.edges, term.coefficients)
    travel = np.cumsum(abs(np.diff(commands, prepend=commands[0])) * (data.weights > 0))
    first = int((travel[CHUNK:] - travel[:-CHUNK]).argmax()) if len(travel) > CHUNK else 0
    target = (target * np.sqrt(data.weights))[first : first + CHUNK]
    for stroke in strokes:
        sums = [data.sums[0], sums_of(positions(commands[: first + CHUNK], stroke), model, data, i)]
        x = regressors([equation.own.edges, term.edges], data._replace(sums=sums), first)[1:]
        gram = x @ x.T
        gram += np.diag(RIDGE * gram.diagonal() + 1e-100)
        left = target - np.linalg.solve(gram, x @ target) @ x
        squares.append(left @ left + 1e-100)
    return np.array(squares)
