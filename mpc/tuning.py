"""Settings that the controller measures for itself, unless an expert gives them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    window: int = 200
    stride: int | None = None
    dead_time: int | None = None
