"""What the server knows of the run: its latest samples, its state, and the orders under way."""

from typing import Any

import numpy as np

from ..errors import ScenarioError, require
from ..recording import csv_file
from ..report import curves
from ..scenario import Scenario
from ..scenario.tables import Reading
from .bridge import Frame
from .orders import Order

KEPT = 100_000  # samples
MOST_PENDING = 100  # orders
_SHOWN, _SHORTEST = 600, 10.0  # the page spans so many samples, and at least so many seconds
_BLOCKS = 300  # to which a longer span is thinned


def _described(reading: Reading) -> dict[str, Any]:
    return {"name": reading.name, "unit": reading.unit, "range": reading.range}


class Board:
    def __init__(self, scenario: Scenario, title: str, modes: list[str]) -> None:
        self.scenario, self.title, self.modes = scenario, title, modes
        self.frame = Frame(b"", scenario.controller.mode, [], 0, None, None, False, None)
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
        if self.frame.end or (self.frame.stopping and order.command != "stop"):
            raise ScenarioError("the run has ended")
        if order.command == "stop":
            return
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
            "title": self.title,
            "modes": self.modes,
            "fallback": bool(scenario.controller.gains),
            "period": scenario.period,
            "duration": scenario.duration,
            "deadline": scenario.timing.deadline or scenario.period,
            "span": self._shown * scenario.period,
            "inputs": [
                {"name": u.name, "unit": u.unit, "range": (u.min, u.max)} for u in scenario.inputs
            ],
            "outputs": list(map(_described, scenario.outputs)),
            "disturbances": list(map(_described, scenario.disturbances)),
        }

    def state(self) -> dict[str, Any]:
        frame, last = self.frame, self._last(1)
        return {
            "mode": frame.mode,
            "trusted": frame.trusted,
            "held": [self._layout.outputs[i] for i in frame.held],
            "taken": frame.taken,
            "waiting": self.sent - frame.taken,
            "missed_deadlines": self.missed,
            "latest": {name: each.item(0) for name, each in last.items()} if self._rows else None,
            "end": frame.end,
        }

    def samples(self, after: float) -> dict[str, list[Any]]:
        times = np.frombuffer(self._rows, self._layout.dtype)["time"]
        count = len(times) - int(np.searchsorted(times, after, "right"))
        return {name: each.tolist() for name, each in self._last(count).items()}

    def view(self) -> dict[str, Any]:
        """The state, and the curves to draw."""
        stride = self._shown // _BLOCKS
        whole = self._shown + (self._count - self._shown) % stride  # so that blocks stay put
        shown = curves.thin(curves.derive(self.scenario, self._last(whole)), stride)
        layout, state = self._layout, self.state()
        ahead, path = self.frame.path or ([], [[]] * len(layout.outputs))
        now = state["latest"]["time"] if state["latest"] else 0.0
        return state | {
            "time": shown["time"].tolist(),
            "outputs": [shown[name].tolist() for name in layout.outputs],
            "setpoints": [shown[f"{name}_setpoint"].tolist() for name in layout.outputs],
            "inputs": [shown[name].tolist() for name in layout.inputs],
            "disturbances": [shown[name].tolist() for name in layout.disturbances],
            "error": shown[curves.ERROR].tolist(),
            "delay": shown[curves.DELAY].tolist(),
            "busy": shown[curves.BUSY].tolist(),
            "ahead": [now + each * self.scenario.period for each in ahead],
            "path": path,
        }

    def _last(self, count: int) -> csv_file.Columns:
        first = max(len(self._rows) - count * self._size, 0)
        return csv_file.unpack(self._layout, self._rows[first:])
