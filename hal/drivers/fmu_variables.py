"""What an FMU's description, as FMPy reads it, says of a variable."""

import math
from typing import Any

from ...plants import Signal


def is_real(variable: Any) -> bool:
    return variable.type in ("Real", "Float64", "Float32") and not variable.shape


def is_number(variable: Any) -> bool:
    return variable.type not in ("String", "Binary", "Clock") and not variable.shape


def start_of(variable: Any) -> float:
    text = str(variable.start or 0).lower()
    return float({"true": 1, "false": 0}.get(text, text))


def bounds_of(variable: Any) -> tuple[float, float]:
    if variable.type == "Boolean":
        return 0, 1
    least = "0" if variable.type.startswith("UInt") else "-inf"
    return float(_stated(variable, "min") or least), float(_stated(variable, "max") or "inf")


def _stated(variable: Any, attribute: str) -> str | None:
    """FMPy gives numbers as text, and leaves out what a variable inherits from its type."""
    return getattr(variable, attribute) or getattr(variable.declaredType, attribute, None)


def signal_of(variable: Any) -> Signal:
    (low, high), unit = bounds_of(variable), _stated(variable, "unit") or ""
    if variable.causality == "input":
        return Signal(variable.name, low, high, unit, start_of(variable))
    if not math.isfinite(high - low):  # an output's range only sets a scale
        low, high = 0.0, float(_stated(variable, "nominal") or 1)
    return Signal(variable.name, low, high, unit)
