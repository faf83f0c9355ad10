"""Draws a run, or several side by side."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from textwrap import fill, shorten

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure, FigureBase
from matplotlib.table import Table
from matplotlib.transforms import Bbox

from ..figures import Picture, legend, log_scale, styled
from ..printing import CHECK_HEADINGS, check_cells, number
from ..scenario.tables import Input, Reading
from .curves import BUSY, DELAY, ERROR
from .digests import Digest, Part, of_folders, parts_of, table

_DASHES = ("-", "--", ":")  # for more runs than there are colours
_BAR_COLUMNS = 4
_SAID = "C0", "C1", "C4", "C5", "C6", "C7"  # diagnoses; green is kept for the one that all is well
_SHADES = {"listen": "C9", "manual": "C7", "shadow": "C8", "automatic": "C2"}
_PASSED = {True: "C2", False: "C3"}
_ROW = 0.24  # inches, in a table


def draw_report(*runs: str | Path) -> Figure:
    """The figure of `svmpc report`, for the folders of one or more runs."""
    return figure(of_folders(runs))


def figure(runs: Sequence[Digest]) -> Figure:
    with styled():
        return _single(runs[0]) if len(runs) == 1 else _comparison(runs)


def _label(channel: Input | Reading) -> str:
    return fill(f"{channel.name} ({channel.unit})" if channel.unit else channel.name, 22)


def _single(run: Digest) -> Figure:
    scenario, curves, time = run.scenario, run.curves, run.curves["time"]
    channels = [*scenario.outputs, *scenario.inputs, *scenario.disturbances]
    heights = [2.6] * len(scenario.outputs) + [1.7] * (len(channels) - len(scenario.outputs) + 2)
    heights += [1.2] if run.diagnoses else []
    modes, height = run.measures["modes"], sum(heights) + 0.8 + (0.6 if run.diagnoses else 0)
    rows = table(parts_of([run])) if len(modes) > 1 else {}
    extra = _ROW * (len(rows) + 1) if rows else 0.0
    listed = _ROW * (len(run.checks) + 1.5) if run.checks else 0.0
    area = drawn = Picture(figsize=(11, height + extra + listed), layout="constrained")
    if learned := run.model():
        from ..inspect.drawing import with_step_responses

        area = with_step_responses(drawn, learned, {each.name: each.unit for each in channels})
    if listed:
        ratios = height + extra, listed
        area, below = np.ravel(np.asarray(area.subfigures(2, height_ratios=ratios)))
        _table_of_checks(below.add_subplot(), run)
    if rows:
        area, below = np.ravel(np.asarray(area.subfigures(2, height_ratios=(height, extra))))
        _table_of_modes(below.add_subplot(), list(modes), rows)
    drawn.suptitle("\n".join(fill(line, 110) for line in (run.title, run.ending) if line))
    *signals, model, timing = area.subplots(len(heights), sharex=True, height_ratios=heights)
    if run.diagnoses:
        _confidence(run, signals.pop())
    for axes, each in zip(signals, channels, strict=True):
        axes.set_ylabel(_label(each))
        if rows:
            _shade_modes(run, axes, named=axes is signals[0])
            _mark_changes(run, axes, "k")
        _mark_checks(run, axes, each.name)
        if run.commands:
            style = {"colors": "C5", "linestyles": ":", "label": "operator's command"}
            axes.vlines(run.commands, 0, 1, transform=axes.get_xaxis_transform(), **style)
        if each in scenario.outputs:
            if zone := getattr(each, "zone", None):
                axes.axhspan(*zone, color="k", alpha=0.1, linewidth=0, label="zone")
            else:
                setpoint = curves[f"{each.name}_setpoint"]
                axes.step(time, setpoint, "k--", where="post", label="set point")
            axes.plot(time, curves[each.name], label="measured")
            legend(axes)
        elif scenario.listens and each in scenario.inputs:
            style = {"where": "post", "linewidth": 0.8, "label": "svmpc would have applied"}
            axes.step(time, curves[each.name], "C4", **style)
            axes.step(time, curves[f"{each.name}_applied"], "C1", where="post", label="applied")
            legend(axes)
        else:
            axes.step(
                time, curves[each.name], "C1" if each in scenario.inputs else "C7", where="post"
            )
    _model_and_timing(run, model, timing)
    _mark_checks(run, timing, None)
    return drawn


def _mark_changes(run: Digest, axes: Axes, colour: str) -> None:
    if times := [each["time"] for each in run.measures["mode_changes"]]:
        axes.vlines(times, 0, 1, colour, "-.", transform=axes.get_xaxis_transform(), linewidth=1)


def _shade_modes(run: Digest, axes: Axes, named: bool) -> None:
    time, modes, changes = run.curves["time"], run.measures["modes"], run.measures["mode_changes"]
    edges = [time[0], *(each["time"] for each in changes), time[-1]]
    order = [next(iter(modes)), *(each["mode"] for each in changes)]
    for mode in modes:
        spans = [(a, b - a) for (a, b), x in zip(pairwise(edges), order, strict=True) if x == mode]
        style = {"color": _SHADES[mode], "alpha": 0.15, "label": mode if named else None}
        axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), linewidth=0, **style)


def _table_of_modes(axes: Axes, modes: list[str], rows: dict[str, list[float | None]]) -> None:
    cells = [[shorten(label, 60), *map(number, values)] for label, values in rows.items()]
    drawn = _table(axes, ["", *modes], cells)
    for column, mode in enumerate(modes, 1):
        drawn[0, column].set_facecolor(to_rgba(_SHADES[mode], 0.15))


def _table_of_checks(axes: Axes, run: Digest) -> None:
    cells = [
        [shorten(f"{i}. {name}", 60), *rest]
        for i, (name, *rest) in enumerate(map(check_cells, run.checks), 1)
    ]
    drawn = _table(axes, ["check", *CHECK_HEADINGS], cells)
    for row, each in enumerate(run.checks, 1):
        drawn[row, len(CHECK_HEADINGS)].set_facecolor(to_rgba(_PASSED[each["passed"]], 0.25))


def _table(axes: Axes, headings: list[str], cells: list[list[str]]) -> Table:
    widths = [0.45, *[0.15] * (len(headings) - 1)]
    drawn = axes.table(cells, colLabels=headings, colWidths=widths, bbox=Bbox.unit())
    drawn.auto_set_font_size(False)
    for (_, column), cell in drawn.get_celld().items():
        cell.set_edgecolor("0.85")
        cell.set_text_props(horizontalalignment="right" if column else "left")
    axes.set_axis_off()
    return drawn


def _mark_checks(run: Digest, axes: Axes, signal: str | None) -> None:
    """Each check's number at the time when it was worst, and the limits that are levels."""
    time, across = run.curves["time"], axes.get_xaxis_transform()
    own = [(i, each) for i, each in enumerate(run.checks, 1) if each["signal"] == signal]
    for place, (i, each) in enumerate(own):
        colour = _PASSED[each["passed"]]
        if each["measure"] in ("min", "max"):
            limits = [x for x in (each["at_least"], each["at_most"]) if x is not None]
            span = np.clip([each["from"] or 0, each["to"] or np.inf], time[0], time[-1])
            axes.hlines(limits, span[0], span[1], colour, "--", linewidth=0.9)
        if (at := each["worst_at"]) is not None:
            axes.axvline(at, color=colour, linestyle=":", linewidth=1)
            style = {"boxstyle": "circle,pad=0.15", "facecolor": "w", "edgecolor": colour}
            height = 0.08 + 0.14 * (place % 6)
            axes.text(at, height, str(i), transform=across, ha="center", fontsize=8, bbox=style)


def _confidence(run: Digest, axes: Axes) -> None:
    """Behind the curve, a colour for each of the diagnoses that held longest."""
    from ...mpc import diagnosis

    time, spans = run.curves["time"], {}
    ends = [*(start for start, _ in run.diagnoses[1:]), time[-1]]
    for (start, sentence), end in zip(run.diagnoses, ends, strict=True):
        spans.setdefault(sentence, []).append((start, end - start))
    longest = sorted(spans, key=lambda each: -sum(length for _, length in spans[each]))[
        : len(_SAID)
    ]
    fine, others = diagnosis.sentence(diagnosis.Diagnosis.FINE, (), ()), iter(_SAID)
    for sentence in (each for each in spans if each in longest):
        color = _PASSED[True] if sentence == fine else next(others)
        axes.broken_barh(
            spans[sentence], (0, 1), color=color, alpha=0.3, linewidth=0, label=sentence
        )
    axes.plot(time, run.curves[run.scenario.layout.confidence], "k")
    axes.set(ylabel="confidence", ylim=(-0.03, 1.03))
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0, fontsize=8)


def _model_and_timing(run: Digest, model: Axes, timing: Axes) -> None:
    scenario, curves, time = run.scenario, run.curves, run.curves["time"]
    model.plot(time, curves[ERROR], "C3", linewidth=0.7)
    model.set_ylabel("prediction error\n(% of range)", color="C3")
    log_scale(model, curves[ERROR])
    size = model.twinx()
    size.plot(time, curves["model_size"], "C2")
    size.set_ylabel("model size", color="C2")
    size.set_ylim(bottom=0)
    size.grid(False)
    timing.plot(time, curves[BUSY], "C7", linewidth=0.7, label="whole sample")
    timing.plot(time, curves[DELAY], "C4", linewidth=0.7, label="tick to actuator")
    deadline = scenario.timing.deadline or scenario.period
    timing.axhline(deadline * 1e3, color="r", linestyle="--", label="deadline")
    if (missed := curves["late"] + curves["skipped"] > 0).any():
        timing.plot(time[missed], np.full(missed.sum(), deadline * 1e3), "rx", label="missed")
    timing.set(xlabel="time (s)", ylabel="time per\nsample (ms)")
    log_scale(timing, curves[BUSY])
    legend(timing)


def _comparison(runs: Sequence[Digest]) -> Figure:
    """The signals of all the runs by name, and a bar chart for each measure."""
    outputs = {y.name: y for run in runs for y in run.scenario.outputs}
    channels = outputs | {u.name: u for run in runs for u in run.scenario.inputs}
    heights = [2.6 if name in outputs else 1.7 for name in channels]
    bars = parts_of(runs)
    measures, columns = table(bars), min(_BAR_COLUMNS, len(runs))
    rows = -(-len(measures) // _BAR_COLUMNS)
    parts = sum(heights) + 0.5 + 0.25 * -(-len(runs) // columns), rows * (0.8 + 0.28 * len(bars))
    drawn = Picture(figsize=(11, sum(parts)), layout="constrained")
    above, below = np.ravel(np.asarray(drawn.subfigures(2, height_ratios=parts)))
    panels = above.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    lines = {}
    for axes, (name, channel) in zip(panels, channels.items(), strict=True):
        axes.set_ylabel(_label(channel))
        for i, run in enumerate(runs):
            if name not in (*run.scenario.layout.outputs, *run.scenario.layout.inputs):
                continue
            time, style = run.curves["time"], {"color": f"C{i}", "ls": _DASHES[i // 10 % 3]}
            if (setpoint := run.curves.get(f"{name}_setpoint")) is not None:
                axes.step(time, setpoint, "k--", where="post", linewidth=0.8, zorder=3)
            steps = "default" if name in outputs else "steps-post"
            values = run.curves[run.scenario.column_of(name)]
            (lines[i],) = axes.plot(time, values, drawstyle=steps, alpha=0.85, **style)
            _mark_changes(run, axes, f"C{i}")
    panels[-1].set_xlabel("time (s)")
    labels = [
        f"{i + 1}: {run.name}{' (cut short)' if run.ending else ''}" for i, run in enumerate(runs)
    ]
    handles = [lines[i] for i in range(len(runs))]
    fitting = max(min(columns, 130 // (max(map(len, labels)) + 6)), 1)
    above.legend(handles, labels, loc="outside upper center", ncols=fitting)
    _bars(below, rows, bars, measures)
    return drawn


def _bars(
    area: FigureBase, rows: int, parts: Sequence[Part], measures: dict[str, list[float | None]]
) -> None:
    labels = [f"{each.run + 1} {each.mode}".strip() for each in parts]
    for place, (name, values) in enumerate(measures.items(), 1):
        axes, numbers = area.add_subplot(rows, _BAR_COLUMNS, place), range(1, len(values) + 1)
        lengths = [each or 0.0 for each in values]
        bars = axes.barh(numbers, lengths, color=[f"C{each.run}" for each in parts])
        axes.bar_label(bars, [number(each) for each in values], padding=3, fontsize=9)
        axes.set_title(fill(shorten(name, 90), 30), fontsize=10, loc="left")
        axes.set(yticks=numbers, yticklabels=labels, xticks=[], xlim=(0, 1.35 * max(lengths) or 1))
        axes.spines[["bottom", "right"]].set_visible(False)
        axes.invert_yaxis()
        axes.grid(False)
