"""`svmpc identify` on measured logs, on a million rows, and as the start of a run.

The measured logs are other people's, and no part of the project: docs/performance.md names them.
SVMPC_LOGS is the folder that holds them. Without it, only the simulated cases run.
"""

import json
import os
import tempfile
import zlib
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from svmpc.mpc import SvmMpc
from svmpc.mpc.identify import identify
from svmpc.plants import Simulation, noise_at_snr

from . import awkward_plants, suite
from .figure import Figure
from .processes import SVMPC, cost

TANKS = "--inputs uEst --outputs yEst --validate-inputs uVal --validate-outputs yVal"
OTHERS = {
    "daisy_dryer.dat": "--inputs 1 --outputs 2",
    "tclab_apm_multistep_1s.txt": "--inputs 2,3 --outputs 4,5",
    "tclab_nd_sine.csv": "--inputs Q1 --outputs T1,T2",
}
SHORT_KINDS = [
    getattr(awkward_plants, name)
    for name in ("many_lags", "overshooting", "recycle", "ill_conditioned", "swelling_level")
]
ROWS, LOGGED, START, SEEDS = 1_000_000, 1500, 200, 3


def command(log, options):
    """The summary, the seconds and the peak megabytes of a whole `svmpc identify`."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = "identify", log, *options.split(), "--json", "--out", folder
        seconds, megabytes, printed = cost(SVMPC, *arguments)
    return json.loads(printed), seconds, megabytes


def against_arx(name, summary):
    for output, error in summary["free_run_rmse"].items():
        arx = summary["arx"]["free_run_rmse"][output]
        title = f"{name}, {output}: free-run RMSE / ARX's"
        yield Figure(title, error / arx, f"{error:.3g} and {arx:.3g}", at_most=1.05)


def measured(folder):
    summary, seconds, _ = command(folder / "cascaded_tanks.csv", TANKS)
    yield Figure("cascaded tanks: free-run RMSE, V", summary["free_run_rmse"]["yEst"], at_most=0.3)
    error = summary["controller"]["free_run_rmse"]["yEst"]
    yield Figure("cascaded tanks: the controller's free-run RMSE, V", error, at_most=0.35)
    yield Figure("cascaded tanks: seconds", seconds, at_most=30)
    yield from against_arx("cascaded tanks", summary)
    for name, options in OTHERS.items():
        yield from against_arx(name, command(folder / name, options)[0])


def logged(case, samples, seed):
    """Inputs and readings of the plant under random steps of its inputs."""
    plant, draw = case.plant, np.random.default_rng([seed, 3])
    low, high = np.array([(each.low, each.high) for each in plant.inputs]).T
    levels = draw.uniform(low, high, (samples // 5, len(low)))
    u = np.repeat(levels, draw.integers(5, 40, len(levels)), axis=0)[:samples]
    simulation, y = simulate(case, seed + 100), np.empty((samples, len(plant.outputs)))
    for k in range(samples):
        y[k] = simulation.read()
        simulation.advance(u[k])
    return u, y


def simulate(case, seed):
    noise = noise_at_snr(np.linspace(case.low, case.high), 40)
    return Simulation(case.plant, seed=seed, noise=noise)


def million_rows(folder):
    u, y = logged(suite.CASES["cascaded tanks"], ROWS, 0)
    stamps = pd.date_range("2025-01-01", periods=ROWS, freq="4s")
    table = pd.DataFrame({"time": stamps, "pump": u[:, 0], "level": y[:, 0]})
    table.to_csv(folder / "long.csv", index=False, float_format="%.4f")
    summary, seconds, megabytes = command(folder / "long.csv", "--inputs pump --outputs level")
    yield Figure("a million rows: seconds", seconds, at_most=20)
    yield Figure("a million rows: peak MB", megabytes, at_most=500)
    yield from against_arx("a million rows", summary)


def short_log(kind, seed):
    """200 to 500 noisy rows of a linear plant, under random steps."""
    draw = awkward_plants.Draw(seed, zlib.crc32(kind.__name__.encode()))
    design, random, rows = kind(draw, draw(2, 15)), draw.random, int(draw(200, 500))
    system = awkward_plants.sampled(design)
    holds = random.integers(3, 4 + design.time, (system.past.shape[1], rows))
    u = np.column_stack([random.uniform(-1, 1, rows).repeat(each)[:rows] for each in holds])
    y = np.empty((rows, len(system.y)))
    for k in range(rows):
        y[k] = system.y
        awkward_plants.advance(system, u[k], 0 * u[k])
    return u, y + y.std(axis=0) * draw(0.003, 0.1) * random.normal(size=y.shape)


def short_logs(kinds=SHORT_KINDS, seeds=range(200, 205)):
    ratios = []
    for kind, seed in product(kinds, seeds):
        u, y = short_log(kind, seed)
        stop = round(0.7 * len(u))
        result = identify(u[:stop], y[:stop]).assess(u, y, start=stop)
        ratios.extend(result.svm.free_run_rmse / result.arx.free_run_rmse)
    title = f"{len(ratios)} outputs of short logs: free-run RMSE / ARX's"
    yield Figure(title, gmean(ratios), at_most=1)
    above = f"{sum(each > 1.05 for each in ratios)} above"
    yield Figure("the same, worst", max(ratios), above, at_most=1.05)


def first_error(case, seed, model):
    """The mean absolute error over the first samples of the control benchmark's programme."""
    simulation, errors = simulate(case, seed), []
    mpc = SvmMpc(**suite.given(simulation), seed=seed)
    if model:
        mpc.load(model)
    for ref in suite.programme(suite.Trial(case, seed))[0][:START]:
        errors.append(abs(simulation.output - ref).mean())
        simulation.advance(mpc.step(simulation.read(), ref))
    return np.mean(errors)


def warm_start(folder):
    ratios, model = {}, folder / "model.npz"
    for name, case in suite.CASES.items():
        if not case.changes and case.simulator is Simulation:
            identify(*logged(case, LOGGED, 0)).mpc.save(model)
            warm, cold = (
                sum(first_error(case, seed, start) for seed in range(SEEDS))
                for start in (model, None)
            )
            ratios[name] = warm / cold
    mean = float(np.exp(np.log([*ratios.values()]).mean()))
    detail = ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items())
    yield Figure(
        f"error of the first {START} samples / an empty start's", mean, detail, at_most=0.5
    )


def run():
    with tempfile.TemporaryDirectory() as scratch:
        figures = [*warm_start(Path(scratch)), *million_rows(Path(scratch))]  # the first compiles
    figures += short_logs()
    if logs := os.environ.get("SVMPC_LOGS"):
        figures += measured(Path(logs))
    return figures
