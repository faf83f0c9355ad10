"""Small plants, each with one feature that makes control hard."""

import math
from typing import Any

from .integrator import Array
from .plant import Signal, plant


@plant(
    state=[0.0, 0.0],
    inputs=[Signal("drive", -1.0, 1.0, rest=0.0)],
    outputs=[Signal("position", -2.0, 2.0, "rad")],
    period=0.02,
    step=0.01,
    compiled=True,
)
def motor(x: Array, u: Array, top_speed: float = 8.0, lag: float = 0.15) -> tuple[Any, Any]:
    """An integrator: the position has no steady state."""
    return (x[1], (top_speed * u[0] - x[1]) / lag), (x[0],)


@plant(
    state=[0.0, 0.0],
    inputs=[Signal("force", -2.0, 2.0, "N", rest=0.0)],
    outputs=[Signal("position", -1.2, 1.2, "m")],
    period=0.2,
    step=0.04,
    compiled=True,
)
def duffing(x: Array, u: Array, damping: float = 0.1, hardening: float = 1.0) -> tuple[Any, Any]:
    """A lightly damped spring that stiffens as it stretches."""
    return (x[1], u[0] - damping * x[1] - x[0] - hardening * x[0] ** 3), (x[0],)


@plant(
    state=[0.0],
    inputs=[Signal("valve", 0.0, 1.0)],
    outputs=[Signal("flow", 0.0, 1.0)],
    period=1.0,
    step=0.5,
    delay=20.0,
    compiled=True,
)
def dead_time(x: Array, u: Array, gain: float = 1.0, lag: float = 10.0) -> tuple[Any, Any]:
    """A lag behind a dead time of 20 samples."""
    return ((gain * u[0] - x[0]) / lag,), (x[0],)


@plant(
    state=[0.0, 0.0],
    inputs=[Signal("power", 0.0, 1.0)],
    outputs=[Signal("heat", 0.0, 1.0)],
    period=1.0,
    step=0.5,
    compiled=True,
)
def two_lags(
    x: Array, u: Array, gain: float = 1.0, fast: float = 3.0, slow: float = 12.0
) -> tuple[Any, Any]:
    return ((gain * u[0] - x[0]) / fast, (x[0] - x[1]) / slow), (x[1],)


@plant(
    state=[0.0, 0.0],
    inputs=[Signal("torque", -1.0, 1.0, rest=0.0)],
    outputs=[Signal("tilt", -0.5, 0.5, "rad")],
    period=0.03,
    step=0.01,
    compiled=True,
)
def pendulum(x: Array, u: Array, gravity: float = 9.81, drive: float = 12.0) -> tuple[Any, Any]:
    """Upright, and so unstable: it falls unless a controller is holding it from the start."""
    return (x[1], gravity * math.sin(x[0]) - 0.5 * x[1] + drive * u[0]), (x[0],)
