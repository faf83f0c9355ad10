"""Settings that the controller measures or chooses for itself, unless an expert gives them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from .. import optim

MAX_STRIDE = 64  # samples in a model step
_WHOLE_NUMBERS = {
    "window": (20, 4000),
    "horizon": (2, 200),
    "stride": (1, MAX_STRIDE),
    "dead_time": (0, 1280),
}


@dataclass(frozen=True)
class Tuning:
    weights: Sequence[float] | None = None  # of each output's squared error, measured in its range
    smoothness: float | Sequence[float] = 1.0  # a factor on the penalty for moving each input
    window: int = 200  # the most samples that the SVM holds
    horizon: int = 28  # the fewest model steps that a plan looks ahead, after the dead time
    stride: int | None = None  # samples in a model step, and so between decisions
    dead_time: int | None = None  # samples
    noise: float | Sequence[float] | None = None  # each output's standard deviation
    epsilon: float | None = None  # the SVM's tube, as a share of each output's range
    optimiser: str = "box"
    line_search: str = "golden-section"  # for the optimisers that have one

    def __post_init__(self) -> None:
        for name, (least, most) in _WHOLE_NUMBERS.items():
            value = getattr(self, name)
            if value is None and getattr(Tuning, name) is None:
                continue
            if not isinstance(value, Integral) or not least <= int(value) <= most:
                raise ValueError(f"{name} must be a whole number from {least} to {most}")
        for name in ("weights", "smoothness", "noise", "epsilon"):
            value = getattr(self, name)
            numbers = np.array(1.0 if value is None else value, float)
            if not ((numbers >= 0) & (numbers < math.inf)).all():
                raise ValueError(f"{name} must be finite and not negative, not {value}")
            if name == "weights" and not numbers.any():
                raise ValueError("weights cannot be zero throughout")
            if name == "smoothness" and not numbers.all():
                raise ValueError("smoothness cannot be zero")
        if self.optimiser not in optim.OPTIMISERS:
            raise ValueError(f"optimiser must be one of {', '.join(optim.OPTIMISERS)}")
        if self.line_search not in optim.LINE_SEARCHES:
            raise ValueError(f"line_search must be one of {', '.join(optim.LINE_SEARCHES)}")
