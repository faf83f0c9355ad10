"""Runs a scenario from start to finish: checks, the loop, and the run's folder."""

import json
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from msgspec.structs import replace

from .. import rt
from ..hal import Device, Faults, served
from . import build, csv_file, rehearsal
from .recorder import ARMED, SAFE, Recorder
from .scenario import ControllerKind, Scenario, ScenarioError, Serial, Sim, Zmq, require
from .scenario_file import Source, dump, label, load

Link = Literal["zmq", "serial"]
Say = Callable[[str], object]

FILES = ("scenario.toml", "samples.csv", "summary.json", "model.npz", "report.png")


@dataclass
class Result:
    scenario: Scenario
    summary: dict[str, Any]  # as in summary.json
    folder: Path | None
    timing: rt.Timing
    controller: rt.Controller
    error: BaseException | None  # what the controller or the device raised
    _rows: bytearray

    @cached_property
    def samples(self) -> csv_file.Columns:
        """The columns of samples.csv as arrays, by name."""
        if self.folder:
            return csv_file.read(self.scenario.layout, self.folder / "samples.csv")
        return csv_file.unpack(self.scenario.layout, self._rows)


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
) -> Result:
    """Do what `svmpc run` does, silently. Nothing is written unless `out` names a folder.

    A trip is a result: see `summary["stop_reason"]`. An exception or a signal takes its usual
    course, once the device is safe and the files are written.
    """
    kind, own = (controller, None) if isinstance(controller, str) else (None, controller)
    loaded = load(scenario, duration=duration, seed=seed, period=period, controller=kind)
    folder = None if out is None else Path(out)
    result = execute(loaded, label(scenario), folder, fast, link, faults, own)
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
) -> Result:
    """With `say`, tell the user what is going on, and show progress on a terminal."""
    if folder and (taken := [each for each in FILES if (folder / each).exists()]):
        raise ScenarioError(f"{folder} already holds {taken[0]}: choose another folder")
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
        title = f"{name} under {type(own).__name__ if own else scenario.controller.kind}"
        shown = title if say and sys.stderr.isatty() else None
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / "scenario.toml").open("xb") as file:  # of two runs, only one gets it
                file.write(dump(scenario))
        recorder, watchdog = None, build.watchdog(scenario, fast)
        if folder or watchdog is None:
            csv = folder / "samples.csv" if folder else None
            recorder = stack.enter_context(Recorder(wired, csv, shown, fast))
            recorder.tell(ARMED)
        if say and not shown:
            say(f"Running {title}.")

        signals = stack.enter_context(rt.Signals())
        with clock_for(scenario, fast) as (clock, granted):
            loop = rt.Loop(
                device,
                controller,
                supervisor,
                references,
                rt.Scheduler(clock, scenario.period, scenario.duration),
                recorder.ring.put if recorder and folder else rows.extend,
                deadline=scenario.timing.deadline,
                lockstep=lockstep,
            )
            outcome = loop.run(watchdog, signals)

        device.close()
        if recorder and (outcome.safe_confirmed or outcome.reason == "busy"):
            recorder.tell(SAFE)
        summary = _summary(scenario, loop, outcome, granted, signals.received)
        summary["recording"] = recorder.finish() if recorder else {"dropped": 0, "error": None}
        if folder:
            _keep(scenario, loop, summary, title, folder)
    return Result(scenario, summary, folder, loop.timing, controller, outcome.error, rows)


def announce_compiling(say: Say) -> None:
    from ..mpc import needs_compiling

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
    with ExitStack() as stack:
        # A spawned process runs the main script again, unless there seems to be none.
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            serving = served(factory, link, lockstep=fast, faults=faults or Faults())
            server = stack.enter_context(serving)
        finally:
            sys.modules["__main__"] = script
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
    if received and outcome.safe_confirmed and outcome.reason.startswith(("SIG", "done")):
        status = 128 + received
    else:
        status = int(outcome.reason != "done" or not outcome.safe_confirmed or bool(failed))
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


def _keep(
    scenario: Scenario, loop: rt.Loop, summary: dict[str, Any], title: str, folder: Path
) -> None:
    """Write the remaining files. What the disk refuses is reported, and the rest still tried."""

    def model(path: Path) -> None:
        if save := getattr(getattr(loop.controller, "controller", loop.controller), "save", None):
            save(path)

    def report(path: Path) -> None:
        from .report import draw

        ending = "" if summary["stop_reason"] == "done" else f"\n{summary['message']}"
        chunks = csv_file.chunks(scenario.layout, folder / "samples.csv")
        draw(scenario, chunks, loop.samples, title + ending, path)

    def totals(path: Path) -> None:
        path.write_text(json.dumps(summary, indent=2) + "\n")

    summary["folder"] = str(folder)
    for name, write in (("model.npz", model), ("summary.json", totals), ("report.png", report)):
        try:
            write(folder / name)
        except OSError as error:
            recording = summary["recording"]
            recording["error"] = recording["error"] or f"{name}: {error.strerror}"
