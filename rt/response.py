"""Notices inputs that are driven hard while the outputs do not answer, as with a loose sensor.

Saturation alone is healthy: the plant may be slow, or the set point out of reach. So an output
counts as answering while it moves, and for as long as it has moved towards its set point since
the input went to its bound. Block averages keep noise and single kicks out of this.
"""

import math
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from .limits import Input, Output, Trip

_BLOCKS = 8  # in the allowed time
_KEPT = 32  # samples in a block's average, at most
# Shares of an output's span:
_BAND = 0.005  # less is no movement, and no error
_EXACT = 1e-6  # with a frozen reading, any error winds the input up
_FAR = 0.05  # from the set point
# Shares of an input's span:
_HARD, _RELAXED = 0.01, 0.2  # from a bound
_SWING = 0.4


class _Block(NamedTuple):
    y: list[float]  # means
    u: list[float]
    ref: list[float]  # at its end


class _Bound:
    """One end of an input's range."""

    def __init__(self, index: int, value: float) -> None:
        self.index, self.value = index, value
        self.before: list[float] = []  # the outputs when the input was last well away from it
        self.aim: list[float] = []  # the set points that it was driven here for
        self.blocks = 0  # spent here


class _Swing:
    """Whether any input has covered much of its range, among the commands shown."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self._wide = [_SWING * (each.high - each.low) for each in inputs]
        self.reach: list[tuple[float, float]] = []

    def add(self, u: list[float]) -> bool:
        self.reach = reach = self.reach or [(each, each) for each in u]
        wide = False
        for i, (low, high) in enumerate(reach):
            if not low <= u[i] <= high:
                reach[i] = low, high = min(low, u[i]), max(high, u[i])
            wide |= high - low >= self._wide[i]
        return wide


class ResponseWatch:
    def __init__(
        self, inputs: Sequence[Input], outputs: Sequence[Output], period: float, seconds: float
    ) -> None:
        self._inputs, self._outputs, self._seconds = inputs, outputs, seconds
        self._samples = seconds / period
        block = math.ceil(min(self._samples, 1e18) / _BLOCKS)
        self._stride = math.ceil(block / _KEPT)
        self._length, self._countdown = math.ceil(block / self._stride), 1
        self._filling: list[list[float]] = []  # readings, then commands
        self._blocks: deque[_Block] = deque(maxlen=_BLOCKS + 1)
        self._bounds = [
            _Bound(i, bound)
            for i, each in enumerate(inputs)
            for bound in (each.low, each.high)
            if not self._distance(i, each.safe, bound) <= _HARD  # or it is safe there; NaN is held
        ]
        # The last reading, and the level of the block means. For each: the inputs' swing since
        # it last changed, and for how many samples, or blocks, that swing has been wide.
        self._reading: list[float] = []
        self._level: list[float] = []
        self._frozen_swing, self._flat_swing = _Swing(inputs), _Swing(inputs)
        self._frozen = self._flat = 0

    def check(self, y: list[float], ref: list[float], u: list[float]) -> None:
        if y != self._reading:
            if not math.isnan(sum(y)):
                self._reading, self._frozen_swing.reach, self._frozen = y, [], 0
        elif self._frozen or self._frozen_swing.add(u):
            self._frozen += 1
            if self._frozen > self._samples and self._astray(y, ref, _EXACT):
                raise self._trip(range(len(y)), self._seconds, "although the inputs swung widely")
        self._countdown -= 1
        if not self._countdown:
            self._countdown = self._stride
            if self._reading:
                self._filling.append(self._reading + u)
            if len(self._filling) == self._length:
                self._end_block(ref)

    def _end_block(self, ref: list[float]) -> None:
        columns, n = list(zip(*self._filling, strict=True)), len(ref)
        means = [fmean(each) for each in columns]
        # A fast plant may have answered within this block, so "before" is the one before it.
        earlier = self._blocks[-1].y if self._blocks else self._filling[0][:n]
        self._filling.clear()
        self._blocks.append(block := _Block(means[:n], means[n:], ref))
        for bound in self._bounds:
            self._check_bound(bound, block, earlier)
        self._check_flat(block, columns[n:])

    def _check_bound(self, bound: _Bound, block: _Block, earlier: list[float]) -> None:
        y, ref = block.y, block.ref
        distance = self._distance(bound.index, block.u[bound.index], bound.value)
        if distance >= _RELAXED or not bound.before:
            bound.before = earlier
        bound.blocks = bound.blocks + 1 if distance <= _HARD else 0
        if bound.blocks == 1:
            bound.aim = ref
        if bound.blocks > _BLOCKS:
            suspects = self._astray(y, ref, _EXACT if y == self._blocks[0].y else _BAND)
            cases = [(j, bound.before[j], aim[j]) for j in suspects for aim in (ref, bound.aim)]
            if suspects and not any(self._answers(*each) for each in cases):
                where = f"with {self._inputs[bound.index].name} at {bound.value:g}"
                raise self._trip(suspects, self._seconds, where)

    def _check_flat(self, block: _Block, commands: list[tuple[float, ...]]) -> None:
        """Away from the bounds, as in a probe that finds only noise. That is allowed more time."""
        if not self._level or self._moved(block.y):
            if self._level:
                commands = [each[-1:] for each in commands]
            self._level, self._flat_swing.reach, self._flat = block.y, [], 0
        self._flat_swing.add([min(each) for each in commands])
        swung = self._flat_swing.add([max(each) for each in commands])
        suspects = self._astray(block.y, block.ref, _FAR) if swung else []
        self._flat = self._flat + 1 if suspects and not self._saturated() else 0
        if self._flat > 2 * _BLOCKS and not any(self._creeps(j, block.ref[j]) for j in suspects):
            raise self._trip(suspects, 2 * self._seconds, "although the inputs swung widely")

    def _saturated(self) -> bool:
        return any(
            self._distance(i, fmean(block.u[i] for block in self._blocks), bound) < _RELAXED / 2
            for i, each in enumerate(self._inputs)
            for bound in (each.low, each.high)
        )

    def _answers(self, j: int, before: float, ref: float) -> bool:
        path, band = [each.y[j] for each in self._blocks], _BAND * self._outputs[j].span
        towards = math.copysign(1.0, ref - path[-1])
        nearer = (path[-1] - before) * towards > band
        overshot = (before - ref) * towards > band  # it came from the far side of the set point
        return nearer or overshot or max(path) - min(path) > band or self._creeps(j, ref)

    def _creeps(self, j: int, ref: float) -> bool:
        return all((b.y[j] - a.y[j]) * (ref - b.y[j]) > 0 for a, b in pairwise(self._blocks))

    def _astray(self, y: list[float], ref: list[float], band: float) -> list[int]:
        return [
            j
            for j, each in enumerate(self._outputs)
            if abs(y[j] - ref[j]) > band * each.span + each.slack
        ]

    def _moved(self, y: list[float]) -> bool:
        parts = zip(y, self._level, self._outputs, strict=True)
        return any(abs(now - before) > _BAND * each.span for now, before, each in parts)

    def _distance(self, i: int, a: float, b: float) -> float:
        return abs(a - b) / (self._inputs[i].high - self._inputs[i].low)

    def _trip(self, outputs: Sequence[int], seconds: float, circumstance: str) -> Trip:
        names = ", ".join(self._outputs[j].name for j in outputs)
        text = f"{names} did not respond for {seconds:g} s {circumstance}"
        return Trip("no-response", f"{text}: check the sensor and the actuator")
