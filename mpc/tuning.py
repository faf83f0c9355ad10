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
    """Keywords of `SvmMpc`, for experts.

    Attributes:
        weights: Of each output's squared error, measured in its range. They say which outputs
            matter when not all can be reached.
        direction: The sign of each output's lasting gain to each input: a row for each output, of
            1, -1 or None. An input whose model says otherwise is only probed.
        hold_set_points: Heed the coming rows of `ref` only as far as the dead time, and along a
            ramp, so that no output leaves a set point before its time.
        smoothness: A factor on the penalty for moving each input. Above 1 gives less wear, and
            slower tracking.
        window: The most samples that the SVM holds, each of which pools a stretch of the data.
            Its time grows with the square of this.
        horizon: The fewest steps that a plan looks ahead, after the dead time.
        stride: Samples in a step. It decides once in so many, on their means. Set it for a
            response of over 1,000 samples.
        dead_time: In samples. No shorter one is considered, and the probe waits that long before
            it grows. Err low.
        noise: Each output's standard deviation, if a filter makes it look smaller than it is.
        epsilon: The SVM's tube, as a share of each output's range; by default half the noise.
            Larger gives fewer support vectors, and straighter curves.
        optimiser: "box", or a `rule` of `svmpc.optim.descend`.
        line_search: For those rules.
    """

    weights: Sequence[float] | None = None
    direction: Sequence[Sequence[int | None]] | int | None = None
    hold_set_points: bool = False
    smoothness: float | Sequence[float] = 1.0
    window: int = 200
    horizon: int = 28
    stride: int | None = None
    dead_time: int | None = None
    noise: float | Sequence[float] | None = None
    epsilon: float | None = None
    optimiser: str = "box"
    line_search: str = "golden-section"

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
