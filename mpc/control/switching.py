"""Lets the plan treat inputs with a few levels as continuous.

A relay makes each one's mean follow the plan. What the switching itself does to the outputs is
predicted, and hidden from the planner, which would otherwise fight it.
"""

import numpy as np

from ..._native.jit import Array, bind, compiled
from ..limits import Limits
from ..model.curves import bend
from ..relay import Relay
from .estimator import Estimator
from .planner import Planner


class Switching:
    def __init__(
        self, relays: dict[int, Relay], limits: Limits, planner: Planner, estimator: Estimator
    ) -> None:
        self.relays, self._planner, self._estimator = relays, planner, estimator
        self._scales = {i: limits.inputs[["centre", "half"]][i].tolist() for i in relays}
        self._bend = bind(_bend, estimator, rest=(int, float))
        self._means = {i: self._scaled(i, relay.present) for i, relay in relays.items()}
        self._worths = {i: [self._scaled(i, x) for x in each.levels] for i, each in relays.items()}
        self._pulses = np.zeros((len(limits.inputs), len(limits.outputs), 1))
        self._ripples = {i: self._pulses[i].copy() for i in relays}
        _add_pulse(
            none := self._pulses[0], none, none, 0.0
        )  # so that it is compiled before the loop

    def adopt(self) -> None:
        """The planner has a new design, and the estimator new curves."""
        design = self._planner.design
        assert design
        self._worths = {
            i: [self._bend(i, self._scaled(i, level)) for level in relay.levels]
            for i, relay in self.relays.items()
        }
        pulses = np.diff(design.steps, prepend=0.0)
        self._pulses = np.concatenate([pulses, pulses[..., -1:]], axis=2).transpose(1, 0, 2).copy()
        for i, ripple in self._ripples.items():
            last = np.arange(self._pulses.shape[2]).clip(max=ripple.shape[1] - 1)
            self._ripples[i] = ripple.take(last, axis=1)

    def switch(self, command: Array, planned: bool) -> None:
        """Put levels in place of the means in a command, if it has just been `planned`."""
        for i, relay in self.relays.items():
            if planned:
                self._means[i] = float(command[i])
            level = relay.choose(self._bend(i, self._means[i]), self._worths[i])
            command[i] = self._scaled(i, level)

    def record(self, driving: bool, stride: int) -> None:
        """The estimator has been told of a step's inputs."""
        planner, now = self._planner, self._estimator.now
        (total := planner.problem.ripple)[:, : self._pulses.shape[2]] = 0.0
        for i, relay in self.relays.items():
            mean = self._means[i] if driving else self._scaled(i, relay.mean)
            ripple = self._ripples[i]
            if abs(mean) == 1 and now[i] == mean == planner.level(relay.dwell // stride)[i]:
                ripple[:] = 0.0  # it stops switching, so the planner can answer for what is left
                relay.settle()
            size = self._bend(i, now[i]) - self._bend(i, mean)
            _add_pulse(ripple, total, self._pulses[i], size)
            planner.problem.inputs[i].probe = now[i] - (planner.first[i] if driving else mean)

    def _scaled(self, i: int, value: float) -> float:
        centre, half = self._scales[i]
        return (value - centre) / half


@compiled
def _add_pulse(ripple: Array, total: Array, pulse: Array, size: float) -> None:
    """A step has gone by, in which an input was so much above its mean."""
    last = ripple.shape[1] - 1
    for o in range(len(ripple)):
        for t in range(last + 1):
            ripple[o, t] = ripple[o, min(t + 1, last)] + size * pulse[o, t]
            total[o, t] += ripple[o, t]


@compiled
def _bend(estimator: Estimator, channel: int, x: float) -> float:
    return bend(estimator.curves, channel, x)
