"""Plant equations, and the simulation that integrates them with noise and loads."""

from .column import distillation_bottom, distillation_top
from .joint import flexible_joint
from .plant import Plant, Signal, plant
from .simulation import Change, Load, Simulation, noise_at_snr

PLANTS = {each.name: each for each in (flexible_joint, distillation_top, distillation_bottom)}

__all__ = ["PLANTS", "Change", "Load", "Plant", "Signal", "Simulation", "noise_at_snr", "plant"]
