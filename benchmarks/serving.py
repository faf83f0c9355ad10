"""A scenario served at 1 kHz over Modbus TCP, beside a bare pymodbus server with no plant."""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from pymodbus.client import ModbusTcpClient

from .drivers import serve_plc, started
from .figure import Figure

PERIOD = 1e-3


def served(stack):
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    command = [Path(sys.executable).with_name("svmpc"), "serve", "flexible-joint", "--modbus=0"]
    command += [f"--period={PERIOD}", "--duration=100", f"--out={folder}/run"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    stack.enter_context(server)
    stack.callback(server.terminate)
    return int(server.stdout.readline().partition(b":")[2])


def paced(client, samples):
    """Seconds taken by each read and write, one pair a period."""
    taken, due = [], time.perf_counter()
    for _ in range(samples):
        time.sleep(max(due - time.perf_counter(), 0))
        start = time.perf_counter()
        assert not client.read_input_registers(0, count=2).isError()
        assert not client.write_registers(0, [0x3F00, 0]).isError()
        taken.append(time.perf_counter() - start)
        due = max(due, start - PERIOD) + PERIOD
    return taken


def run(rounds=8, samples=1000):
    with ExitStack() as stack:
        ports = served(stack), started(stack, partial(serve_plc, False))
        clients = [stack.enter_context(ModbusTcpClient("127.0.0.1", port=x)) for x in ports]
        taken = np.array([[paced(each, samples) for each in clients] for _ in range(rounds)])
    ours, theirs = np.median(taken, axis=(0, 2)) * 1e6
    held, its = (taken < PERIOD).mean(axis=(0, 2))
    return [
        Figure("samples within 1 ms / pymodbus", held / its, f"{held:.2%} against {its:.2%}", 0.99),
        Figure("read and write / pymodbus", ours / theirs, f"{ours:.0f} against {theirs:.0f} µs"),
    ]
