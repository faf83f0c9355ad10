"""What both controllers are made of: one model, one learner, one cost and one planner."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._native.jit import Array
from ..optim import Optimiser
from .limits import Limits
from .narx.cost import empty_cost
from .narx.history import empty_history
from .narx.learner import Learner, Loss
from .narx.planner import Planner
from .narx.rollout import empty_narx


class Capacity(NamedTuple):
    """The sizes to allocate."""

    window: int  # samples in the model
    depth: int  # rows of the past that the model may see
    linear: int  # features
    gaussian: int
    blocks: tuple[int, ...]  # steps of each move
    steps: int  # of the horizon
    stride: int  # samples in a step
    memory: int  # samples in the history


class Policy(ABC):
    """Decides when to learn, when to explore and when to plan. Its signals are scaled."""

    def __init__(
        self, limits: Limits, capacity: Capacity, optimiser: Optimiser, loss: Loss
    ) -> None:
        inputs, outputs, channels = len(limits.inputs), len(limits.outputs), sum(map(len, limits))
        self.limits, self.status = limits, "probing"
        self.trusted = False  # the model has proved itself
        self.driving = True  # the commands are being applied, so probing makes sense
        self.history = empty_history(capacity.memory, channels, inputs)
        self.u, self.y = self.history.rows[:, :inputs], self.history.rows[:, -outputs:]
        self.model = empty_narx(
            channels, outputs, capacity.depth, capacity.gaussian, capacity.window
        )
        self.learner = Learner(self.history, self.model, capacity.window, capacity.linear, loss)
        self.cost = empty_cost(self.model, inputs, capacity.blocks, capacity.steps)
        self.ref = np.zeros((capacity.steps * capacity.stride + 1, outputs))  # in the user's units
        self.planner = Planner(self.cost, optimiser, self.history, limits, self.ref)
        self.command = (limits.inputs["start"] - limits.inputs["centre"]) / limits.inputs["half"]
        self.planner.moves[:] = self.u[:] = self.command
        self.readings = np.zeros(channels - inputs)  # disturbances, then outputs; NaN: none
        self.expected = np.zeros_like(self.readings)
        self.prediction = self.expected[-outputs:]

    @abstractmethod
    def sense(self, sample: int) -> None:
        """Enter `readings` into the history, and set `prediction`."""

    @abstractmethod
    def decide(self, sample: int, rows: int) -> None:
        """Set `command` and `status`, given so many rows of `ref`."""

    @abstractmethod
    def learn(self, sample: int, budget: float) -> None:
        """Learn from the history, in which this sample's inputs now stand."""

    @abstractmethod
    def resume(self, stored: Mapping[str, Array]) -> None:
        """Go on from the learner's samples, given what `remembered` returned with them."""

    def remembered(self) -> dict[str, Any]:
        """What must be stored beside the samples."""
        return {}

    def settings(self) -> dict[str, Any]:
        return {}
