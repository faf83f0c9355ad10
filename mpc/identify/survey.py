"""Measures the plant's dead times, response time and gain, by linear fits to the history."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._native.jit import Array
from ..model.regressors import Lags
from ..narx.history import History, gather

ROWS = 400
ORDER = 3  # lags of each signal in a fit
CONVINCING = 15.0  # nats of evidence
MAX_DELAY = 26  # steps
LONGEST = 64  # steps of the step response


class Survey(NamedTuple):
    stride: int
    delays: tuple[int, ...]  # steps, of each input and disturbance
    push: Array  # (outputs, drivers) the steepest step of each unit step response


def survey(
    history: History, outputs: int, newest: int, count: int, stride: int, dead_time: int | None
) -> Survey:
    """Of the `count` samples up to the `newest`."""
    channels, depth = history.rows.shape[1], MAX_DELAY + ORDER + 1
    drivers, rows = channels - outputs, min(max(count // stride, 2), ROWS)
    flat = np.empty((rows + depth - 1) * channels)
    gather(history, flat, newest, stride)
    lagged = sliding_window_view(flat, depth * channels)[::channels]
    column = np.arange(depth * channels).reshape(depth, channels)[::-1]  # by lag and channel
    used = np.concatenate([column[1:, :drivers], column[: ORDER + 1, drivers:]], axis=None)
    data = lagged[:, used]
    data -= data.mean(axis=0)
    gram = data.T @ data
    gram[np.diag_indices_from(gram)] += 1e-9 * rows
    pushes = np.arange((depth - 1) * drivers).reshape(-1, drivers)
    targets, lags = np.split(np.arange(pushes.size, len(used)), [outputs])

    def chosen(delays: Lags, order: int) -> Lags:
        taps = pushes[0] + drivers * (delays[..., None, :] + np.arange(order)[:, None])
        return taps.reshape(*delays.shape[:-1], -1)

    def misfit(taps: Lags) -> Array:
        rest = np.broadcast_to(np.append(lags, targets), (len(taps), len(lags) + outputs))
        index = np.hstack([taps, rest])
        factors = np.linalg.cholesky(gram[index[:, :, None], index[:, None, :]])
        return rows * np.log(factors.diagonal(axis1=1, axis2=2)[:, -outputs:])

    delays = np.zeros(drivers, int)
    for driver in [*range(drivers)] * min(drivers, 2):
        candidates = np.tile(delays, (MAX_DELAY + 1, 1))
        candidates[:, driver] = np.arange(MAX_DELAY + 1)
        scores = misfit(chosen(candidates, 2))
        clear = scores[:, np.ptp(scores, axis=0) > CONVINCING]  # the outputs that it moves
        scores = np.column_stack([scores.sum(axis=1), clear])
        delays[driver] = (scores <= scores.min(axis=0) + 3).argmax(axis=0).min()
    delays = np.maximum(delays - 1, 0)
    if dead_time is not None:
        delays[: history.inputs] = min(dead_time // stride, MAX_DELAY)
    taps = chosen(delays, ORDER + 1)
    index = np.append(taps, lags)
    weights = np.linalg.solve(gram[np.ix_(index, index)], gram[np.ix_(index, targets)])
    forced = weights[: taps.size].reshape(-1, drivers, outputs).cumsum(axis=0)
    steps = np.zeros((drivers, ORDER + LONGEST, outputs))
    for k in range(LONGEST):
        past = steps[:, k : k + ORDER][:, ::-1].reshape(drivers, -1)
        steps[:, k + ORDER] = forced[min(k, ORDER)] + past @ weights[taps.size :]
    driven = steps[: history.inputs, ORDER:]
    size = (driven * np.sign(driven.sum(axis=1, keepdims=True))).sum(axis=0)  # the right way
    reached = size >= np.minimum(0.63 * size.max(axis=0), 0.5)
    response = int(reached.argmax(axis=0).min()) + 1
    push = abs(np.diff(steps[:, : ORDER + response + 2], axis=1)).max(axis=1).T
    return Survey(stride, tuple(delays.tolist()), push)
