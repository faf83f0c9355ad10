"""Optimisers within bounds. One source serves compiled objectives and plain Python ones."""

from .descent import modified_newton
from .line_search import GoldenSection
from .problem import Objective, Optimiser, Result, Stop
from .trust_region import BoxSettings, box_solver

__all__ = [
    "BoxSettings",
    "GoldenSection",
    "Objective",
    "Optimiser",
    "Result",
    "Stop",
    "box_solver",
    "modified_newton",
]
