"""A user's own plant. As a script, it is a device that logs each change of its input."""

import json
import sys
import time

from svmpc.hal import Faults, Server
from svmpc.plants import Signal, Simulation, plant


@plant(
    state=[0.0],
    inputs=[Signal("pump", 0, 1)],
    outputs=[Signal("level", 0, 1)],
    period=0.02,
    step=0.02,
)
def tank(x, u, lag=0.1):
    return [(u[0] - x[0]) / lag], [x[0]]


def log(u, reason):
    print(json.dumps([time.monotonic(), u[0], reason]), file=sys.stderr, flush=True)


if __name__ == "__main__":
    link, lockstep, faults = json.loads(sys.argv[1])
    where = {"zmq": "tcp://127.0.0.1:*"} if link == "zmq" else {"pty": True}
    options = {"lockstep": lockstep, "faults": Faults(**faults), "on_apply": log}
    with Server(Simulation(tank), **where, **options) as server:
        print(server.address, flush=True)
        server.serve_forever()
