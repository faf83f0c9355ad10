"""Two stirred tanks that are hard to control: a reactor, and a neutralisation."""

from typing import Any

from .integrator import Array
from .plant import Signal, plant

MINUTE = 60.0


@plant(
    state=[3.0, 1.117],
    inputs=[Signal("dilution", 0.05, 1.2, "1/min", rest=4 / 7)],
    outputs=[Signal("product", 0.4, 1.4, "mol/l")],
    period=6.0,
    step=2.0,
    compiled=True,
)
def van_de_vusse(
    x: Array, u: Array, feed: float = 10.0, k1: float = 5 / 6, k2: float = 5 / 3, k3: float = 1 / 6
) -> tuple[Any, Any]:
    """A → B → C and 2A → D. B first moves the wrong way, and its gain fades at high flow."""
    a, b, flow = x[0], x[1], max(u[0], 0.0)
    slope = flow * (feed - a) - k1 * a - k3 * a * a, k1 * a - (flow + k2) * b
    return (slope[0] / MINUTE, slope[1] / MINUTE), (b,)


@plant(
    state=[-4.36e-4, 5.28e-4],
    inputs=[Signal("base", 10.0, 20.0, "ml/s", rest=15.6)],
    outputs=[Signal("ph", 3.0, 11.0)],
    period=15.0,
    step=5.0,
    compiled=True,
)
def neutralisation(
    x: Array, u: Array, acid: float = 16.6, buffer: float = 0.55, volume: float = 2900.0
) -> tuple[Any, Any]:
    """Acid, base and a carbonate buffer (ml/s). The state is the two reaction invariants (mol/l).

    The gain varies tenfold along the titration curve.
    """
    charge, carbonate = x[0], x[1]
    flow = acid + buffer + u[0]
    slope = (
        (3e-3 * acid - 3e-2 * buffer - 3.05e-3 * u[0] - flow * charge) / volume,
        (3e-2 * buffer + 5e-5 * u[0] - flow * carbonate) / volume,
    )
    ph, step = 7.0, 3.5
    for _ in range(40):  # bisect the charge balance
        ions = 10.0**-ph
        once, twice = ions * 10**6.35, 10**-10.25 / ions
        balance = charge + 1e-14 / ions - ions + carbonate * (1 + 2 * twice) / (1 + once + twice)
        ph, step = ph - step if balance > 0 else ph + step, step / 2
    return slope, (ph,)
