"""A binary distillation column of 32 stages (Hahn and Edgar 2002).

The state is the light component's mole fraction on each stage, from the condenser down.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .integrator import Array
from .plant import Equations, Signal, plant

STAGES, FEED_STAGE = 32, 16  # the feed stage counts from 0
FEED, DISTILLATE = 0.4, 0.2  # molar flows
CONDENSER, TRAY, REBOILER = 0.5, 0.25, 1.0  # molar holdups
REST_REFLUX, FEED_PURITY, VOLATILITY = 3.0, 0.5, 1.6


def _measured_at(stage: int) -> Equations:
    def column(
        x: Array, u: Array, feed_purity: float = FEED_PURITY, volatility: float = VOLATILITY
    ) -> tuple[Any, Any]:
        reflux = max(u[0], 0.0) * DISTILLATE
        vapour = reflux + DISTILLATE
        slope = np.empty(STAGES)
        above = DISTILLATE * x[0]  # the light component's net flow up, out of the stage
        for i in range(STAGES - 1):
            liquid = reflux if i < FEED_STAGE else reflux + FEED
            boiled = volatility * x[i + 1] / (1 + (volatility - 1) * x[i + 1])
            below = vapour * boiled - liquid * x[i]
            slope[i] = (below - above) / (TRAY if i else CONDENSER)
            above = below
        slope[FEED_STAGE] += FEED * feed_purity / TRAY
        slope[-1] = (-above - (FEED - DISTILLATE) * x[-1]) / REBOILER
        return slope, (x[stage],)

    return column


def _steady_state() -> list[float]:
    """Step down the stages from a guess at the top, and bisect until the column balances."""
    reflux = REST_REFLUX * DISTILLATE
    low, high = FEED_PURITY, 1.0
    x: list[float] = []
    while high - low > 1e-15:
        x = [(low + high) / 2]
        for i in range(STAGES - 1):
            fed = FEED * (x[i] - FEED_PURITY) if i >= FEED_STAGE else 0.0
            boiled = (reflux * x[i] + DISTILLATE * x[0] + fed) / (reflux + DISTILLATE)
            x.append(boiled / (VOLATILITY - (VOLATILITY - 1) * boiled))
        surplus = DISTILLATE * x[0] + (FEED - DISTILLATE) * x[-1] - FEED * FEED_PURITY
        low, high = (low, x[0]) if surplus > 0 else (x[0], high)
    return x


_top = plant(
    state=_steady_state(),
    inputs=[Signal("reflux", 0.0, 5.0, rest=REST_REFLUX)],
    outputs=[Signal("top", 0.75, 1.0, "mole fraction")],
    period=1.0,
    step=0.1,  # steps of 0.33 blow up
    compiled=True,
)(_measured_at(0))
distillation_top = replace(_top, name="distillation-top")
distillation_bottom = replace(
    _top,
    name="distillation-bottom",
    equations=_measured_at(STAGES - 1),
    outputs=(Signal("bottom", 0.0, 0.25, "mole fraction"),),
)
