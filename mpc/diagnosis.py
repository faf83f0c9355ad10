"""What a controller says of itself: one plain sentence."""

from enum import IntEnum
from functools import lru_cache

from .._native.jit import portable


class Diagnosis(IntEnum):
    WAITING = 1
    UNANSWERED = 2
    UNSURE = 3
    UNMOVED = 4
    BLIND = 5
    UNTESTED = 6
    FINE = 7
    REVERSED = 8
    STRONGER = 9
    WEAKER = 10
    MISPREDICTED = 11
    SATURATED = 12
    CONFLICT = 13
    DEAD = 14
    UNSOLVED = 15
    EXPLORING = 16
    DEAF = 17
    LEARNER_LATE = 18
    LEARNER_LOST = 19
    FROZEN = 20
    ABSURD = 21
    HUNTING = 22
    CONTRARY = 23


_KINDS = max(Diagnosis) + 1
_SENTENCES = {
    Diagnosis.WAITING: "Waiting for a first reading of every signal.",
    Diagnosis.UNANSWERED: "No effect of {input} has shown yet: the probe grows until one does.",
    Diagnosis.UNSURE: "The effect of {input} is not yet known well enough: probing goes on.",
    Diagnosis.UNMOVED: "The effect of {input} is not yet known: move it or change a set point.",
    Diagnosis.BLIND: "Readings of {output} are missing or clipped: check the sensor and its range.",
    Diagnosis.FROZEN: "The reading of {output} is frozen, so it is ignored: check the sensor.",
    Diagnosis.ABSURD: "The reading of {output} is far out of range, so it is ignored: check it.",
    Diagnosis.HUNTING: "The loop of {output} has been hunting: check the valve and the sensor.",
    Diagnosis.CONTRARY: "The effect of {input} goes against `direction`, so it is only probed.",
    Diagnosis.UNTESTED: "The model has yet to prove itself on the coming moves.",
    Diagnosis.FINE: "The model's predictions are holding.",
    Diagnosis.REVERSED: "The plant moves {output} the opposite way to the model: check the wiring.",
    Diagnosis.STRONGER: "The plant moves {output} more than the model says: it needs relearning.",
    Diagnosis.WEAKER: "The plant moves {output} less than the model says: check the actuator.",
    Diagnosis.MISPREDICTED: "Predictions of {output} keep missing: look for a new delay or a load.",
    Diagnosis.SATURATED: "The set point of {output} is out of reach within the inputs' bounds.",
    Diagnosis.CONFLICT: "The set point of {output} conflicts with another: change it or a weight.",
    Diagnosis.DEAD: "Nothing answered {input} over its whole range: check it and its wiring.",
    Diagnosis.DEAF: "No input has shown an effect on {output}: check its sensor.",
    Diagnosis.UNSOLVED: "No plan could be found: the inputs are held.",
    Diagnosis.EXPLORING: "The last prediction was off by more than epsilon: the inputs are random.",
    Diagnosis.LEARNER_LATE: "The learner is slow to answer: meanwhile nothing new is learned.",
    Diagnosis.LEARNER_LOST: "The learner is being restarted: meanwhile nothing new is learned.",
}


@portable
def about(diagnosis: Diagnosis, signal: int) -> int:
    """The code that also says which input or output is meant. That of the first is `diagnosis`."""
    return diagnosis.value + _KINDS * signal


@lru_cache(256)
def sentence(code: int, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> str:
    """Signals with no name given are numbered from 1."""
    signal, kind = divmod(code, _KINDS)
    return _SENTENCES[Diagnosis(kind)].format(
        input=inputs[signal] if signal < len(inputs) else f"input {signal + 1}",
        output=outputs[signal] if signal < len(outputs) else f"output {signal + 1}",
    )
