"""One sample of the default controller, as two compiled calls.

    feedback, before the write:  take the readings → correct the estimate → plan → add the probe
    prepare, after it:           take what was applied → move the estimate on → check the model
                                 → log the step → prepare the next plan

Both work on a `State`, read a `Law`, and allocate nothing. The model takes a step every `stride`
samples, on their means. Between samples, `adopt` brings in the law of a new model, and `relocate`
that of another operating point.
"""

import math

from ..._native.jit import Array, compiled, portable
from ..._native.vectors import clip, finite
from ..settings import LARGE_INNOVATION, MOVES, STILL_HORIZONS, TYPICAL_LOAD
from ..signals import (
    NO_MODEL,
    give_command,
    is_complete,
    take_applied,
    take_readings,
)
from . import estimator, goals, hesitation, hunting, log, planner, probe, relays, screen, trust
from .law import Law, largest_move, top_speed
from .places import nearest
from .state import CONTROL, FAILED, PROBING, UNREACHABLE, State

# What `prepare` has to tell the learner, as the bits of one number:
STEPPED = 1  # a step has ended, so the number is not 0
INFORMATIVE = 2  # its row has something to teach
EAGER = 4  # the controller is waiting for a better model
CHANGED = 8  # the plant has changed
LAGGING = 16  # moves have too little effect
UNANSWERED = 32  # or none
MOVED = 64  # another law's place is nearer


@compiled
def feedback(state: State, law: Law, missed: bool, y: Array, ref: Array, width: int) -> int:
    """Leave the command in `signals.u`. Return 0, or a fault of the caller.

    `y`, `ref` and `width` are as in `take_readings`. A sample that was `missed` has no command.
    """
    signals, flags, clock = state.signals, state.flags[0], state.clock[0]
    heeded = min(law.preview * clock.stride + 1, len(signals.ref))
    rows = take_readings(signals, y, ref, width, heeded)
    if rows < 0:
        return rows
    if not flags.started:
        if not is_complete(signals):
            return 0
        if not (flags.learns or law.modelled):
            return NO_MODEL
        _begin(state)
    stepping = _pool_readings(state)
    if stepping:
        _estimate(state, law)
    if missed:
        return 0
    if stepping:
        _plan(state, law, rows)
    if stepping and flags.status != FAILED:
        _command(state, law)
    give_command(signals)
    relays.switch(state.relays, law, signals, stepping and flags.status != FAILED)
    return 0


@compiled
def prepare(state: State, law: Law, applied: Array) -> int:
    """Take what was applied; NaN where that is unknown. Return news for the learner."""
    signals, flags, clock = state.signals, state.flags[0], state.clock[0]
    known = take_applied(signals, applied)
    relays.follow_applied(state.relays, signals.u)
    if not flags.started:
        return 0
    _absorb(state, law)
    clock.sample += 1
    clock.confirmed += known
    if not _pool_inputs(state):
        return 0
    for i in range(len(signals.u)):
        was, speed = state.estimator.now[i], top_speed(law, i)
        estimator.move(state.estimator, law, i, clip(signals.applied[i], was - speed, was + speed))
    informative = _log_step(state, law)
    flags.inputs_known, clock.confirmed = 2 * clock.confirmed > clock.stride, 0
    relays.add_ripple(state.relays, law, state.planner, signals, flags.driving, clock.stride)
    verdict, eager = state.trust.verdict[0], flags.probing
    if law.modelled:
        eager |= planner.earn_reach(state.planner, law, verdict.misfit < state.settings.misfit)
        trust.watch_ground(state.trust, signals, state.estimator.now, law)
        for sensor in state.estimator.sensors:  # an unproved model's surprises may be its own fault
            eager |= sensor.likeliest > TYPICAL_LOAD and not trust.is_kept(state.trust)
        _watch_outcome(state, law)
        _prepare_plan(state, law)
    troubles = CHANGED * verdict.changed + LAGGING * verdict.lagging + UNANSWERED * verdict.stuck
    moved = law.variation.place != nearest_place(state, law)
    return STEPPED + INFORMATIVE * informative + EAGER * eager + troubles + MOVED * moved


@compiled
def nearest_place(state: State, law: Law) -> int:
    return nearest(law.variation, law.curves, state.planner.levels[-1], state.estimator.now)


@compiled
def relocate(state: State, law: Law) -> None:
    """Take the law of another place, for the same model."""
    state.flags[0].prepared, verdict = False, state.trust.verdict[0]
    verdict.doubt = law.doubt if finite(verdict.doubt) else verdict.doubt
    for o in range(len(state.estimator.sensors)):
        state.estimator.sensors[o].lasting = law.predictor.outputs[o].lasting
    planner.adopt(state.planner, law)
    relays.adopt(state.relays, law, state.signals.limits.inputs)


@compiled
def adopt(state: State, law: Law, elapsed: int, stored: bool) -> None:
    """Take a new law, so many steps after the last row that its model was fitted to.

    A `stored` model is taken to have proved itself already.
    """
    flags, clock, waiting = state.flags[0], state.clock[0], False
    limits, settings = state.signals.limits.inputs, state.settings
    flags.prepared, flags.probing = False, flags.probing and not stored
    if stored:
        state.trust.checks[0].tested = math.inf
    confirm = trust.needs_confirming(state.trust, settings)
    for i in range(len(limits)):
        probe.adopt(state.probes, law, i, clock.dead_time // clock.stride, confirm, settings)
        each = state.probes.inputs[i]
        if not flags.learns:
            each.needed, each.creep = False, 0.0
        flags.probing |= each.needed
        waiting |= (each.needed and not each.answered) or law.design.inputs[i].contrary
    estimator.adopt(state.estimator, law, state.log, elapsed)
    trust.adopt(state.trust, law, math.inf if waiting else law.doubt, settings)
    if stored:
        trust.conclude(state.trust, settings)
    planner.adopt(state.planner, law)
    relays.adopt(state.relays, law, limits)


@portable
def _begin(state: State) -> None:
    """Take the plant to have rested at its first readings, for as long as the model remembers."""
    signals, now, memory = state.signals, state.estimator.now, 1
    inputs = len(signals.command)
    for i in range(inputs):
        now[i] = signals.command[i]
        for j in range(MOVES):
            state.planner.levels[j, i] = now[i]
    for j in range(len(signals.readings)):
        now[inputs + j] = signals.readings[j]
    for o in range(len(state.estimator.screens)):
        state.estimator.screens[o].last = signals.readings[len(signals.d) + o]
    for sensor in state.estimator.sensors:
        memory = max(memory, sensor.memory)
    for _ in range(memory):
        log.append(state.log, signals.command, now, state.estimator.screens, False)
    state.flags[0].started = True


@portable
def _pool_readings(state: State) -> bool:
    """Return whether a step begins at this sample. Then `readings` are the last step's means."""
    readings, pool, clock = state.signals.readings, state.pool, state.clock[0]
    stepping = clock.sample % clock.stride == 0
    for j in range(len(readings)):
        if finite(readings[j]):
            pool.readings[j] += readings[j]
            pool.counts[j] += 1
        if stepping:
            readings[j] = pool.readings[j] / pool.counts[j] if pool.counts[j] else math.nan
            pool.readings[j] = pool.counts[j] = 0.0
    return stepping


@portable
def _pool_inputs(state: State) -> bool:
    """Return whether a step has ended. Then `applied` are its means."""
    applied, sums, clock = state.signals.applied, state.pool.applied, state.clock[0]
    ended = clock.sample % clock.stride == 0
    for i in range(len(applied)):
        sums[i] += applied[i]
        if ended:
            applied[i], sums[i] = sums[i] / clock.stride, 0.0
    return ended


@portable
def _estimate(state: State, law: Law) -> None:
    """Absorbing a reading can wait until the command has gone out, unless something is amiss."""
    readings, sensors = state.signals.readings, state.estimator.sensors
    disturbances = len(readings) - len(sensors)
    urgent = disturbances > 0 or state.trust.verdict[0].strained
    for o in range(len(sensors)):
        estimator.correct(state.estimator, law, o, readings[disturbances + o], state.settings)
        excess = trust.allowed_excess(state.trust, o)
        hesitation.withhold(state.estimator, o, wait_for(state, law, o), excess)
        urgent |= abs(sensors[o].innovation) > LARGE_INNOVATION
    state.flags[0].unabsorbed = True
    if urgent:
        _absorb(state, law)


@portable
def wait_for(state: State, law: Law, o: int) -> float:
    """The steps for which an output's surprises are withheld. An unstable plant cannot wait.

    A gap between results counts as a dead time, until each result shows most of a move's effect.
    """
    delay = law.predictor.outputs[o].delay
    gap = min(state.estimator.screens[o].usual_gap, law.time)
    wariness = state.settings.wariness * trust.shortfall(state.trust, o)
    backoff = (state.trust.hunting.backoffs[o] + wariness) * law.time
    return law.predictor.outputs[o].wait + gap + backoff if delay else 0.0


@portable
def _absorb(state: State, law: Law) -> None:
    if state.flags[0].unabsorbed:
        state.flags[0].unabsorbed = False
        state.absorb(state.estimator, state.trust, state.signals, law)


@portable
def _plan(state: State, law: Law, rows: int) -> None:
    """Improve the plan, given so many rows of set points, and set the status."""
    flags, plan, now = state.flags[0], state.planner, state.estimator.now
    moved = goals.follow_set_points(state.goals, state.signals.ref)
    if not law.modelled:
        if moved and flags.status == FAILED:  # someone has been at the plant: try it again
            probe.restart(state.probes)
            for each in state.probes.inputs:
                each.needed, flags.probing = True, True
        flags.status = PROBING if flags.probing else FAILED
        return
    if not flags.prepared:
        planner.follow_course(plan, law, now)
    for o in range(len(state.goals)):
        if flags.holds_set_points:
            goals.hold_set_point(state.signals.ref[:rows], law, o, state.clock[0].stride)
        goals.set_goals(state, law, o, rows)
    if not flags.prepared:
        planner.start_from(plan, law, state.signals.limits.inputs, now, state.clock[0].stride)
    surprised = not flags.unabsorbed  # only an urgent reading is absorbed before the write
    if moved or surprised or not flags.prepared:
        planner.prepare(plan, law, state.trust)
    if not planner.solve(plan, law, now):
        flags.status = FAILED
        return
    state.clock[0].solved = state.clock[0].sample
    flags.unreachable = planner.unreachable(plan, law)
    flags.status = CONTROL if flags.unreachable < 0 else UNREACHABLE


@portable
def _command(state: State, law: Law) -> None:
    """The plan's first move, with any probe on top. Probing ends once no input's probe is active.

    Inputs span [−1, 1], so a creep towards 0 leads to the middle of the range.
    """
    flags, signals, probes, plan = state.flags[0], state.signals, state.probes, state.planner
    for i in range(len(signals.command)):
        signals.command[i], plan.added[i] = plan.levels[0, i], 0.0
    if not flags.probing:
        return
    screens, now, blind = state.estimator.screens, state.estimator.now, False
    for o in range(len(screens)):
        limit, y = signals.limits.outputs[o], now[len(now) - len(screens) + o]
        probes.room[o] = min(limit.ceiling - y, y - limit.floor)
        blind |= screens[o].unread > screens[o].usual_gap
        probes.strengths[o] = max(abs(1 + state.trust.checks[o].gain), 1.0)
    flags.status, flags.probing = PROBING, False
    for i in range(len(signals.command)):
        flags.probing |= probe.is_active(probes, i)
        level = creep = 0.0
        if flags.driving:
            level = probe.advance(probes, law, i, blind, not is_complete(signals), state.settings)
            creep = 0.0 if blind else probes.inputs[i].creep
        else:
            probes.inputs[i].left = 0
        # The next plan takes the doublet away again, but not the creep.
        plan.levels[0, i] -= clip(plan.levels[0, i], -creep, creep)
        wanted = clip(plan.levels[0, i], abs(level) - 1, 1 - abs(level)) + level
        rate = largest_move(law, signals.limits.inputs, i, state.clock[0].stride)
        signals.command[i] = clip(wanted, now[i] - rate, now[i] + rate)
        plan.added[i] = signals.command[i] - plan.levels[0, i]


@portable
def _log_step(state: State, law: Law) -> bool:
    """Return whether it has anything to teach. A plant that has long stood still has not."""
    now, sensors, flags = state.estimator.now, state.estimator.sensors, state.flags[0]
    still = log.steps_still(state.log, now, sensors)
    informative = flags.probing or not law.modelled or still < STILL_HORIZONS * law.design.horizon
    learned = informative and flags.inputs_known
    return log.append(state.log, state.signals.applied, now, state.estimator.screens, learned)


@portable
def _watch_outcome(state: State, law: Law) -> None:
    """Relays make swings of their own, and so may whoever else is driving."""
    watch, verdict, settings = state.trust.hunting, state.trust.verdict[0], state.settings
    sensors, now, probing = state.estimator.sensors, state.estimator.now, state.flags[0].probing
    disturbed = hunting.is_disturbed(watch, now[len(watch.inputs) :])
    verdict.disturbed = law.design.horizon if disturbed else max(verdict.disturbed - 1, 0)
    if not verdict.proved:
        return
    steady = state.flags[0].driving and len(state.relays.states) == 0 and not disturbed
    for goal in state.goals:
        steady &= goal.move == 0
    for o in range(len(sensors)):
        borne_out = trust.is_moving(sensors, law, o) and verdict.misfit < settings.misfit / 2
        shortfall = trust.shortfall(state.trust, o)
        hunting.watch_moves(watch, o, shortfall, borne_out, law.time, settings)
        noisier = screen.how_much_noisier(state.estimator.screens, o, sensors[o].deviation)
        harmless = hunting.harmless_swing(watch, o, law.unavoidable[o], noisier, law.time, probing)
        y = now[len(now) - len(sensors) + o]
        hunting.watch_output(watch, o, y, harmless, law.time, steady, settings)
        noise = math.sqrt(state.estimator.screens[o].variance)
        hunting.watch_cycle(watch, o, y, noise, law.time, steady and not probing)
    for i in range(len(watch.inputs)):
        hunting.watch_input(watch, i, now[i], law.time, steady and not probing, settings)


@portable
def _prepare_plan(state: State, law: Law) -> None:
    plan, limits = state.planner, state.signals.limits.inputs
    planner.follow_course(plan, law, state.estimator.now)
    planner.prepare(plan, law, state.trust)
    planner.start_from(plan, law, limits, state.estimator.now, state.clock[0].stride)
    if len(plan.economy.problem.x):
        planner.place_spare_inputs(plan, law, limits)
    state.flags[0].prepared = True
