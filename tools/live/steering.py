"""Carries out an operator's orders inside the loop, in a live run and in its replay alike."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import rt
from ...hal.device import Array
from ..scenario import Scenario
from .orders import Order


class Steering(rt.References):
    """Give the loop this in place of the references, and `controller` in place of its own.

    The loop asks for a tick's references just before it decides. That is when the `pending`
    orders that are due take effect, and are handed to `record` with that sample's time.
    """

    def __init__(
        self,
        scenario: Scenario,
        controller: rt.Controller,
        references: rt.References,
        start: list[float],
        record: Callable[[Order], object] = id,
    ) -> None:
        from ...mpc.handover import Handover, Manual, Override

        ours = type(controller) is Manual or isinstance(controller, Handover)
        self.controller: Any = controller if ours else Override(controller, start)
        self.modes = list(self.controller.modes)
        self.learner: Any = controller.controller if isinstance(controller, Handover) else None
        if scenario.listens:
            self.modes = ["listen"]
        self.pending: deque[Order] = deque()
        self.held: dict[int, float] = {}  # set points that replace the schedule, by output
        self.taken = 0  # orders
        self.ignored: list[int] = []  # the numbers of input orders that a takeover overtook
        self.record, self._scenario, self._references = record, scenario, references
        self._tick, self._rate = -1, 1 / scenario.period

    @property
    def mode(self) -> str:
        return "listen" if "listen" in self.modes else self.controller.mode

    @property
    def next_time(self) -> float:
        return (self._tick + 1) / self._rate

    def __getitem__(self, tick: int) -> Array:
        self._tick, pending = tick, self.pending
        while pending and (pending[0].time or -math.inf) <= tick / self._rate:
            order = pending.popleft()
            order.time = tick / self._rate
            self.taken += 1
            self._carry_out(order)
            self.record(order)
        ref = self._references[tick]
        if self.held:
            ref = ref.copy()
            for output, value in self.held.items():
                ref[:, output] = value
        return ref

    def _carry_out(self, order: Order) -> None:
        controller, value = self.controller, order.value
        if order.command == "mode" and value != controller.mode:
            controller.mode, controller.take_over = value, False  # or shadow would not last
        elif order.command == "schedule":
            self.held.pop(order.index(self._scenario), None)
        elif order.command == "setpoint" and isinstance(value, float):
            self.held[order.index(self._scenario)] = value
        elif order.command == "input" and controller.mode == "automatic":
            self.ignored.append(self.taken)
        elif order.command == "input":
            manual = np.array(controller.manual, float)
            manual[order.index(self._scenario)] = value
            controller.manual = manual
