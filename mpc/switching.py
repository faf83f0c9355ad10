"""Lets the plan treat inputs with a few levels as continuous.

A relay makes each one's mean follow the plan. What the switching itself does to the outputs is
predicted, and hidden from the planner, which would otherwise fight it.
"""

import numpy as np

from .._native.jit import Array, bind, compiled
from .estimator import Estimator
from .limits import Limits
from .model.curves import bend
from .planning.planner import Planner
from .relay import Relay


class Switching:
    def __init__(
        self, relays: dict[int, Relay], limits: Limits, planner: Planner, estimator: Estimator
    ) -> None:
        self.relays, self._planner, self._estimator = relays, planner, estimator
        self._scales = {i: limits.inputs[["centre", "half"]][i].tolist() for i in relays}
        self._bend = bind(_bend, estimator, rest=(int, float))
        self._means = {i: self._scaled(i, relay.present) for i, relay in relays.items()}
        self.adopt()

    def adopt(self) -> None:
        """The planner has a new design, and the estimator new curves."""
        design, ripple = self._planner.design, self._planner.problem.ripple
        self._worths = {
            i: [self._bend(i, self._scaled(i, level)) for level in relay.levels]
            for i, relay in self.relays.items()
        }
        steps = design.steps if design else np.zeros((len(ripple), max(self.relays) + 1, 1))
        self._pulses = np.diff(
            steps, prepend=0.0, append=2 * steps[..., -1:] - steps[..., -2:][..., :1]
        )
        ripple[:, steps.shape[-1] :] = ripple[:, steps.shape[-1] - 1, None] if design else 0.0
        self._length = steps.shape[-1]

    def switch(self, command: Array, planned: bool) -> None:
        """Put levels in place of the means in a command, if it has just been `planned`."""
        for i, relay in self.relays.items():
            if planned:
                self._means[i] = float(command[i])
            level = relay.choose(self._bend(i, self._means[i]), self._worths[i])
            command[i] = self._scaled(i, level)

    def record(self, driving: bool) -> None:
        """The estimator has been told of a step's inputs."""
        problem, now = self._planner.problem, self._estimator.now
        ripple = problem.ripple[:, : self._length + 1]
        ripple[:, :-1] = ripple[:, 1:]
        for i, relay in self.relays.items():
            mean = self._means[i] if driving else self._scaled(i, relay.mean)
            ripple += (self._bend(i, now[i]) - self._bend(i, mean)) * self._pulses[:, i]
            problem.inputs[i].probe = now[i] - (self._planner.first[i] if driving else mean)

    def _scaled(self, i: int, value: float) -> float:
        centre, half = self._scales[i]
        return (value - centre) / half


@compiled
def _bend(estimator: Estimator, channel: int, x: float) -> float:
    return bend(estimator.curves, channel, x)
