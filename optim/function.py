"""Python functions, in SciPy's conventions, as an objective."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from .._native.jit import Array
from . import differences
from .checks import finite_array, read_bounds

_DIFFERENCES = (None, "2-point", "3-point")


class Function:
    """Owns the iterate `x`, counts calls, and tells the callback of each new iterate."""

    def __init__(
        self,
        fun: Callable[..., Any],
        x0: Any,
        args: tuple[Any, ...],
        jac: Any,
        hess: Any,
        hessp: Any,
        bounds: Any,
        callback: Any = None,
    ) -> None:
        start = finite_array("x0", np.atleast_1d(x0), 1)
        self.low, self.high = read_bounds(bounds, len(start))
        self.x = start.clip(self.low, self.high)
        if not (callable(hess) or hess in _DIFFERENCES):
            raise ValueError("hess must be a function, or None for differences of gradients")
        self._fun, self._jac, self._hess, self._hessp, self._args = fun, jac, hess, hessp, args
        self._callback, self._reported = callback, self.x.tobytes()
        self._parameters = set(inspect.signature(callback).parameters) if callback else set()
        self.has_hessian = hess is not None or hessp is not None
        self.nfev = self.njev = self.nhev = self.nit = 0
        self._at = self._slope = np.zeros(0)  # of the latest expansion
        self.latest = np.nan  # value

    def value(self, x: Array) -> float:
        self.latest = self._value(x)
        return self.latest

    def expand(self, x: Array, gradient: Array) -> None:
        gradient[:] = slope = self.gradient(x)
        self._at, self._slope, self._multiply, self._matrix = x.copy(), slope, None, None
        if x is self.x:  # rather than a point of a line search
            self.report()

    def curve(self, v: Array, out: Array) -> None:
        self._multiply = self._multiply or self._operator()
        out[:] = self._vector("the Hessian's product", self._multiply(v))

    @property
    def hessian(self) -> Array:
        if self._matrix is None:
            self._matrix = np.empty((len(self.x), len(self.x)))
            for unit, row in zip(np.eye(len(self.x)), self._matrix, strict=True):
                self.curve(unit, row)
        return self._matrix

    def gradient(self, x: Array) -> Array:
        self.njev += 1
        if not callable(self._jac):
            return differences.derivative(self._value, x, self.low, self.high)
        return self._vector("jac", self._jac(x.copy(), *self._args)).copy()

    def final_gradient(self) -> Array:
        known = self._at.tobytes() == self.x.tobytes()
        return self._slope if known else self.gradient(self.x)

    def report(self) -> None:
        """Call back if x has moved. The callback may raise StopIteration."""
        if (now := self.x.tobytes()) == self._reported:
            return
        self._reported = now
        self.nit += 1
        if self._callback is None:
            return
        if self._parameters == {"intermediate_result"}:
            self._callback(intermediate_result=OptimizeResult(x=self.x.copy(), fun=self.latest))
        else:
            self._callback(self.x.copy())

    def _value(self, x: Array) -> float:
        self.nfev += 1
        value = np.asarray(self._fun(x.copy(), *self._args), float)
        if value.size != 1:
            raise ValueError(f"fun must return one number, not shape {value.shape}")
        return value.item()

    def _operator(self) -> Callable[[Array], Any]:
        if callable(self._hess):
            self.nhev += 1
            return times_matrix("hess", self._hess(self._at, *self._args), len(self.x))
        if self._hessp is not None:
            return self._product
        share = differences.FORWARD if callable(self._jac) else differences.CENTRAL
        return differences.product(self.gradient, self._at, self._slope, self.low, self.high, share)

    def _product(self, v: Array) -> Any:
        self.nhev += 1
        return self._hessp(self._at, v, *self._args)

    def _vector(self, name: str, given: Any) -> Array:
        vector = np.asarray(given, float)
        if vector.size != len(self.x):
            raise ValueError(f"{name} has shape {vector.shape}, but x has {self.x.shape}")
        return vector.ravel()


def times_matrix(name: str, matrix: Any, size: int) -> Callable[[Array], Any]:
    """v ↦ matrix @ v, for a dense or sparse matrix or a `LinearOperator`."""
    if np.ndim(matrix) < 2 or isinstance(matrix, list | tuple | np.ndarray):
        matrix = np.atleast_2d(np.asarray(matrix, float))
    if matrix.shape != (size, size):
        raise ValueError(f"{name} has shape {matrix.shape}, but should have {(size, size)}")
    return matrix.__matmul__
