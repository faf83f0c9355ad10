"""Notices inputs that are driven hard while the outputs do not answer, as with a loose sensor.

Saturation alone is healthy: the plant may be slow, or the set point out of reach. So an output
counts as answering while it moves, and for as long as it stays nearer to its set point than it
was before the input went to its bound. Block averages keep noise and single kicks out of this.
"""

import math
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from .limits import Input, Output, Trip

_BLOCKS = 8  # in the allowed time
_KEPT = 32  # samples in a block's average, at most
_BAND = 0.005  # of an output's span; less is no movement
_HARD = 0.01  # of an input's span, from its bound
_RELAXED = 0.2  # likewise
_SWING = 0.5  # of an input's span


class ResponseWatch:
    def __init__(
        self, inputs: Sequence[Input], outputs: Sequence[Output], period: float, seconds: float
    ) -> None:
        self._inputs, self._outputs, self._seconds = inputs, outputs, seconds
        self._samples = seconds / period
        block = math.ceil(min(self._samples, 1e18) / _BLOCKS)
        self._stride = math.ceil(block / _KEPT)
        self._length, self._countdown = math.ceil(block / self._stride), 1
        self._block: list[list[float]] = []
        self._means: deque[list[float]] = deque(maxlen=_BLOCKS + 1)
        self._before: dict[tuple[int, float], list[float]] = {}  # outputs, when last off a bound
        self._hard: dict[tuple[int, float], int] = {}  # blocks spent at a bound
        self._reading: list[float] = []
        self._reach: list[tuple[float, float]] = []  # of the inputs, since the readings changed
        self._frozen = 0  # samples since the inputs swung with no change in the readings

    def check(self, y: list[float], ref: list[float], u: list[float]) -> None:
        if y != self._reading:
            if not math.isnan(sum(y)):
                self._reading, self._reach, self._frozen = y, [], 0
        elif self._frozen:
            self._frozen += 1
            if self._frozen > self._samples and self._astray(y, ref):
                raise self._trip(range(len(y)), "although the inputs swung widely")
        else:
            self._watch_swing(u)
        self._countdown -= 1
        if not self._countdown:
            self._countdown = self._stride
            if self._reading:
                self._block.append(self._reading + u)
            if len(self._block) == self._length:
                self._end_block(ref)

    def _watch_swing(self, u: list[float]) -> None:
        self._reach = reach = self._reach or [(each, each) for each in u]
        for i, (low, high) in enumerate(reach):
            if not low <= u[i] <= high:
                reach[i] = low, high = min(low, u[i]), max(high, u[i])
                if high - low >= _SWING * (self._inputs[i].high - self._inputs[i].low):
                    self._frozen = 1

    def _end_block(self, ref: list[float]) -> None:
        means = [fmean(column) for column in zip(*self._block, strict=True)]
        y, u, first = means[: len(ref)], means[len(ref) :], self._block[0][: len(ref)]
        self._block.clear()
        self._means.append(y)
        for i, each in enumerate(self._inputs):
            for bound in (each.low, each.high):
                key, distance = (i, bound), abs(u[i] - bound) / (each.high - each.low)
                if abs(each.safe - bound) <= _HARD * (each.high - each.low):
                    continue  # a trip would change nothing
                if distance >= _RELAXED or key not in self._before:
                    # A fast plant may have answered within this block: look from before it.
                    self._before[key] = self._means[-2] if len(self._means) > 1 else first
                self._hard[key] = self._hard.get(key, 0) + 1 if distance <= _HARD else 0
                if self._hard[key] > _BLOCKS:
                    suspects = range(len(y)) if y == self._means[0] else self._astray(y, ref)
                    before = self._before[key]
                    if suspects and not any(self._answers(j, before[j], ref[j]) for j in suspects):
                        raise self._trip(suspects, f"with {each.name} at {bound:g}")

    def _astray(self, y: list[float], ref: list[float]) -> list[int]:
        return [j for j, each in enumerate(self._outputs) if abs(y[j] - ref[j]) > _BAND * each.span]

    def _answers(self, j: int, before: float, ref: float) -> bool:
        path, band = [each[j] for each in self._means], _BAND * self._outputs[j].span
        towards = math.copysign(1.0, ref - path[-1])
        creeps = all((later - earlier) * towards > 0 for earlier, later in pairwise(path))
        return creeps or max(path) - min(path) > band or (path[-1] - before) * towards > band

    def _trip(self, outputs: Sequence[int], circumstance: str) -> Trip:
        names = ", ".join(self._outputs[j].name for j in outputs)
        text = f"{names} did not respond for {self._seconds:g} s {circumstance}"
        return Trip("no-response", f"{text}: check the sensor and the actuator")
