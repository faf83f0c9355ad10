"""A sweep's results as a table, a plot and a page of text."""

import csv
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from ..junit import Case
from ..recording.csv_file import as_text
from .plan import Plan
from .workers import Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GROUPS, _FAILURES, _TICKS = 24, 5, 8  # the most that are printed, or labelled


def table(plan: Plan, done: Mapping[int, Row]) -> list[Row]:
    """Every row, in order and with the same columns."""
    figures = [f"{name}_{kind}" for name in plan.outputs for kind in ("error", "late_error")]
    figures += [f"{each['name']}_travel" for each in plan.scenario["inputs"]]
    figures += ["outside_data"] * any("outside_data" in each for each in done.values())
    columns = ["passed", "stop_reason", "samples", *figures, "message"]
    return [
        {"row": i} | plan.settings(i) | {name: done[i].get(name) for name in columns}
        for i in range(len(plan))
    ]


def spread(rows: Sequence[Row], column: str) -> dict[str, float] | None:
    """Of the runs that ran to the end, since the error of one that tripped early is no guide."""
    if not (values := [x[column] for x in rows if _whole(x) and x.get(column) is not None]):
        return None
    shares = np.percentile(values, [50, 95, 100]).tolist()
    return dict(zip(("median", "p95", "worst"), shares, strict=True))


def write_table(rows: Sequence[Row], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        for cells in (rows[0].keys(), *(row.values() for row in rows)):
            writer.writerow(as_text(x) if isinstance(x, str) else x for x in cells)


def cases_of(plan: Plan, rows: Sequence[Row], summary: dict[str, Any]) -> list[Case]:
    """Failures that `min_pass` allows are excused, so that CI agrees with the exit status."""
    excused = not summary["exit_status"]
    return [
        Case(f"row {i}: {plan.describe(i)}", x["passed"], x["message"], excused, _seconds(plan, x))
        for i, x in enumerate(rows)
    ]


def _seconds(plan: Plan, row: Row) -> float:
    return (row["samples"] or 0) * row.get("period", plan.scenario["period"])


def print_sweep(plan: Plan, rows: Sequence[Row], summary: dict[str, Any]) -> None:
    from ..printing import columns_table, number, show

    keys, groups = [key for key, _ in plan.vary], []
    if len(rows) <= _GROUPS * len(plan.seeds):  # a line for each combination
        groups = [rows[i : i + len(plan.seeds)] for i in range(0, len(rows), len(plan.seeds))]
    errors = [f"{name} error\n{kind}" for name in plan.outputs for kind in ("median", "worst")]
    headings = *(key.replace(".", ".\n", 1) for key in keys), "passed", *errors
    lines = columns_table(None, headings, [])
    for group in (*(groups if len(groups) > 1 else ()), rows):
        cells = ["all" if group is rows else str(group[0][key]) for key in keys]
        cells.append(f"{sum(row['passed'] for row in group)}/{len(group)}")
        for name in plan.outputs:
            figures = spread(group, f"{name}_error")
            cells += [number(figures[x]) if figures else "-" for x in ("median", "worst")]
        lines.add_row(*cells, style="bold" if group is rows else None)
    show(lines)
    if outside := summary["outside_data"]:
        show("outside the model's data: median {median:.1%}, worst {worst:.1%}".format_map(outside))
    failed = summary["failed_rows"]
    for row in failed[:_FAILURES]:
        show(f"row {row} ({plan.describe(row)}): {rows[row]['message']}")
    if len(failed) > _FAILURES:
        show(f"… and {len(failed) - _FAILURES:,} more failed")


def draw(plan: Plan, rows: Sequence[Row], path: Path) -> None:
    """Each output's error against each key that varies, and the share of runs that passed."""

    from ..figures import Picture, save, styled

    axes_of = [each for each in plan.vary if len(each[1]) > 1] or [("seed", plan.seeds)]
    outputs, passed = plan.scenario["outputs"], sum(row["passed"] for row in rows)
    limits = plan.scenario.get("require", {}).get("mean_abs_error", {})
    with styled():
        size = max(3.8 * len(axes_of), 7.5), 3.2 * len(outputs) + 2.4
        figure = Picture(figsize=size, layout="constrained")
        title = f"{Path(plan.name).name}: {passed:,} of {len(rows):,} runs passed"
        figure.suptitle(fill(title, 70))
        grid = figure.subplots(
            len(outputs) + 1,
            len(axes_of),
            sharex="col",
            sharey="row",
            height_ratios=[3] * len(outputs) + [1],
        ).reshape(len(outputs) + 1, -1)
        for (*panels, shares), (key, values) in zip(grid.T, axes_of, strict=True):
            by_value = defaultdict(list)
            for row in rows:
                by_value[str(row[key])].append(row)
            groups = [by_value[str(value)] for value in values]
            for axes, output in zip(panels, outputs, strict=True):
                _errors(axes, groups, f"{output['name']}_error", limits.get(output["name"]))
            _shares(shares, groups, key, values)
        for axes, output in zip(grid[:-1, 0], outputs, strict=True):
            unit = f" ({output['unit']})" if output.get("unit") else ""
            axes.set_ylabel(f"mean error of {output['name']}{unit}")
            axes.set_ylim(bottom=0)
        grid[-1, 0].set_ylabel("passed (%)")
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    path.unlink(missing_ok=True)  # a resumed sweep draws again
    save(figure, path)


def _errors(axes: Axes, groups: list[list[Row]], column: str, limit: float | None) -> None:
    points = [
        (i + 0.5 * ((j + 0.5) / len(group) - 0.5), row)
        for i, group in enumerate(groups)
        for j, row in enumerate(group)
        if row[column] is not None
    ]
    for label, style, kind in (
        ("passed", "C0.", (True, True)),
        ("over a limit", "C1.", (False, True)),
        ("tripped", "C3x", (False, False)),
        ("tripped as expected", "C0x", (True, False)),
    ):
        shown = [(x, row[column]) for x, row in points if (row["passed"], _whole(row)) == kind]
        if shown:
            axes.plot(*np.transpose(shown), style, alpha=0.6, markersize=6, label=label)
    medians = [(spread(group, column) or {}).get("median", np.nan) for group in groups]
    places = np.arange(len(groups))
    axes.hlines(medians, places - 0.35, places + 0.35, "k", label="median", zorder=3)
    if limit is not None:
        axes.axhline(limit, color="r", linestyle="--", label="limit")


def _shares(axes: Axes, groups: list[list[Row]], key: str, values: list[Any]) -> None:
    shares = [100 * np.mean([row["passed"] for row in group]) for group in groups]
    axes.bar(range(len(groups)), 100, 0.7, color="C3", alpha=0.25)
    axes.bar(range(len(groups)), shares, 0.7)
    ticks = range(0, len(values), -(-len(values) // _TICKS))
    names = [f"{x:.4g}" if isinstance(x, float) else str(x) for x in values]
    names = [name if len(name) < 25 else f"…{name[-23:]}" for name in (names[i] for i in ticks)]
    slant: Any = {"rotation": 30, "ha": "right"} if len("  ".join(names)) > 36 else {}
    axes.set_xticks(ticks, names, **slant)
    axes.set(xlabel=key, ylim=(0, 100))


def _whole(row: Row) -> bool:
    return row["stop_reason"] == "done"
