"""How far the plant may differ from its model before the default controller's loop is unstable."""

from typing import NamedTuple

from .._native.jit import Array
from .._native.threads import one_thread
from .analysis.nyquist import delay_margin, gain_margin, phase_margin
from .control.law import Law
from .control.sensitivity import Sensitivity

FREQUENCIES = 300


class LoopMargins(NamedTuple):
    """The worst of the outputs' loops, each with the others closed. Infinite if nothing limits it.

    Attributes:
        gain: The factor by which the plant's gain may grow.
        phase: In degrees.
        delay: By which its dead time may grow.
        peak: Of the sensitivity: the most by which the loop amplifies a disturbance.
    """

    gain: float
    phase: float
    delay: float
    peak: float


@one_thread
def loop_margins(law: Law, waits: Array, dearness: Array) -> LoopMargins | None:
    """In steps. None if the plant is unstable, since its responses do not end.

    waits: for which each output's surprises are withheld. dearness: of each input's moves.
    """
    if not law.predictor.outputs["delay"].any():
        return None
    closed = Sensitivity(law.design, law.predictor.responses, dearness, FREQUENCIES)
    sensitivities = closed.given(waits)
    loops = 1 / sensitivities - 1
    return LoopMargins(
        min(map(gain_margin, loops)),
        min(map(phase_margin, loops)),
        min(delay_margin(loop, closed.frequencies) for loop in loops),
        float(abs(sensitivities).max()),
    )
