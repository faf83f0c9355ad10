"""Times the bare timer, a link or a scenario's loop, at one rate."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from time import perf_counter, sleep
from typing import Any, NamedTuple

from msgspec.structs import replace

from ... import rt
from ...hal import DeviceError, Listener
from ...hal.device import Array
from ..learning.attaching import learner_process, learning_in
from ..parts import build
from ..running import runner, wiring
from ..scenario import Scenario
from ..scenario.tables import Controller, Input, Output, Serial, Sim, Zmq

# It ends when its standard input does, so it cannot outlive us.
_BURN = (
    "import os, threading\n"
    "threading.Thread(target=lambda: (os.read(0, 1), os._exit(0))).start()\n"
    "while True: bytes(1 << 22).count(1)"
)


class Trial(NamedTuple):
    ticks: int
    missed: int
    times: dict[str, rt.Histogram]
    granted: dict[str, Any]
    stopped: str | None = None  # why, if it did not run to the end


class ReadOnly(Listener):
    """Never arms, writes or stops. A second read, drawn out to a write's time, stands for one."""

    def write(self, u: Array, timeout: float) -> Array | None:
        start = perf_counter()
        if self._device.read(timeout) is None:
            return None
        taken = perf_counter() - start
        if (longer := self._device.write_time(taken) - taken) > 0:
            sleep(longer)
        return u


def bare_scenario(period: float, zmq: str | None, serial: str | None, baud: int) -> Scenario:
    """A scenario with no controller to speak of, and with the channels that the device has."""
    scenario = Scenario(
        period=period,
        device=Zmq(endpoint=zmq or "") if serial is None else Serial(port=serial, baud=baud),
        inputs=[Input("u", 0.0, 1.0, 0.0)],
        outputs=[],
        controller=Controller("manual"),
    )
    if zmq is not None or serial is not None:
        with closing(build.device(scenario)) as device:
            identity = device.open()
        scenario.inputs = [Input(f"u{i}", 0.0, 1.0, 0.0) for i in range(identity.inputs)]
        scenario.outputs = [
            Output(name=f"y{i}", range=(0.0, 1.0), setpoint=0.0) for i in range(identity.outputs)
        ]
    return scenario


def timer_trial(scenario: Scenario, period: float, seconds: float) -> Trial:
    with wiring.clock_for(replace(scenario, period=period), fast=False) as (clock, granted):
        scheduler = rt.Scheduler(clock, period, seconds)
        deadline = min(scenario.timing.deadline or period, period)
        late = sum(clock.now() - due > deadline for _, due, _ in scheduler)
    times = {"lateness": scheduler.lateness}
    return Trial(int(scheduler.count), late + scheduler.skipped, times, _asdict(granted))


def loop_trial(
    scenario: Scenario, link: wiring.Link | None, period: float, seconds: float
) -> Trial:
    """The loop with no trips, which is harmless: a simulation, or a device that is only read."""
    scenario = replace(scenario, period=period, duration=seconds)
    with (
        learner_process(scenario) as learner,
        wiring.connected(scenario, False, link, None) as wired,
        wiring.opened(wired, link) as (device, _),
        rt.Signals() as signals,
    ):
        controller = build.controller(scenario)
        if learner:
            learner.wait_until_ready()
        references = build.references(scenario, controller.lookahead)
        with (
            learning_in(learner, controller),
            wiring.clock_for(scenario, False) as (clock, granted),
        ):
            if learner and granted:
                learner.avoid(granted.cpu)
            loop = rt.Loop(
                device if isinstance(scenario.device, Sim) else ReadOnly(device),
                controller,
                build.supervisor(scenario).without_trips(),
                references,
                rt.Scheduler(clock, period, seconds),
                deadline=min(scenario.timing.deadline or period, period),
            )
            outcome = loop.run(None, signals)
    wiring.pass_on(outcome.error, signals.received)
    if outcome.reason != "done":
        raise DeviceError(outcome.reason, outcome.message)
    # A sample without its readings or its confirmation has missed, however early it gave up.
    silent = device.counts["timeouts"]
    ticks = int(loop.scheduler.count)
    return Trial(ticks, min(loop.missed + silent, ticks), loop.timing._asdict(), _asdict(granted))


def real_trial(scenario: Scenario, name: str, link: wiring.Link | None) -> Trial:
    """An ordinary run, under all the safety rules."""
    result = runner.execute(scenario, name, link=link)
    summary = result.summary
    wiring.pass_on(result.error, summary["signal"])
    stopped = None if summary["stop_reason"] == "done" else summary["message"]
    if summary["stop_reason"] == "busy":
        raise DeviceError("busy", summary["message"])
    if not summary["safe_confirmed"]:
        stopped = "the device did not confirm the stop"
    ticks = round((scenario.duration or 0) / scenario.period)
    assert result.timing
    times = result.timing._asdict()
    return Trial(ticks, summary["missed_deadlines"], times, summary["granted"], stopped)


def _asdict(granted: rt.Granted | None) -> dict[str, Any]:
    return (granted or rt.Granted())._asdict()


@contextmanager
def stressed(processes: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(processes):
            command = [sys.executable, "-I", "-c", _BURN]
            stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
            )
        yield
