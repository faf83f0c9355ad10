"""The thesis's six experiments: three outputs, each clean and with 40 dB of noise."""

from typing import Any

from ...plants import PLANTS

# Seconds at each level, and the levels.
_STAIRCASES = {
    "flexible-joint": (4, [0.3, 0.6, 0.4, 0.8, 0.5, 0.9, 0.2, 0.7, 0.35, 0.55]),
    "distillation-top": (150, [0.92, 0.95, 0.89, 0.93, 0.87, 0.96, 0.9, 0.94, 0.86, 0.91]),
    "distillation-bottom": (150, [0.08, 0.05, 0.11, 0.07, 0.13, 0.04, 0.1, 0.06, 0.14, 0.09]),
}
NAMES = [name + suffix for name in _STAIRCASES for suffix in ("", "-noisy")]


def tables(name: str) -> dict[str, Any]:
    """The scenario, as its TOML file would read."""
    plant, noisy = PLANTS[name.removesuffix("-noisy")], name.endswith("-noisy")
    hold, levels = _STAIRCASES[plant.name]
    (u,), (y,) = plant.inputs, plant.outputs
    steps = [[i * hold, level] for i, level in enumerate(levels)]
    column = plant.name.startswith("distillation")
    return {
        "period": plant.period,
        "duration": hold * len(levels),
        "device": {"kind": "sim", "plant": plant.name} | ({"snr_db": 40} if noisy else {}),
        "inputs": [{"name": u.name, "min": u.low, "max": u.high, "safe": u.start, "unit": u.unit}],
        "outputs": [{"name": y.name, "range": [y.low, y.high], "unit": y.unit, "setpoint": steps}],
        "controller": {"classic": {"epsilon": 0.008}} if noisy and column else {},
    }
