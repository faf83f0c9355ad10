"""What `Model` says after an ordinary run, against the truth. The kinds of plant were withheld."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
from scipy.stats import gmean
from svmpc.mpc import Model, SvmMpc

from .awkward import measures, rivals
from .awkward_plants import GRID, WITHHELD, Design, advance, experiment
from .awkward_rivals import pid
from .figure import Figure
from .processes import SVMPC, cost

SEEDS = range(4200, 4210)
SMALL = 1e-3  # a step, at which the true plant is linear
WEAK = 0.1  # of an output's strongest gain: a pair with less is not judged


def learned(kind, seed):
    case = experiment(kind, seed)
    system, measured = case.system.copy(), case.measured.shape[1] > 0
    ranges = [(-1, 1)] * case.inputs, [(-1, 1)] * len(system.y)
    mpc = SvmMpc(*ranges, seed=seed, d_range=(-1, 1) if measured else None)
    for k in range(case.judged):
        d = case.measured[k] if measured else None
        u = mpc.step(system.y + case.noise[k], case.ref[k], d)
        advance(system, np.r_[u, case.measured[k]], case.load[k])
    return case, mpc


def true_steps(case, at, samples):
    """(outputs, inputs, samples), at the model's operating point."""
    design, columns = case.design, []
    valve = np.interp(at.u, GRID, np.gradient(design.valve, GRID))
    sensor = np.interp(at.y, design.sensor, np.gradient(design.sensor, GRID))
    for i in range(case.inputs):
        system = case.system.copy()._replace(valve=GRID.copy(), sensor=GRID.copy())
        system.x[:], system.past[:], rows = 0.0, 0.0, [0 * at.y]
        step = SMALL * np.eye(case.load.shape[1])[i]
        for _ in range(samples - 1):
            advance(system, step, 0 * step)
            rows.append(system.y / SMALL * valve[i] * sensor)
        columns.append(rows)
    return np.transpose(columns, (2, 0, 1))


def holds(case, gains):
    """Whether the true plant comes to rest under the PID, at every set point of the run."""
    long = 4 * case.hold
    calm = case._replace(**{x: 0 * getattr(case, x)[:long] for x in ("noise", "load", "measured")})
    for ref in case.ref[: case.judged : 2 * case.hold]:
        y, _ = pid(calm._replace(ref=np.tile(ref, (long, 1))), gains)
        _, middle, _, end = np.ptp(y.reshape(4, case.hold, -1), axis=1).max(axis=1)
        if end > max(1e-3, 0.7 * middle):
            return False
    return True


def score(job):
    case, mpc = learned(*job)
    model = Model(mpc.stored())
    at, (times, mean, band) = model.point(), model.step_response()
    truth = true_steps(case, at, max(int(times[-1]) + 1, 4 * case.hold))
    gains, delays, finals = [], [], abs(truth[..., -1])
    for o, i in np.argwhere(finals > WEAK * finals.max(axis=1, keepdims=True)):
        paths = [path for path in case.design.paths if (path.output, path.input) == (o, i)]
        found, delay = model.traits()[o][i], min(round(path.delay) for path in paths)
        if not paths[0].extra[-1]:
            gains.append(found.gain is None)
        else:
            gains.append(found.gain is not None and abs(found.gain / truth[o, i, -1] - 1) <= 0.1)
        delays.append(abs((found.dead_time or 0) - delay) <= max(2, 0.1 * delay))
    errors = abs(mean[:, : case.inputs] - truth[..., times.astype(int)])
    held = (errors <= band[:, : case.inputs] + 1e-9).mean()
    stable = error = np.nan
    if case.inputs == len(at.y):
        try:
            tuned = np.transpose([*model.suggest_pid()[:3], 0 * at.y]).copy()
        except ValueError:
            return np.mean(gains), np.mean(delays), held, 0.0, np.nan
        stable, error = holds(case, tuned), measures(case, *pid(case, tuned))[0] / rivals(*job)[0]
    return np.mean(gains), np.mean(delays), held, stable, error


def four_loops(draw, t):
    return Design(draw.coupled(t, draw.matrix(4, (-0.3, 0.3))), 3 * t)


def seconds():
    with tempfile.TemporaryDirectory() as folder:
        learned(four_loops, SEEDS[0])[1].save(file := Path(folder, "model.npz"))
        for name, options in ("--json", ["--json"]), ("with its picture", []):
            taken = min(cost(SVMPC, "inspect", file, *options)[0] for _ in range(2))
            yield Figure(f"4 by 4: seconds for `svmpc inspect`, {name}", taken, at_most=3)


def accuracy(kinds=WITHHELD, seeds=SEEDS, mapped=map):
    scores = np.reshape([*mapped(score, product(kinds, seeds))], (len(kinds), len(seeds), -1))
    gains, delays, held, stable, error = scores.transpose(2, 0, 1)

    def figure(name, values, mean, *limits):
        rows = [(k, v[np.isfinite(v)]) for k, v in zip(kinds, values, strict=True)]
        detail = ", ".join(f"{kind.__name__} {mean(v):.3g}" for kind, v in rows if len(v))
        return Figure(name, mean(values[np.isfinite(values)]), detail, *limits)

    return [
        figure("% of gains within 10%", 100 * gains, np.mean, 95),
        figure("% of dead times within 2 samples or 10%", 100 * delays, np.mean, 95),
        figure("% of 95% bands that hold", 100 * held, np.mean, 90, 99),
        figure("% of square plants with a PID that holds them", 100 * stable, np.mean, 99),
        figure("its error / searched PID's", error, gmean, None, 1.3),
    ]


def run():
    with ProcessPoolExecutor() as pool:
        figures = accuracy(mapped=pool.map)
    return [*figures, *seconds()]
