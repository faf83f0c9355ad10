"""A latency check as text, and as a picture."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Table

from ...rt import Histogram
from ..printing import describe_granted, facts_table, percentiles_table, show

_BAR = 40  # characters


def print_latency(summary: dict[str, Any], name: str, histogram: Histogram) -> None:
    times = summary["timing_us"]
    bare = {"bare timer": summary["bare_timer_us"]} if len(times) > 1 else {}
    show(percentiles_table(times | bare), "", f"{name}, with bars on a log scale:")
    counts, edges = histogram.coarse(per_octave=1)
    bars = Table.grid(padding=(0, 1))
    bars.add_column(justify="right")
    for count, edge in zip(counts, edges[1:], strict=True):
        length = math.ceil(_BAR * math.log1p(count) / math.log1p(max(*counts, 1)))
        bars.add_row(f"< {edge * 1e6:,.{2 if edge < 1e-5 else 0}f} µs", f"{'█' * length} {count}")
    highest = summary["highest_rate"]
    rows = {
        "subject": f"{summary['subject']} at {summary['rate']:g} Hz",
        "real time": describe_granted(summary["granted"]),
        "missed deadlines": f"{summary['missed_deadlines']:,} of {summary['ticks']:,}",
        "highest rate": f"{highest:g} Hz" if highest else None,
        "verdict": "\n".join([summary["verdict"], *summary["reasons"]]),
    }
    show(bars, "", facts_table(rows))


def draw_latency(times: dict[str, Histogram], period: float, title: str, path: Path) -> None:
    """Histograms on logarithmic axes, where the rare, long times show."""
    from ..figures import Picture, legend, log_scale, save, styled

    with styled():
        figure = Picture(figsize=(9, 4.5), layout="constrained")
        axes = figure.subplots()
        for name, histogram in times.items():
            counts, edges = histogram.coarse(per_octave=4)
            axes.stairs(counts, np.array(edges) * 1e6, fill=True, alpha=0.55, label=name)
        axes.axvline(period * 1e6, color="r", linestyle="--", label="period")
        axes.set(xscale="log", xlabel="time (µs)", ylabel="samples")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelbottom=False)
        log_scale(axes, np.ones(1))
        axes.set_ylim(bottom=0.5)
        legend(axes)
        figure.suptitle(title)
    save(figure, path)
