"""Chooses the twin: the mean of those models that together run the folds best.

Members are added one at a time, and may be added again (Caruana and others, 2004).
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array
from ..analysis.posterior import Posterior, levelled, posterior
from ..analysis.process import FARTHEST, Process
from ..analysis.reduction import Shape
from ..analysis.twin import Member, Twin, alone
from ..model.curves import Curves, straight
from ..model.fitted import FittedModel
from .arx import Arx
from .output_error import OutputError
from .record import Record, Span
from .search import HOPELESS, Candidate, Search

PICKS = 8
SIMPLER = 1.05  # times the blend's error, up to which process models alone are preferred
PILED, NEIGHBOURS = 5, 10  # a sensor's stop is read this much more often than so many next values,
MOVED = 0.2  # while the inputs move so far


class Contender(NamedTuple):
    runs: Array  # over the folds
    fitted: Callable[[], Member]  # to the whole record


class Excerpt(NamedTuple):
    """A part of the record, in the form of a history."""

    rows: Array
    weights: Array
    stride: int
    first: int  # the sample at which row 1 begins


def twin(
    search: Search, excerpt: Excerpt, model: FittedModel, ranked: list[Candidate], arx: Arx
) -> Twin:
    """model: the controller's own, which was fitted to the excerpt."""
    found = posterior(model)
    if any(each and each.shape.unstable for row in found.pairs for each in row):
        return alone(
            levelled(found, excerpt.rows).unpooled(excerpt.stride)
        )  # no free run can judge it
    kernels = [each for each in ranked if each.error < HOPELESS * ranked[0].error]
    others = [Contender(each.runs, lambda each=each: search.model(each)[0]) for each in kernels]
    if not search.runs_away(arx.model):
        others.append(Contender(arx.runs, lambda: arx.model))
    return _blend(search, [*_processes(search, excerpt, found)], others)


def _processes(search: Search, excerpt: Excerpt, found: Posterior) -> Iterator[Contender]:
    """With no curves, and with those of the SVM."""

    def fitted(fits: list[OutputError], curves: Curves, span: Span) -> Process:
        rows = slice(*(max((each - excerpt.first) // excerpt.stride + 1, 0) for each in span[1:]))
        paths, *levels = zip(*(each.fitted(rows) for each in fits), strict=True)
        return Process(curves, paths, *np.array(levels)).unpooled(excerpt.stride)

    guess = Shape(1), np.array([0.5, np.log(10 / len(excerpt.rows))])
    forms = [dict(enumerate(each[1:] if each else guess for each in row)) for row in found.pairs]
    curved = [OutputError(*excerpt[:2], found.curves, *each) for each in enumerate(forms)]
    for each in curved:
        each.restructure()
    lines = straight(excerpt.rows.shape[1])
    plain = [OutputError(*excerpt[:2], lines, o, each.forms) for o, each in enumerate(curved)]
    for model in partial(fitted, plain, lines), partial(fitted, curved, found.curves):
        yield Contender(search.runs(model), partial(model, Span(0, 0, 0)))


def _blend(search: Search, simple: list[Contender], others: list[Contender]) -> Twin:
    contenders, stops, picks = simple + others, sensor_stops(search.record), []

    def error(chosen: list[int]) -> float:
        return search.error(np.mean([contenders[k].runs for k in chosen], axis=0).clip(*stops))

    for _ in range(PICKS):
        picks.append(min(range(len(contenders)), key=lambda k: error([*picks, k])))
    best = min((picks[: k + 1] for k in range(PICKS)), key=error)
    best = next(([k] for k in range(len(simple)) if error([k]) < SIMPLER * error(best)), best)
    counts = Counter(best)
    shares = np.array([*counts.values()]) / len(best)
    return Twin([contenders[k].fitted() for k in counts], shares, stops)


def sensor_stops(record: Record) -> Array:
    """(2, outputs): the least and the most that each can read, as far as the log shows it."""
    stops = np.outer([-FARTHEST, FARTHEST], np.ones(record.outputs))
    for o, y in enumerate(record.y.T):
        values, counts = np.unique(y[np.isfinite(y)], return_counts=True)
        for end in 0, -1:
            moved = np.ptp(record.drivers[y == values[end]], axis=0).max() > MOVED
            near = counts[1:-1][:: -1 if end else 1][:NEIGHBOURS]
            if moved and len(near) == NEIGHBOURS and counts[end] > PILED * near.max():
                stops[end, o] = values[end]
    return stops
