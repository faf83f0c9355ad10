"""All that a sample reads and writes, apart from the law. Each array has one owner."""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, records
from ..._native.routines import Routine
from ..._native.vectors import finite
from ...optim import optimiser
from ..limits import directions, each
from ..relay import Relay
from ..settings import GOOD_ENOUGH, ITERATIONS, MOVES, PLAN_LIFE, Settings
from ..signals import Signals
from ..tuning import Tuning
from . import estimator, hesitation
from .estimator import Estimator, empty_estimator
from .goals import empty_goals
from .law import Law, no_law
from .log import Log, empty_log
from .planner import Planner, empty_planner
from .probe import Probes, empty_probes
from .relays import Relays, empty_relays
from .trust import Trust, check, empty_trust

STATUSES = "probing", "control", "unreachable", "failed"
PROBING, CONTROL, UNREACHABLE, FAILED = range(len(STATUSES))


class Pool(NamedTuple):
    """Sums over the samples of one step."""

    readings: Array
    counts: Array  # of the readings that there were
    applied: Array


class State(NamedTuple):
    signals: Signals
    pool: Pool
    estimator: Estimator
    trust: Trust
    goals: Records
    planner: Planner
    probes: Probes
    relays: Relays
    log: Log
    clock: Records
    flags: Records
    settings: Settings
    absorb: Routine


def _absorb(
    settings: Settings, estimate: Estimator, trust: Trust, signals: Signals, law: Law
) -> float:
    """Move the estimate on by the step whose readings it has, and check the model against them."""
    for o in range(len(estimate.sensors)):
        hesitation.absorb(estimate, law, o, estimator.absorb(estimate, law, o, settings))
    for j in range(len(signals.d)):
        if finite(signals.readings[j]):
            estimator.move(estimate, law, len(signals.u) + j, signals.readings[j])
    if law.modelled:
        check(trust, law, estimate.sensors, settings)
    return 0


def empty_state(
    signals: Signals,
    relays: dict[int, Relay],
    seed: int,
    tuning: Tuning,
    learns: bool,
    settings: Settings,
) -> State:
    limits = signals.limits
    inputs, disturbances, outputs = map(len, limits)
    clock = records(
        stride=int,  # samples in a step
        dead_time=int,  # samples, as the user has stated it
        sample=int,  # since the first complete readings
        solved=int,  # the sample of the last good plan
        confirmed=int,  # samples of this step whose applied inputs are known
    )
    stride = tuning.stride or 1
    clock[0] = stride, tuning.dead_time or 0, 0, -PLAN_LIFE * stride, 0
    flags = records(
        status=int,
        unreachable=int,  # the output that the status is about
        learns=bool,
        holds_set_points=bool,
        driving=bool,  # the commands are being applied, so probing makes sense
        started=bool,
        probing=bool,
        inputs_known=bool,  # in most samples of the last step
        unabsorbed=bool,  # a reading has yet to move the estimate on
        prepared=bool,  # the plan's Hessian is factored, under the present law
    )
    for name in ("driving", "probing", "inputs_known"):
        flags[name] = True
    flags["learns"], flags["holds_set_points"] = learns, tuning.hold_set_points
    solver = optimiser(
        tuning.optimiser, MOVES * inputs, ITERATIONS, tuning.line_search, GOOD_ENOUGH
    )
    regulated = int(np.count_nonzero(each("weights", tuning.weights, 1.0, outputs)))
    levels = [len(relays[i].levels) if i in relays else 0 for i in range(inputs)]
    directed = np.asarray(directions(tuning.direction, outputs, inputs).any(axis=1))
    estimate = empty_estimator(inputs + disturbances, outputs)
    trust = empty_trust(inputs, disturbances, directed)
    return State(
        signals,
        Pool(np.zeros(len(signals.readings)), np.zeros(len(signals.readings)), np.zeros(inputs)),
        estimate,
        trust,
        empty_goals(outputs),
        empty_planner(limits, solver, regulated, trust, settings),
        empty_probes(levels, outputs, seed, settings),
        empty_relays(relays, limits),
        empty_log(inputs + disturbances + outputs, outputs),
        clock,
        flags,
        settings,
        Routine(_absorb, settings, estimate, trust, signals, no_law(1, 0, 1)),
    )
