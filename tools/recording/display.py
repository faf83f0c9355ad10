"""The progress display, which the second process draws on standard error."""

import math
import sys
import threading
import time
from contextlib import suppress

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ...rt import Layout
from ..scenario import Scenario
from . import csv_file

_WIDTH = 32  # of the bars
_FRAME = 0.1  # s
_QUIET = 1.0  # s between lines of the log, at least


class Display:
    def __init__(self, title: str, scenario: Scenario, fast: bool) -> None:
        self._title, self._scenario, self._fast = title, scenario, fast
        self._layout = scenario.layout
        self._latest: csv_file.Columns | None = None
        self._missed = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._animate, daemon=True)
        self._thread.start()

    def show(self, rows: bytes) -> None:
        self._latest = columns = csv_file.unpack(self._layout, rows)
        self._missed += int(columns["skipped"].sum() + columns["late"].sum())

    def close(self) -> None:
        self._closing.set()
        self._thread.join(1.0)

    def _animate(self) -> None:
        console = Console(stderr=True)
        with suppress(OSError), Live(console=console, auto_refresh=False, transient=True) as live:
            while not self._closing.wait(_FRAME):
                if self._latest:
                    live.update(self._frame(self._latest), refresh=True)

    def _frame(self, columns: csv_file.Columns) -> Group:
        now, scenario = {name: each[-1] for name, each in columns.items()}, self._scenario
        grid = Table.grid(padding=(0, 2))
        end = f" of {scenario.duration:g}" if scenario.duration else ""
        bar = ProgressBar(scenario.duration, now["time"], _WIDTH)
        grid.add_row("time", bar, f"{now['time']:.1f}{end} s")
        for y in scenario.outputs:
            value, ref = now[y.name], now[f"{y.name}_setpoint"]
            goal = "zone {:.4g} to {:.4g}".format(*y.zone) if y.zone else f"set point {ref:.4g}"
            words = Text(f"{value:#.4g} {y.unit}, {goal}")
            grid.add_row(Text(y.name), _gauge(*y.range, value, ref), words)
        for u in scenario.inputs:
            value, wish = now[u.name], math.nan
            if scenario.listens:
                value, wish = now[f"{u.name}_applied"], value
            words = Text(
                f"{value:#.4g} {u.unit}" + (f", would be {wish:.4g}" if scenario.listens else "")
            )
            grid.add_row(Text(u.name), _gauge(u.min, u.max, value, wish), words)
        missed = "" if self._fast else f" · {self._missed} deadlines missed"
        state = f"{now['status']} · model size {now['model_size']}{missed} · Ctrl-C stops safely"
        if math.isfinite(confidence := now[self._layout.confidence]):
            grid.add_row("confidence", _gauge(0, 1, confidence), f"{confidence:.2f}")
        diagnosis = Text(now[self._layout.diagnosis])
        return Group(Text(self._title, "bold"), grid, diagnosis, Text(state, "dim"))


class DiagnosisLog:
    """For a log or a pipe: a line when the diagnosis has changed."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._said, self._due = layout, "", 0.0

    def show(self, rows: bytes) -> None:
        layout = self._layout
        last = csv_file.unpack(layout, rows[-layout.row.size :])
        now, confidence, said = (last[x][0] for x in ("time", layout.confidence, layout.diagnosis))
        if said != self._said and time.monotonic() >= self._due:
            self._said, self._due = said, time.monotonic() + _QUIET
            with suppress(OSError):
                print(f"{now:g} s: confidence {confidence:.2f}. {said}", file=sys.stderr)

    def close(self) -> None:
        pass


def _gauge(low: float, high: float, value: float, target: float = math.nan) -> Text:
    cells = [("─", "dim")] * _WIDTH
    for x, cell in ((target, ("┃", "yellow")), (value, ("●", "cyan"))):
        if math.isfinite(x):
            cells[round(min(max((x - low) / (high - low), 0), 1) * (_WIDTH - 1))] = cell
    return Text.assemble(*cells)
