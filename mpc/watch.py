"""Judges, at each decision, whether the model deserves trust and the set point is being reached."""

from .._native.jit import Array, Records, bind, compiled, portable, records
from .narx.cost import Cost
from .narx.rollout import output_index
from .observer import Observer

FINE, UNREACHABLE, STUCK, CHANGED, WRONG, FLAT, UNPROVED = range(7)

PROOF = 20  # clear moves that the model must have predicted before it is trusted ...
SKILLED = 0.3  # ... missing less than this share of them, in squares
USELESS = 1.0  # the share past which it is no better than predicting no change
FORGIVEN = 40  # clear moves for which a useless model may try to mend itself
RESTLESS = 0.34  # the share of steps with an alarm at which the plant has changed
OFF = 6.0  # noise deviations of error that count as not having arrived ...
LEAST_OFF = 0.005  # ... and at least this much, scaled
STALLED = 0.9  # a plan that leaves this share of the error gets nowhere
PATIENCE = 16  # steps for which it must do so
FLATNESS = 0.02  # of the measured effect of an input in one step


@compiled
def _judge(
    state: Records,
    observer: Observer,
    cost: Cost,
    plan: Array,
    push: Array,
    jumped: bool,
    driving: bool,
) -> int:
    watch, model, last = state[0], cost.model, cost.settings[0].steps - 1
    missed, tests, unrest, error, left, off = 0.0, 0, 0.0, 0.0, 0.0, False
    for o in range(len(observer.outputs)):
        note, goal = observer.outputs[o], cost.goals[last, o]
        missed = max(missed, note.missed / note.moved if note.tests >= PROOF // 4 else 0.0)
        tests, unrest = max(tests, note.tests), max(unrest, note.unrest)
        now = observer.state[1, o] - goal.reference
        error += goal.weight * now**2
        left += (
            goal.weight * (cost.trace.values[output_index(model, last, o)] - goal.reference) ** 2
        )
        off |= goal.weight > 0 and abs(now) > max(OFF * note.noise, LEAST_OFF)
    if missed < USELESS:
        watch.useful_at = tests
    watch.trusted = missed < USELESS if watch.trusted else tests >= PROOF and missed < SKILLED
    closer = error < STALLED**2 * watch.closest
    watch.closest = error if closer or jumped or not off else watch.closest
    watch.idle = watch.idle + 1 if off and driving and not (closer or jumped) else 0
    if watch.idle % (last + 1) == last:  # a whole horizon with no progress: a local minimum?
        for v in range(len(plan)):
            plan[v] = plan[len(plan) - len(push) + v % len(push)]
    watch.stalled = watch.stalled + 1 if off and left > STALLED**2 * error and driving else 0
    watch.probed &= not jumped
    if tests - watch.useful_at > FORGIVEN:
        watch.useful_at = tests
        return WRONG if driving else CHANGED
    if unrest > RESTLESS * watch.tolerance:
        watch.tolerance += 0.5  # if starting afresh does not help, the plant is simply restless
        watch.trusted, watch.useful_at = False, 0
        for o in range(len(observer.outputs)):
            observer.outputs[o].tests = 0
        return CHANGED
    if unrest < 0.1 * RESTLESS:
        watch.tolerance = 1.0
    if watch.stalled < PATIENCE:
        return FINE
    if watch.stalled == 2 * PATIENCE + 1 and not watch.trusted:
        return UNPROVED
    if watch.stalled > 2 * PATIENCE and not watch.probed and _is_flat(cost, push):
        watch.probed = True
        return FLAT
    return (
        STUCK if watch.stalled & (watch.stalled - 1) == 0 and watch.stalled < 1000 else UNREACHABLE
    )


@portable
def _is_flat(cost: Cost, push: Array) -> bool:
    """Whether no input moves any output, by the end of the horizon."""
    for i in range(len(push)):
        for o in range(len(cost.model.bias)):
            j, gain = output_index(cost.model, cost.settings[0].steps - 1, o), 0.0
            for v in range(i, len(cost.moves), len(push)):
                gain += cost.trace.slopes[v, j]
            if gain**2 > FLATNESS**2 * push[i]:
                return False
    return True


class Watch:
    def __init__(self, observer: Observer, cost: Cost, plan: Array, push: Array) -> None:
        state = records(
            trusted=bool,
            probed=bool,
            useful_at=int,
            stalled=int,
            idle=int,
            closest=float,
            tolerance=float,
        )
        state["tolerance"] = 1.0
        self._state, self._notes, self._trusted = state, observer.outputs, state["trusted"]
        self.judge = bind(_judge, state, observer, cost, plan, push, rest=(bool, bool))

    @property
    def trusted(self) -> bool:
        return self._trusted.item()

    @trusted.setter
    def trusted(self, value: bool) -> None:
        self._trusted[0] = value

    def reset(self) -> None:
        """A new model starts with a clean record."""
        self._notes[["missed", "moved", "tests", "unrest"]] = 0, 0, 0, 0
        self._state[["useful_at", "stalled"]] = 0, 0
