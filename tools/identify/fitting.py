"""Fits a model to a log, tests it, and fills a folder with the results."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..._native.jit import Array
from ...mpc import Model
from ...mpc.analysis.process import Process
from ...mpc.identify import FEWEST_SAMPLES, Assessment, Flags, Identified, identify, moves
from ...mpc.identify.record import rms
from ..files import check_folder, write_json
from ..logs.signals import Log
from .results import draw

FILES = "model.npz", "summary.json", "report.png"


def identify_log(
    log: Log,
    validation: Log | float,
    folder: Path,
    title: str,
    progress: Callable[[float], None],
    **tuning: Any,
) -> dict[str, Any]:
    """Fit, test and fill the folder. `validation` is a log, or the share of this to hold out."""
    check_folder(folder, FILES)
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
    names = [*log.u.columns, *log.d.columns, *log.y.columns]
    model = Model(fit.mpc.stored(names))
    if all(each.dead_time is None for row in model.traits() for each in row):
        hint = ": if it comes late in the log, lower --hold-out" if start else ""
        raise ValueError(f"no effect of any input shows in the {stop:,} samples fitted{hint}")
    summary = _summary(log, fit, model, result, stop)
    summary |= {"warnings": [*warnings, *_doubts(log, result)], "folder": str(folder)}
    check_folder(folder, FILES)  # again, since a fit takes a while
    folder.mkdir(parents=True, exist_ok=True)
    fit.mpc.save(folder / "model.npz", names)
    write_json(folder / "summary.json", summary)
    drivers = pd.concat([test.u, test.d], axis=1)
    draw(result, model, drivers, test.period, title, folder / "report.png")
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


def _doubts(log: Log, result: Assessment) -> Iterator[str]:
    tested = np.where(np.isfinite(result.svm.free_run), result.readings, np.nan)
    spread = rms(tested - np.nansum(tested, axis=0) / np.isfinite(tested).sum(axis=0).clip(1))
    quiet = spread < 0.75 * rms(np.diff(tested, axis=0))  # white noise alone gives 0.71
    for o, name in enumerate(log.y.columns):
        useless = f"free run of {name!r} is no better than the mean of its held-out readings"
        if quiet[o]:
            yield f"the held-out readings of {name!r} hardly move, so they do not test the model"
        elif result.svm.free_run_rmse[o] >= spread[o]:
            yield f"the {useless}"
        elif result.controller.free_run_rmse[o] >= spread[o]:
            yield f"the controller's {useless}, so trust only the twin"


def _summary(
    log: Log, fit: Identified, model: Model, result: Assessment, fitted: int
) -> dict[str, Any]:
    def by_name(values: Array) -> dict[str, float | None]:
        finite = [value if math.isfinite(value) else None for value in values.tolist()]
        return dict(zip(log.y.columns, finite, strict=True))

    svm, arx = (
        {"free_run_rmse": by_name(each.free_run_rmse), "one_step_rmse": by_name(each.one_step_rmse)}
        for each in (result.svm, result.arx)
    )
    stride, drivers = fit.arx.model.stride, [*log.u.columns, *log.d.columns]
    lags = {"output_lags": fit.arx.output_lags, "input_lags": fit.arx.input_lags}
    dead_times = [
        min(
            (round(x.dead_time / (log.period or 1)) for x in each if x.dead_time is not None),
            default=0,
        )
        for each in zip(*model.traits(), strict=True)
    ]
    shares: dict[str, float] = {}
    for member, share in zip(fit.twin.members, fit.twin.shares.tolist(), strict=True):
        kind = (
            "arx"
            if member is fit.arx.model
            else "process"
            if isinstance(member, Process)
            else "svm"
        )
        shares[kind] = shares.get(kind, 0.0) + share
    return {
        "version": 1,
        "controller": {"free_run_rmse": by_name(result.controller.free_run_rmse)},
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
        "twin": shares,
        "stride": fit.svm.stride,
        "dead_time": dict(zip(drivers, dead_times, strict=True)),
        "model_size": fit.support,
    }
