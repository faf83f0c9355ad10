"""Boils a run of any length down to what a report shows."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..errors import require
from ..live import orders
from ..recording.csv_file import Columns
from ..recording.run_folder import COMMANDS, StoredRun
from ..scenario import Scenario
from ..scenario.file import with_checks_of
from . import curves
from .measures import ByMode
from .verdicts import Verdict, judge
from .windows import with_modes

if TYPE_CHECKING:
    from ...mpc import Model

MOST_RUNS = 30
_POINTS = 4000  # per curve, roughly
_SAMPLED = 1 << 16  # bytes, from which the number of rows is estimated
_TRACKING = {
    "mean_abs_error": "mean error",
    "overshoot_percent": "worst overshoot (%)",
    "settling_time": "settling time (s)",
    "unsettled_steps": "steps not settled",
}


class Digest(NamedTuple):
    scenario: Scenario
    name: str
    title: str
    ending: str  # empty if it ran to its end
    curves: Columns
    measures: dict[str, Any]
    commands: Sequence[float] = ()  # the times of the operator's
    diagnoses: Sequence[tuple[float, str]] = ()  # each with the time from which it held
    model: Callable[[], Model | None] = lambda: None  # which takes a while
    checks: Sequence[Verdict] = ()


class Part(NamedTuple):
    run: int  # its place among those compared
    mode: str  # empty for the whole run
    measures: dict[str, Any]


def digest(
    scenario: Scenario,
    title: str,
    summary: dict[str, Any] | None,
    chunks: Iterable[Columns],
    count: int,
) -> Digest:
    """Of about `count` samples, which come in `chunks` so that a long run fits in memory."""
    parts, measures, diagnoses = [], ByMode(scenario), [(0.0, "")]
    column = scenario.layout.diagnosis
    for chunk in with_modes(scenario, chunks):
        measures.add(chunk)
        step = count // _POINTS + 1
        for time, said in zip(chunk["time"][::step], chunk[column][::step], strict=True):
            if said != diagnoses[-1][1]:
                diagnoses.append((time, said))
        parts.append(curves.thin(curves.derive(scenario, chunk), count // _POINTS * 2))
    require(parts, title, "has no samples")
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if summary is None:
        ending = "no whole summary: the run was killed, or is still going on"
    else:
        ending = "" if summary.get("stop_reason") == "done" else str(summary.get("message"))
    measured = measures.result()
    kept, taken = measured["samples"], (summary or {}).get("samples")
    if isinstance(taken, int) and kept < taken:
        lack = f"incomplete: samples.csv holds only {kept:,} of the run's {taken:,} samples"
        ending = f"{ending}; {lack}" if ending else lack
    made = Digest(scenario, title, title, ending, joined, measured, (), diagnoses[1:])
    return made._replace(checks=(summary or {}).get("checks", ()))


def of_folder(run: StoredRun, checks: Path | None = None) -> Digest:
    """With the verdicts that the run got, or those of the `checks` in another file."""
    judged = with_checks_of(checks, run.scenario) if checks else run.scenario
    with run.samples.open("rb") as file:
        start = file.read(_SAMPLED)
    count = run.samples.stat().st_size * start.count(b"\n") // max(len(start), 1)
    made = digest(run.scenario, run.origin.title, run.summary, run.chunks(), count)
    if checks or "checks" not in (run.summary or {}):
        made = made._replace(checks=judge(judged, run.summary, run.chunks()))
    times = {each.time or 0.0 for each in orders.read(run.folder / COMMANDS, run.scenario)}
    return made._replace(
        name=run.folder.resolve().name, commands=sorted(times), model=partial(_model, run)
    )


def _model(run: StoredRun) -> Model | None:
    """A run that was killed, or learned nothing, is still worth its report."""
    if not run.scenario.controller.learns:
        return None
    from ...mpc import Model

    try:
        return Model.load(run.folder / "model.npz")
    except OSError, ValueError:
        return None


def of_folders(paths: Sequence[str | Path], checks: Path | None = None) -> list[Digest]:
    require(0 < len(paths) <= MOST_RUNS, "report", f"give from 1 to {MOST_RUNS} runs")
    runs = list(map(StoredRun, paths))  # all are checked before any is read
    made = [of_folder(each, checks) for each in runs]
    uses = Counter(each.name for each in made)
    return [
        each if uses[each.name] == 1 else each._replace(name=str(run.folder))
        for each, run in zip(made, runs, strict=True)
    ]


def parts_of(runs: Sequence[Digest]) -> list[Part]:
    """Each run whole or, if it changed its mode or only listened, each of its modes apart."""
    made = []
    for i, run in enumerate(runs):
        modes = run.measures["modes"]
        apart = modes if len(modes) > 1 or run.scenario.listens else {"": run.measures}
        made += [Part(i, mode, measures) for mode, measures in apart.items()]
    return made


def table(columns: Sequence[Part]) -> dict[str, list[float | None]]:
    """For each measure, the value in each part; None where a part has none."""
    rows: dict[str, list[float | None]] = {}
    all_measures = [each.measures for each in columns]
    for name in dict.fromkeys(name for each in all_measures for name in each["outputs"]):
        for key, words in _TRACKING.items():
            rows[f"{name}: {words}"] = [x["outputs"].get(name, {}).get(key) for x in all_measures]
    for name in dict.fromkeys(name for each in all_measures for name in each["travel"]):
        rows[f"{name}: travel"] = [each["travel"].get(name) for each in all_measures]
    for key in ("p50", "p99"):
        rows[f"delay {key} (µs)"] = [each["delay_us"][key] for each in all_measures]
    return rows | {"missed deadlines": [each["missed_deadlines"] for each in all_measures]}
