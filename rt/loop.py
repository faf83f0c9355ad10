"""The control loop, the same for simulation and hardware."""

import math
import signal
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter, sleep
from typing import NamedTuple

import numpy as np

from ..hal.device import Array, Device, DeviceError
from .controller import Controller
from .limits import Trip
from .references import References
from .samples import PHASES, Layout, as_cell
from .scheduler import Scheduler
from .signals import Interrupted, Signals
from .supervisor import Supervisor
from .timing import Histogram, Timing

STOP_PATIENCE = 3.0  # s for which the stop is repeated
_READ_SHARE, _WRITE_SHARE = 0.7, 0.3  # of the deadline: the most for a read, the least for a write
_UNHURRIED = 1.0  # s allowed for an exchange when the clock is virtual


class Outcome(NamedTuple):
    reason: str  # "done", a trip's or a device's cause, "exception", or a signal's name
    message: str
    safe_confirmed: bool
    error: BaseException | None = None  # when the reason is "exception"


def make_safe(device: Device, patience: float = STOP_PATIENCE) -> bool:
    """Repeat the stop until the device confirms it, whatever the driver raises."""
    end = perf_counter() + patience
    while (left := end - perf_counter()) > 0:
        with suppress(Exception):
            if device.stop(left):
                return True
        sleep(0.01)
    return False


class Loop:
    """Runs once. `publish` is handed each sample as a `Layout` row, and must not block.

    A sample is late if its write ends more than `deadline` seconds after its tick (default: one
    period). A `lockstep` device is stepped through skipped ticks, as a real plant would move on.
    `watch` is called before each sample, and may raise a `Trip`.
    """

    def __init__(
        self,
        device: Device,
        controller: Controller,
        supervisor: Supervisor,
        references: References,
        scheduler: Scheduler,
        publish: Callable[[bytes], object] = len,
        *,
        deadline: float | None = None,
        lockstep: bool = False,
        watch: Callable[[], object] | None = None,
    ) -> None:
        self.device, self.controller, self.supervisor = device, controller, supervisor
        self.references, self.scheduler, self.publish = references, scheduler, publish
        self.deadline, self.lockstep = deadline or scheduler.period, lockstep
        self.watch = watch
        inputs, outputs = supervisor.inputs, supervisor.outputs
        channels = inputs, outputs, supervisor.disturbances
        self.layout = Layout(*([each.name for each in group] for group in channels))
        self.timing = Timing(scheduler.lateness, *(Histogram() for _ in Timing._fields[1:]))
        self.statuses: dict[str, int] = defaultdict(int)
        self.late = 0
        self.left_alone = False  # the device was not armed, and must not be stopped
        real = scheduler.clock.real
        self._read_timeout = _READ_SHARE * self.deadline if real else _UNHURRIED
        self._write_timeout = _WRITE_SHARE * self.deadline if real else _UNHURRIED
        self._rate = 1 / scheduler.period  # dividing by it gives 0.15, not 0.15000000000000002
        self._error, self._readings = [0.0] * len(outputs), [0] * len(outputs)
        self._slack = [each.slack for each in outputs]
        self._sensors = len(outputs) + len(supervisor.disturbances)
        self._open: tuple[int, int, list[float]] | None = None  # read, but not yet published

    @property
    def samples(self) -> int:
        return sum(self.statuses.values())

    @property
    def missed(self) -> int:
        return self.late + self.scheduler.skipped

    @property
    def mean_abs_error(self) -> list[float | None]:
        return [e / n if n else None for e, n in zip(self._error, self._readings, strict=True)]

    def run(self, watchdog: float | None = None, signals: Signals | None = None) -> Outcome:
        """Arm the open device, control it to the end, and make it safe on every way out."""
        if signals is None:
            with Signals() as signals:
                return self.run(watchdog, signals)
        safe = [each.safe for each in self.supervisor.inputs]
        # Until it is armed, a device would answer a stop with values of its own. So where an input
        # is to be held, no signal cuts the arming short, and a failure to arm needs no stop.
        failure, untouched = None, any(map(math.isnan, safe))
        try:
            try:
                signals.urgent = not untouched
                if signals.received and signals.urgent:
                    raise Interrupted
                self.device.arm(np.array(safe, float), watchdog)
                signals.urgent, untouched = True, False
                self._control(signals)
            finally:
                signals.urgent = False
        except BaseException as error:
            failure = error
        busy = isinstance(failure, DeviceError) and failure.cause == "busy"
        self.left_alone = busy or untouched  # a busy device is another host's to stop
        confirmed = not self.left_alone and make_safe(self.device)
        if isinstance(failure, Trip | DeviceError):
            self._publish_trip(safe, confirmed)
            return Outcome(failure.cause, str(failure), confirmed)
        if failure and signals.received:  # compiled code may have wrapped `Interrupted`
            name = signal.Signals(signals.received).name
            return Outcome(name, f"stopped by {name}", confirmed)
        if failure:
            return Outcome("exception", f"{type(failure).__name__}: {failure}", confirmed, failure)
        return Outcome("done", "ran to the end", confirmed)

    def _control(self, signals: Signals) -> None:
        for tick, due, skipped in self.scheduler:
            if signals.received:  # something swallowed the exception
                raise Interrupted
            if self.watch:
                self.watch()
            if skipped:
                self._skip(skipped)
            self.sample(tick, due, skipped)
        self.supervisor.check_stall(self.scheduler.overrun)

    def sample(self, tick: int, due: float, skipped: int) -> None:
        """Read, decide, write, learn and publish. Only `run` leaves the device safe afterwards."""
        controller, supervisor = self.controller, self.supervisor
        now, deadline, n = self.scheduler.clock.now, self.deadline, len(supervisor.outputs)
        decide: Callable[..., Array] = controller.decide
        lateness, woke = now() - due, perf_counter()

        y, readings = self._read(tick, skipped)
        read = perf_counter()

        ref = self.references[tick]
        wanted = decide(y[:n], ref, y[n:]) if supervisor.disturbances else decide(y, ref)
        u = supervisor.check_command(wanted.tolist(), age := now() - due)
        solved = perf_counter()

        applied = self.device.write(np.array(u), max(deadline - age, self._write_timeout))
        late, written = now() - due > deadline, perf_counter()

        controller.observe(np.full(len(u), np.nan) if applied is None else applied)
        times = lateness, read - woke, solved - read, written - solved, perf_counter() - written

        setpoints = ref[0].tolist()
        used = [math.nan] * len(u) if applied is None else applied.tolist()
        self._publish(tick, readings, setpoints, u, used, skipped, late, times)
        supervisor.check_write(applied is not None)
        supervisor.check_deadline(not late)
        manual = controller.status == "manual"
        supervisor.check_response(readings[:n], setpoints, u, manual)
        supervisor.check_sensor(None if manual else getattr(controller, "failed_sensor", None))

    def _read(self, tick: int, skipped: int) -> tuple[Array, list[float]]:
        answer = self.device.read(self._read_timeout)
        y = np.full(self._sensors, np.nan) if answer is None else answer
        readings = y.tolist()
        if not math.isfinite(sum(readings)):
            y = np.where(np.isfinite(y), y, np.nan)
            readings = y.tolist()
        self._open = tick, skipped, readings
        self.supervisor.check_readings(tick, readings, answer is not None)
        return y, readings

    def _skip(self, ticks: int) -> None:
        self.supervisor.check_skip(ticks)
        self.controller.miss(ticks)
        for _ in range(ticks if self.lockstep else 0):
            self.device.write(np.array(self.supervisor.command), self.deadline)

    def _publish(
        self,
        tick: int,
        y: list[float],
        ref: list[float],
        u: list[float],
        applied: list[float],
        skipped: int,
        late: bool,
        times: tuple[float, float, float, float, float],
    ) -> None:
        controller, timing = self.controller, self.timing
        status = "hold" if self.supervisor.holding else controller.status
        lateness, read, solve, write, learn = times
        y, d = (y, ()) if len(y) == len(ref) else (y[: len(ref)], y[len(ref) :])
        row = self.layout.row.pack(
            tick / self._rate, *y, *ref, *u, *applied, *controller.prediction.tolist(), *d,
            controller.model_size, skipped, late,
            lateness * 1e6, read * 1e6, solve * 1e6, write * 1e6, learn * 1e6,
            *self._opinion(), status.encode(),
        )  # fmt: skip
        self._open = None
        self.statuses[status] += 1
        self.publish(row)
        self.late += late
        for i, value in enumerate(y):
            if value == value:  # not NaN
                if (error := abs(value - ref[i]) - self._slack[i]) > 0:
                    self._error[i] += error
                self._readings[i] += 1
        delay = read + solve + write
        timing.read.add(read)
        timing.solve.add(solve)
        timing.write.add(write)
        timing.learn.add(learn)
        timing.delay.add(delay)
        timing.slack.add(self.scheduler.period - lateness - delay - learn)

    def _opinion(self) -> tuple[float, bytes]:
        confidence = getattr(self.controller, "confidence", math.nan)
        return confidence, as_cell(getattr(self.controller, "diagnosis", ""))

    def _publish_trip(self, safe: list[float], confirmed: bool) -> None:
        """Keep the reading at which a trip cut a sample short."""
        if self._open:
            tick, skipped, readings = self._open
            y, d = readings[: len(self._error)], readings[len(self._error) :]
            applied = safe if confirmed else [math.nan] * len(safe)
            signals = *y, *self.references[tick][0], *safe, *applied, *[math.nan] * len(y), *d
            counts, times = (self.controller.model_size, skipped, 0), [math.nan] * len(PHASES)
            self.statuses["trip"] += 1
            self.publish(
                self.layout.row.pack(
                    tick / self._rate, *signals, *counts, *times, *self._opinion(), b"trip"
                )
            )
