"""Checks the model's predictions against what then happened.

Both checks use the innovations that are left once the estimator has absorbed a load, so a load
alone costs no trust. If they follow the inputs' predicted effect, the plant's gain has changed. If
they follow one another, as when the loop hunts, something else has (Mehra's whiteness test, 1970).
"""

import math

from .._native.jit import Records, bind, compiled, portable, records
from .._native.vectors import clip
from .diagnosis import Diagnosis
from .settings import Settings

SURPRISING, LOUDEST = 3.0, 5.0  # deviations; no one sample counts for more than the second
SHORTEST_MEMORY = 10.0  # samples


class Trust:
    """`confidence` is a half where the model's relative error is `settings.misfit`."""

    def __init__(self, sensors: Records, settings: Settings) -> None:
        self.checks = records(
            len(sensors),
            count=float,  # fading sums: of the samples,
            noise=float,  # of their weights,
            effects=float,  # of the predicted effect's square,
            surprises=float,  # of the innovation's,
            crossed=float,  # and of their product
            last=float,  # the two latest innovations
            before=float,
            surprise=float,  # recent means: of the innovation's square,
            once=float,  # and of its products with those two
            twice=float,
            missed=float,  # the share of it that they predict
            gain=float,  # by how much the plant is stronger than its model, if that is no chance
            tested=float,  # the effect's square, summed since the plant was last new
            since=int,  # samples since the predictions last held well
            telling=int,  # those of them that clearly went against the model
        )
        self._check = bind(_check, self.checks, sensors, settings, rest=(float,))
        self._settings, self._memory = settings, SHORTEST_MEMORY
        self.doubt, self.misfit, self.confidence, self.trusted = math.inf, 0.0, 0.0, False
        self.changed = False  # the predictions have failed for so long that the plant must have

    def adopt(self, doubt: float, response_time: float) -> None:
        """doubt: the relative variance that a new model itself admits to."""
        self.doubt, self._memory = doubt, max(response_time, SHORTEST_MEMORY)

    def check(self) -> None:
        self.misfit, tested, self.changed = self._check(self._memory)
        error = (self.doubt + self.misfit**2) / self._settings.misfit**2
        self.confidence = tested / (1 + error)
        self.trusted = self.confidence > (0.5 if self.trusted else 0.8)

    def vouch(self) -> None:
        """The model has proved itself elsewhere."""
        self.checks["tested"] = math.inf
        self.check()

    def complaint(self) -> int | None:
        if self.misfit < self._settings.misfit / 2:
            return None
        o = int((self.checks["gain"] ** 2 + self.checks["missed"] ** 2).argmax())
        gain = self.checks["gain"][o]
        if abs(gain) < self.checks["missed"][o]:
            return Diagnosis.MISPREDICTED.of(o)
        weaker = Diagnosis.REVERSED if gain < -1.2 else Diagnosis.WEAKER
        return (Diagnosis.STRONGER if gain > 0 else weaker).of(o)


@compiled
def _check(
    checks: Records, sensors: Records, settings: Settings, memory: float
) -> tuple[float, float, bool]:
    """Enter a sample. Return the worst relative error, how far tested it is, and `changed`."""
    worst, tested, changed = 0.0, 0.0, False
    for o in range(len(checks)):
        state, surprise, effect = checks[o], sensors[o].surprise, sensors[o].effect
        size = (effect**2 + surprise**2) / LOUDEST**2
        # Evidence fades as other evidence comes, and hardly while nothing moves.
        keep, weight = 1 - clip(size, 0.1, 1.0) / memory, 1 / (1 + size)
        state.count, state.noise = keep * state.count + 1, keep * state.noise + weight
        state.effects = keep * state.effects + weight * effect**2
        state.surprises = keep * state.surprises + weight * surprise**2
        state.crossed = keep * state.crossed + weight * effect * surprise
        state.tested += weight * effect**2
        gain = state.crossed / (state.effects + 1e-9)
        explained = gain * state.crossed
        unexplained = max(state.surprises - explained - state.noise, 0.0)
        chance = settings.significance + unexplained / math.sqrt(state.count)
        state.gain = gain * (1 - (chance / explained) ** 2) if explained > chance else 0.0
        state.missed = _predictable(checks, o, clip(surprise, -LOUDEST, LOUDEST), 2 * memory)
        error = math.hypot(state.gain, state.missed)
        if error < settings.misfit / 4:
            state.since = state.telling = 0
        else:
            state.since += 1
        if error > settings.misfit and abs(effect) + abs(surprise) > SURPRISING:
            state.telling += 1
            changed |= state.telling > settings.persistence
        worst, tested = max(worst, error), tested + state.tested
    return worst, min(tested / (4 * settings.significance), 1.0), changed


@portable
def _predictable(checks: Records, o: int, surprise: float, memory: float) -> float:
    """The innovations' correlation with their last two, as far as that is no chance."""
    state = checks[o]
    state.surprise += (surprise**2 - state.surprise) / memory
    state.once += (surprise * state.last - state.once) / memory
    state.twice += (surprise * state.before - state.twice) / memory
    state.last, state.before = surprise, state.last
    share = (state.once**2 + state.twice**2) / max(state.surprise, 1.0) ** 2
    return math.sqrt(max(share - SURPRISING / memory, 0.0))
