"""Runs a scenario from start to finish."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ... import rt
from ...hal import DeviceError, Faults
from ..errors import ScenarioError, require
from ..learning.attaching import learner_process, learning_in
from ..live import bridge, orders
from ..live.steering import Steering
from ..parts import build
from ..recording import arrivals, run_folder
from ..recording.recorder import ARMED, SAFE, Recorder, hidden, started
from ..scenario import Scenario, Source, label, load
from ..scenario.tables import ControllerKind, Mode
from . import rehearsal
from .claims import Taken
from .compiling import compile_once
from .result import Result, conclude
from .spare import spare_loop
from .start import found_inputs, hold_warning
from .summary import measured_by, summarise
from .wiring import Link, as_found, clock_for, connected, opened, pass_on

Say = Callable[[str], object]


def run(
    scenario: Source,
    *,
    device: str | None = None,
    fast: bool = False,
    duration: float | None = None,
    seed: int | None = None,
    period: float | None = None,
    controller: ControllerKind | rt.Controller | None = None,
    mode: Mode | None = None,
    model: str | Path | None = None,
    link: Link | None = None,
    faults: Faults | None = None,
    out: str | Path | None = None,
    live: bool | str = False,
) -> Result:
    """Do what `svmpc run` does, silently. Nothing is written unless `out` names a folder.

    With `live`, it serves the live page and prints its address; a string says where to listen.

    `controller` is a kind, or any object that follows `svmpc.rt.Controller`. `load` gives a
    scenario to edit and pass in. A bad one raises `ScenarioError`, and a device that cannot be
    opened raises `DeviceError`.

    A trip is a result: see `summary["stop_reason"]`. An exception or a signal takes its usual
    course, once the device is safe and the files are written.
    """
    kind, own = (controller, None) if isinstance(controller, str) else (None, controller)
    loaded = load(
        scenario,
        device=device,
        duration=duration,
        seed=seed,
        period=period,
        controller=kind,
        mode=mode,
        model=model and str(Path(model).absolute()),
    )
    folder = None if out is None else Path(out)
    listen = bridge.LOOPBACK if live is True else live or None
    result = execute(loaded, label(scenario), folder, fast, link, faults, own, listen=listen)
    pass_on(result.error, result.summary["signal"])
    return result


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
        second = stack.enter_context(started(scenario)) if folder else None  # it loads meanwhile
        learner = None if fast else stack.enter_context(learner_process(scenario, controller))
        with _named(name), rt.no_collection():  # which takes a tenth of the time to load
            if say and scenario.controller.learns:
                compile_once(say)
            wired = stack.enter_context(connected(scenario, fast, link, faults))
            try:
                device, lockstep = stack.enter_context(opened(wired, link))
            except DeviceError as error:
                if error.cause != "busy":
                    raise
                device, lockstep = Taken(error), True
            ours = not isinstance(device, Taken)
            require(lockstep or not fast, "--fast", "is refused: the device runs in real time")
            own = controller
            if ours and not fast:
                spare = (
                    spare_loop(scenario) if own is None else None
                )  # loads, before inputs are read
                if learner:
                    learner.wait_until_ready()
                rehearsal.check_period(wired, device, spare)
            found = found_inputs(scenario, device) if ours else None
            controller = own or build.controller(scenario, found)
            supervisor = build.supervisor(scenario, found)
            references = build.references(scenario, controller.lookahead)
        if say and (warning := hold_warning(scenario)):
            say(warning)
        own_name = type(own).__name__ if own else None
        title = f"{name} under {own_name or scenario.controller.kind}"
        title += f" on {scenario.device.name}" if scenario.device.name else ""
        title += ", listening" if scenario.listens else ""
        shown = title if say and sys.stderr.isatty() and not hidden(wired) else None
        page, steering = None, None
        if listen:
            references = steering = Steering(scenario, controller, references, supervisor.command)
            page = stack.enter_context(bridge.Bridge(scenario, steering, title, listen))
        if folder:
            run_folder.claim(
                folder, scenario, title, own_name, found, learner_process=bool(learner)
            )
        recorder, watchdog = None, build.watchdog(scenario, fast)
        guarded = ours and build.needs_guard(wired)
        if folder or guarded:
            csv = folder / "samples.csv" if folder else None
            told = bool(say) and scenario.controller.mode in ("listen", "shadow")
            second = second or stack.enter_context(started(wired))
            recorder = Recorder(second, as_found(wired, device), csv, shown, fast, told)
            stack.enter_context(recorder)
            if guarded:
                recorder.tell(ARMED)
        publish = put = recorder.ring.put if recorder and folder else rows.extend
        if steering and folder:
            steering.record = lambda order: put(orders.as_row(order, scenario))
        if learner and folder:
            learner.record = lambda event: put(arrivals.as_row(loop.samples, event, loop.layout))
        if page:
            page.announce(folder)
        if say and not shown:
            say(f"Running {title}.")

        signals = stack.enter_context(rt.Signals())
        stack.enter_context(learning_in(learner, controller))  # the summary has its diagnosis
        with clock_for(scenario, fast) as (clock, granted):
            if learner and granted:
                learner.avoid(granted.cpu)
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
                watch=recorder.check_guard if recorder and guarded else None,
            )
            outcome = loop.run(watchdog, signals)

        if page:
            page.finish(outcome)
        device.close()
        if recorder and (outcome.safe_confirmed or loop.left_alone):
            recorder.tell(SAFE)
        summary = summarise(scenario, loop, outcome, granted, signals.received)
        if learner and learner.restarts:
            summary["troubles"]["learner_restarts"] = learner.restarts
        summary["recording"] = recorder.finish() if recorder else {"dropped": 0, "error": None}
        summary |= measured_by(controller, scenario.period)
        result = Result(
            scenario, title, summary, folder, loop.timing, controller, outcome.error, rows
        )
        conclude(result)
    return result


@contextmanager
def _named(name: str) -> Iterator[None]:
    try:
        yield
    except ScenarioError as error:
        raise ScenarioError(f"{name}: {error}") from error
