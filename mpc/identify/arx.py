"""The linear ARX model that a fit is compared with, its orders chosen on the same folds."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array
from ..analysis.recurrence import Recurrence
from ..narx.rollout import empty_narx
from .record import PAST, Span, steps
from .search import Search
from .survey import Survey

OUTPUT_LAGS, INPUT_LAGS = (1, 2, 3, 4, 6, 8, 12), (1, 2, 4, 8, 12, 20, 32)
MOST_ROWS = 20_000


class Arx(NamedTuple):
    model: Recurrence
    output_lags: int
    input_lags: int
    delay: int  # steps
    error: float  # cross-validated
    runs: Array  # over the folds


def candidates(search: Search, found: Survey) -> Iterator[Arx]:
    """At the log's own rate, and at the stride and the dead time that suited the SVM."""
    delay = min(found.delays)
    structures = {(1, 0), (1, delay * found.stride), (found.stride, 0), (found.stride, delay)}
    for (stride, delay), *lags in product(sorted(structures), OUTPUT_LAGS, INPUT_LAGS):
        if delay + lags[1] <= PAST and (arx := _fit(search, stride, delay, *lags)):
            yield arx


def _fit(search: Search, stride: int, delay: int, output_lags: int, input_lags: int) -> Arx | None:
    channels, outputs = search.record.rows.shape[1], search.record.outputs
    depth = max(output_lags, delay + input_lags)
    used = np.zeros((depth, channels), bool)  # the oldest row first
    used[depth - delay - input_lags : depth - delay, :-outputs] = True
    used[depth - output_lags :, -outputs:] = True
    ends = search.usable(stride, depth)
    if len(ends) < 2 * (used.sum() + 1):
        return None
    ends = ends[:: len(ends) // MOST_ROWS + 1]
    rows = steps(search.history, int(ends[-1]), int(ends[-1]) // stride + 1, stride)
    (lag, channel), now = np.nonzero(used), ends // stride
    x = np.column_stack([rows[now[:, None] - depth + lag, channel], np.ones(len(now))])
    y = rows[now, -outputs:]
    gram, moments = x.T @ x, x.T @ y

    def without(span: Span) -> Recurrence:
        out = (ends >= span.start) & (ends < span.stop)
        weights = np.linalg.lstsq(gram - x[out].T @ x[out], moments - x[out].T @ y[out])[0]
        narx = empty_narx(channels, outputs, depth, 0, 0)
        narx.size["depth"] = depth
        narx.linear[:, used.ravel()], narx.bias[:] = weights[:-1].T, weights[-1]
        return Recurrence(narx, stride, search.record.inputs)

    runs = search.runs(without)
    return Arx(without(Span(0, 0, 0)), output_lags, input_lags, delay, search.error(runs), runs)
