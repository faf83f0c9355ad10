"""A long life of a random plant: its set points, its loads and its troubles, all from one seed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from . import awkward_plants
from .awkward_plants import GRID, Design, Draw, Experiment, Path, advance, experiment
from .lives_pi import Pi, simc_gains
from .lives_troubles import SCHEDULED, TROUBLES, Loop, Trouble
from .random_plants import random_case

LEARNING, HOLDS = 6, 30  # holds in which the plant is learned, and in all
ONSETS = 7, 18  # holds between which troubles start
SETTLED = 0.02  # a mean error of 1% of the range


def heated_mass(draw, t):
    """A room or a kiln, which is far slower than its heater."""
    slow = 30 * t**0.7
    return Design([Path(draw(0.9, 2.5), (slow, slow * draw(0.01, 0.1)), draw(1, 5))], 0.5 * slow)


def curved_chain(draw, t):
    """One of `random_plants`."""
    p = {"damping": 1.0, "lead": 0.0, "bend": 0.0, "curve": 0.0}
    case = random_case(draw.random.integers(2**31))
    p |= case.parameters
    pair = p["slow"] * p["fast"], p["damping"] * (p["slow"] + p["fast"]), 1.0
    path = Path(p["gain"], (p["fastest"],), case.plant.delay, p["lead"], pair)
    valve, sensor = GRID + p["bend"] * GRID**2 / 2, GRID + p["curve"] * np.tanh(2 * GRID) / 2
    return Design([path], 2 * p["slow"] + path.delay, valve, sensor)


KINDS = (*awkward_plants.TUNING, *awkward_plants.WITHHELD, heated_mass, curved_chain)


class Event(NamedTuple):
    name: str
    loop: int
    start: int
    end: int
    trouble: Trouble


class Life(NamedTuple):
    """Arrays have a row for each sample."""

    kind: str
    case: Experiment  # with the life's own set points, noise and loads
    quantum: float  # of the sensors, or 0
    gains: np.ndarray  # of its PI
    events: tuple[Event, ...] = ()
    advance: Callable = advance  # (system, the inputs and the disturbances, the load)

    def __str__(self):
        events = (f"{each.name} at {each.start}" for each in self.events)
        return f"{self.kind} with {', '.join(events) or 'no trouble'}"


class Record(NamedTuple):
    y: np.ndarray  # true
    u: np.ndarray  # as commanded
    trusted: np.ndarray


def live(life, controller):
    """The controller is told nothing of the troubles."""
    case, system = life.case, life.case.system.copy()
    y, u = np.empty_like(case.ref), np.empty((len(case.ref), case.inputs))
    trusted, measures = np.empty(len(y), bool), case.measured.shape[1] > 0
    results, positions = np.zeros((2, len(life.events)))  # the last that each trouble passed on
    for k, ref in enumerate(case.ref):
        y[k], reading = system.y, system.y + case.noise[k]
        if life.quantum:
            reading = life.quantum * np.round(reading / life.quantum)
        for n, (_, loop, start, end, trouble) in enumerate(life.events):
            if trouble.sensor and start <= k < end:
                reading[loop] = trouble.sensor(k - start, reading[loop], results[n])
            results[n] = reading[loop]
        u[k] = controller.step(reading, ref, case.measured[k] if measures else None)
        trusted[k], applied = controller.trusted, np.append(u[k], case.measured[k])
        for n, (_, loop, start, end, trouble) in enumerate(life.events):
            if trouble.valve and start <= k < end:
                applied[loop] = trouble.valve(k - start, applied[loop], positions[n])
            if trouble.wear and start <= k < end:
                trouble.wear(k - start, system)
            positions[n] = applied[loop]
        life.advance(system, applied, case.load[k])
    return Record(y, u, trusted)


def late_errors(life, record):
    """The mean error in the second half of each hold."""
    hold, errors = life.case.hold, abs(record.y - life.case.ref).mean(axis=1)
    return errors.reshape(-1, hold)[:, hold // 2 :].mean(axis=1)


def draw_life(seed, troubles):
    """The plant and its schedule do not depend on the number of troubles."""
    draw = Draw(22, seed)
    kind = _kind(draw)
    case = _lengthened(experiment(kind, seed), draw)
    quantum = draw(0.002, 0.015) if draw.random.random() < 0.25 else 0.0
    life, healthy = with_a_working_pi(Life(kind.__name__, case, quantum, simc_gains(case)))
    for index in draw.random.permutation(len(TROUBLES))[:troubles]:
        life = troubled(life, TROUBLES[index], healthy.u, draw, _traits)
    return life


def hold_of(seed):
    """Of that life, which lasts for `HOLDS` of them."""
    return experiment(_kind(Draw(22, seed)), seed).hold


def _kind(draw):
    return KINDS[draw.random.integers(len(KINDS))]


def _lengthened(case, draw):
    """After the learning steps, the set point changes in every other hold, and a load in some."""
    random, hold, samples = draw.random, case.hold, HOLDS * case.hold
    levels = case.ref[: case.judged : hold]
    chosen = random.integers(len(levels), size=HOLDS)
    chosen[:LEARNING] = range(LEARNING)
    for k in range(LEARNING, HOLDS):
        chosen[k] = chosen[k - 1] if random.random() < 0.5 else chosen[k]
    load, strongest = np.zeros((samples, case.load.shape[1])), abs(case.load[-1, 0])
    for k in np.sort(random.integers(LEARNING * hold, samples, size=5)):
        load[k:, 0] = strongest * random.uniform(-0.5, 0.5)
    load[:, 0] += awkward_plants.wander(case.design, random, samples) * _authority(case, 0)
    noise = case.noise.std(axis=0) * random.normal(size=(samples, case.ref.shape[1]))
    measured = case.measured[np.arange(samples) % case.judged]
    return case._replace(
        ref=levels[chosen].repeat(hold, axis=0), noise=noise, load=load, measured=measured
    )


def with_a_working_pi(life):
    """The rule fails on some plants, such as those that ring. Then its gain is halved a few times.

    Also return the healthy life under that PI.
    """
    best = None
    for share in 1, 1 / 2, 1 / 4, 1 / 8:
        tried = life._replace(gains=life.gains * [share, 1])
        record = live(tried, Pi(tried.gains, life.case.inputs))
        error = late_errors(tried, record)[LEARNING:].mean()
        if best and error > best[0]:
            break
        best = error, tried, record
        if error < SETTLED:
            break
    return best[1:]


def _gain(case, loop):
    return awkward_plants.steady_gains(case.design)[loop, loop]


def _authority(case, loop):
    return min(1 / abs(_gain(case, loop)), 1.0)


def _traits(case, loop):
    integrates = not case.design.paths[0].extra[-1]
    return case.design.time, _authority(case, loop), np.sign(_gain(case, loop)), integrates


def troubled(life, kind, healthy_u, draw, traits):
    """traits: (case, loop) → its time, its authority, its sign, and whether it integrates."""
    case, number = life.case, int(draw.random.integers(len(life.gains)))
    start = int(draw.random.uniform(*ONSETS) * case.hold)
    start -= start % case.hold if kind in SCHEDULED else 0
    settled = start - start % case.hold  # the end of the last whole hold
    level = healthy_u[settled - case.hold // 4 : settled, number].mean()
    time, *plant = traits(case, number)
    loop = Loop(number, time, case.hold, len(case.ref) - start, level, *plant)
    trouble = kind(draw, loop)
    ages = np.arange(int(min(trouble.lasts, loop.left)))
    ref, load = case.ref.copy(), case.load.copy()
    if trouble.ref:
        ref[start + ages, number] = trouble.ref(ages)
    if trouble.load:
        load[start + ages, number] += trouble.load(ages)
    event = Event(kind.__name__, number, start, start + len(ages), trouble)
    return life._replace(case=case._replace(ref=ref, load=load), events=(*life.events, event))
