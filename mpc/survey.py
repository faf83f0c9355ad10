"""Measures the plant's dead times, response time and gain, by linear fits to the history.

The work is a generator, so that the controller can spread it over several samples.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._native.jit import Array
from .narx.history import History, gather
from .tuning import MAX_DELAY, MAX_STRIDE, Tuning

ROWS, FEWEST_ROWS = 400, 24
ORDER = 3  # lags of each signal in a fit
CONVINCING = 15.0  # nats of evidence
SURVEY_WORK = 200_000  # multiply-adds that the smallest slice is worth
RESPONSE_STEPS = 9.7  # model steps in the response time
LONGEST = 64  # steps of the step response


class Survey(NamedTuple):
    stride: int
    delays: tuple[int, ...]  # steps, of each input and disturbance
    response: float  # steps
    push: Array  # (outputs, drivers) the steepest step of each unit step response
    evidence: float  # that the inputs matter, in nats


def survey(
    history: History, outputs: int, newest: int, count: int, stride: int, tuning: Tuning
) -> Generator[float, None, Survey]:
    """Look at the last `count` samples, trying other strides until one suits the response."""
    longest = max(min(MAX_STRIDE, count // (FEWEST_ROWS * history.inputs)), 1)
    stride = min(stride, longest)
    stride, tried = tuning.stride or max(stride, (tuning.dead_time or 0) // MAX_DELAY + 1), set()
    while True:
        found = yield from _fit(history, outputs, newest, count, stride, tuning.dead_time)
        delay = max(found.delays[: history.inputs])
        wanted = min(stride * found.response / RESPONSE_STEPS, 3 * stride)
        wanted = max(wanted, stride * delay / (MAX_DELAY - 6))
        if found.evidence < CONVINCING or delay >= MAX_DELAY - 2:
            wanted = 2 * stride
        wanted = max(int(min(wanted, longest)), 1)
        tried.add(stride)
        if tuning.stride or wanted in tried or 0.6 * stride < wanted < 1.4 * stride:
            return found
        stride = wanted


def _fit(
    history: History, outputs: int, newest: int, count: int, stride: int, dead_time: int | None
) -> Generator[float, None, Survey]:
    channels, depth = history.rows.shape[1], MAX_DELAY + ORDER + 1
    drivers, rows = channels - outputs, min(max(count // stride, 2), ROWS)
    flat = np.empty((rows + depth - 1) * channels)
    gather(history, flat, newest, stride)
    effort = SURVEY_WORK + 15 * flat.size * channels**2
    yield effort
    lagged = sliding_window_view(flat, depth * channels)[::channels]
    column = np.arange(depth * channels).reshape(depth, channels)[::-1]  # by lag and channel
    used = np.concatenate([column[1:, :drivers], column[: ORDER + 1, drivers:]], axis=None)
    data = lagged[:, used]
    yield effort
    data -= data.mean(axis=0)
    gram = data.T @ data
    yield effort
    gram[np.diag_indices_from(gram)] += 1e-9 * rows
    pushes = np.arange((depth - 1) * drivers).reshape(-1, drivers)
    targets, lags = np.split(np.arange(pushes.size, len(used)), [outputs])

    def chosen(delays: Array, order: int) -> Array:
        taps = pushes[0] + drivers * (delays[..., None, :] + np.arange(order)[:, None])
        return taps.reshape(*delays.shape[:-1], -1)

    def misfit(taps: Array) -> Array:
        rest = np.broadcast_to(np.append(lags, targets), (len(taps), len(lags) + outputs))
        index = np.hstack([taps, rest])
        factors = np.linalg.cholesky(gram[index[:, :, None], index[:, None, :]])
        return rows * np.log(factors.diagonal(axis1=1, axis2=2)[:, -outputs:])

    delays = np.zeros(drivers, int)
    for driver in [*range(drivers)] * min(drivers, 2):
        yield effort
        candidates = np.tile(delays, (MAX_DELAY + 1, 1))
        candidates[:, driver] = np.arange(MAX_DELAY + 1)
        scores = misfit(chosen(candidates, 2))
        yield effort
        clear = scores[:, np.ptp(scores, axis=0) > CONVINCING]  # the outputs that it moves
        scores = np.column_stack([scores.sum(axis=1), clear])
        delays[driver] = (scores <= scores.min(axis=0) + 3).argmax(axis=0).min()
    yield effort
    delays = np.maximum(delays - 1, 0)
    if dead_time is not None:
        delays[: history.inputs] = min(dead_time // stride, MAX_DELAY)
    taps = chosen(delays, ORDER + 1)
    evidence = float(misfit(taps[None, :0]).sum() - misfit(taps[None]).sum()) - taps.size * outputs
    yield effort
    index = np.append(taps, lags)
    weights = np.linalg.solve(gram[np.ix_(index, index)], gram[np.ix_(index, targets)])
    yield effort
    forced = weights[: taps.size].reshape(-1, drivers, outputs).cumsum(axis=0)
    steps = np.zeros((drivers, ORDER + LONGEST, outputs))
    for k in range(LONGEST):
        past = steps[:, k : k + ORDER][:, ::-1].reshape(drivers, -1)
        steps[:, k + ORDER] = forced[min(k, ORDER)] + past @ weights[taps.size :]
        if k % 16 == 15:
            yield SURVEY_WORK
    driven = steps[: history.inputs, ORDER:]
    size = (driven * np.sign(driven.sum(axis=1, keepdims=True))).sum(axis=0)  # the right way
    reached = size >= np.minimum(0.63 * size.max(axis=0), 0.5)
    response = int(reached.argmax(axis=0).min()) + 1
    push = abs(np.diff(steps[:, : ORDER + response + 2], axis=1)).max(axis=1).T
    return Survey(stride, tuple(delays.tolist()), response, push, evidence)
