"""The safety rules that are checked at each sample.

It works on lists of floats: for a few channels they are many times faster than arrays.
"""

import math
from collections import Counter
from collections.abc import Sequence

from .limits import Input, Output, Thresholds, Trip
from .response import ResponseWatch


class Supervisor:
    def __init__(
        self,
        inputs: Sequence[Input],
        outputs: Sequence[Output],
        period: float,
        thresholds: Thresholds | None = None,
        disturbances: Sequence[Output] = (),
    ) -> None:
        self.inputs, self.outputs, self.period = inputs, outputs, period
        self.disturbances, self._sensors = disturbances, [*outputs, *disturbances]
        self.thresholds = limits = thresholds or Thresholds.default(period)
        self.counts: Counter[str] = Counter()  # troubles that were survived, by name
        self.command = [float(each.start) for each in inputs]  # the last one let through
        self.holding = False  # whether that was a repeat, for want of a usable one
        self._response: ResponseWatch | None = self._watch()
        self._limits = [(each.low, each.high) for each in self._sensors]
        self._bounds = [(float(each.low), float(each.high)) for each in inputs]
        self._rated = [i for i, each in enumerate(inputs) if each.max_step < math.inf]
        self._allowed = self._bounds.copy()  # for the next command, rate limits included
        self._since: dict[object, int] = {}  # the tick at which each present trouble began
        self._tick = 0
        self._failed_sensor: int | None = None
        self._missed = 0.0  # the share of deadlines, low-passed
        self._memory = math.exp(-period / limits.missed_window)
        self._limit_rates(self._bounds)

    def without_trips(self) -> Supervisor:
        """A new one with the same channels, for a loop that can do no harm."""
        never = Thresholds.never()
        return Supervisor(self.inputs, self.outputs, self.period, never, self.disturbances)

    def check_readings(self, tick: int, y: list[float], answered: bool) -> None:
        """The outputs, then the disturbances: finite or NaN, and all NaN unless `answered`."""
        self._tick = tick
        if not self._since and len(y) == len(self._limits):
            for i, (low, high) in enumerate(self._limits):
                if not low <= y[i] <= high:
                    break
            else:
                return
        limits = self.thresholds
        for value, output in zip(y, self._sensors, strict=True):
            name, absent = output.name, math.isnan(value)
            past = value < output.low or value > output.high
            # A gap in the readings does not end an excursion.
            if not absent and self._lasts(("limit", name), past, limits.past_limit):
                where = f"[{output.low:g}, {output.high:g}]"
                raise Trip("limit", f"{name} read {value:g}, outside its trip limits {where}")
            if self._lasts(("absent", name), absent, limits.no_reading):
                if answered:
                    raise Trip("readings", f"{name} gave no reading for {limits.no_reading:g} s")
                raise Trip("link", f"no readings came in time for {limits.no_reading:g} s")
            if absent or past:
                self.counts["no_reading" if absent else "past_limit"] += 1

    def check_command(self, wanted: list[float], age: float) -> list[float]:
        """The command to send, `age` seconds after its tick: finite, in bounds and not too fast."""
        limits = self.thresholds
        if age > limits.stall:
            raise Trip("deadline", f"a command was ready only {age:.3g} s after its tick")
        self.holding = holding = not math.isfinite(sum(wanted))
        if (holding or self._since) and self._lasts("command", holding, limits.no_command):
            raise Trip("controller", f"the controller gave no command for {limits.no_command:g} s")
        if len(wanted) != len(self._allowed):
            raise ValueError(f"the controller gave {len(wanted)} inputs, not {len(self._allowed)}")
        if not holding:
            self.command = wanted
            for i, (low, high) in enumerate(self._allowed):
                if not low <= wanted[i] <= high:
                    wanted[i] = low if wanted[i] < low else high
        return self.command

    def check_write(self, confirmed: bool) -> None:
        if self._rated:
            # Unconfirmed, the actuator may be at this command or an earlier one: suit them all.
            self._limit_rates(self._bounds if confirmed else self._allowed)
        if confirmed and not self._since:
            return
        if self._lasts("write", not confirmed, self.thresholds.no_reading):
            raise Trip("link", f"the inputs went unconfirmed for {self.thresholds.no_reading:g} s")
        if not confirmed:
            self.counts["unconfirmed_write"] += 1

    def check_response(
        self, y: list[float], ref: list[float], u: list[float], manual: bool
    ) -> None:
        """A person may hold an input at its bound, so the watch starts anew after them."""
        if manual:
            self._response = None
        else:
            self._response = self._response or self._watch()
            self._response.check(y, ref, u)

    def check_sensor(self, failed: int | None) -> None:
        """failed: an output whose readings the controller is ignoring."""
        seconds = self.thresholds.no_response
        if failed != self._failed_sensor:
            self._since.pop("sensor", None)
            self._failed_sensor = failed
        if failed is not None and self._lasts("sensor", True, seconds):
            text = f"{self.outputs[failed].name} was frozen or absurd for {seconds:g} s"
            raise Trip("no-response", f"{text}: check the sensor")

    def check_deadline(self, met: bool) -> None:
        self._missed *= self._memory
        if not met:
            self._missed += 1 - self._memory
            self._check_share()

    def check_skip(self, ticks: int) -> None:
        self.check_stall(ticks * self.period)
        self._missed = 1 - (1 - self._missed) * self._memory**ticks
        self._check_share()

    def check_stall(self, seconds: float) -> None:
        if seconds > self.thresholds.stall:
            cause = "the computer was suspended, frozen or overloaded"
            raise Trip("deadline", f"the loop stalled for {seconds:.3g} s: {cause}")

    def _watch(self) -> ResponseWatch:
        return ResponseWatch(self.inputs, self.outputs, self.period, self.thresholds.no_response)

    def _check_share(self) -> None:
        share, window = self.thresholds.missed_share, self.thresholds.missed_window
        if self._missed > share:
            raise Trip("deadline", f"over {share:.0%} of deadlines were missed in {window:g} s")

    def _lasts(self, trouble: object, present: bool, seconds: float) -> bool:
        """Whether `trouble` has now been present for `seconds`, counting this whole sample."""
        if not present:
            self._since.pop(trouble, None)
            return False
        samples = self._tick - self._since.setdefault(trouble, self._tick) + 1
        return (samples + 1e-6) * self.period >= seconds

    def _limit_rates(self, within: list[tuple[float, float]]) -> None:
        for i in self._rated:
            (low, high), u, step = within[i], self.command[i], self.inputs[i].max_step
            self._allowed[i] = max(low, u - step), min(high, u + step)
