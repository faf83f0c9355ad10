"""The classical Runge-Kutta method, compiled around a plant's equations when the plant allows."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from .plant import Equations

Array = NDArray[np.float64]
Integrator = Callable[[Array, Array, tuple[float, ...], float, int, Array], None]

_LEADS = (0.5, 0.5, 1.0, 0.0)  # how far along each slope the next one is taken
_WEIGHTS = (1 / 6, 1 / 3, 1 / 3, 1 / 6)


@cache
def integrator(equations: Equations, compiled: bool) -> Integrator:
    """Return `integrate(x, u, parameters, h, steps, y)`, which updates `x` and `y` in place."""

    def integrate(
        x: Array, u: Array, parameters: tuple[float, ...], h: float, steps: int, y: Array
    ) -> None:
        origin, stage = x.copy(), x.copy()
        for _ in range(steps):
            for k in range(4):
                slope = equations(stage, u, *parameters)[0]
                for i in range(len(x)):
                    x[i] += h * _WEIGHTS[k] * slope[i]
                for i in range(len(x)):
                    stage[i] = origin[i] + h * _LEADS[k] * slope[i]
            for i in range(len(x)):
                origin[i] = stage[i] = x[i]
        outputs = equations(x, u, *parameters)[1]
        for i in range(len(y)):
            y[i] = outputs[i]

    if not compiled:  # divergence shows in the state, as it does in compiled code
        return np.errstate(over="ignore", invalid="ignore")(integrate)
    from numba.extending import register_jitable

    from .._native.jit import cached

    # numba keys its cache on the closure, which holds the equations' code: an edit is noticed.
    register_jitable(error_model="numpy", forceinline=True)(equations)
    return cached(integrate, error_model="numpy")
