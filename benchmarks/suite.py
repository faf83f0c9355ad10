"""The plants and the test programme on which control quality is measured."""

import contextlib
import os
import random
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from svmpc.mpc import SvmMpc
from svmpc.plants import PLANTS, Change, Load, Plant, Signal, Simulation, noise_at_snr, plant
from tclab import TCLabModel

STEPS, LEARNING_STEPS, SHORTEST, LONGEST = 16, 4, 60, 150
SEEDS = range(1000, 1010)  # the constants of the controller were chosen on others


@plant(
    state=[21.0] * 4,
    inputs=[Signal("Q1", 0, 100), Signal("Q2", 0, 100)],
    outputs=[Signal("T1", 20, 85), Signal("T2", 20, 85)],
    period=8.0,
    step=2.0,
    compiled=True,
)
def tclab(x, u):
    """The heat balance that TCLabModel integrates, for the rivals that are given the model."""
    exchange, first, second = (x[0] - x[1]) / 100, min(max(u[0], 0), 100), min(max(u[1], 0), 100)
    heaters = (
        200 * first / 5720 + (21 - x[0]) / 20 - exchange,
        100 * second / 5720 + (21 - x[1]) / 20 + exchange,
    )
    return (heaters[0], heaters[1], (x[0] - x[2]) / 140, (x[1] - x[3]) / 140), (x[2], x[3])


class ThirdPartyLab(Simulation):
    """TCLabModel itself, with its own noise and quantisation."""

    def __init__(self, plant, period, *, seed, events, **_):
        random.seed(seed)
        self.lab, self.clock = TCLabModel.__new__(TCLabModel), 0.0
        with open(os.devnull, "w") as silence, contextlib.redirect_stdout(silence):
            self.lab.__init__(synced=False)
        self.lab.tlast = 0.0
        super().__init__(plant, period, events=events)

    def read(self):
        return np.array([self.lab.T1, self.lab.T2])

    def _run_until(self, time):
        lab, (first, second) = self.lab, self.input + self.load
        lab.Q1(first), lab.Q2(second), lab.update(time)
        self.state[:], self.time = (lab._H1, lab._H2, lab._T1, lab._T2), time
        self.output[:] = self.state[2:]


class Case(NamedTuple):
    plant: Plant
    low: float  # of the set points
    high: float
    apart: float = 1.0  # how far two outputs' set points may differ, as a share of their span
    changes: tuple = ()  # (parameter, value) from the middle of the run
    simulator: type = Simulation
    parameters: dict | None = None


CASES = {
    "joint": Case(PLANTS["flexible-joint"], 0.2, 0.9),
    "column top": Case(PLANTS["distillation-top"], 0.86, 0.96),
    "column bottom": Case(PLANTS["distillation-bottom"], 0.04, 0.14),
    "Van de Vusse": Case(PLANTS["van-de-vusse"], 0.7, 1.15),
    "pH": Case(PLANTS["neutralisation"], 5.5, 9.5),
    "cascaded tanks": Case(PLANTS["cascaded-tanks"], 2.0, 8.0),
    "motor": Case(PLANTS["motor"], -1.5, 1.5),
    "Duffing": Case(PLANTS["duffing"], -0.8, 0.8),
    "dead time": Case(PLANTS["dead-time"], 0.2, 0.8),
    "gain tripled": Case(PLANTS["two-lags"], 0.2, 0.8, changes=(("gain", 3.0),)),
    "quadruple tank": Case(PLANTS["quadruple-tank"], 8.0, 16.0, apart=0.4),
    "TCLab": Case(tclab, 35.0, 50.0, apart=0.4, simulator=ThirdPartyLab),
}


@dataclass(frozen=True)
class Trial:
    case: Case
    seed: int
    preview: bool = False
    smooth: bool = False  # after learning, ramps and sines take the place of steps
    snr: float = 40.0
    load: float = 0.08  # of the first input's range, from two thirds of the run on
    levels: int = 0  # of a quantised sensor, over the output's range
    spikes: float = 0.0  # share of readings
    missing: float = 0.0
    faster: int = 1  # samples in each of the plant's sensible periods
    hold: int = 0  # further samples at the last set point of the learning steps
    coda: int = 0  # and at the last set point of all


class Outcome(NamedTuple):
    error: float  # mean absolute, of the true outputs after learning, over the set points' span
    travel: float  # of the inputs after learning, in ranges for each step
    settled: float  # the error in the last fifth of each step
    probing: int  # samples
    ref: np.ndarray
    y: np.ndarray
    u: np.ndarray


def programme(trial):
    """The reference, and the sample at which each of its steps ends."""
    case, draw = trial.case, np.random.default_rng([trial.seed, 1])
    lengths = draw.integers(SHORTEST, LONGEST, STEPS, endpoint=True) * trial.faster
    lengths[LEARNING_STEPS - 1] += trial.hold
    lengths[-1] += trial.coda
    shares = draw.random((STEPS, 1)) * (1 - case.apart)
    shares = shares + case.apart * draw.random((STEPS, len(case.plant.outputs)))
    levels, pieces = case.low + (case.high - case.low) * shares, []
    for i, length in enumerate(lengths):
        along = np.ones((length, 1))
        if trial.smooth and i >= LEARNING_STEPS:
            time = np.linspace(0, 1, length)[:, None]
            along = time if i % 2 else (1 - np.cos(3 * np.pi * time)) / 2
        pieces.append(levels[i - 1] + along * (levels[i] - levels[i - 1]))
    return np.vstack(pieces), np.cumsum(lengths), levels


def run(trial, make):
    """Control the trial's plant with `make(simulation)`."""
    case, (ref, ends, levels) = trial.case, programme(trial)
    model, period = case.plant, case.plant.period / trial.faster
    u_span, y_span = (np.array([s.high - s.low for s in x]) for x in (model.inputs, model.outputs))
    middle, later = ((ends[i - 1] + ends[i]) // (2 * trial.faster) * model.period for i in (8, 11))
    events = [Change(middle, *change) for change in case.changes]
    events.append(Load(later, trial.load * u_span[0] * (-1) ** trial.seed))
    simulation = case.simulator(
        model,
        period,
        seed=trial.seed,
        noise=noise_at_snr(levels, trial.snr),
        quantum=y_span / trial.levels if trial.levels else 0.0,
        parameters=case.parameters,
        events=events,
    )
    draw = np.random.default_rng([trial.seed, 2])
    faults = draw.uniform(0.05, 0.5, ref.shape) * draw.choice([-1, 1], ref.shape) * y_span
    faults *= draw.random(ref.shape) < trial.spikes
    faults[draw.random(ref.shape) < trial.missing] = np.nan
    controller, probing = make(simulation), 0
    ahead = controller.lookahead if trial.preview else 1
    y, u = np.empty_like(ref), np.empty((len(ref), len(u_span)))
    for k in range(len(ref)):
        y[k] = simulation.output
        u[k] = controller.step(simulation.read() + faults[k], ref[k : k + ahead])
        probing += controller.status == "probing"
        simulation.advance(u[k])
    errors = np.split(abs(y - ref) / (case.high - case.low), ends[:-1])[LEARNING_STEPS:]
    travel = (abs(np.diff(u[ends[LEARNING_STEPS - 1] :], axis=0)) / u_span).sum() / len(errors)
    settled = np.mean([step[-len(step) // 5 :].mean() for step in errors])
    return Outcome(np.vstack(errors).mean(), travel, settled, probing, ref, y, u)


def given(simulation):
    """All that svmpc is told: the bounds, the ranges, and where the inputs are."""
    model = simulation.plant
    return {
        "u_bounds": [(s.low, s.high) for s in model.inputs],
        "y_range": [(s.low, s.high) for s in model.outputs],
        "u0": [s.start for s in model.inputs],
    }


def default(trial, **options):
    return run(trial, lambda simulation: SvmMpc(**given(simulation), seed=trial.seed, **options))


def classic(trial, **options):
    return run(trial, lambda each: SvmMpc.classic(**given(each), seed=trial.seed, **options))
