"""Support vector machines that learn and forget exactly, one sample at a time."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .regressor import OnlineSVR

__all__ = ["OnlineSVR"]
_HOMES = {"OnlineSVR": ".regressor"}


def __getattr__(name: str) -> Any:
    """Import on demand: scikit-learn takes a second, and the controller does not need it."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
