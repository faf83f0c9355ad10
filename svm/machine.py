"""One support vector machine over a kernel matrix that its owner fills in."""

import math

from .._native.jit import bind
from .dual import ABSENT, ADD, FORGET, Dual
from .path import settle


class Machine:
    """Samples live in the slots of the kernel matrix, which several machines may share.

    `add` and `forget` only file a request; `settle` does the work. A slot may be filled again
    once its `forget` has settled.
    """

    def __init__(self, dual: Dual) -> None:
        self.dual = dual
        self._settle = bind(settle, dual, rest=(float,))
        self._requests, self._used = dual.samples["request"], dual.state["used"]
        self._bias, self._indefinite = dual.state["bias"], dual.state["indefinite"]

    @property
    def bias(self) -> float:
        return self._bias.item()

    def add(
        self, slot: int, target: float, lower: float, upper: float, epsilon: float, ridge: float
    ) -> None:
        self.dual.samples[slot] = target, lower, upper, epsilon, ridge, 0.0, 0.0, ABSENT, ADD
        if slot >= self._used[0]:
            self._used[0] = slot + 1

    def forget(self, slot: int) -> None:
        self._requests[slot] = FORGET

    def settle(self, budget: float = math.inf) -> float:
        """Spend about `budget` multiply-adds. Return what is left; negative if work remains."""
        left = self._settle(budget)
        if self._indefinite[0]:
            raise ValueError("the kernel matrix is not positive semidefinite")
        return left

    def clear(self) -> None:
        dual = self.dual
        dual.samples[:], dual.state[:], dual.theta[:], dual.h[:] = 0, 0, 0.0, 0.0
        dual.floor[:], dual.ceiling[:], dual.state["moving"] = -math.inf, math.inf, -1
