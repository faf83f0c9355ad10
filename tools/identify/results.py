"""Shows how an identified model did on held-out data, beside the linear ARX."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..._native.jit import Array
from ...mpc import Model
from ...mpc.identify import Assessment
from ...mpc.identify.record import WARM_UP
from ..figures import Picture, save, styled
from ..inspect.drawing import with_step_responses
from ..printing import columns_table, facts_table, number, show
from ..report.curves import thin

POINTS = 2000  # per curve, roughly
COLOURS = "C1", "C0", "C4"  # of the ARX, the twin and the controller's model
HEADINGS = "free run:\ncontroller", "\ntwin", "\nARX", "one step:\nSVM", "\nARX"


def print_summary(summary: dict[str, Any]) -> None:
    arx, period = summary["arx"], summary["period"]
    errors = [of["free_run_rmse"] for of in (summary["controller"], summary, arx)]
    errors += [of["one_step_rmse"] for of in (summary, arx)]
    lines = [
        [name, *("unknown" if each[name] is None else number(each[name]) for each in errors)]
        for name in summary["outputs"]
    ]
    table = columns_table("held-out RMSE", HEADINGS, lines)
    delays = ", ".join(f"{name} {samples}" for name, samples in summary["dead_time"].items())
    rows = {
        "samples": "{fitted_samples:,} fitted, {tested_samples:,} tested".format_map(summary),
        "left out": "{missing_readings:,} missing readings, {spikes:,} spikes".format_map(summary),
        "period": f"{period:.4g} s" if period else "unknown: the log has no time column",
        "twin": ", ".join(f"{share:.0%} {kind} models" for kind, share in summary["twin"].items()),
        "SVM": "stride {stride}, {model_size} support vectors".format_map(summary),
        "dead time": f"{delays} (samples)",
        "ARX": "stride {stride}, {output_lags} output and {input_lags} input lags".format_map(arx),
        "folder": summary["folder"],
    }
    show(table, "", facts_table(rows))


def draw(
    result: Assessment,
    model: Model,
    drivers: pd.DataFrame,
    period: float | None,
    title: str,
    path: Path,
) -> None:
    first = max(int(np.isfinite(result.svm.free_run[:, 0]).argmax()) - WARM_UP, 0)
    time = np.arange(len(drivers)) * (period or 1)

    def plot(axes: Axes, values: Array, label: str, steps: bool = False, **style: Any) -> None:
        shown = np.arange(first, len(values))
        shown = shown[np.isfinite(values[shown])] if steps else shown
        curve = thin({"time": time[shown], "value": values[shown]}, 2 * len(shown) // POINTS)
        axes.plot(curve["time"], curve["value"], label=label, **style)

    heights = [2.8, 1.3] * len(model.outputs) + [1.3] * drivers.shape[1]
    with styled():
        figure = Picture(figsize=(11, sum(heights) + 0.8), layout="constrained")
        figure.suptitle(f"{title}: held-out data")
        area = with_step_responses(figure, model, {})
        panels = iter(rows := area.subplots(len(heights), sharex=True, height_ratios=heights))
        for o, name in enumerate(model.outputs):
            free, step = next(panels), next(panels)
            plot(free, result.readings[:, o], "measured", color="0.35")
            free.axvspan(time[first], time[first + WARM_UP], color="0.9", label="readings given")
            runs = result.arx, result.svm, result.controller
            for label, run, colour in zip(
                ("ARX", "twin", "controller"), runs, COLOURS, strict=True
            ):
                rmse = f"{label}, RMSE {number(run.free_run_rmse[o])}"
                plot(free, run.free_run[:, o], rmse, color=colour)
            for label, errors, colour in zip(("ARX", "SVM"), runs[:2], COLOURS, strict=False):
                rmse = f"{label}, RMSE {number(errors.one_step_rmse[o])}"
                plot(step, errors.step_errors[:, o], rmse, steps=True, color=colour)
            for axes, label in ((free, f"{name}, free run"), (step, "one-step error")):
                axes.set_ylabel(label)
                axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=5, borderaxespad=0)
        for axes, (name, column) in zip(panels, drivers.items(), strict=True):
            plot(axes, column.to_numpy(), "", color="C2", drawstyle="steps-post")
            axes.set_ylabel(str(name))
        rows[-1].set_xlabel("time (s)" if period else "sample")
    save(figure, path)
