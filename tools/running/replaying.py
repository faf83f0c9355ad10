"""Runs the real loop again, with a recording in place of the device and the scheduler."""

import math
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import rt
from ...hal import Device, Identity
from ...hal.device import Array
from ...rt.scheduler import Tick
from ..errors import require
from ..learning.attaching import learning_in
from ..live import orders
from ..live.steering import Steering
from ..parts import build
from ..recording import arrivals
from ..recording.run_folder import COMMANDS, CONTROLLER, MODELS, StoredRun
from .wiring import pass_on

ROUNDING = 1e-9  # of an input's span


class Difference(NamedTuple):
    sample: int  # its row in samples.csv, counted from 0
    time: float
    input: str | None  # None if the replay gave no command at all
    recorded: float | None
    replayed: float | None


class Replay(NamedTuple):
    identical: bool  # but for rounding, if another version made the run
    samples: int  # that were confirmed
    commands: int  # of the operator, that were carried out
    difference: Difference | None
    message: str
    controller: rt.Controller  # as it stands after the last sample replayed


class _Over(Exception):
    """The replay has its answer."""


class _Recording(Device):
    """Answers as the plant did, and compares each command with the recorded one."""

    def __init__(self, run: StoredRun, until: float) -> None:
        super().__init__()
        self._run, self._layout, self._until = run, run.scenario.layout, until
        self.confirmed, self.time = 0, 0.0
        self.difference: Difference | None = None
        self.rounded = 0  # samples, whose commands differed by no more than this:
        spans = np.array([each.max - each.min for each in run.scenario.inputs])
        self._rounding = ROUNDING * spans if run.origin.controller != CONTROLLER else 0.0

    def ticks(self) -> Iterator[Tick]:
        layout, period, expected = self._layout, self._run.scenario.period, 0
        groups = [*layout.outputs, *layout.disturbances], layout.inputs
        groups += ([f"{name}_applied" for name in layout.inputs],)
        for chunk in self._run.chunks():
            signals = (np.column_stack([chunk[name] for name in names]) for names in groups)
            facts = (chunk[name].tolist() for name in ("time", "skipped", "status"))
            for time, skipped, status, *arrays in zip(*facts, *signals, strict=True):
                if status == "trip" or time > self._until:  # a trip's row holds no decision
                    return
                self.time, (self._y, self._u, self._applied) = time, arrays
                tick = round(time / period)
                if tick != expected + skipped or skipped < 0:
                    raise _Over(f"the recording has lost samples before {time:g} s")
                yield tick, 0.0, skipped
                expected = tick + 1

    def open(self) -> Identity:
        return Identity("recording", len(self._layout.inputs), len(self._layout.outputs), False)

    def arm(self, safe: Array, watchdog: float | None) -> None:
        pass

    def read(self, timeout: float) -> Array:
        return self._y

    def write(self, u: Array, timeout: float) -> Array | None:
        if u.tobytes() != self._u.tobytes():
            differs = u.view("u8") != self._u.view("u8")
            for i in np.flatnonzero(differs & ~(abs(u - self._u) < self._rounding)).tolist():
                name, then, now = self._layout.inputs[i], float(self._u[i]), float(u[i])
                self.difference = Difference(self.confirmed, self.time, name, then, now)
                raise _Over(f"{name} was {then!r}, and is now {now!r}")
            self.rounded += 1
        self.confirmed += 1
        return None if all(map(math.isnan, self._applied.tolist())) else self._applied

    def stop(self, timeout: float) -> bool:
        return True


class _RecordedTicks(rt.Scheduler):
    def __init__(self, recording: _Recording, period: float) -> None:
        super().__init__(rt.VirtualClock(), period)
        self._recording = recording

    def __iter__(self) -> Iterator[Tick]:
        return self._recording.ticks()


def replay(
    run: str | Path, *, controller: rt.Controller | None = None, until: float = math.inf
) -> Replay:
    """Feed a run's readings, misses and operator's commands through its controller again.

    `controller` is a fresh one in place of the scenario's. `until` ends the replay at that time.
    """
    stored = StoredRun(run)
    scenario, own, where = stored.scenario, stored.origin.own_controller, str(stored.folder)
    require(not stored.origin.served, where, "was served to a controller that svmpc does not have")
    reason = f"ran under a {own} made in Python: call replay(folder, controller={own}(…))"
    require(controller or not own, where, reason)
    if not controller and scenario.controller.kind == "svm-mpc":
        reason = (
            f"was made by another version of the controller ({stored.origin.controller}; this is"
            f" {CONTROLLER}), which gives other commands: replay it with the svmpc that made it"
        )
        require(stored.origin.controller == CONTROLLER, where, reason)
    found = stored.origin.found
    controller = controller or build.controller(scenario, found)
    supervisor, recording = build.supervisor(scenario, found), _Recording(stored, until)
    references = build.references(scenario, controller.lookahead)
    steering = Steering(scenario, controller, references, supervisor.command)
    recorded = orders.read(stored.folder / COMMANDS, scenario, steering.modes)
    steering.pending.extend(each for each in recorded if each.command != "stop")
    ticks = _RecordedTicks(recording, scenario.period)
    loop = rt.Loop(recording, steering.controller, supervisor, steering, ticks)
    worker = None
    if stored.origin.learner_process:
        from ..learning.recorded import Recorded

        events = arrivals.read(stored.folder / MODELS, finished=bool(stored.summary))
        worker = Recorded(events, lambda: recording.confirmed - 1)
    with learning_in(worker, controller), rt.Signals() as signals:
        outcome = loop.run(None, signals)
    over = isinstance(outcome.error, _Over)
    pass_on(None if over else outcome.error, signals.received)

    count, difference = recording.confirmed, recording.difference
    cause = str(outcome.error) if over else _shortfall(stored, outcome, count, until)
    require(count or cause, where, "has no samples to replay")
    if not cause:
        how = f"but for rounding in {recording.rounded:,}" if recording.rounded else "bit for bit"
        message = f"All {count:,} samples gave the same commands, {how}"
    elif difference or (not over and outcome.reason != "done"):
        if not difference:
            difference = Difference(count, _time_of(stored, count), None, None, None)
        message = f"Sample {count:,}, at {difference.time:g} s, is the first that differs: {cause}"
        if worker and worker.is_starved:
            message += f". {MODELS} has no more models, and may have been cut short"
        if stored.origin.svmpc != version("svmpc"):
            message += f". The run was made by svmpc {stored.origin.svmpc}"
    else:
        message = f"The first {count:,} samples gave the same commands, but {cause}"
    return Replay(not cause, count, steering.taken, difference, message, controller)


def _shortfall(run: StoredRun, outcome: rt.Outcome, count: int, until: float) -> str | None:
    """Why the replay did not cover the whole run, if it did not."""
    if outcome.reason != "done":  # a trip, which is right only where the recording ends too
        left = _time_of(run, count) <= until
        return f"the replay tripped: {outcome.message}" if left else None
    summary: Any = run.summary or {}
    decided = summary.get("samples", 0) - summary.get("statuses", {}).get("trip", 0)
    lost = decided - count if until == math.inf else 0
    return f"the recording lacks the last {lost:,}" if lost > 0 else None


def _time_of(run: StoredRun, sample: int) -> float:
    """NaN if the recording has no such decision."""
    for chunk in run.chunks():
        times = chunk["time"][chunk["status"] != "trip"]
        if sample < len(times):
            return float(times[sample])
        sample -= len(times)
    return math.nan
