"""report.png: tracking, inputs, the model's error and size, and time against the deadline."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..rt import Histogram
from .csv_file import Columns
from .scenario import Scenario

_STYLE: Any = {
    "text.parse_math": False,  # names and units are the user's text
    "axes.formatter.use_mathtext": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "axes.spines.top": False,
    "lines.linewidth": 1.1,
    "legend.fontsize": 9,
    "legend.frameon": False,
}
_POINTS = 4000  # per curve, roughly
_ERROR, _DELAY, _BUSY = "\0error", "\0delay", "\0busy"  # no channel can have these names


def draw(scenario: Scenario, chunks: Iterable[Columns], count: int, title: str, path: Path) -> None:
    """Draw about `count` samples, which come in `chunks` so that a long run fits in memory."""
    parts = [_thin(_derive(scenario, chunk), count // _POINTS * 2) for chunk in chunks]
    if not parts:
        return
    curves = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    rows = len(scenario.outputs) + len(scenario.inputs) + 2
    heights = [2.6] * len(scenario.outputs) + [1.7] * (rows - len(scenario.outputs))
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(11, sum(heights) + 0.8), layout="constrained")
        figure.suptitle("\n".join(fill(line, 110) for line in title.splitlines()))
        _panels(scenario, curves, list(figure.subplots(rows, sharex=True, height_ratios=heights)))
        figure.savefig(path, dpi=110)


def _panels(scenario: Scenario, curves: Columns, panels: list[Axes]) -> None:
    time, (*signals, model, timing) = curves["time"], panels
    for axes, each in zip(signals, [*scenario.outputs, *scenario.inputs], strict=True):
        axes.set_ylabel(f"{each.name} ({each.unit})" if each.unit else each.name)
        if each in scenario.outputs:
            axes.step(time, curves[f"{each.name}_setpoint"], "k--", where="post", label="set point")
            axes.plot(time, curves[each.name], label="measured")
            _legend(axes)
        else:
            axes.step(time, curves[each.name], "C1", where="post")
    model.plot(time, curves[_ERROR], "C3", linewidth=0.7)
    model.set_ylabel("prediction error\n(% of range)", color="C3")
    _log_scale(model, curves[_ERROR])
    size = model.twinx()
    size.plot(time, curves["model_size"], "C2")
    size.set_ylabel("model size", color="C2")
    size.set_ylim(bottom=0)
    size.grid(False)
    timing.plot(time, curves[_BUSY], "C7", linewidth=0.7, label="whole sample")
    timing.plot(time, curves[_DELAY], "C4", linewidth=0.7, label="tick to actuator")
    deadline = scenario.timing.deadline or scenario.period
    timing.axhline(deadline * 1e3, color="r", linestyle="--", label="deadline")
    if (missed := curves["late"] + curves["skipped"] > 0).any():
        timing.plot(time[missed], np.full(missed.sum(), deadline * 1e3), "rx", label="missed")
    timing.set(xlabel="time (s)", ylabel="time per\nsample (ms)")
    _log_scale(timing, curves[_BUSY])
    _legend(timing)


def _legend(axes: Axes) -> None:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=4, borderaxespad=0)


def _log_scale(axes: Axes, values: np.ndarray) -> None:
    if (values > 0).any():
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", left=False, labelleft=False)


def _derive(scenario: Scenario, chunk: Columns) -> Columns:
    errors = [
        abs(chunk[y.name] - chunk[f"{y.name}_predicted"]) / (y.range[1] - y.range[0])
        for y in scenario.outputs
    ]
    delay = sum(chunk[f"{name}_us"] for name in ("lateness", "read", "solve", "write"))
    return {name: each for name, each in chunk.items() if name != "status"} | {
        _ERROR: np.maximum(100 * np.fmax.reduce(errors), 1e-4),
        _DELAY: np.asarray(delay) / 1e3,
        _BUSY: (delay + chunk["learn_us"]) / 1e3,
    }


def _thin(columns: Columns, stride: int) -> Columns:
    """Keep the least and the greatest of every `stride` samples, so that spikes stay."""
    if stride <= 2:
        return columns
    starts = np.arange(0, len(columns["time"]), stride)
    return {
        name: np.column_stack([pick.reduceat(each, starts) for pick in (np.fmin, np.fmax)]).ravel()
        for name, each in columns.items()
    }


def draw_latency(times: dict[str, Histogram], period: float, title: str, path: Path) -> None:
    """Histograms on logarithmic axes, where the rare, long times show."""
    with rc_context(_STYLE):
        figure = Figure(figsize=(9, 4.5), layout="constrained")
        axes = figure.subplots()
        for name, histogram in times.items():
            counts, edges = histogram.coarse(per_octave=4)
            axes.stairs(counts, np.array(edges) * 1e6, fill=True, alpha=0.55, label=name)
        axes.axvline(period * 1e6, color="r", linestyle="--", label="period")
        axes.set(xscale="log", xlabel="time (µs)", ylabel="samples")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelbottom=False)
        _log_scale(axes, np.ones(1))
        axes.set_ylim(bottom=0.5)
        _legend(axes)
        figure.suptitle(title)
        figure.savefig(path, dpi=110)
