"""Summaries for a person to read. Markup is off, since names are the user's text."""

from collections.abc import Iterable
from typing import Any

from rich.console import Console, RenderableType
from rich.table import Table

CHECK_HEADINGS = ("limit", "figure", "worst at", "verdict")


def show(*parts: RenderableType) -> None:
    Console(markup=False, emoji=False, highlight=False).print(*parts, sep="\n")


def number(value: float | None) -> str:
    return "none" if value is None else f"{value:,.0f}" if 100 <= value < 1e9 else f"{value:.3g}"


def columns_table(
    corner: str | None, headings: Iterable[str], rows: Iterable[Iterable[str]]
) -> Table:
    """Numbers under `headings`. With a `corner`, each row begins with its label."""
    table = Table(box=None, padding=(0, 2, 0, 0))
    if corner is not None:
        table.add_column(corner)
    for heading in headings:
        table.add_column(heading, justify="right", overflow="fold")
    for cells in rows:
        table.add_row(*cells)
    return table


def facts_table(rows: dict[str, Any]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for key, value in rows.items():
        if value is not None:
            table.add_row(key, str(value))
    return table


def print_run(summary: dict[str, Any], units: dict[str, str]) -> None:
    errors = [
        f"{name} unknown" if error is None else f"{name} {number(error)} {units[name]}".strip()
        for name, error in summary["mean_abs_error"].items()
    ]
    real, count = summary["granted"] is not None, summary["samples"]
    margins = summary.get("margins")  # a served run has none
    rows = {
        "stopped": summary["message"],
        "safe values": _way_out(summary),
        "samples": f"{count:,} ({_counted(summary['statuses'])})" if count else 0,
        "mean error": ", ".join(errors) if count else None,
        "outside the data": _outside(summary["outside_data"]),
        "model size": summary["model_size"],
        "verdict": _verdict(summary),
        "confidence": summary["confidence"] and f"{summary['confidence']:.2f}",
        "diagnosis": summary["diagnosis"],
        "margins": margins and margins_in_words(margins, "s"),
        "missed deadlines": summary["missed_deadlines"] if real else None,
        "silences": _silences(summary.get("silences")),
        "survived": _counted(summary["troubles"]) or None,
        "real time": describe_granted(summary["granted"]) if real else None,
        "folder": summary.get("folder"),
    }
    show(facts_table(rows))
    if real and count:
        show(percentiles_table(summary["timing_us"]))
    print_checks(summary["checks"])


def print_checks(verdicts: list[dict[str, Any]]) -> None:
    if verdicts:
        show("", columns_table("check", CHECK_HEADINGS, map(check_cells, verdicts)))


def check_cells(verdict: dict[str, Any]) -> list[str]:
    bounds = ("≥", verdict["at_least"]), ("≤", verdict["at_most"])
    value, time = verdict["value"], verdict["worst_at"]
    return [
        verdict["name"],
        ", ".join(f"{sign} {x:g}" for sign, x in bounds if x is not None),
        "none" if value is None else f"{value:.4g}",
        "" if time is None else f"{time:g} s",
        "passed" if verdict["passed"] else "FAILED" if verdict["judged"] else "NOT JUDGED",
    ]


def _silences(found: dict[str, Any] | None) -> str | None:
    if found is None:
        return None
    return "{count:,}; the longest gap between commands was {longest:.3g} s".format(**found)


def _outside(found: dict[str, Any] | None) -> str | None:
    if found is None:
        return None
    parts = ", ".join(f"{name} {x:.1%}" for name, x in found["by_signal"].items() if x)
    return f"{found['share']:.1%} of the samples" + (f" ({parts})" if parts else "")


def _way_out(summary: dict[str, Any]) -> str:
    if summary["mode"] == "listen":
        return "none: nothing was written"
    if not summary["safe_confirmed"]:
        return "left alone" if summary["stop_reason"] == "busy" else "NOT CONFIRMED"
    return f"confirmed, holding {', '.join(summary['held'])}" if summary["held"] else "confirmed"


def _verdict(summary: dict[str, Any]) -> str | None:
    if summary["mode"] == "automatic" or summary["ready"] is None:
        return None
    return f"the model is {'ready' if summary['ready'] else 'NOT ready'} to drive"


def percentiles_table(times: dict[str, dict[str, float]]) -> Table:
    rows = [
        [name, *(f"{x:,.1f}" for x in times[name].values())] for name in times if name != "slack"
    ]
    return columns_table("µs", next(iter(times.values())), rows)


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items())


def describe_granted(granted: dict[str, Any]) -> str:
    fifo = "SCHED_FIFO" if granted["sched_fifo"] else "no SCHED_FIFO"
    cpu = "not pinned" if granted["cpu"] is None else f"pinned to CPU {granted['cpu']}"
    return f"{fifo}, {cpu}, memory {'' if granted['memory_locked'] else 'not '}locked"


def margins_in_words(margins: dict[str, float | None], time_unit: str) -> str:
    """Of the default controller's loop. One that is None is unlimited, and is left out."""
    units = {"phase": " degrees", "delay": f" {time_unit}"}
    limited = {key: x for key, x in margins.items() if x is not None}
    return ", ".join(f"{key} {number(x)}{units.get(key, '')}" for key, x in limited.items())
