"""A single link on a spring-coupled hub, driven by a geared DC motor (Akyuz et al. 2011)."""

import math
from typing import Any

from .integrator import Array
from .plant import Signal, plant


@plant(
    state=[0.0, 0.0, 0.0, 0.0],
    inputs=[Signal("voltage", 0.0, 1.0, "V")],
    outputs=[Signal("angle", 0.0, 1.2, "rad")],
    period=0.05,
    step=1e-3,
    compiled=True,
)
def flexible_joint(
    x: Array,
    u: Array,
    stiffness: float = 1.61,  # N m / rad
    mass: float = 0.403,  # kg
    height: float = 0.06,  # m, of the link's centre of mass
    hub_inertia: float = 0.0021,  # kg m²
    link_inertia: float = 0.0059,  # kg m²
    motor_constant: float = 0.00767,  # V s / rad
    gear_ratio: float = 70.0,
    resistance: float = 2.6,  # Ω
) -> tuple[Any, Any]:
    hub, twist, hub_speed, twist_speed = x[0], x[1], x[2], x[3]
    drive = motor_constant * gear_ratio
    spring = stiffness * twist
    hub_acceleration = (spring + drive * (u[0] - drive * hub_speed) / resistance) / hub_inertia
    link_acceleration = -(spring + mass * 9.81 * height * math.sin(hub + twist)) / link_inertia
    slope = hub_speed, twist_speed, hub_acceleration, link_acceleration - hub_acceleration
    return slope, (hub + twist,)
