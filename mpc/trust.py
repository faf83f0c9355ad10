"""Checks the model's predictions against what then happened.

Both checks use the innovations of a predictor that absorbs a load within a few samples, so a load
alone does not cost trust. If the innovations follow the inputs' predicted effect, the plant's gain
has changed. If they stay large beside that effect, something else has.
"""

import math

from .._native.jit import Records, compiled, records
from .._native.vectors import clip
from .settings import Settings

SURPRISING, LOUDEST = 3.0, 5.0  # deviations


def empty_checks(outputs: int) -> Records:
    return records(
        outputs,
        count=float,
        noise=float,
        recent=float,
        effects=float,  # fading sums: of the predicted effect's square,
        surprises=float,  # of the innovation's,
        crossed=float,  # and of their product
        missed=float,  # the share of recent samples that were mispredicted
        gain=float,  # how much stronger than its model the plant is, as far as that is no chance
        tested=float,  # the effect's square, summed over all that was predicted before it was learned
        telling=int,  # samples since then in which the inputs had a clear effect, and it was missed
        since=int,  # samples since the predictions last held well
    )


@compiled
def check(checks: Records, sensors: Records, settings: Settings, memory: float) -> float:
    """Enter a sample. Return the worst relative error of the last `memory` samples or so."""
    worst = 0.0
    for o in range(len(checks)):
        state, surprise, effect = checks[o], sensors[o].surprise, sensors[o].effect
        size = (effect**2 + surprise**2) / LOUDEST**2
        keep, weight = 1 - clip(size, 0.1, 1.0) / memory, 1 / (1 + size)
        state.count = keep * state.count + 1
        state.effects = keep * state.effects + weight * effect**2
        state.surprises = keep * state.surprises + weight * surprise**2
        state.crossed = keep * state.crossed + weight * effect * surprise
        state.noise = keep * state.noise + weight
        state.tested += effect**2
        gain = state.crossed / (state.effects + 1e-9)
        explained = gain * state.crossed
        chance = settings.significance + max(state.surprises - explained - state.noise, 0.0) / math.sqrt(state.count)
        state.gain = gain * (1 - (chance / explained) ** 2) if explained > chance else 0.0
        state.recent += (effect**2 - state.recent) / memory
        allowed = SURPRISING + settings.misfit * math.sqrt(state.recent)
        state.missed += ((1.0 if abs(surprise) > allowed else 0.0) - state.missed) / (2 * memory)
        error = math.hypot(state.gain, state.missed)
        state.since = 0 if error < settings.misfit / 4 else state.since + 1
        wrong = error > settings.misfit and abs(effect) + abs(surprise) > SURPRISING
        state.telling = state.telling + wrong if state.since else 0
        worst = max(worst, error)
    return worst
