"""Keeps the default controller's model up to date, within a budget of work for each sample.

It learns the steps of the history in which something happens. With the work that is left, and at
ever longer intervals, it surveys the plant's time scales and then retunes the kernel.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from .._native.jit import Array, Records, bind, compiled, records
from .evidence import Evidence
from .features import write_maps, write_prior
from .narx.history import History, gather
from .narx.kernel import LAGS, empty_weights
from .narx.learner import Learner
from .survey import CONVINCING, SURVEY_WORK, Survey, survey
from .tuning import MAX_STRIDE, Tuning

OUTLIER = 2.3  # deviations of the independent error, past which a sample pulls no harder
STIR = 6.0  # noise deviations that an output must move for something to be happening ...
INPUT_STIR = 0.15  # ... or a driver, scaled
AFTERMATH = 8  # steps that are still learned after that, and after the dead time
PLANT_TICK = 9.6e-06  # how far each clock runs in a step ...
LOAD_TICK = 7.2e-05
PLANT_JUMP = 0.0019  # ... and for each unit of the observer's alarm, squared
LOAD_JUMP = 0.069
LOUDEST = 7.1
REPLAY = 600  # steps of the history that a new structure learns from
ROUNDS = 8  # of each retuning
SPACING = 0.4  # the share by which the samples learned grow between reviews ...
LONGEST_WAIT = 500  # ... and the most
BACKLOG = 60  # steps by which learning may lag before it skips some
REVIEW_SHARE = 0.4  # of the budget, kept for a review that is under way
STEP_WORK = 10_000  # multiply-adds that looking at a step is worth


def loss(epsilon: float | None, ridge: float) -> tuple[float, float, float]:
    return OUTLIER / math.sqrt(ridge), 2 * (epsilon or 0.0), ridge


@compiled
def _is_eventful(
    history: History, sensors: Records, clocks: Records, watch: Records, work: Array, n: int
) -> bool:
    """Whether to learn the step that ends at sample n. Also runs the clocks and sets the noise."""
    state, clock, mask = watch[0], clocks[0], len(history.rows) - 1
    means, anchor, noise, stride = work[0], work[1], work[2], state.stride
    gather(history, means, n - stride, stride)
    stirred, read, known, alarm = False, 0, 0, 0.0
    for c in range(len(means)):
        limit = INPUT_STIR
        if c >= state.drivers:
            noise[c] = sensors[c - history.inputs].noise / math.sqrt(stride)
            limit = STIR * noise[c]
        if abs(means[c] - anchor[c]) > limit:
            stirred, anchor[c] = True, means[c]
    for m in range(n - stride, n):
        read += history.marks[(m + 1) & mask].read
        known += history.marks[(m - state.delay * stride) & mask].known
        alarm = min(max(alarm, history.marks[(m + 1) & mask].alarm), LOUDEST)
    if stirred:
        state.stirred = n
    state.calm = 0 if stirred or alarm > 0.5 else state.calm + 1
    clock.step_clock += 1
    if state.calm > AFTERMATH + state.delay:
        return False
    clock.plant_clock += PLANT_TICK + PLANT_JUMP * alarm**2
    clock.load_clock += LOAD_TICK + LOAD_JUMP * alarm**2
    return 2 * min(known, read) > stride  # a step is a mean: most of its samples fix it


class Modeller:
    """`publish(found, sample)` is called whenever the learner has a newer model."""

    def __init__(
        self,
        history: History,
        sensors: Records,
        learner: Learner,
        tuning: Tuning,
        publish: Callable[[Survey, int], None],
    ) -> None:
        samples, channels = learner.samples, history.rows.shape[1]
        self._history, self._learner, self._tuning = history, learner, tuning
        self._outputs, self._evidence = len(samples.theta), Evidence(samples.points)
        sizes = len(samples.linear_map), len(samples.gaussian_map), self._outputs
        self._prior, self._spread = empty_weights(*sizes), empty_weights(*sizes)
        self._watch, work = (
            records(stride=int, delay=int, drivers=int, calm=int, stirred=int),
            np.zeros((3, channels)),
        )
        self._noise, self._publish = work[2, -self._outputs :], publish
        signals = history, sensors, samples.state, self._watch, work
        self._is_eventful = bind(_is_eventful, *signals, rest=(int,))
        self.found: Survey | None = None  # the structure that is being learned
        self._job: Iterator[float] | None = None
        self._sample = self._since = 0  # the newest sample, and the oldest that counts
        self._cursor = self._replay_end = 0  # the next sample to learn, and the last to wait for
        self._learned, self._due = 0, math.inf  # samples learned so far, and at the next review
        self._changed = self._rebuilding = False
        self._slice = 0.0  # the work of the review's latest slice

    @property
    def reviewing(self) -> bool:
        return self._job is not None

    def start_over(self, since: int, stride: int, least_evidence: float) -> None:
        """Replace the model with one of the history from this sample on, given the evidence."""
        self._job = self._review(since, stride, least_evidence, afresh=True)

    def abandon(self) -> None:
        self.found = self._job = None
        self._rebuilding = False

    def review_again(self) -> None:
        """Look for slower dynamics than the horizon covers, and believe what is found."""
        if self.found and self._job is None:
            stride = min(3 * self.found.stride, MAX_STRIDE)
            self._job = self._review(self._since, stride, CONVINCING, afresh=False)

    def rephase(self, sample: int) -> None:
        """Let the steps that are learned begin at this sample, as the decisions now do."""
        if (
            self.found
            and self._cursor >= sample
            and self._cursor % self.found.stride != sample % self.found.stride
        ):
            self._cursor = sample + self.found.stride
            self._learner.samples.state["step_clock"] += LAGS

    def adopt(self, found: Survey) -> None:
        """Set the maps and the prior for a structure, and have the samples learned again."""
        samples = self._learner.samples
        maps = samples.linear_map, samples.gaussian_map
        samples.state["depth"] = write_maps(*maps, found.delays, self._outputs)
        write_prior(self._prior, self._spread, found.push)
        self._watch[0] = found.stride, max(found.delays), len(found.delays), 0, 0
        self.found = found
        self._rebuild(self._prior.every)

    def resume(self, found: Survey, weights: Array) -> None:
        """Go on from the samples that the learner has been handed."""
        self.adopt(found)
        self._rebuild(weights)
        self._learned, self._due = self._learner.used, self._learner.used * (1 + SPACING)
        self._cursor = (max(found.delays) + LAGS) * found.stride
        self._learn(0, math.inf)

    def work(self, sample: int, settled: int, budget: float) -> None:
        """Learn up to the sample `settled`, and review with the work that is left."""
        self._sample = sample
        if self._job is None and self._learned >= self._due and self.found:
            self._job = self._review(self._since, self.found.stride, self.found.evidence, False)
        share = REVIEW_SHARE * budget if self.found else budget
        left = self._go_on_reviewing(share)
        budget = self._learn(settled, budget - share + left)
        if self._slice < SURVEY_WORK:  # large slices come first, or they could overrun the budget
            self._go_on_reviewing(budget)

    def _go_on_reviewing(self, budget: float) -> float:
        while self._job and budget > 0 and not self._rebuilding:
            self._slice = next(self._job, 0.0)
            self._job, budget = self._job if self._slice else None, budget - self._slice
        return budget

    def _learn(self, settled: int, budget: float) -> float:
        learner, found = self._learner, self.found
        while found and budget > 0:
            if learner.busy:
                budget = learner.work(budget)
            elif self._changed and learner.used and self._cursor > self._replay_end:
                self._changed = self._rebuilding = False
                self._publish(found, self._sample)
                budget -= 5 * STEP_WORK
            elif self._cursor <= settled:
                late = self._cursor < settled - BACKLOG * found.stride and not self._rebuilding
                if self._is_eventful(self._cursor) and not late:
                    learner.add(self._cursor, found.stride, self._noise)
                    self._learned, self._changed = self._learned + 1, True
                    budget -= 5 * STEP_WORK
                self._cursor, budget = self._cursor + found.stride, budget - STEP_WORK
            else:
                break
        return max(budget, 0.0)

    def _rebuild(self, weights: Array) -> None:
        self._learner.samples.weights.every[:] = weights
        self._learner.rebuild()
        self._changed = self._rebuilding = True

    def _review(
        self, since: int, stride: int, least_evidence: float, afresh: bool
    ) -> Iterator[float]:
        learner, old = self._learner, self.found
        newest = self._sample
        if not afresh:  # a long hold since then tells nothing
            newest = min(newest, max(self._watch["stirred"].item(), self._replay_end) + 20 * stride)
        count = min(newest - since, len(self._history.rows) // 2 - (self._sample - newest))
        looked_at = self._history, self._outputs, newest, count
        found = (yield from survey(*looked_at, stride, self._tuning)) if count > 0 else None
        if found and found.evidence > least_evidence:
            yield 3 * SURVEY_WORK
            self.found = found
            if afresh or old is None or old.stride != found.stride:
                learner.clear()
                learner.samples.state["modelled"] = False
                steps = min(count // found.stride - 2, REPLAY)
                self._cursor, self._replay_end = newest - steps * found.stride, self._sample
                self._since, self._learned = since, 0
                self.adopt(found)
            elif old.delays != found.delays:
                self.adopt(found)
            else:
                write_prior(self._prior, self._spread, found.push)
        elif afresh:
            return
        yield 2 * SURVEY_WORK
        beliefs = learner.samples.weights.every, self._prior.every, self._spread.every
        yield from self._evidence.improve(learner.samples.points, learner.held, *beliefs, ROUNDS)
        self._rebuild(self._evidence.weights)
        self._due = self._learned + min(max(SPACING * self._learned, 30), LONGEST_WAIT)
