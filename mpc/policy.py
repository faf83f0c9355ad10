"""What `SvmMpc` asks of a way to control. All signals here are scaled, except the references."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._native.jit import Array
from .limits import Limits
from .relay import Relay

PLAN_LIFE = 10  # steps for which an old plan may stand in for a new one


class Policy(ABC):
    def __init__(self, limits: Limits, lookahead: int) -> None:
        self.limits, self.status, self.stride = limits, "probing", 1
        self.learning = True
        self.driving = True  # the commands are being applied, so probing makes sense
        self.relays: dict[int, Relay] = {}  # of the inputs that have levels, in their own units
        self.ref = np.zeros((lookahead, len(limits.outputs)))
        self.reach = lookahead  # the rows of `ref` that the next plan can use
        self.command = (limits.inputs["start"] - limits.inputs["centre"]) / limits.inputs["half"]
        self.applied = self.command.copy()
        self.readings = np.zeros(len(limits.disturbances) + len(limits.outputs))  # NaN: none
        self.prediction = np.zeros(len(limits.outputs))

    @abstractmethod
    def begin(self) -> None:
        """Take the plant to have rested at `readings`."""

    @abstractmethod
    def decide(self, sample: int, rows: int) -> None:
        """Enter `readings`, and set `prediction`. Given any rows of `ref`, set `command` too."""

    @abstractmethod
    def record(self, sample: int, known: bool) -> None:
        """Enter `applied`. Unless it is `known`, it is only what was commanded."""

    @abstractmethod
    def learn(self, sample: int, budget: float) -> None:
        """Spend about `budget` multiply-adds."""

    @property
    @abstractmethod
    def trusted(self) -> bool: ...

    @property
    def confidence(self) -> float:
        return float(self.trusted)

    @property
    def modelled(self) -> bool:
        """Whether it has learned anything."""
        return self.model_size > 0

    @property
    @abstractmethod
    def model_size(self) -> int: ...

    @property
    @abstractmethod
    def diagnosis(self) -> int:
        """The code of a `Diagnosis`."""

    @abstractmethod
    def forecast(self) -> tuple[Array, Array, Array] | None:
        """Samples ahead, the outputs that the plan leads to, and their 95% band."""

    @abstractmethod
    def planned(self, sample: int) -> Array | None:
        """What the last good plan has for this sample, while it lasts."""

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """What it has learned from. `rows` has the channels on its last axis."""

    @abstractmethod
    def restore(self, stored: Mapping[str, Array]) -> None:
        """Learn from what was `stored`."""

    def settings(self) -> dict[str, Any]:
        return {}
