"""Tells beforehand whether a machine, a link or a whole scenario holds a rate."""

import math
import subprocess
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from ... import rt
from ...hal import Device, DeviceError, Identity
from ...hal.device import Array
from ..errors import require
from ..parts import build
from ..running import runner
from ..running.rehearsal import controller_time
from ..scenario import Scenario, Source, label, load
from ..scenario.tables import Controller, Input, Output, Serial, Sim, Zmq

Verdict = Literal["pass", "fail", "inconclusive"]

_RATES = [m * 10.0**e for e in range(4) for m in (2, 3, 4, 5, 8, 10, 15)] + [20_000.0]  # Hz
_TRIAL, _FEWEST = 1.0, 20  # the least seconds, and samples, for each rate that is tried
_NO_TRIPS = rt.Thresholds(math.inf, math.inf, math.inf, math.inf, math.inf, 1.0, 1.0)
# It ends when its standard input does, so it cannot outlive us.
_BURN = (
    "import os, threading\n"
    "threading.Thread(target=lambda: (os.read(0, 1), os._exit(0))).start()\n"
    "while True: bytes(1 << 22).count(1)"
)


class Limits(NamedTuple):
    missed: float  # share of the deadlines
    lateness: float | None  # s, at the percentile
    delay: float | None
    percentile: float


class Trial(NamedTuple):
    ticks: int
    missed: int
    times: dict[str, rt.Histogram]
    granted: dict[str, Any]
    stopped: str | None = None  # why, if it did not run to the end

    def breaches(self, limits: Limits) -> list[str]:
        found = [self.stopped] if self.stopped else []
        if (share := self.missed / max(self.ticks, 1)) > limits.missed:
            found.append(f"{share:.2%} of deadlines missed; the limit is {limits.missed:.2%}")
        for name, limit in (("lateness", limits.lateness), ("delay", limits.delay)):
            value = self.times[name].percentile(limits.percentile) if name in self.times else 0.0
            if limit is not None and value > limit:
                what = f"p{limits.percentile:g} {name}"
                found.append(f"{what} is {value * 1e6:.1f} µs; the limit is {limit * 1e6:g} µs")
        return found


@dataclass
class Latency:
    verdict: Verdict
    summary: dict[str, Any]  # what `svmpc latency --json` prints
    times: dict[str, rt.Histogram]
    timer: rt.Histogram  # the bare timer's lateness


class ReadOnly(Device):
    """Never arms, writes or stops. A second read takes the place of each write."""

    def __init__(self, device: Device) -> None:
        self._device, self.counts = device, device.counts

    def open(self) -> Identity:
        return self._device.open()

    def arm(self, safe: Array, watchdog: float | None) -> None:
        pass

    def read(self, timeout: float) -> Array | None:
        return self._device.read(timeout)

    def write(self, u: Array, timeout: float) -> Array | None:
        return None if self._device.read(timeout) is None else u

    def stop(self, timeout: float) -> bool:
        return True


def check_latency(
    scenario: Source | None = None,
    *,
    zmq: str | None = None,
    serial: str | None = None,
    baud: int = 115200,
    link: runner.Link | None = None,
    rate: float | None = None,
    duration: float = 5.0,
    stress: int = 0,
    max_missed: float = 0.001,
    max_lateness: float | None = None,
    max_delay: float | None = None,
    percentile: float = 99.0,
    actuate: bool = False,
    find_rate: bool = True,
) -> Latency:
    """Time a `scenario`, the link to a device, or with neither the bare timer.

    Limits are in seconds, but for `max_missed`, a share. `stress` is a number of busy processes
    to run meanwhile. A real device is only read, unless `actuate` is set.
    """
    subjects = sum(each is not None for each in (scenario, zmq, serial))
    require(subjects <= 1, "latency", "give one of a scenario, --zmq and --serial")
    require(scenario or not (actuate or link), "latency", "--actuate and --link need a scenario")
    require(subjects or max_delay is None, "--max-delay", "needs a scenario or a link")
    require(rate is None or 1e-3 <= rate <= 1e6, "--rate", "must be from 0.001 to 1e6 Hz")
    require(0 < duration < math.inf, "--duration", "must be positive")
    require(0 <= stress <= 256, "--load", "must be from 0 to 256")
    require(0 <= max_missed <= 1, "--max-missed", "must be a share from 0 to 1")
    require(0 < percentile <= 100, "--percentile", "must be above 0, and at most 100")
    for key, limit in (("--max-lateness", max_lateness), ("--max-delay", max_delay)):
        require(limit is None or limit > 0, key, "must be positive")
    limits = Limits(max_missed, max_lateness, max_delay, percentile)

    if scenario is None:
        loaded, name = _bare(1 / (rate or 1000), zmq, serial, baud), zmq or serial or "timer"
    else:
        loaded, name = load(scenario, period=rate and 1 / rate), label(scenario)
    measure = partial(_loop_trial, loaded, link) if subjects else partial(_timer_trial, loaded)
    period = loaded.period
    duration = max(duration, 3 * period)
    with _stressed(stress):
        if actuate:
            trial = _real_trial(replace(loaded, duration=duration), name, link)
        else:
            trial = measure(period, duration)
        timer = _timer_trial(loaded, period, duration) if subjects else trial
        highest = _highest_rate(measure, trial, period, limits) if find_rate else None

    reasons = trial.breaches(limits)
    verdict: Verdict = "fail" if reasons else "pass"
    if reasons and subjects and not trial.stopped and (excuses := timer.breaches(limits)):
        verdict = "inconclusive"
        reasons += [f"with the bare timer, {each}" for each in excuses]
    table = {key: each.microseconds() for key, each in trial.times.items() if key != "slack"}
    summary = {
        "subject": name,
        "verdict": verdict,
        "reasons": reasons,
        "rate": 1 / period,
        "highest_rate": highest,
        "ticks": trial.ticks,
        "missed_deadlines": trial.missed,
        "timing_us": table,
        "bare_timer_us": timer.times["lateness"].microseconds(),
        "granted": trial.granted,
    }
    return Latency(verdict, summary, trial.times, timer.times["lateness"])


def _bare(period: float, zmq: str | None, serial: str | None, baud: int) -> Scenario:
    """A scenario with no controller to speak of, and with the channels that the device has."""
    scenario = Scenario(
        period=period,
        device=Zmq(endpoint=zmq or "") if serial is None else Serial(port=serial, baud=baud),
        inputs=[Input("u", 0.0, 1.0, 0.0)],
        outputs=[],
        controller=Controller("manual"),
    )
    if zmq is not None or serial is not None:
        device = build.device(scenario)
        identity = device.open()
        device.close()
        scenario.inputs = [Input(f"u{i}", 0.0, 1.0, 0.0) for i in range(identity.inputs)]
        scenario.outputs = [
            Output(name=f"y{i}", range=(0.0, 1.0), setpoint=0.0) for i in range(identity.outputs)
        ]
    return scenario


def _timer_trial(scenario: Scenario, period: float, seconds: float) -> Trial:
    with runner.clock_for(replace(scenario, period=period), fast=False) as (clock, granted):
        scheduler = rt.Scheduler(clock, period, seconds)
        deadline = min(scenario.timing.deadline or period, period)
        late = sum(clock.now() - due > deadline for _, due, _ in scheduler)
    times = {"lateness": scheduler.lateness}
    return Trial(int(scheduler.count), late + scheduler.skipped, times, _asdict(granted))


def _loop_trial(
    scenario: Scenario, link: runner.Link | None, period: float, seconds: float
) -> Trial:
    """The loop with no trips, which is harmless: a simulation, or a device that is only read."""
    scenario = replace(scenario, period=period, duration=seconds)
    with (
        runner.connected(scenario, False, link, None) as wired,
        runner.opened(wired) as (device, _),
        rt.Signals() as signals,
    ):
        controller, checked = build.controller(scenario), build.supervisor(scenario)
        controller_time(scenario)  # which also warms the code up
        references = build.references(scenario, controller.lookahead)
        with runner.clock_for(scenario, fast=False) as (clock, granted):
            loop = rt.Loop(
                device if isinstance(scenario.device, Sim) else ReadOnly(device),
                controller,
                rt.Supervisor(
                    checked.inputs, checked.outputs, period, _NO_TRIPS, checked.disturbances
                ),
                references,
                rt.Scheduler(clock, period, seconds),
                deadline=min(scenario.timing.deadline or period, period),
            )
            outcome = loop.run(None, signals)
    runner.pass_on(outcome.error, signals.received)
    if outcome.reason != "done":
        raise DeviceError(outcome.reason, outcome.message)
    # A sample without its readings or its confirmation has missed, however early it gave up.
    silent = device.counts["timeouts"]
    ticks = int(loop.scheduler.count)
    return Trial(ticks, min(loop.missed + silent, ticks), loop.timing._asdict(), _asdict(granted))


def _real_trial(scenario: Scenario, name: str, link: runner.Link | None) -> Trial:
    """An ordinary run, under all the safety rules."""
    result = runner.execute(scenario, name, link=link)
    summary = result.summary
    runner.pass_on(result.error, summary["signal"])
    stopped = None if summary["stop_reason"] == "done" else summary["message"]
    if not summary["safe_confirmed"]:
        stopped = "the device did not confirm the stop"
    ticks = round((scenario.duration or 0) / scenario.period)
    times = result.timing._asdict()
    return Trial(ticks, summary["missed_deadlines"], times, summary["granted"], stopped)


def _highest_rate(
    measure: Callable[[float, float], Trial], first: Trial, period: float, limits: Limits
) -> float | None:
    """Bisect the rates up to the one that the first trial suggests, with a short trial of each."""
    parts = [first.times[key] for key in ("lateness", "delay", "learn") if key in first.times]
    ceiling = 0.9 / max(sum(each.percentile(90) for each in parts), 1e-6)
    held = None if first.breaches(limits) else 1 / period
    # Above a rate that failed, a short trial could only be lucky.
    low, high = (held, ceiling) if held else (0, min(ceiling, 0.99 / period))
    rates = [each for each in _RATES if low < each <= high]

    def fails(rate: float) -> bool:
        return bool(measure(1 / rate, max(_TRIAL, _FEWEST / rate)).breaches(limits))

    first_failure = bisect_left(rates, True, key=fails)
    return rates[first_failure - 1] if first_failure else held


def _asdict(granted: rt.Granted | None) -> dict[str, Any]:
    return (granted or rt.Granted())._asdict()


@contextmanager
def _stressed(processes: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(processes):
            command = [sys.executable, "-I", "-c", _BURN]
            stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
            )
        yield
