"""Who drives: the controller, its previous plan, or a fallback PID."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..optim.jit import Array
from .pid import Pid


class Handover:
    def __init__(self, controller: Any, fallback: Pid | None = None) -> None:
        self.controller, self.fallback = controller, fallback
        self.lookahead, self.status = controller.lookahead, controller.status

    @property
    def prediction(self) -> Array:
        return self.controller.prediction

    @property
    def model_size(self) -> int:
        return self.controller.model_size

    def decide(self, y: ArrayLike, ref: ArrayLike) -> Array:
        u = self.controller.decide(y, ref)
        self.status = self.controller.status
        backup = self.fallback.decide(y, ref) if self.fallback else np.full(len(u), math.nan)
        if self.status == "failed":
            self.status = "pid" if self.fallback else "failed"
            return backup
        return u

    def observe(self, applied: ArrayLike) -> None:
        self.controller.observe(applied)
        if self.fallback:
            (self.fallback.observe if self.status == "pid" else self.fallback.follow)(applied)

    def miss(self, samples: int = 1) -> None:
        self.controller.miss(samples)
        if self.fallback:
            self.fallback.miss(samples)
