"""What the server knows of the run: its latest samples, its state, and the orders under way."""

import math
from typing import Any

import numpy as np

from ..errors import ScenarioError, require
from ..recording import csv_file
from ..report import curves
from ..scenario import Scenario
from ..scenario.tables import Output, Reading
from .messages import Forecast, Frame, Setup
from .orders import Order

KEPT = 100_000  # samples
MOST_PENDING = 100  # orders
_SHOWN, _SHORTEST = 600, 10.0  # the page spans so many samples, and at least so many seconds
_BLOCKS = 300  # to which a longer span is thinned


def _described(reading: Reading) -> dict[str, Any]:
    return {
        "name": reading.name,
        "unit": reading.unit,
        "range": reading.range,
        "trip": [each for each in reading.trip_limits if math.isfinite(each)],
        "soft_limits": (isinstance(reading, Output) and reading.soft_limits) or [],
        "zone": reading.zone if isinstance(reading, Output) else None,
    }


class Board:
    def __init__(self, scenario: Scenario, setup: Setup) -> None:
        self.scenario, self.modes, self._setup = scenario, setup.modes, setup
        self.frame = Frame(
            scenario.controller.mode, trusted=False if "shadow" in self.modes else None
        )
        self.sent = self.missed = 0  # orders; deadlines
        self._layout, self._rows = scenario.layout, bytearray()
        self._size = self._layout.row.size
        self._shown = min(max(_SHOWN, round(_SHORTEST / scenario.period)), KEPT // 4)
        self._count = 0  # of all the samples so far
        self._switch = 0, ""  # the number of the last change of mode, and to what

    def take(self, frame: Frame) -> None:
        new = np.frombuffer(frame.rows, self._layout.dtype)
        self.missed += int(new["skipped"].sum() + new["late"].sum())
        self.frame, self._count = frame, self._count + len(new)
        self._rows += frame.rows
        del self._rows[: -KEPT * self._size]

    def admit(self, order: Order) -> None:
        """Count an order as sent, or refuse it if it does not fit the run's state."""
        if order.command == "stop":
            return
        if self.frame.end or self.frame.stopping:
            raise ScenarioError("the run has ended")
        waiting = self.sent - self.frame.taken
        require(waiting < MOST_PENDING, order.command, f"{waiting} commands are waiting already")
        mode = self._switch[1] if self._switch[0] > self.frame.taken else self.frame.mode
        if order.command == "input":
            pid = mode == "shadow" and self.scenario.controller.gains
            require(mode != "automatic" and not pid, "input", "switch to manual first")
        self.sent += 1
        if order.command == "mode":
            self._switch = self.sent, str(order.value)

    def setup(self) -> dict[str, Any]:
        scenario = self.scenario
        return {
            "title": self._setup.title,
            "modes": self.modes,
            "fallback": bool(scenario.controller.gains),
            "period": scenario.period,
            "duration": scenario.duration,
            "deadline": scenario.timing.deadline or scenario.period,
            "span": self._shown * scenario.period,
            "longest_span": KEPT * scenario.period,
            "safe": self._setup.safe,
            "inputs": [
                {"name": u.name, "unit": u.unit, "range": (u.min, u.max), "levels": u.positions}
                for u in scenario.inputs
            ],
            "outputs": list(map(_described, scenario.outputs)),
            "disturbances": list(map(_described, scenario.disturbances)),
        }

    def state(self) -> dict[str, Any]:
        frame, last, layout = self.frame, self._last(1), self._layout
        latest = {name: each.item(0) for name, each in last.items() if len(each)}
        return {
            "mode": frame.mode,
            "trusted": frame.trusted,
            "confidence": latest.get(layout.confidence),
            "diagnosis": latest.get(layout.diagnosis),
            "held": [layout.outputs[i] for i in frame.held],
            "taken": frame.taken,
            "ignored": frame.ignored,
            "waiting": self.sent - frame.taken,
            "missed_deadlines": self.missed,
            "latest": latest or None,
            "folder": frame.folder,
            "stopping": frame.stopping,
            "end": frame.end,
        }

    def samples(self, after: float) -> dict[str, list[Any]]:
        times = self._records()["time"]
        count = len(times) - int(np.searchsorted(times, after, "right"))
        return {name: each.tolist() for name, each in self._last(count).items()}

    def view(self, span: float | None = None, until: float = math.inf) -> dict[str, Any]:
        """The state, and the curves to draw of the `span` seconds before `until`."""
        layout, records = self._layout, self._records()
        count = math.ceil(min(max(span / self.scenario.period, 1), KEPT)) if span else self._shown
        stop = min(int(np.searchsorted(records["time"], until)) + 1, len(records))
        first, stride = stop - count - 2, max(count // _BLOCKS, 1)
        first -= (first + self._count - len(records)) % stride  # so that blocks stay put
        columns = {name: records[name][max(first, 0) : stop] for name in layout.columns}
        shown = curves.thin(curves.derive(self.scenario, columns), stride)
        nothing = [[] for _ in layout.outputs]
        forecast = self.frame.forecast or Forecast([], nothing, nothing)
        return self.state() | {
            "time": shown["time"].tolist(),
            "outputs": [shown[name].tolist() for name in layout.outputs],
            "setpoints": [shown[f"{name}_setpoint"].tolist() for name in layout.outputs],
            "inputs": [shown[name].tolist() for name in layout.inputs],
            "applied": [shown[f"{name}_applied"].tolist() for name in layout.inputs],
            "disturbances": [shown[name].tolist() for name in layout.disturbances],
            "error": shown[curves.ERROR].tolist(),
            "delay": shown[curves.DELAY].tolist(),
            "busy": shown[curves.BUSY].tolist(),
            "ahead": forecast.times,
            "path": forecast.path,
            "band": forecast.band,
            "left": self._left(),
        }

    def _left(self) -> list[float] | None:
        """Where a stop that the device confirmed has left the inputs; NaN if it is not known."""
        end, safe = self.frame.end, self._setup.safe
        if not (end and end["safe_confirmed"] and safe):
            return None
        records = self._records()
        records = records[records["status"] != b"trip"]  # that sample wrote nothing
        return [
            (records[f"{name}_applied"].item(-1) if len(records) else math.nan)
            if math.isnan(value)
            else value
            for name, value in zip(self._layout.inputs, safe, strict=True)
        ]

    def _records(self) -> np.ndarray:
        """No copy, so no sample can be added while it is held."""
        return np.frombuffer(self._rows, self._layout.dtype)

    def _last(self, count: int) -> csv_file.Columns:
        first = max(len(self._rows) - count * self._size, 0)
        return csv_file.unpack(self._layout, self._rows[first:])
