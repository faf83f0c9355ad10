"""Each fault, on each link, ends in continued control or in the safe value, with its cause.

The devices are real processes on the real clock, and their own logs are the evidence.
"""

import json
import math
import signal
import sys
import threading
import time
from functools import partial
from subprocess import DEVNULL, PIPE

import numpy as np
import psutil
import pytest
from svmpc import rt, tools
from svmpc.hal import DeviceError, Faults
from svmpc.mpc import Manual

LEEWAY = 0.5  # s, for a loaded machine

SURVIVED = {
    "delay": ({"delay": 0.002}, None),
    "jitter": ({"jitter": 0.006}, None),
    "loss": ({"loss": 0.1}, "retries"),
    "corruption": ({"corruption": 0.1}, "retries"),
    "short disconnection": ({"disconnect_at": 0.2, "disconnect_for": 0.1}, "timeouts"),
    "some NaN": ({"nan": 0.2}, "no_reading"),
    "spikes within the limits": ({"spike": 0.05, "seed": 1}, None),
}
TRIPPED = {
    "disconnection": ({"disconnect_at": 0.2, "disconnect_for": 1.0}, {}, "link"),
    "reset": ({"reset_at": 0.2}, {}, "reset"),
    "NaN": ({"nan_at": 0.2}, {}, "readings"),
    "stuck": ({"stuck_at": 0.02}, {"safety": {"no_response": 0.3}}, "no-response"),
    "spike past a limit": ({"spike": 0.2}, {"outputs": {"trip": [-0.1, 0.9]}}, "limit"),
}


def assert_safe_since(lab, moment, reasons):
    log = lab.applied()
    assert any(u > lab.safe for _, u, _ in log), "it never was in control"
    last_write = max(i for i, (_, _, reason) in enumerate(log) if reason == "write")
    when, _, reason = log[last_write + 1]
    assert reason in reasons
    assert when - moment < lab.watchdog + LEEWAY
    assert log[-1][1] == (0 if "reset" in reasons else lab.safe)  # a reset forgets the host's


@pytest.mark.parametrize("fault", SURVIVED)
def test_control_goes_on(lab, link, fault):
    faults, trouble = SURVIVED[fault]
    result = tools.run(lab.scenario(device=lab.serve(link, **faults)))
    assert (result.summary["stop_reason"], result.summary["exit_status"]) == ("done", 0)
    assert np.nanmedian(result.samples["level"][-10:]) == pytest.approx(0.6, abs=0.15)
    assert trouble is None or result.summary["troubles"][trouble] > 0
    assert_safe_since(lab, time.monotonic(), {"stop"})


@pytest.mark.parametrize("fault", TRIPPED)
def test_it_trips(lab, link, fault):
    faults, changes, cause = TRIPPED[fault]
    scenario = lab.scenario(device=lab.serve(link, **faults), duration=20, **changes)
    summary = tools.run(scenario).summary
    assert (summary["stop_reason"], summary["exit_status"]) == (cause, 1)
    assert summary["safe_confirmed"]
    log = lab.applied()
    if cause != "limit":  # a spike may come before the first write
        armed = next(when for when, _, reason in log if reason == "write")
        reasons = {"link": {"watchdog"}, "reset": {"reset"}}.get(cause, {"stop"})
        assert_safe_since(lab, armed + (0.8 if fault == "stuck" else 0.2), reasons)
    assert log[-1][2] != "write"


def test_device_killed(lab, link, monkeypatch):
    def kill():
        lab.until(lambda: len(lab.applied()) > 3)
        lab.server.kill()

    monkeypatch.setattr(rt.loop, "make_safe", partial(rt.make_safe, patience=0.2))
    scenario = lab.scenario(device=lab.serve(link), duration=20)
    threading.Thread(target=kill, daemon=True).start()
    status, out, errors = lab.svmpc("run", scenario, "--json")
    summary = json.loads(out)
    assert (status, summary["stop_reason"], summary["safe_confirmed"]) == (1, "link", False)
    assert "did NOT confirm" in errors


class Failing(Manual):
    def __init__(self, failure):
        super().__init__([0.9])
        self.failure, self.left, self.failed_at = failure, 5, math.inf

    def decide(self, y, ref):
        self.left -= 1
        if self.left > 0:
            return super().decide(y, ref)
        self.failed_at = min(self.failed_at, time.monotonic())
        return np.array([self.failure()])


def test_controller_raises(lab, link):
    controller = Failing(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        tools.run(lab.scenario(device=lab.serve(link)), controller=controller)
    assert_safe_since(lab, controller.failed_at, {"stop"})


def test_controller_returns_nan(lab, link):
    controller = Failing(lambda: math.nan)
    summary = tools.run(lab.scenario(device=lab.serve(link)), controller=controller).summary
    assert summary["stop_reason"] == "controller"
    assert_safe_since(lab, controller.failed_at, {"stop"})


def controlling_host(lab, device):
    host = lab.spawn("run", lab.scenario(device=device, duration=None), "--json", "--out", "run")
    lab.until(lambda: len(lab.applied()) > 10 or host.poll() is not None)
    return host


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_host_signalled(lab, link, name):
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # in case the tests run under nohup
    host = controlling_host(lab, lab.serve(link))
    signal.signal(signal.SIGHUP, before)
    moment, number = time.monotonic(), getattr(signal, name)
    host.send_signal(number)
    host.send_signal(number)
    summary = json.loads(host.communicate()[0])
    assert (host.returncode, summary["stop_reason"]) == (128 + number, name)
    assert_safe_since(lab, moment, {"stop"})
    assert (lab.folder / "run/report.png").exists()


@pytest.mark.parametrize(("watchdog", "reason"), [(0.5, "watchdog"), ("none", "stop")])
def test_host_killed(lab, link, watchdog, reason):
    host = controlling_host(lab, lab.serve(link) | {"watchdog": watchdog})
    moment = time.monotonic()
    host.kill()
    lab.until(lambda: lab.applied()[-1][2] != "write")
    assert_safe_since(lab, moment, {reason})
    writes = sum(reason == "write" for _, _, reason in lab.applied())
    lab.until(lambda: (lab.folder / "run/samples.csv").read_text().count("\n") >= writes)
    table = np.genfromtxt("run/samples.csv", delimiter=",", names=True)
    assert table["pump"][-1] > lab.safe


INSTRUMENT = """
from pathlib import Path
from svmpc.plants import Signal

class Pump:
    inputs, outputs = [Signal("pump", 0, 1, rest=0)], [Signal("level", 0, 1)]

    def read(self):
        return [0.0]

    def apply(self, u):
        print("applying", flush=True)
        with Path("applied").open("a") as log:
            print(u[0], file=log)
"""


@pytest.mark.parametrize("source", ["own/pump.py:Pump", "pump:Pump"])
def test_the_guard_stops_an_instrument_that_prints_or_lies_beside_the_script(lab, source):
    (own := lab.folder / "own").mkdir()
    (own / "pump.py").write_text(INSTRUMENT)
    (own / "host.py").write_text("from svmpc.tools import run\nrun('rig.toml')")
    device = {"kind": "python", "plant": None, "class": source, "watchdog": "none"}
    lab.scenario(device=device, duration=None, controller={"kind": "manual", "value": 0.75})
    (log := lab.folder / "applied").touch()
    host = lab.start(sys.executable, own / "host.py", stdout=DEVNULL, stderr=PIPE)
    lab.until(lambda: "0.75" in log.read_text() or host.poll() is not None)
    host.kill()
    errors = host.communicate()[1]  # the guard holds the pipe open until it has finished
    assert log.read_text().split()[-1:] == [str(lab.safe)], errors
    assert "is now safe" in errors


def test_a_run_whose_guard_is_killed_trips(lab):
    host = controlling_host(lab, lab.serve("zmq") | {"watchdog": "none"})
    (guard,), moment = psutil.Process(host.pid).children(), time.monotonic()
    guard.kill()
    assert (json.loads(host.communicate()[0])["stop_reason"], host.returncode) == ("guard", 1)
    assert_safe_since(lab, moment, {"stop"})


SUSPENDED = """
import time

slept, read = [0.0], time.clock_gettime
time.clock_gettime = lambda clock: read(clock) + slept[0] * (clock == time.CLOCK_BOOTTIME)

from svmpc.mpc import Manual
from svmpc.tools import run

controller = Manual([0.5])
controller.observe = lambda applied: slept.insert(0, 5.0)
summary = run("rig.toml", controller=controller, duration=20).summary
print(summary["stop_reason"], summary["samples"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="acts out Linux's clocks")
def test_host_suspended(lab):
    lab.scenario()
    assert lab.start(sys.executable, "-c", SUSPENDED).communicate()[0] == "deadline 1\n"


def test_a_second_program_never_touches_an_instrument_in_use(lab):
    (lab.folder / "pump.py").write_text(INSTRUMENT)
    device = {"kind": "python", "plant": None, "class": "pump.py:Pump", "watchdog": "none"}
    path = lab.scenario(device=device, duration=0.1, controller={"kind": "manual", "value": 0.75})
    first, second = Manual([0.5]), []

    def meanwhile(applied):
        first.observe = len
        second.append(tools.run(f"../{lab.folder.name}/rig.toml").summary["stop_reason"])
        with pytest.raises(DeviceError, match="in use by another program"):
            tools.check_latency(path)
        second.append((lab.folder / "applied").read_text())

    first.observe = meanwhile
    tools.run(path, controller=first)
    assert second == ["busy", "0.5\n"]
    assert tools.run(path).summary["stop_reason"] == "done"


def test_host_frozen(lab, link):
    host = controlling_host(lab, lab.serve(link))
    moment = time.monotonic()
    host.send_signal(signal.SIGSTOP)
    lab.until(lambda: lab.applied()[-1][2] != "write")
    host.send_signal(signal.SIGCONT)
    assert json.loads(host.communicate()[0])["stop_reason"] in ("watchdog", "deadline")
    assert host.returncode == 1
    assert_safe_since(lab, moment, {"watchdog"})  # so nothing was written after the thaw


@pytest.mark.parametrize("computer", ["the same", "another"])
def test_a_second_host_neither_takes_nor_stops_the_device(lab, monkeypatch, computer):
    host = controlling_host(lab, lab.serve("zmq"))
    if computer == "another":  # which does not see the first one's locks
        monkeypatch.setattr("tempfile.tempdir", str(lab.folder))
    status, _, errors = lab.svmpc("latency", "rig.toml")
    assert (status, "in use by another program" in errors) == (1, True)
    assert tools.run(lab.folder / "rig.toml", duration=1).summary["stop_reason"] == "busy"
    assert host.poll() is None
    assert {reason for _, _, reason in lab.applied()} == {"start", "write"}


def test_lock_step_gives_the_in_process_trajectory_even_with_frames_lost(link):
    options = {"fast": True, "period": 0.002, "duration": 2}
    direct = tools.run("flexible-joint-noisy", **options).samples
    faults = Faults(loss=0.025, corruption=0.025)
    wired = tools.run("flexible-joint-noisy", link=link, faults=faults, **options)
    assert wired.summary["troubles"]["retries"] > 50
    for name in ("angle", "voltage"):
        assert wired.samples[name].tolist() == direct[name].tolist()
