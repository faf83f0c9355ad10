"""A sample through each driver, beside the same exchanges through the usual library alone."""

import asyncio
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, closing, redirect_stdout
from functools import partial
from pathlib import Path

import fmpy
import numpy as np
import serial
from pymodbus.client import ModbusSerialClient, ModbusTcpClient
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData
from pymodbus.simulator import SimDevice as Plc
from scipy.integrate import solve_ivp
from svmpc.hal import SimDevice, SteppedSimulation, TclabDevice
from svmpc.hal.drivers.fmu import Fmu
from svmpc.hal.drivers.modbus import ModbusDevice, Rtu, Tcp
from svmpc.hal.drivers.registers import Register
from svmpc.plants import PLANTS, Signal, Simulation

from .figure import Figure, times
from .link import sample

BAUD = 115200


def started(stack, serve):
    """Run `serve(pipe)` in a process, and return the address that it sends."""
    context = multiprocessing.get_context("spawn")
    pipe, far = context.Pipe()
    process = context.Process(target=serve, args=(far,))
    process.start()
    stack.callback(process.kill)
    return pipe.recv()


def carry(source, sink):
    while True:
        os.write(sink, os.read(source, 512))


def serve_plc(rtu, pipe):
    async def serve():
        plc = Plc(1, SimData(0, count=40, datatype=DataType.REGISTERS))
        if rtu:
            (a, near), (b, far) = os.openpty(), os.openpty()
            for ends in ((a, b), (b, a)):
                threading.Thread(target=carry, args=ends).start()
            server = ModbusSerialServer(plc, port=os.ttyname(far), baudrate=BAUD)
        else:
            server = ModbusTcpServer(plc, address=("127.0.0.1", 0))
        await server.serve_forever(background=True)
        pipe.send(os.ttyname(near) if rtu else server.transport.sockets[0].getsockname()[1])
        await asyncio.Event().wait()

    asyncio.run(serve())


def serve_kit(pipe):
    near, far = os.openpty()
    pipe.send(os.ttyname(far))
    heater = b"0"
    for line in open(near, "rb"):  # noqa: SIM115
        command, *value = line.split()
        heater = value[0] if value else heater
        answers = {b"VER": b"TCLab", b"SCAN": b"21\r\n21\r\n%b\r\n0" % heater}
        os.write(near, answers.get(command, heater) + b"\r\n")


def modbus(rtu, channels, stack):
    ours, theirs = (started(stack, partial(serve_plc, rtu)) for _ in range(2))
    inputs = [
        (Signal(f"u{i}", 0, 1, rest=0), Register(i, "uint16", scale=1e-3)) for i in range(channels)
    ]
    outputs = [Register(20 + i, "uint16") for i in range(channels)]
    device = ModbusDevice(Rtu(ours, BAUD) if rtu else Tcp("127.0.0.1", ours), inputs, outputs)
    if rtu:
        client = stack.enter_context(ModbusSerialClient(theirs, baudrate=BAUD))
    else:
        client = stack.enter_context(ModbusTcpClient("127.0.0.1", port=theirs))

    def peer(u):
        client.read_holding_registers(20, count=channels)
        client.write_registers(0, [round(1000 * each) for each in u.tolist()])

    return device, peer


def tclab(stack):
    port = stack.enter_context(serial.Serial(started(stack, serve_kit), BAUD, timeout=1))

    def peer(u):
        for command, lines in ((b"SCAN", 4), (b"Q1 %.3f" % u[0], 1)):
            port.write(command + b"\r\n")
            [float(port.readline()) for _ in range(lines)]

    return TclabDevice(started(stack, serve_kit), [Signal("Q1", 0, 100, rest=0)], ["T1"]), peer


def fmu(stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    source = Path(__file__).parent.parent / "tests/hal/lag_fmu.py"
    subprocess.run([sys.executable, "-m", "pythonfmu", "build", "-f", source, "-d", folder])
    unpacked = fmpy.extract(folder / "Lag.fmu", folder / "unpacked")
    bare = fmpy.instantiate_fmu(unpacked, fmpy.read_model_description(unpacked))
    bare.setupExperiment(), bare.enterInitializationMode(), bare.exitInitializationMode()

    def peer(u):
        bare.getReal([2]), bare.setReal([0], u.tolist()), bare.doStep(0.0, 1.0)

    return SimDevice(SteppedSimulation(Fmu(folder / "Lag.fmu", 1.0, ["u"], ["y"]), 1.0)), peer


def simulator(stack):
    joint = PLANTS["flexible-joint"]
    state = np.array(joint.state, float)

    def peer(u):
        flow = solve_ivp(lambda _, x: joint.equations(x, u)[0], (0, joint.period), state)
        state[:] = flow.y[:, -1]

    return SimDevice(Simulation(joint)), peer


DRIVERS = {  # how to make it and its peer, and the number of inputs
    "simulator / SciPy's solve_ivp": (simulator, 1),
    "FMU / FMPy's calls": (fmu, 1),
    "TCLab / pyserial's readline": (tclab, 1),
    "Modbus TCP / pymodbus's client": (partial(modbus, False, 1), 1),
    "  with 10 inputs and 10 outputs": (partial(modbus, False, 10), 10),
    "Modbus RTU / pymodbus's client": (partial(modbus, True, 1), 1),
}


def compare(name, make, inputs):
    commands = np.random.default_rng(0).random((40, 1, inputs))
    with ExitStack() as stack, redirect_stdout(sys.stderr):
        device, peer = make(stack)
        stack.enter_context(closing(device)).open()
        device.arm(np.zeros(inputs), None)
        both = partial(sample, device), peer
        rounds = [[times(each, commands) for each in both] for _ in range(10)]
    ours, theirs = np.median(rounds, axis=(0, 2)) * 1e6
    return Figure(name, ours / theirs, f"{ours:.0f} µs against {theirs:.0f} µs")


def run():
    return [compare(name, *each) for name, each in DRIVERS.items()]
