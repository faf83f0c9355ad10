"""Fits a model to a log, and tests it on data that it has not seen."""

from .fitting import FEWEST_SAMPLES, Assessment, Errors, Flags, Identified, identify, moves

__all__ = ["FEWEST_SAMPLES", "Assessment", "Errors", "Flags", "Identified", "identify", "moves"]
