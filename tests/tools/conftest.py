import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tomli_w
from svmpc.tools.cli import main

TANK = Path(__file__).with_name("tank.py")


class Lab:
    """Scenarios, devices and hosts in a scratch folder. The processes end with the test."""

    tank, safe, watchdog = TANK, 0.125, 0.5

    def __init__(self, folder, capsys):
        self.folder, self.capsys, self.processes = folder, capsys, []

    def scenario(self, **changes):
        """The tank under a PI controller. A table in `changes` is merged, and None removes."""
        tables = {
            "period": 0.02,
            "duration": 0.8,
            "device": {"kind": "sim", "plant": str(TANK)},
            "inputs": {"name": "pump", "min": 0, "max": 1, "safe": self.safe},
            "outputs": {"name": "level", "range": [0, 1], "trip": [-2, 3], "setpoint": 0.6},
            "controller": {"kind": "pid", "kp": 0.3, "ki": 6},
        }
        for key, value in changes.items():
            merged = isinstance(value, dict) and tables.get(key, {}) | value
            tables[key] = {k: v for k, v in merged.items() if v is not None} if merged else value
        tables |= {key: [tables[key]] for key in ("inputs", "outputs")}
        path = self.folder / "rig.toml"
        path.write_text(tomli_w.dumps({k: v for k, v in tables.items() if v is not None}), "utf-8")
        return path

    def start(self, *command, **options):
        options = {"stdout": subprocess.PIPE, "text": True} | options
        self.processes.append(subprocess.Popen(list(map(str, command)), **options))
        return self.processes[-1]

    def serve(self, link, lockstep=False, **faults):
        """Start the tank as a device, and return the scenario's table for it."""
        with (self.folder / "device.log").open("w") as log:
            arguments = json.dumps([link, lockstep, faults])
            self.server = self.start(sys.executable, TANK, arguments, stderr=log)
        address = {"endpoint" if link == "zmq" else "port": self.server.stdout.readline().strip()}
        return {"kind": link, "plant": None, "watchdog": self.watchdog} | address

    def applied(self):
        """The device's log: time, input and reason."""
        lines = (self.folder / "device.log").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def spawn(self, *arguments, **options):
        return self.start(Path(sys.executable).with_name("svmpc"), *arguments, **options)

    def svmpc(self, *arguments):
        """Run the command line in this process; return its status, output and errors."""
        return main(list(map(str, arguments))), *self.capsys.readouterr()

    @staticmethod
    def until(condition):
        end = time.monotonic() + 120  # a first start compiles
        while not condition():
            assert time.monotonic() < end
            time.sleep(0.01)


@pytest.fixture
def lab(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lab = Lab(tmp_path, capsys)
    yield lab
    for process in lab.processes:
        with process:
            process.kill()


@pytest.fixture(params=["zmq", "serial"])
def link(request):
    return request.param
