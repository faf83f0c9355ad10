"""A NARX model as a plant that moves in every sample, however many there are in its step.

It predicts the mean of a step's readings, for a step that ends at each sample. The reading itself
is the mean of the step that is centred there, with the inputs held for the rest of it.
"""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, compiled, portable, records
from ..._native.vectors import add_scaled, assign, clip, fill
from ..narx.rollout import Narx, Trace, empty_trace, output_index, predict, row_start
from .process import FARTHEST, Run, runner

PATIENCE, STEPS, SETTLED = 50, 64, 1e-8  # it comes to rest in so many runs of so many steps


class Recurrence(NamedTuple):
    narx: Narx
    stride: int  # samples in each of its steps
    inputs: int

    def rest(self, drivers: Array, near: Array) -> tuple[Run, Array]:
        """The plant at rest, and its outputs there. If it runs away instead, it is at `near`."""
        run, y = self.after(drivers[None], near[None]), near
        for _ in range(PATIENCE):
            y = (course := run(np.tile(drivers, (STEPS * self.stride, 1))))[-1]
            if np.ptp(course, axis=0).max() < SETTLED:
                break
        return (
            (run, y) if abs(y).max() < FARTHEST else (self.after(drivers[None], near[None]), near)
        )

    def after(self, drivers: Array, y: Array) -> Run:
        """The plant after these rows, the last ones of which led to these readings."""
        stride, outputs = self.stride, y.shape[1]
        memory = (int(self.narx.size["depth"][0]) + 1) * stride
        ring = np.zeros((1 << memory.bit_length(), drivers.shape[1] + outputs))
        recent, box = np.arange(1 - memory, 1), np.full(stride, 1 / stride)
        times = np.arange(1 - memory, stride)
        for j, column in enumerate(drivers.T):
            ring[recent, j] = np.convolve(
                column.take(len(column) + times, mode="clip"), box, "valid"
            )
        for o, column in enumerate(y.T):
            if len(read := np.flatnonzero(np.isfinite(column))):
                filled = np.interp(len(y) - stride + times, read, column[read])
                ring[recent, o - outputs] = np.convolve(filled, box, "valid")
        clock = records(now=int, stride=int, inputs=int)
        clock[0] = 0, stride, self.inputs
        return runner(_run, self.narx, empty_trace(self.narx, 1, 0), ring, clock, outputs=outputs)


@compiled
def _run(narx: Narx, trace: Trace, ring: Array, clock: Records, drivers: Array, out: Array) -> None:
    """Row n of the ring has the drivers' means from sample n on, and the readings' up to it."""
    stride, mask, first = clock[0].stride, len(ring) - 1, drivers.shape[1]
    for t in range(len(out)):
        now = clock[0].now
        for j in range(first):
            ring[now & mask, j] = ring[(now - 1) & mask, j]
            change = drivers[t, j] - ring[now & mask, j]
            for k in range(stride if change else 0):
                ring[(now - k) & mask, j] += change * (stride - k) / stride
        predicted, means = -1, trace.values[output_index(narx, 0, 0) :]
        fill(out[t], 0.0)
        for part, ahead in enumerate((0, (stride - 1) // 2, stride // 2)):
            if ahead != predicted:
                _predict(narx, trace, ring, now + 1 + ahead, stride, clock[0].inputs)
                predicted = ahead
            if part:
                add_scaled(out[t], 0.5, means)
            else:
                assign(ring[(now + 1) & mask, first:], means)
        clock[0].now += 1


@portable
def _predict(narx: Narx, trace: Trace, ring: Array, end: int, stride: int, inputs: int) -> None:
    """The means of the step that ends at this sample."""
    channels, outputs = ring.shape[1], len(narx.bias)
    for back in range(1, narx.size[0].depth + 1):
        for c in range(channels):
            n = end - back * stride - (stride - 1 if inputs <= c < channels - outputs else 0)
            trace.values[row_start(narx, -back) + c] = ring[n & (len(ring) - 1), c]
    predict(narx, trace, 1)
    for j in range(output_index(narx, 0, 0), row_start(narx, 1)):
        trace.values[j] = clip(trace.values[j], -FARTHEST, FARTHEST)
