"""Support vector machines that learn and forget exactly, one sample at a time, and separation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .classifier import OnlineSVC
    from .feasibility import UndecidedError
    from .regressor import OnlineSVR
    from .separation import Separation, separate, separate_groups

__all__ = ["OnlineSVC", "OnlineSVR", "Separation", "UndecidedError", "separate", "separate_groups"]
_HOMES = {"OnlineSVC": ".classifier", "OnlineSVR": ".regressor"}


def __getattr__(name: str) -> Any:
    """Import on demand: scikit-learn takes a second, and the controller does not need it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES.get(name, ".separation"), __name__), name)
