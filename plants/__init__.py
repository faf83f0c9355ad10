"""Plant equations, and the simulation that integrates them with noise and loads.

A scenario's `plant` may name any of `PLANTS`:

- `flexible-joint`: a link on a spring-coupled hub, under gravity (Akyuz et al. 2011).
- `distillation-top`, `distillation-bottom`: a binary column of 32 stages (Hahn and Edgar 2002).
- `van-de-vusse`, `neutralisation`: a reactor with an inverse response; pH.
- `cascaded-tanks`, `quadruple-tank`: draining tanks, the second with two inputs and two outputs.
- `motor`, `duffing`, `pendulum`: an integrator; a hardening spring; an unstable plant.
- `two-lags`, `dead-time`: linear lags, the second behind 20 samples of dead time.
"""

from .chemical import neutralisation, van_de_vusse
from .column import distillation_bottom, distillation_top
from .joint import flexible_joint
from .plant import Plant, Signal, plant
from .simulation import Change, Load, Simulation, noise_at_snr
from .tanks import cascaded_tanks, quadruple_tank
from .textbook import dead_time, duffing, motor, pendulum, two_lags

_THESIS = flexible_joint, distillation_top, distillation_bottom
_PROCESSES = van_de_vusse, neutralisation, cascaded_tanks, quadruple_tank
_TEXTBOOK = motor, duffing, dead_time, two_lags, pendulum
PLANTS = {each.name: each for each in (*_THESIS, *_PROCESSES, *_TEXTBOOK)}

__all__ = ["PLANTS", "Change", "Load", "Plant", "Signal", "Simulation", "noise_at_snr", "plant"]
