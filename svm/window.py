"""The samples that an estimator holds, oldest first, and the machines that are trained on them."""

import math
from collections import deque
from typing import Any

import numpy as np

from .._native.jit import Array, bind
from .batch import Batch, Problem
from .definite import admits, release
from .dual import Dual, empty_dual
from .kernels import Kernel, expansions, fill_gram, largest_diagonal, store
from .machine import Machine

MAX_BYTES = 2.4e9  # of the kernel matrix and its factors, which one machine fills at 12,247 samples
MAX_MACHINES = 5000  # 100 classes
FIRST_SLOTS = 256
RIDGE_ERROR = 1e-7  # the most that the ridge may move a sample's residual, ρ C ...
RIDGE_RANGE = 1e-13, 1e-9  # ... while it stays within these shares of the kernel's diagonal
NOT_FINITE = "x holds NaN, infinity or a value too large for the kernel"
INDEFINITE = (
    "this sample makes the kernel matrix indefinite (not positive semidefinite), so the SVM has no"
    " sure optimum: choose another kernel, gamma or coef0"
)


class Window:
    """Holds the newest `size` samples. `put` one, `add` it to machines, then `settle`.

    A first batch may be given to `fit` instead. The kernel matrix and the machines can then wait
    until a sample is put or forgotten, when they take over its solution.
    """

    def __init__(self, kernel: Kernel, dimension: int, size: int | None, machines: int) -> None:
        if machines > MAX_MACHINES:
            raise ValueError(f"{machines} pairs of classes are over the limit of {MAX_MACHINES}")
        self.kernel, self.size = kernel, size
        squares = 1 + max(machines, 1) + kernel.may_be_indefinite
        self.limit = math.isqrt(int(MAX_BYTES / 8 / squares))  # samples
        self.guard = np.zeros((0, 0)) if kernel.may_be_indefinite else None  # a factor of gram
        self.order: deque[int] = deque()  # slots, oldest first
        self.diagonal = 0.0  # the largest k(x, x) so far
        self.points, self.gram = np.zeros((dimension, 0)), np.zeros((0, 0))
        self.theta = np.zeros((machines, 0))
        self.machines: list[Machine] = []
        self._free: list[int] = []
        self._used = 0
        self._biases = [0.0] * machines  # until there are machines
        self._batch: list[Problem] = []  # solved, but not yet taken over
        self._batch_ridge = 0.0
        self.reserve(size or min(FIRST_SLOTS, self.limit))

    def emptied(self, machines: int) -> Window:
        """A new window like this one, with room for its samples."""
        window = Window(self.kernel, len(self.points), self.size, machines)
        window.reserve(len(self.order))
        return window

    def reserve(self, samples: int) -> None:
        """Make room for so many samples, and one more on its way in."""
        slots, old = min(samples, self.size or samples) + 1, self.points.shape[1]
        if slots > self.limit + 1:
            raise ValueError(
                f"{slots - 1} samples are over the memory limit, which allows {self.limit}:"
                " set window to no more than that"
            )
        if slots <= old:
            return
        slots = max(slots, min(old + old // 2, self.limit + 1))  # so that growing stays cheap
        self.points = _enlarged(self.points, (len(self.points), slots))
        self.theta = _enlarged(self.theta, (len(self.theta), slots))
        self._free[:0] = range(slots - 1, old - 1, -1)
        self._bind_model()

    def _catch_up(self) -> None:
        """Give the matrices and machines the room that was reserved, and any batch."""
        slots = self.points.shape[1]
        if self.guard is not None:
            self.guard = _enlarged(self.guard, (slots + 2, slots))
        self.gram = _enlarged(self.gram, (slots, slots))
        self._bind([_trimmed(machine.dual) for machine in self.machines])
        batch, self._batch = self._batch, []
        if batch:
            xs = self.points.T[: self._used].copy()
            fill_gram(self.kernel, self.points, self.gram, xs, len(xs))
        for machine, bias, problem in zip(self.machines, self._biases, batch, strict=False):
            machine.dual.state["bias"] = bias
            for slot, target, lower, upper in zip(*problem[:-1], strict=True):
                machine.add(slot, target, lower, upper, problem.epsilon, self._batch_ridge)
            machine.settle()

    def _bind(self, former: list[Dual]) -> None:
        duals = [empty_dual(self.gram, theta[: len(self.gram)]) for theta in self.theta]
        for dual, old in zip(duals, former, strict=False):
            for larger, smaller in zip(dual[1:], old[1:], strict=True):
                larger[tuple(map(slice, smaller.shape))] = smaller
        self.machines = [Machine(dual) for dual in duals]
        self._store = bind(store, self.kernel, self.points, self.gram, self._x[0], rest=(int, int))

    def _bind_model(self) -> None:
        self._x, self._out = np.zeros((1, len(self.points))), np.zeros((1, len(self.theta)))
        model = self.kernel, self.points, self.theta, np.zeros(self.points.shape[1])
        self._expand = bind(expansions, *model, self._x, self._out, rest=(int,))

    @property
    def biases(self) -> list[float]:
        return [machine.bias for machine in self.machines] or self._biases

    def __getstate__(self) -> dict[str, Any]:
        state = {name: each for name, each in vars(self).items() if not callable(each)}
        return state | {"machines": [_trimmed(machine.dual) for machine in self.machines]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.points, self.gram, self.theta = map(np.array, (self.points, self.gram, self.theta))
        self.guard = None if self.guard is None else np.array(self.guard)
        self._bind_model()
        if len(self.gram):
            self._bind(state["machines"])

    def put(self, x: Any) -> int:
        """Store a sample, and return its slot."""
        if not self._free:
            self.reserve(len(self.order) + 1)
        self._load(x)
        if len(self.gram) < self.points.shape[1]:
            self._check(self._x)  # first, so that a refusal does not even change the rounding
            self._catch_up()
        slot = self._free[-1]
        diagonal = self._store(slot, used := max(self._used, slot + 1))
        if not math.isfinite(diagonal):
            self._refuse(slot, NOT_FINITE)
        if self.guard is not None:
            held, largest = np.array(self.order, np.int64), max(self.diagonal, diagonal)
            if not admits(self.guard, self.gram[slot], held, diagonal, largest):
                self._refuse(slot, INDEFINITE)
        self.order.append(self._free.pop())
        self._used, self.diagonal = used, max(self.diagonal, diagonal)
        return slot

    @property
    def takes_batch(self) -> bool:
        return self._used == 0 and self.guard is None

    def fit(self, xs: Array, problems: list[Problem], bound: float) -> None:
        """Store samples in the first slots, which must be reserved, and solve each problem."""
        diagonal = self._check(xs)
        self.points[:, : len(xs)] = xs.T
        self.order.extend(range(len(xs)))
        del self._free[-len(xs) :]
        self._used, self.diagonal = len(xs), diagonal
        self.gram, self.machines = np.zeros((0, 0)), []  # a refused sample may have left some
        self._batch, self._batch_ridge, solved = problems, self.ridge(bound), True
        for m, problem in enumerate(problems):
            if len(problem.slots):
                batch = Batch(problem, self.kernel, xs[problem.slots], diagonal, self._batch_ridge)
                solved &= batch.solve()
                self.theta[m, problem.slots], self._biases[m] = batch.theta, batch.bias
                del batch  # and its rows, before more are made
        if not solved or self.size:  # a sliding window is for updates, which should all be quick
            self._catch_up()

    def ridge(self, bound: float) -> float:
        least, most = RIDGE_RANGE
        scale = self.diagonal or 1.0
        return min(max(RIDGE_ERROR / bound, least * scale), most * scale)

    def settle(self) -> None:
        if self.size is not None and len(self.order) > self.size:
            return self.forget(0)
        for machine in self.machines:
            machine.settle()

    def forget(self, index: int) -> None:
        if len(self.gram) < self.points.shape[1]:
            self._catch_up()
        if self.guard is not None:
            release(self.guard, len(self.order), index)
        slot = self.order[index]
        del self.order[index]
        self._free.append(slot)
        for machine in self.machines:
            machine.forget(slot)
            machine.settle()

    def evaluate_one(self, x: Any) -> Array:
        """Each machine's f(x), less its bias. The array is reused."""
        self._load(x)
        self._expand(self._used)
        return self._out[0]

    def evaluate(self, xs: Array) -> Array:
        """f(x), with a row for each x and a column for each machine."""
        support = np.flatnonzero(self.theta.any(axis=0))
        model = self.points.take(support, axis=1), self.theta.take(support, axis=1)
        out = np.empty((len(xs), len(self.theta)))
        expansions(self.kernel, *model, np.empty(len(support)), xs, out, len(support))
        return out + self.biases

    def _check(self, xs: Array) -> float:
        """Return the largest k(x, x)."""
        if not math.isfinite(diagonal := largest_diagonal(self.kernel, xs, np.empty(1))):
            raise ValueError(NOT_FINITE)
        return diagonal

    def _refuse(self, slot: int, reason: str) -> None:
        self.points[:, slot] = self.gram[slot] = self.gram[:, slot] = 0.0
        raise ValueError(reason)

    def _load(self, x: Any) -> None:
        if len(x) != len(self.points):
            raise ValueError(f"x has {len(x)} features, but the model has {len(self.points)}")
        self._x[0] = x


def _trimmed(dual: Dual) -> Dual:
    """What is worth copying: the factor's used corner, and not the shared kernel matrix."""
    size = dual.state["margin_size"].item()
    return dual._replace(gram=dual.gram[:0], factor=dual.factor[:size, :size])


def _enlarged(array: Array, shape: tuple[int, int]) -> Array:
    larger = np.zeros(shape)
    larger[: array.shape[0], : array.shape[1]] = array
    return larger
