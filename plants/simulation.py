"""A plant in motion: dead time, load steps, parameter changes and imperfect sensors."""

import heapq
import itertools
import math
from collections.abc import Iterable, Mapping, Sized
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .integrator import Array, integrator
from .plant import Plant, source_of

_DRAWS = 8
_SAME_TIME = 1e-6  # share of a Runge-Kutta step within which two times count as one


class Load(NamedTuple):
    """From `time` on, `value` is added to an input, unseen by the controller."""

    time: float
    value: float
    input: int = 0


class Change(NamedTuple):
    """At `time`, a parameter of the plant's function takes a new value."""

    time: float
    parameter: str
    value: float


def noise_at_snr(signal: ArrayLike, decibels: float) -> Array:
    """The noise's standard deviation at which each column of `signal` has this variance ratio."""
    return np.std(np.asarray(signal, float), axis=0) * 10 ** (-decibels / 20)


class Simulation:
    """`read()` the sensors, then `advance(u)`. `output` holds the true outputs.

    `noise` (a standard deviation) and `quantum` (the sensor's step) are in the outputs' units.
    """

    def __init__(
        self,
        plant: Plant,
        period: float | None = None,
        *,
        seed: int = 0,
        noise: ArrayLike = 0.0,
        quantum: ArrayLike = 0.0,
        parameters: Mapping[str, float] | None = None,
        events: Iterable[Load | Change] = (),
    ) -> None:
        self.plant, self.period, self.time = plant, period or plant.period, 0.0
        self.state = np.array(plant.state, float)
        self.output = np.empty(len(plant.outputs))
        self.input = np.array([each.start for each in plant.inputs], float)  # after the dead time
        self.load = np.zeros_like(self.input)
        self.parameters = plant.parameters
        self._noise = np.broadcast_to(noise, self.output.shape).astype(float)
        self._quantum = np.broadcast_to(quantum, self.output.shape).astype(float)
        self._stepped = np.flatnonzero(self._quantum).tolist()
        self._errors: list[Array] = []  # of the coming readings, the next one last
        self._random = np.random.default_rng(seed)
        self._integrate = integrator(plant.equations, plant.compiled)
        self._order = itertools.count()
        self._due: list[tuple[float, int, Load | Change | Array]] = []
        for event in (*(Change(0.0, *each) for each in (parameters or {}).items()), *events):
            if isinstance(event, Change) and event.parameter not in self.parameters:
                known = ", ".join(self.parameters) or "none"
                raise ValueError(f"{plant.name} has no parameter {event.parameter!r} ({known})")
            heapq.heappush(self._due, (event.time, next(self._order), event))
        self._check_answer(self.parameters | dict(parameters or {}))
        self.advance(self.input, 0.0)

    def read(self) -> Array:
        if not self._errors:  # a block at a time, since each call of numpy takes a microsecond
            draws = self._random.standard_normal((_DRAWS, len(self.output)))
            self._errors = [*(self._noise * draws)[::-1]]
        y = self.output + self._errors.pop()
        for i in self._stepped:
            y[i] = np.rint(y[i] / self._quantum[i]) * self._quantum[i]
        return y

    def advance(self, u: ArrayLike, seconds: float | None = None) -> None:
        """Hold `u` for one period, or for `seconds`."""
        end = self.time + (self.period if seconds is None else seconds)
        if self.plant.delay:
            due = self.time + self.plant.delay
            heapq.heappush(self._due, (due, next(self._order), np.array(u, float)))
        else:
            self.input[:] = u
        while self._due and self._due[0][0] <= end + _SAME_TIME * self.plant.step:
            time, _, event = heapq.heappop(self._due)
            self._run_until(min(time, end))
            if isinstance(event, Load):
                self.load[event.input] = event.value
            elif isinstance(event, Change):
                self.parameters[event.parameter] = float(event.value)
            else:
                self.input[:] = event
        self._run_until(end)

    def _check_answer(self, parameters: Mapping[str, float]) -> None:
        equations, sizes = self.plant.equations, [len(self.state), len(self.output)]
        answer = equations(self.state.copy(), self.input.copy(), *parameters.values())
        parts = answer if isinstance(answer, Iterable) else ()
        if [len(each) if isinstance(each, Sized) else None for each in parts] != sizes:
            raise ValueError(
                f"{source_of(equations)} must return two lists: the state's {sizes[0]}"
                f" derivative(s), and {sizes[1]} reading(s)"
            )

    def _run_until(self, time: float) -> None:
        span = max(time - self.time, 0.0)
        steps = math.ceil(span / self.plant.step - _SAME_TIME)
        parameters = tuple(self.parameters.values())
        u = self.input + self.load
        self._integrate(self.state, u, parameters, span / max(steps, 1), steps, self.output)
        self.time += span
