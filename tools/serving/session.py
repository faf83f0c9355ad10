"""Serves a scenario from start to finish, and records and judges it as a run."""

import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from time import perf_counter

from msgspec.structs import replace

from ... import rt
from ...hal import DeviceError, Faults
from ..errors import require
from ..parts import build
from ..parts.simulations import refused
from ..recording import run_folder
from ..recording.recorder import Recorder, started
from ..report.measures import Measures
from ..running.result import Result, conclude
from ..running.summary import ending
from ..scenario import Scenario
from ..scenario.tables import AnyDevice, Controller, Sim
from .bench import Bench, Frontend
from .frontends import Where, open_frontend

_IDLE = 0.02  # s; the longest wait, after which signals are looked at
_LINGER = 0.5, 5.0  # s: the least and the most for which a controller may still say goodbye


def serve(
    scenario: Scenario,
    name: str,
    where: Where,
    devices: list[AnyDevice],
    folder: Path,
    faults: Faults | None,
    wait: float,
    ready: Callable[[Frontend], object],
) -> Result:
    """`ready` hears of the frontend once it listens. The first command has `wait` s to come."""
    reason = 'must be "sim" or "fmu": only a simulated plant can be served'
    require(isinstance(scenario.device, Sim), "device.kind", reason)
    run_folder.check_free(folder)
    inputs = [replace(each, test_signal=None) for each in scenario.inputs]
    scenario = replace(scenario, inputs=inputs, controller=Controller("manual"))
    with ExitStack() as stack:
        with refused(name):
            bench = Bench(scenario, faults or build.faults(scenario) or Faults())
            stack.enter_context(closing(bench))
            link = stack.enter_context(ExitStack())
            frontend = link.enter_context(closing(open_frontend(bench, where, devices)))
        title = f"{name} under another controller"
        run_folder.claim(folder, scenario, title, None, served=True)
        shown = title if sys.stderr.isatty() else None
        second, csv = stack.enter_context(started(scenario)), folder / "samples.csv"
        recorder = stack.enter_context(Recorder(second, scenario, csv, shown, False))
        signals = stack.enter_context(rt.Signals())
        session = _Session(bench, frontend, signals, recorder.ring.put)
        with rt.real_time(scenario.timing.priority, scenario.timing.cpu) as granted:
            ready(frontend)
            outcome = session.run(wait)
        summary = ending(scenario, outcome, granted, signals.received) | bench.pace.summary()
        times = bench.pace.times | {"lateness": session.lateness}
        summary["timing_us"] = {key: each.microseconds() for key, each in times.items()}
        session.linger()
        link.close()
        summary |= dict.fromkeys(("model_size", "ready", "confidence", "diagnosis", "settings"))
        summary |= {
            "samples": session.samples,
            "statuses": {"served": session.samples},
            "missed_deadlines": session.missed,
            "troubles": {},
            "places": frontend.places,
            "recording": recorder.finish(),
        }
        result = Result(scenario, title, summary, folder, None, None, outcome.error, bytearray())
        measures = Measures(scenario)
        for chunk in result.chunks():
            measures.add(chunk)
        outputs = measures.result()["outputs"]
        summary["mean_abs_error"] = {key: each["mean_abs_error"] for key, each in outputs.items()}
        conclude(result)
    return result


class _Session:
    def __init__(
        self,
        bench: Bench,
        frontend: Frontend,
        signals: rt.Signals,
        publish: Callable[[bytes], object],
    ) -> None:
        self._bench, self._face, self._signals, self._publish = bench, frontend, signals, publish
        self.lateness, self.samples, self.missed = rt.Histogram(), 0, 0

    def run(self, wait: float) -> rt.Outcome:
        try:
            self._play(wait)
        except (rt.Trip, DeviceError) as error:
            return rt.Outcome(error.cause, str(error), True)
        except rt.Interrupted:
            name = signal.Signals(self._signals.received).name
            return rt.Outcome(name, f"stopped by {name}", True)
        except Exception as error:  # of the user's plant
            return rt.Outcome("exception", f"{type(error).__name__}: {error}", True, error)
        finally:
            self._bench.stop()
        return rt.Outcome("done", "ran to the end", True)

    def linger(self) -> None:
        """Answer for a moment more, so that a controller that ends with the run can stop."""
        least, most = _LINGER
        end = perf_counter() + min(max(2 * self._bench.scenario.period, least), most)
        with suppress(rt.Interrupted, DeviceError):
            while self._bench.started and perf_counter() < end:
                self._serve(_IDLE)

    def _play(self, wait: float) -> None:
        bench, scenario, end = self._bench, self._bench.scenario, perf_counter() + wait
        while not bench.started:
            if perf_counter() > end:
                raise rt.Trip("link", f"no controller gave a command in {wait:g} s: see --wait")
            self._serve(min(scenario.period, _IDLE))
        count = rt.Scheduler(rt.VirtualClock(), scenario.period, scenario.duration).count
        while self.samples < count:
            tick = self.samples
            self.lateness.add(bench.time() - tick * scenario.period)
            row, late = bench.sample(tick)
            self._publish(row)
            self.samples, self.missed = tick + 1, self.missed + late
            bench.supervise(tick)
            self._serve(0.0)  # so that a plant that lags still answers
            while (left := self.samples * scenario.period - bench.time()) > 0:
                self._serve(min(left, _IDLE))

    def _serve(self, timeout: float) -> None:
        if self._signals.received:
            raise rt.Interrupted
        self._face.serve(timeout)
