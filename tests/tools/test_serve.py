"""A served scenario, against clients that are not svmpc's."""

import asyncio
import json
import math
import runpy
import shutil
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import zmq
from asyncua import Client, ua
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from pymodbus.client import ModbusSerialClient
from svmpc.hal import Faults
from svmpc.hal.wire.protocol import decode, encode
from svmpc.tools import load
from svmpc.tools.scenario.tables import Change, Modbus, Node, Register
from svmpc.tools.serving.bench import Bench
from svmpc.tools.serving.frontends import Where, open_frontend
from svmpc.tools.serving.modbus import Registers
from svmpc.tools.serving.pace import Pace

EXAMPLES = Path(__file__).parents[2] / "examples"


def bench_at(now, faults=None, **changes):
    """The example's motor without noise, on a clock that stands at `now[0]`."""
    scenario = load(EXAMPLES / "bench.toml")
    scenario.device = replace(scenario.device, noise=0.0, **changes)
    bench = Bench(scenario, faults or Faults())
    bench.time = lambda: now[0]
    return bench


@contextmanager
def serving(bench, **where):
    over = threading.Event()
    with (
        closing(open_frontend(bench, Where(**where), [])) as frontend,
        ThreadPoolExecutor(1) as pool,
    ):
        work = pool.submit(lambda: [frontend.serve(0.005) for _ in iter(over.is_set, True)])
        try:
            yield frontend.address
        finally:
            over.set()
            work.result()


def test_a_command_acts_when_it_came_and_changes_and_faults_when_they_are_due():
    now = [0.0]
    bench = bench_at(now, Faults(nan_at=0.1), changes=[Change(0.06, "lag", 0.5)])
    bench.sample(0)
    now[0] = 0.005
    bench.write([150.0])
    for tick in range(1, 6):
        now[0] = 0.02 * tick
        time, y, _, asked, applied, *_ = bench.scenario.layout.row.unpack(bench.sample(tick)[0])
        assert math.isnan(bench.read()[0]) == (tick == 5)
    assert (time, asked, applied) == (0.1, 150, 100)
    assert y == pytest.approx(100 * (1 - math.exp(-0.055 / 0.25 - 0.04 / 0.5)), 1e-5)


def test_pace():
    pace, late = Pace(1.0, 0.3), []
    for tick in range(12):
        if tick not in (4, 5, 6):
            pace.read(tick + 0.1)
            for i in (0, 1):  # one command, in two writes
                pace.wrote({i}, tick + (0.45 if tick == 9 else 0.2))
        late.append(pace.sample(tick + 1)[0])
    assert [i for i, each in enumerate(late) if each] == [4, 5, 6, 9]
    assert pace.summary() == {"commands": 9, "silences": {"count": 1, "longest": 4}}
    worst = [each.worst for each in pace.times.values()]
    assert worst == pytest.approx([4, 3, 0.35])


@pytest.mark.skipif(not shutil.which("mbpoll"), reason="needs mbpoll")
@pytest.mark.parametrize("where", ["0", "pty"])
def test_mbpoll(where):
    bench = bench_at([0.0])
    bench.scenario.inputs[0].register = bench.scenario.outputs[0].setpoint_register = None
    with serving(bench, modbus=where) as address:
        host, _, port = address.partition(":")
        line = ["-p", port] if port else ["-m", "rtu", "-P", "none"]

        def poll(options, *values):
            command = ["mbpoll", "-0", "-1", "-B", *line, *options.split(), host, *values]
            done = subprocess.run(command, capture_output=True, text=True, timeout=10)
            return " ".join((done.stdout + done.stderr).split())

        assert host == "127.0.0.1" or not port
        assert "[1000]: 40" in poll("-t 3:float -r 1000")
        assert "Written 1" in poll("-t 4:float -r 0", "12.5") and bench.asked == [12.5]
        assert "[0]: 12.5" in poll("-t 4:float -r 0")
        assert "Illegal data address" in poll("-t 4 -r 7", "1")


def test_pymodbus_with_a_coil_over_rtu():
    bench = bench_at([0.0], Faults(nan_at=0))
    bench.scenario.inputs[0].register = Register(9, table="coil", scale=100)
    with serving(bench, modbus="pty") as port, ModbusSerialClient(port) as client:
        assert not client.write_coil(9, True).isError() and bench.asked == [100]
        assert client.read_coils(0, count=10).bits[:10] == [False] * 9 + [True]
        assert not client.write_coils(9, [False]).isError() and bench.asked == [0]
        assert client.read_input_registers(1).registers == [4000]
        assert client.read_input_registers(0).exception_code == 4  # an integer has no NaN


@settings(max_examples=100)
@given(
    st.sampled_from([1, 3, 4, 5, 6, 8, 15, 16, 23]), st.lists(st.sampled_from([0, 1, 2, 4, 255]))
)
def test_any_request_is_answered(function, data):
    bench = bench_at([0.0])
    answer = Registers(bench, Modbus()).answer(bytes([function, *data]))
    assert answer[0] & 0x7F == function and math.isfinite(bench.asked[0])


def test_a_float_acts_when_it_is_whole_and_must_be_finite():
    bench = bench_at([0.0])
    bench.scenario.inputs[0].register = None
    answer = Registers(bench, Modbus()).answer
    answer(struct.pack(">BHH", 6, 0, 0x4148))
    assert bench.asked == [0]
    answer(struct.pack(">BHH", 6, 1, 0))
    assert answer(struct.pack(">BHHBf", 16, 0, 2, 4, math.nan)) == b"\x90\x03"
    assert bench.asked == [12.5]


def test_asyncua():
    bench = bench_at([0.0], Faults(nan_at=0))

    async def visit(url):
        async with Client(url) as client:
            names = "drive", "speed", "speed_setpoint"
            drive, speed, setpoint = (
                client.get_node(ua.NodeId.from_string(f"ns=2;s={x}")) for x in names
            )
            await drive.write_value(12.5)
            for refused in (drive.write_value(math.nan), setpoint.write_value(1.0)):
                with pytest.raises(ua.UaStatusCodeError):
                    await refused
            assert await client.read_values([drive, setpoint]) == [12.5, 40]
            with pytest.raises(ua.uaerrors.BadSensorFailure):
                await speed.read_value()

    with serving(bench, opcua="0") as url:
        assert url.startswith("opc.tcp://127.0.0.1:")
        asyncio.run(visit(url))
    assert bench.asked == [12.5] and bench.pace.commands == 1


def test_asyncua_with_a_boolean_node():
    bench = bench_at([0.0])
    bench.scenario.inputs[0].node = Node("ns=2;s=Relay", type="bool", scale=100)

    async def visit(url):
        async with Client(url) as client:
            relay = client.get_node(ua.NodeId("Relay", 2))
            assert await relay.read_value() is False
            await relay.write_value(True)

    with serving(bench, opcua="0") as url:
        asyncio.run(visit(url))
    assert bench.asked == [100]


def test_the_own_protocol_tells_the_set_points():
    bench = bench_at([0.0])
    with (
        serving(bench, zmq="tcp://127.0.0.1:*") as address,
        zmq.Context() as context,
        context.socket(zmq.REQ) as host,
    ):
        host.connect(address)
        talk = {b"P 1": b"P 1 40.0", b"R 2": b"Y 2 0.0", b"G 2 0 0": b"G 2", b"W 2 7": b"A 2 7"}
        for request, answer in talk.items():
            host.send(encode(request))
            assert decode(host.recv()) == answer
        assert bench.asked == [7]


def test_the_example_passes_and_a_sluggish_one_fails(lab):
    shutil.copy(EXAMPLES / "motor.py", lab.folder)
    Path("b.toml").write_text((EXAMPLES / "bench.toml").read_text() + "[timing]\npriority = 0\n")
    control = runpy.run_path(str(EXAMPLES / "modbus_pid.py"))["control"]
    servers = [lab.spawn("serve", "b.toml", "--modbus", "0", "--out", x) for x in "ab"]
    ports = [int(each.stdout.readline().partition(":")[2]) for each in servers]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(control, ports, (1, 0.1)))
    assert [each.wait() for each in servers] == [0, 1]
    good, bad = (json.loads(Path(x, "summary.json").read_text()) for x in "ab")
    assert [each["passed"] for each in bad["checks"]] == [False, True, True]
    assert good["samples"] == 150 and Path("a/report.png").exists()
    assert good["timing_us"]["period"]["p50"] == pytest.approx(20_000, 0.3)
    assert lab.svmpc("replay", "a")[0] == 2


def test_no_controller_is_a_failure_and_hardware_is_not_served(lab):
    options = "serve", EXAMPLES / "bench.toml", "--modbus=0", "--wait=0.01"
    status, out, _ = lab.svmpc(*options, "--json")
    assert status == 1 and not any(each["passed"] for each in json.loads(out)["checks"])
    assert lab.svmpc(*options, "--device=rig")[0] == 2
