"""Optimisers within bounds. One source serves compiled objectives and plain Python ones."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .catalogue import EXACT_HESSIAN, LINE_SEARCHES, OPTIMISERS, modified_newton, optimiser
from .line_search import GoldenSection
from .problem import Objective, Optimiser, Result, Stop
from .trust_region import BoxSettings, box_solver

if TYPE_CHECKING:
    from .methods import box, descend, least_squares, line_minimum, quacan

__all__ = [
    "EXACT_HESSIAN",
    "LINE_SEARCHES",
    "OPTIMISERS",
    "BoxSettings",
    "GoldenSection",
    "Objective",
    "Optimiser",
    "Result",
    "Stop",
    "box",
    "box_solver",
    "descend",
    "least_squares",
    "line_minimum",
    "modified_newton",
    "optimiser",
    "quacan",
]


def __getattr__(name: str) -> Any:
    """Import the SciPy methods on demand: the controller does not need SciPy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".methods", __name__), name)
