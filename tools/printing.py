"""Summaries for a person to read. Markup is off, since names are the user's text."""

import math
from typing import Any

from rich.console import Console
from rich.table import Table

from ..rt import Histogram

_BAR = 40  # characters


def plain_console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def print_run(summary: dict[str, Any], units: dict[str, str]) -> None:
    errors = [
        f"{name} {'unknown' if error is None else f'{error:.3g}'} {units[name]}".strip()
        for name, error in summary["mean_abs_error"].items()
    ]
    real = summary["granted"] is not None
    rows = {
        "stopped": summary["message"],
        "safe values": "confirmed" if summary["safe_confirmed"] else "NOT CONFIRMED",
        "samples": f"{summary['samples']:,} ({_counted(summary['statuses'])})",
        "mean error": ", ".join(errors),
        "model size": summary["model_size"],
        "missed deadlines": summary["missed_deadlines"] if real else None,
        "survived": _counted(summary["troubles"]) or None,
        "real time": _granted(summary["granted"]) if real else None,
        "folder": summary.get("folder"),
    }
    plain_console().print(facts_table(rows))
    if real and summary["samples"]:
        plain_console().print(_percentiles(summary["timing_us"]))


def print_measures(names: list[str], rows: dict[str, list[str]]) -> None:
    table = Table("", box=None, padding=(0, 2, 0, 0))
    for name in names:
        table.add_column(name, justify="right", overflow="fold")
    for label, cells in rows.items():
        table.add_row(label, *cells)
    plain_console().print(table)


def print_latency(summary: dict[str, Any], name: str, histogram: Histogram) -> None:
    console, times = plain_console(), summary["timing_us"]
    bare = {"bare timer": summary["bare_timer_us"]} if len(times) > 1 else {}
    console.print(_percentiles(times | bare), "", f"{name}, with bars on a log scale:", sep="\n")
    counts, edges = histogram.coarse(per_octave=1)
    bars = Table.grid(padding=(0, 1))
    bars.add_column(justify="right")
    for count, edge in zip(counts, edges[1:], strict=True):
        length = math.ceil(_BAR * math.log1p(count) / math.log1p(max(*counts, 1)))
        bars.add_row(f"< {edge * 1e6:,.{2 if edge < 1e-5 else 0}f} µs", f"{'█' * length} {count}")
    highest = summary["highest_rate"]
    rows = {
        "subject": f"{summary['subject']} at {summary['rate']:g} Hz",
        "real time": _granted(summary["granted"]),
        "missed deadlines": f"{summary['missed_deadlines']:,} of {summary['ticks']:,}",
        "highest rate": f"{highest:g} Hz" if highest else None,
        "verdict": "\n".join([summary["verdict"], *summary["reasons"]]),
    }
    console.print(bars, "", facts_table(rows), sep="\n")


def facts_table(rows: dict[str, Any]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for key, value in rows.items():
        if value is not None:
            table.add_row(key, str(value))
    return table


def _percentiles(times: dict[str, dict[str, float]]) -> Table:
    table = Table("µs", box=None, padding=(0, 2, 0, 0))
    for key in times["lateness"]:
        table.add_column(key, justify="right")
    for name, values in times.items():
        if name != "slack":
            table.add_row(name, *(f"{each:,.1f}" for each in values.values()))
    return table


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items())


def _granted(granted: dict[str, Any]) -> str:
    fifo = "SCHED_FIFO" if granted["sched_fifo"] else "no SCHED_FIFO"
    cpu = "not pinned" if granted["cpu"] is None else f"pinned to CPU {granted['cpu']}"
    return f"{fifo}, {cpu}, memory {'' if granted['memory_locked'] else 'not '}locked"
