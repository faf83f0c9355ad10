"""Chooses what the controller says of itself: the most urgent thing that is so."""

from ..._native.jit import compiled
from ..diagnosis import Diagnosis, about
from .hunting import has_hunted
from .law import Law
from .probe import is_active
from .screen import FROZEN, OUT_OF_RANGE, is_overdue
from .state import FAILED, UNREACHABLE, State
from .trust import complaint


@compiled
def diagnose(state: State, law: Law, learner: int) -> int:
    """The code of a `Diagnosis`. learner: that of any trouble with the learner, or 0."""
    flags, probes, sensors = state.flags[0], state.probes, state.estimator.screens
    trusted = state.trust.verdict[0].trusted
    if not flags.started:
        return about(Diagnosis.WAITING, 0)
    if flags.status == FAILED:
        return about(Diagnosis.UNSOLVED if law.modelled else Diagnosis.DEAD, 0)
    for o in range(len(sensors)):
        if is_overdue(sensors, o) and sensors[o].fault == FROZEN:
            return about(Diagnosis.FROZEN, o)
        if is_overdue(sensors, o) and sensors[o].fault == OUT_OF_RANGE:
            return about(Diagnosis.ABSURD, o)
    for i in range(len(probes.inputs)):
        if law.design.inputs[i].contrary:
            return about(Diagnosis.CONTRARY, i)
    code = complaint(state.trust, state.settings)
    if code:
        return code
    for o in range(len(sensors)):
        if is_overdue(sensors, o):
            return about(Diagnosis.BLIND, o)
    if has_hunted(state.trust.hunting) >= 0:
        return about(Diagnosis.HUNTING, has_hunted(state.trust.hunting))
    if learner:
        return learner
    for i in range(len(probes.inputs)):
        answered = probes.inputs[i].answered
        if is_active(probes, i) and flags.driving:
            return about(Diagnosis.UNSURE if answered else Diagnosis.UNANSWERED, i)
        if is_active(probes, i) and not trusted:
            return about(Diagnosis.UNMOVED, i)
        if not answered:
            return about(Diagnosis.DEAD, i)
    for o in range(len(sensors)):
        if law.design.ignored[o]:
            return about(Diagnosis.DEAF, o)
    if flags.status == UNREACHABLE:
        spare = len(sensors) > len(probes.inputs)
        return about(Diagnosis.CONFLICT if spare else Diagnosis.SATURATED, flags.unreachable)
    return about(Diagnosis.FINE if trusted else Diagnosis.UNTESTED, 0)
