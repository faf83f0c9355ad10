"""Decides whether to believe each reading, from the sensor's habits and the model's prediction.

- A reading far from its prediction waits for the next to confirm it, if that is soon to come.
- A noisy sensor never gives the same value twice. If it does, it has no new result: it is an
  analyser between results, or it is frozen. A sensor whose steps hide its noise may well repeat.
- Nor has a sensor whose value changes only on a regular cycle, until that comes round.
- A reading that stands still through a large move may be old, so it is ignored for a while. When it
  then catches up, that is no spike.
- A failure code jumps out of the range, and then repeats. Or it jumps far out, faster than the
  inputs could drive the plant.

Whatever is not believed counts as a missing reading.
"""

import math

from ..._native.jit import Records, portable, records
from ..._native.vectors import finite
from ..settings import (
    ABSURD,
    CONFIRMING,
    FINE_STEPS,
    HABIT_MEMORY,
    LATE_RESULT,
    LEAST_RESULT,
    LONGEST_SPIKE,
    NOISE_MEMORY,
    NOISIER,
    NOISY,
    PUNCTUAL,
    QUANTUM_NOISE,
    QUIETEST,
    SMALLEST_SPIKE,
    STALE,
    UNREST,
    UNREST_KEPT,
    WILDEST,
)
from .law import Law

SOUND, FROZEN, OUT_OF_RANGE = range(3)  # what is wrong with the readings that a sensor gives


def empty_screens(outputs: int) -> Records:
    return records(
        outputs,
        last=float,  # its latest new result
        move=float,  # how that differed from the one before
        usual_move=float,  # the mean size of those
        finest_move=float,  # the least that was not zero
        leap=float,  # the size of the last move, if it had stood still before that; or 0
        step=float,  # the smaller of the last two leaps
        owed=float,  # how far the inputs should have moved it, while it has stood still
        turning=float,  # the share of them that reversed the one before, as noise does
        variance=float,  # of its noise, lately: noise makes successive moves oppose each other
        unrest=float,  # how large the errors have just been
        held=float,  # how far off the reading in doubt was
        doubts=int,  # readings in a row that were held back
        spikes=int,
        varied=bool,  # it has not always read the same
        unread=int,  # readings in a row that were missing, not believed or clipped
        gap=int,  # as many came before the last good one
        usual_gap=int,  # the shorter of the last two gaps
        since=int,  # steps since its latest new result
        cycle=int,  # steps between the two before
        punctual=int,  # new results in a row that came after as many, or a multiple
        fault=int,
    )


@portable
def believes(screens: Records, law: Law, o: int, reading: float, error: float, gate: float) -> bool:
    """Enter a reading, which is NaN if there is none.

    error: of its prediction. gate: the largest that the noise and the inputs could cause.
    """
    screen = screens[o]
    repeated, varied = reading == screen.last, screen.varied
    screen.since += 1
    if finite(reading):
        screen.fault = _fault(screens, law, o, reading)
    believed = finite(reading) and screen.fault == SOUND and _confirmed(screens, o, error, gate)
    if finite(reading) and screen.fault == SOUND:
        _note_habits(screens, o, reading)
    clipped = repeated and (reading >= 1 or (reading <= -1 and varied))
    if believed and not clipped:
        screen.usual_gap, screen.gap = min(screen.unread, screen.gap), screen.unread
        screen.unread = 0
    else:
        screen.unread += 1
    return believed


@portable
def is_overdue(screens: Records, o: int) -> bool:
    """Whether the sensor has gone without a good reading for longer than it usually does."""
    screen = screens[o]
    usual = max(screen.usual_gap, screen.cycle if screen.punctual >= PUNCTUAL else 0)
    return screen.unread > LONGEST_SPIKE + LATE_RESULT * usual


@portable
def how_much_noisier(screens: Records, o: int, deviation: float) -> float:
    """Than the `deviation` that the model expects, beyond chance. It is at least 1."""
    return max(math.sqrt(screens[o].variance) / (NOISIER * deviation), 1.0)


@portable
def how_much_coarser(screens: Records, o: int, deviation: float) -> float:
    """Likewise, for a sensor that moves only in steps. It may be 0."""
    return QUANTUM_NOISE * screens[o].step / (NOISIER * deviation)


@portable
def owes(screens: Records, o: int, reading: float, due: float) -> float:
    """Enter a step, in which the inputs should have moved the output by what is `due`.

    Return the sum of that since the sensor last moved, if it has stood still; or 0.
    """
    screen = screens[o]
    owed, repeated = screen.owed + due, reading == screen.last
    stood, screen.owed = repeated or screen.owed != 0, owed if repeated else 0.0
    return owed if stood else 0.0


@portable
def is_stale(screens: Records, o: int, reading: float, expected: float, gate: float) -> bool:
    """Whether it has stood still through a large move. gate: the most that noise could hide."""
    missing = min(abs(screens[o].owed), abs(expected - reading) - gate)
    return reading == screens[o].last and missing > STALE


@portable
def _fault(screens: Records, law: Law, o: int, reading: float) -> int:
    """An absurd reading that keeps changing is believed after a horizon."""
    screen = screens[o]
    possible = ABSURD + law.predictor.outputs[o].quickest * screen.since
    absurd = screen.fault == OUT_OF_RANGE or abs(reading - screen.last) > possible
    if absurd and abs(reading) > WILDEST and screen.unread < law.design.horizon:
        screen.last, screen.doubts = reading, max(screen.doubts, 1)
        return OUT_OF_RANGE
    if reading != screen.last:
        return SOUND
    if screen.doubts and abs(reading) > 1:
        return OUT_OF_RANGE
    noisy = screen.turning > NOISY and screen.usual_move > FINE_STEPS * screen.finest_move
    at_a_stop = abs(reading) >= 1 and not screen.doubts
    early = screen.punctual >= PUNCTUAL and screen.since % screen.cycle != 0
    return FROZEN if early or (noisy and not at_a_stop) else SOUND


@portable
def _confirmed(screens: Records, o: int, error: float, gate: float) -> bool:
    screen = screens[o]
    near = abs(error) <= gate + SMALLEST_SPIKE + UNREST * screen.unrest
    confirmed = screen.doubts > 0 and CONFIRMING * screen.held**2 < error * screen.held
    if not near and not confirmed and screen.doubts + screen.usual_gap < LONGEST_SPIKE:
        screen.held, screen.doubts, screen.spikes = error, screen.doubts + 1, screen.spikes + 1
        return False
    if confirmed:
        screen.spikes -= 1
    screen.doubts, screen.held = 0, 0.0
    screen.unrest = max(abs(error), UNREST_KEPT * screen.unrest)
    return True


@portable
def _note_habits(screens: Records, o: int, reading: float) -> None:
    screen = screens[o]
    move = reading - screen.last
    turned = move * screen.move < 0 and abs(move) > QUIETEST
    opposed = max(-move * screen.move, -2 * screen.variance)  # so that a ramp cannot hide noise
    screen.variance += (opposed - screen.variance) / NOISE_MEMORY
    screen.turning += (turned - screen.turning) / HABIT_MEMORY
    screen.usual_move += (min(abs(move), abs(screen.move)) - screen.usual_move) / HABIT_MEMORY
    if move:
        leap = abs(move) * (screen.move == 0)
        screen.step, screen.leap = min(leap, screen.leap), leap
        _note_cycle(screens, o, abs(move) > LEAST_RESULT * screen.finest_move)
        screen.finest_move = min(screen.finest_move or abs(move), abs(move))
    screen.last, screen.move, screen.varied = reading, move, screen.varied or move != 0


@portable
def _note_cycle(screens: Records, o: int, telling: bool) -> None:
    """A result has come. It is not `telling` if it may be a step of a sensor on a steady ramp."""
    screen = screens[o]
    if screen.cycle > 1 and screen.since % screen.cycle == 0:
        screen.punctual += telling
    else:
        screen.cycle, screen.punctual = screen.since, 0
    screen.since = 0
