"""What a controller says of itself: one sentence, which a recording holds as a number."""

from collections.abc import Sequence
from enum import IntEnum


class Diagnosis(IntEnum):
    NONE = 0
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

    def of(self, signal: int) -> int:
        """The code that also says which input or output is meant. That of the first is `self`."""
        return self + len(Diagnosis) * signal


_SENTENCES = {
    Diagnosis.NONE: "",
    Diagnosis.WAITING: "Waiting for a first reading of every signal.",
    Diagnosis.UNANSWERED: "No effect of {input} has shown yet, so it is probed with growing steps.",
    Diagnosis.UNSURE: "The effect of {input} is not yet known well enough, so it is being probed.",
    Diagnosis.UNMOVED: "The effect of {input} is not yet known: move it, or change a set point.",
    Diagnosis.BLIND: "Readings of {output} are missing or clipped: check the sensor and its range.",
    Diagnosis.UNTESTED: "The model is new, and waits for a move on which to prove itself.",
    Diagnosis.FINE: "The model's predictions are holding.",
    Diagnosis.REVERSED: "The plant moves {output} the opposite way to the model: check the wiring.",
    Diagnosis.STRONGER: "The plant moves {output} more than the model says, so it is being relearned.",
    Diagnosis.WEAKER: "The plant moves {output} less than the model says: check for a stuck actuator.",
    Diagnosis.MISPREDICTED: "Predictions of {output} keep missing: look for a new delay or a load.",
    Diagnosis.SATURATED: "The set point of {output} is out of reach within the inputs' bounds.",
    Diagnosis.CONFLICT: "The set point of {output} conflicts with the others: change one, or set weights.",
    Diagnosis.DEAD: "Nothing answered {input} over its whole range: check the actuator and its wiring.",
    Diagnosis.UNSOLVED: "No plan could be found, so the inputs are held.",
    Diagnosis.EXPLORING: "The last prediction was off by more than epsilon, so the inputs are random.",
}


def sentence(code: int, inputs: Sequence[str] = (), outputs: Sequence[str] = ()) -> str:
    """Signals with no name given are numbered from 1."""
    signal, kind = divmod(code, len(Diagnosis))
    return _SENTENCES[Diagnosis(kind)].format(
        input=inputs[signal] if signal < len(inputs) else f"input {signal + 1}",
        output=outputs[signal] if signal < len(outputs) else f"output {signal + 1}",
    )
