"""Tanks that drain through an orifice, at a rate that goes with the root of the level."""

import math
from typing import Any

import numpy as np

from .integrator import Array
from .plant import Signal, plant


@plant(
    state=[2.25, 2.25],
    inputs=[Signal("pump", 0.0, 6.0, "V", rest=2.0)],
    outputs=[Signal("level", 0.0, 10.0, "V")],
    period=4.0,
    step=2.0,
    compiled=True,
)
def cascaded_tanks(x: Array, u: Array, pump: float = 0.045, drain: float = 0.06) -> tuple[Any, Any]:
    """A pump fills the upper tank, which drains into the measured lower one."""
    upper, lower = drain * math.sqrt(max(x[0], 0.0)), drain * math.sqrt(max(x[1], 0.0))
    return (pump * max(u[0], 0.0) - upper, upper - lower), (x[1],)


@plant(
    state=[12.26, 12.78, 1.63, 1.41],
    inputs=[Signal("pump1", 0.0, 10.0, "V", rest=3.0), Signal("pump2", 0.0, 10.0, "V", rest=3.0)],
    outputs=[Signal("level1", 0.0, 20.0, "cm"), Signal("level2", 0.0, 20.0, "cm")],
    period=3.0,
    step=1.0,
    compiled=True,
)
def quadruple_tank(x: Array, u: Array, split1: float = 0.7, split2: float = 0.6) -> tuple[Any, Any]:
    """Each pump feeds its own lower tank and, through an upper tank, the other one.

    With splits that sum to less than 1, the plant is non-minimum phase.
    """
    speed = np.sqrt(2 * 981 * np.maximum(x, 0.0))  # cm/s
    first, second = 3.33 * max(u[0], 0.0), 3.35 * max(u[1], 0.0)  # cm³/s
    slope = (
        (0.071 * (speed[2] - speed[0]) + split1 * first) / 28,
        (0.057 * (speed[3] - speed[1]) + split2 * second) / 32,
        ((1 - split2) * second - 0.071 * speed[2]) / 28,
        ((1 - split1) * first - 0.057 * speed[3]) / 32,
    )
    return slope, (x[0], x[1])
