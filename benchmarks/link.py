"""A lock-step sample's read and write over each link, against one bare echo on the same library."""

import multiprocessing
import os
import sys
from contextlib import closing, contextmanager
from functools import partial

import numpy as np
import serial
import zmq
from svmpc.hal import SerialDevice, ZmqDevice, served
from svmpc.plants import PLANTS, Simulation

from .figure import Figure, times

MESSAGE = b"x" * 39 + b"\n"
ROUNDS, SAMPLES = 20, 250


def joint():
    return Simulation(PLANTS["flexible-joint"], 0.001)


def echo_zmq(pipe):
    socket = zmq.Context().socket(zmq.REP)
    socket.bind("tcp://127.0.0.1:*")
    pipe.send(socket.last_endpoint.decode())
    while True:
        socket.send(socket.recv())


def echo_pty(pipe):
    near, far = os.openpty()
    pipe.send(os.ttyname(far))
    while True:
        os.write(near, os.read(near, 448))


@contextmanager
def bare(link):
    """Yields a function that makes one round trip."""
    context = multiprocessing.get_context("spawn")
    pipe, far = context.Pipe()
    process = context.Process(target=echo_zmq if link == "zmq" else echo_pty, args=(far,))
    process.start()
    try:
        if link == "zmq":
            with zmq.Context() as sockets, sockets.socket(zmq.REQ) as socket:
                socket.connect(pipe.recv())
                yield lambda: (socket.send(MESSAGE), socket.recv())
        else:
            with serial.Serial(pipe.recv(), 115200, timeout=1) as port:
                yield lambda: (port.write(MESSAGE), port.read(len(MESSAGE)))
    finally:
        process.kill()


def sample(device, u):
    device.read(1.0)
    device.write(u, 1.0)


def compare(link, connect):
    ours, theirs = [], []
    commands = np.random.default_rng(0).random((SAMPLES, 1, 1))
    with (
        bare(link) as echo,
        served(joint, link, lockstep=True) as server,
        closing(connect(server.address)) as device,
    ):
        device.open()
        device.arm(np.zeros(1), 10.0)
        for _ in range(ROUNDS):
            ours.append(times(partial(sample, device), commands))
            theirs.append(times(lambda _: echo(), commands))
    ours, theirs = np.median(ours) * 1e6, np.median(theirs) * 1e6
    detail = f"{ours:.0f} µs with the plant's step, against {theirs:.0f} µs"
    return Figure(f"{link}: a sample / one bare echo", ours / theirs, detail, at_most=1.5)


def run():
    links = {"zmq": ZmqDevice} | ({} if sys.platform == "win32" else {"serial": SerialDevice})
    return [compare(*each) for each in links.items()]
