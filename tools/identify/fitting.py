"""`svmpc identify`: from a log's file to a model, a summary and a picture."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...mpc.identify import FEWEST_SAMPLES, Assessment, Flags, Identified, identify, moves
from ...mpc.identify_record import rms
from ...optim.jit import Array
from ..logs.table import numbers, pick, read_table
from ..logs.times import on_grid, seconds, time_columns
from .results import draw

FILES = "model.npz", "summary.json", "report.png"


class Columns(NamedTuple):
    """Each is a list of names or numbers, separated by commas."""

    inputs: str
    outputs: str
    disturbances: str | None = None
    time: str | None = None  # "none": the rows are evenly spaced


class Log(NamedTuple):
    u: pd.DataFrame  # a row for each sample
    y: pd.DataFrame
    d: pd.DataFrame
    period: float | None  # seconds

    def arrays(self, stop: int | None = None) -> tuple[Array, Array, Array | None]:
        u, y, d = (part.to_numpy()[:stop] for part in self[:3])
        return u, y, d if d.shape[1] else None

    def only(self, inputs: Flags, disturbances: Flags) -> "Log":
        return self._replace(u=self.u.loc[:, inputs], d=self.d.loc[:, disturbances])


def read_log(path: Path, columns: Columns, period: float | None = None) -> Log:
    """The named signals at even times: every `period` seconds, or else at the log's own rate."""
    if not columns.inputs or not columns.outputs:
        raise ValueError("name at least one input and one output")
    table = read_table(path)
    try:
        parts = [pick(table, names or []) for names in columns[:3]]
        signals = pd.concat(parts, axis=1)
        names, inputs = list(signals.columns), parts[0].shape[1]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{twice[0]!r} names two signals")
        rows = numbers(signals)
        if empty := [name for name, x in zip(names, rows.T, strict=True) if np.isnan(x).all()]:
            raise ValueError(f"column {empty[0]!r} is empty")
        stamps = table.iloc[:, :0]
        if (columns.time or "").lower() != "none":
            stamps = pick(table, columns.time) if columns.time else time_columns(table, names)
        if stamps.shape[1]:
            time = pd.Series(seconds(stamps), table.index)
            rows, period = on_grid(rows, inputs, time, period)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    rows = rows[: np.flatnonzero(np.isfinite(rows).any(axis=1))[-1] + 1]
    even, end = pd.DataFrame(rows, columns=names), inputs + parts[1].shape[1]
    return Log(even.iloc[:, :inputs], even.iloc[:, inputs:end], even.iloc[:, end:], period)


def identify_log(
    log: Log,
    validation: Log | float,
    folder: Path,
    title: str,
    progress: Callable[[float], None],
    **tuning: Any,
) -> dict[str, Any]:
    """Fit, test and fill the folder. `validation` is a log, or the share of this to hold out."""
    if taken := [name for name in FILES if (folder / name).exists()]:
        raise ValueError(f"{folder} already holds {taken[0]}: choose another folder")
    test, start, stop = validation, 0, len(log.u)
    if not isinstance(test, Log):
        test, start = log, (stop := round(len(log.u) * (1 - test)))
    if [part.shape[1] for part in test[:3]] != [part.shape[1] for part in log[:3]]:
        raise ValueError("the validation needs as many columns of each kind as the estimation")
    if stop < FEWEST_SAMPLES:
        raise ValueError(f"a fit needs {FEWEST_SAMPLES} samples, and the log leaves it {stop}")
    inputs, disturbances, warnings = _moving(log, stop)
    if log.period is None:
        warnings.append(
            "the log has no time column: give --period, so that a run can check its own"
        )
    if not start and np.array_equal(test.y, log.y, equal_nan=True):
        warnings.append("the validation data were also fitted, so the errors flatter the model")
    log, test = log.only(inputs, disturbances), test.only(inputs, disturbances)

    fit = identify(*log.arrays(stop), period=log.period, progress=progress, **tuning)
    result = fit.assess(*test.arrays(), start=start)
    summary = _summary(log, fit, result, stop)
    summary |= {"warnings": warnings + _doubts(log, result), "folder": str(folder)}
    folder.mkdir(parents=True, exist_ok=True)
    fit.mpc.save(folder / "model.npz")
    (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", "utf-8")
    drivers = pd.concat([test.u, test.d], axis=1)
    draw(result, list(test.y.columns), drivers, test.period, title, folder / "report.png")
    return summary


def _moving(log: Log, stop: int) -> tuple[Flags, Flags, list[str]]:
    """Which inputs and disturbances move in the samples that are fitted, and word of the others."""
    moving, still = [], []
    for kind, part in zip(("input", "output", "disturbance"), log[:3], strict=True):
        moving.append(moves(part.to_numpy()[:stop]))
        ever = dict(zip(part.columns, moves(part.to_numpy()), strict=True))
        still.append(
            [
                f"{kind} {name!r} never moves{' before the held-out part' if ever[name] else ''},"
                " so nothing can be learned about it"
                for name in part.columns[~moving[-1]]
            ]
        )
    if not moving[0].any() or still[1]:
        raise ValueError("; ".join(still[0] + still[1]))
    return (
        moving[0],
        moving[2],
        [f"{each}: the model leaves it out" for each in still[0] + still[2]],
    )


def _doubts(log: Log, result: Assessment) -> list[str]:
    tested = np.where(np.isfinite(result.svm.free_run), result.readings, np.nan)
    spread = rms(tested - np.nansum(tested, axis=0) / np.isfinite(tested).sum(axis=0).clip(1))
    return [
        f"the free run of {name!r} is no better than the mean of its held-out readings:"
        " the model is poor, or that part of the log is too quiet to test it"
        for name in log.y.columns[result.svm.free_run_rmse >= spread]
    ]


def _summary(log: Log, fit: Identified, result: Assessment, fitted: int) -> dict[str, Any]:
    def by_name(values: Array) -> dict[str, float | None]:
        finite = [value if math.isfinite(value) else None for value in values.tolist()]
        return dict(zip(log.y.columns, finite, strict=True))

    svm, arx = (
        {"free_run_rmse": by_name(each.free_run_rmse), "one_step_rmse": by_name(each.one_step_rmse)}
        for each in (result.svm, result.arx)
    )
    stride, drivers = fit.arx.model.stride, [*log.u.columns, *log.d.columns]
    lags = {"output_lags": fit.arx.output_lags, "input_lags": fit.arx.input_lags}
    return {
        "version": 1,
        **svm,
        "arx": arx | lags | {"stride": stride, "dead_time": fit.arx.delay * stride},
        "inputs": list(log.u.columns),
        "disturbances": list(log.d.columns),
        "outputs": list(log.y.columns),
        "period": log.period,
        "fitted_samples": fitted,
        "tested_samples": int(np.isfinite(result.svm.free_run[:, 0]).sum()),
        "missing_readings": int(log.y.iloc[:fitted].isna().to_numpy().sum()),
        "spikes": fit.spikes,
        "stride": fit.svm.stride,
        "dead_time": dict(zip(drivers, fit.mpc.settings["dead_time"], strict=True)),
        "model_size": fit.mpc.model_size,
    }
