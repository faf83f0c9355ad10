"""Runs a scenario from start to finish: checks, the loop, and the run's folder."""

import json
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec.structs import replace

from ... import rt
from ...hal import Device, Faults, served
from ..errors import ScenarioError, require
from ..live import bridge, orders
from ..live.steering import Steering
from ..parts import build
from ..recording import csv_file, run_folder
from ..recording.recorder import ARMED, SAFE, Recorder
from ..scenario import Scenario, Source, label, load
from ..scenario.tables import ControllerKind, Serial, Sim, Zmq
from . import rehearsal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Link = Literal["zmq", "serial"]
Say = Callable[[str], object]


@dataclass
class Result:
    scenario: Scenario = field(repr=False)
    title: str
    summary: dict[str, Any]  # as in summary.json
    folder: Path | None
    timing: rt.Timing = field(repr=False)
    controller: rt.Controller = field(repr=False)
    error: BaseException | None  # what the controller or the device raised
    _rows: bytearray = field(repr=False)

    @cached_property
    def samples(self) -> csv_file.Columns:
        """The columns of samples.csv as arrays, by name."""
        if self.folder:
            return csv_file.read(self.scenario.layout, self.folder / "samples.csv")
        return csv_file.unpack(self.scenario.layout, self._rows)

    def figure(self) -> "Figure":
        """What report.png shows, as a matplotlib figure that a notebook displays."""
        from ..report import digests, drawing

        if self.folder:
            return drawing.figure([digests.of_folder(run_folder.StoredRun(self.folder))])
        parts = [self.samples] if self.summary["samples"] else []
        count = self.summary["samples"]
        return drawing.figure(
            [digests.digest(self.scenario, self.title, self.summary, parts, count)]
        )


def run(
    scenario: Source,
    *,
    fast: bool = False,
    duration: float | None = None,
    seed: int | None = None,
    period: float | None = None,
    controller: ControllerKind | rt.Controller | None = None,
    link: Link | None = None,
    faults: Faults | None = None,
    out: str | Path | None = None,
    live: bool | str = False,
) -> Result:
    """Do what `svmpc run` does, silently. Nothing is written unless `out` names a folder.

    With `live`, it serves the live page and prints its address; a string says where to listen.

    A trip is a result: see `summary["stop_reason"]`. An exception or a signal takes its usual
    course, once the device is safe and the files are written.
    """
    kind, own = (controller, None) if isinstance(controller, str) else (None, controller)
    loaded = load(scenario, duration=duration, seed=seed, period=period, controller=kind)
    folder = None if out is None else Path(out)
    listen = bridge.LOOPBACK if live is True else live or None
    result = execute(loaded, label(scenario), folder, fast, link, faults, own, listen=listen)
    pass_on(result.error, result.summary["signal"])
    return result


def pass_on(error: BaseException | None, number: int | None) -> None:
    """Let an exception or a signal, which waited for the stop, take its course."""
    if error:
        raise error
    if number:  # or Ctrl-C in a user's loop over runs would arm the next
        signal.raise_signal(number)


def execute(
    scenario: Scenario,
    name: str,
    folder: Path | None = None,
    fast: bool = False,
    link: Link | None = None,
    faults: Faults | None = None,
    controller: rt.Controller | None = None,
    say: Say | None = None,
    listen: str | None = None,
) -> Result:
    """With `say`, tell the user what is going on, and show progress on a terminal.

    With `listen`, serve the live page at that address.
    """
    if folder:
        run_folder.check_free(folder)
    if listen:
        bridge.parse_address(listen)
    rows = bytearray()
    with ExitStack() as stack:
        with _named(name):
            if say and scenario.controller.kind in ("svm-mpc", "classic"):
                announce_compiling(say)
            wired = stack.enter_context(connected(scenario, fast, link, faults))
            device, lockstep = stack.enter_context(opened(wired))
            require(lockstep or not fast, "--fast", "is refused: the device runs in real time")
            own, controller = controller, controller or build.controller(scenario)
            if not fast:
                rehearsal.check_period(wired, device, rehearse=own is None)
            supervisor = build.supervisor(scenario)
            references = build.references(scenario, controller.lookahead)
        own_name = type(own).__name__ if own else None
        title = f"{name} under {own_name or scenario.controller.kind}"
        shown = title if say and sys.stderr.isatty() else None
        page, steering = None, None
        if listen:
            references = steering = Steering(scenario, controller, references, supervisor.command)
            page = stack.enter_context(bridge.Bridge(scenario, steering, title, listen))
        if folder:
            run_folder.claim(folder, scenario, title, own_name)
        recorder, watchdog = None, build.watchdog(scenario, fast)
        if folder or watchdog is None:
            csv = folder / "samples.csv" if folder else None
            recorder = stack.enter_context(Recorder(wired, csv, shown, fast))
            recorder.tell(ARMED)
        publish = recorder.ring.put if recorder and folder else rows.extend
        if steering and folder:
            size, put = scenario.layout.row.size, publish
            steering.record = lambda order: put(orders.as_row(order, scenario, size))
        if page:
            page.announce(folder)
        if say and not shown:
            say(f"Running {title}.")

        signals = stack.enter_context(rt.Signals())
        with clock_for(scenario, fast) as (clock, granted):
            if page:
                clock, publish = page.attach(clock, publish, granted.cpu if granted else None)
            loop = rt.Loop(
                device,
                steering.controller if steering else controller,
                supervisor,
                references,
                rt.Scheduler(clock, scenario.period, scenario.duration),
                publish,
                deadline=scenario.timing.deadline,
                lockstep=lockstep,
            )
            outcome = loop.run(watchdog, signals)

        if page:
            page.finish(outcome)
        device.close()
        if recorder and (outcome.safe_confirmed or outcome.reason == "busy"):
            recorder.tell(SAFE)
        summary = _summary(scenario, loop, outcome, granted, signals.received)
        summary["recording"] = recorder.finish() if recorder else {"dropped": 0, "error": None}
        summary["settings"] = _settings(controller)
        result = Result(
            scenario, title, summary, folder, loop.timing, controller, outcome.error, rows
        )
        if folder:
            _keep(result, folder)
    return result


def announce_compiling(say: Say) -> None:
    from ...mpc import needs_compiling

    if needs_compiling():
        say("First start: compiling the controller, which takes up to a minute. It is then cached.")


@contextmanager
def connected(
    scenario: Scenario, fast: bool, link: Link | None, faults: Faults | None
) -> Iterator[Scenario]:
    """The scenario as it is, or with its simulation moved to a server at the end of a `link`."""
    if link is None:
        require(faults is None, "--fault", "needs --link zmq or --link serial")
        yield scenario
        return
    require(isinstance(scenario.device, Sim), "--link", 'needs a device of kind "sim"')
    factory, watchdog = partial(build.simulation, scenario), scenario.device.watchdog
    factory()  # its errors are the scenario's, so they should come from this process
    faults = faults or build.faults(scenario) or Faults()
    with served(factory, link, lockstep=fast, faults=faults) as server:
        if not fast and server.process.pid:
            rt.prioritise(server.process.pid, scenario.timing.priority)
        kind = Zmq if link == "zmq" else Serial
        inputs = zip(scenario.inputs, build.inputs(scenario), strict=True)
        yield replace(
            scenario,
            device=kind(server.address, watchdog=watchdog),
            inputs=[replace(each, safe=limits.safe) for each, limits in inputs],
        )


@contextmanager
def opened(scenario: Scenario) -> Iterator[tuple[Device, bool]]:
    """The device, checked against the scenario, and whether it is lock-step."""
    with closing(build.device(scenario)) as device:
        identity = device.open()
        build.check_identity(scenario, identity)
        yield device, identity.lockstep


@contextmanager
def clock_for(scenario: Scenario, fast: bool) -> Iterator[tuple[rt.Clock, rt.Granted | None]]:
    if fast:
        yield rt.VirtualClock(), None
        return
    with rt.real_time(scenario.timing.priority, scenario.timing.cpu) as granted:
        yield granted.clock(scenario.period), granted


@contextmanager
def _named(name: str) -> Iterator[None]:
    try:
        yield
    except ScenarioError as error:
        raise ScenarioError(f"{name}: {error}") from error


def _summary(
    scenario: Scenario,
    loop: rt.Loop,
    outcome: rt.Outcome,
    granted: rt.Granted | None,
    received: int | None,
) -> dict[str, Any]:
    errors = dict(zip(scenario.layout.outputs, loop.mean_abs_error, strict=True))
    missed, failed = loop.missed if granted else None, []
    for name, limit in scenario.require.mean_abs_error.items():
        if (error := errors[name]) is None or error > limit:
            value = "unknown" if error is None else f"{error:.4g}"
            failed.append(f"mean_abs_error of {name} is {value}; the limit is {limit:g}")
    if (limit := scenario.require.missed_deadlines) is not None and (missed or 0) > limit:
        failed.append(f"missed_deadlines is {missed}; the limit is {limit}")
    orderly = outcome.reason in ("done", bridge.STOPPED)
    if received and outcome.safe_confirmed and (orderly or outcome.reason.startswith("SIG")):
        status = 128 + received
    else:
        status = int(not orderly or not outcome.safe_confirmed or bool(failed))
    return {
        "version": 1,
        "stop_reason": outcome.reason,
        "message": outcome.message,
        "safe_confirmed": outcome.safe_confirmed,
        "exit_status": status,
        "signal": received,
        "samples": loop.samples,
        "missed_deadlines": missed,
        "mean_abs_error": errors,
        "failed_requirements": failed,
        "statuses": dict(loop.statuses),
        "model_size": int(loop.controller.model_size),
        "troubles": dict(loop.supervisor.counts + loop.device.counts),
        "timing_us": loop.timing.microseconds(),
        "granted": granted and granted._asdict(),
    }


def _settings(controller: rt.Controller) -> dict[str, Any] | None:
    """What svmpc's own controller has measured, as it will read back from JSON."""
    from ...mpc import Handover, SvmMpc

    learner = controller.controller if isinstance(controller, Handover) else controller
    settings = learner.settings if isinstance(learner, SvmMpc) else None
    return json.loads(msgspec.json.encode(settings, enc_hook=lambda number: number.tolist()))


def _keep(result: Result, folder: Path) -> None:
    """Write the remaining files. What the disk refuses is reported, and the rest still tried."""
    summary = result.summary

    def model(path: Path) -> None:
        learner = getattr(result.controller, "controller", result.controller)
        if save := getattr(learner, "save", None):
            save(path)

    def report(path: Path) -> None:
        from ..report.drawing import save

        if summary["samples"] > summary["recording"]["dropped"]:
            save(result.figure(), path)

    def totals(path: Path) -> None:
        path.write_text(json.dumps(summary, indent=2) + "\n")

    summary["folder"] = str(folder)
    for name, write in (("model.npz", model), ("summary.json", totals), ("report.png", report)):
        try:
            write(folder / name)
        except (OSError, ScenarioError) as error:
            recording, reason = summary["recording"], getattr(error, "strerror", error)
            recording["error"] = recording["error"] or f"{name}: {reason}"
