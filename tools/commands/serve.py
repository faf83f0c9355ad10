"""`svmpc serve`"""

import sys
from contextlib import redirect_stdout

from ..errors import ScenarioError, require
from . import parse_faults, say


def command(
    plant: str,
    /,
    *,
    zmq: str | None = None,
    serial: str | None = None,
    baud: int = 115200,
    pty: bool = False,
    lockstep: bool = False,
    period: float | None = None,
    noise: float = 0.0,
    seed: int = 0,
    fault: list[str] | None = None,
) -> None:
    """Serve a plant as a device, until stopped. Prints its address once it listens.

    NAME may be a @plant function, a plant class, a Simulation, or an instrument or its class.

    Args:
        plant: A built-in such as flexible-joint, FILE.fmu, MODEL.npz, FILE.py or FILE.py:NAME.
        zmq: The endpoint to bind, such as tcp://127.0.0.1:5555.
        serial: The serial port to serve on.
        baud: The serial port's speed.
        pty: Create a pseudo-terminal, and serve on it.
        lockstep: Advance one period for each write, instead of in real time.
        period: Seconds for each write in lock-step. Default: the plant's own.
        noise: Standard deviation of the sensor noise.
        seed: Seed of the noise and the faults.
        fault: NAME=VALUE, a fault to inject, such as loss=0.05. May be repeated.
    """
    from ...hal import Server
    from ...rt import prioritise
    from ..parts.simulations import to_serve

    links = (zmq is not None) + (serial is not None) + pty
    require(links == 1, "serve", "give one of --zmq ENDPOINT, --serial PORT and --pty")
    require(period is None or 0 < period < float("inf"), "--period", "must be positive")
    require(
        0 <= noise < float("inf") and seed >= 0, "serve", "--noise and --seed must be 0 or more"
    )
    faults = parse_faults(fault or [], seed)
    assert faults
    with redirect_stdout(sys.stderr):  # the address must be the first line
        served = to_serve(plant, period, noise, seed)
    try:
        server = Server(
            served, zmq=zmq, serial=serial, baud=baud, pty=pty, lockstep=lockstep, faults=faults
        )
    except ValueError as error:
        raise ScenarioError(f"{plant}: {error}") from error
    with server:
        if not lockstep:
            prioritise(0)
        print(server.address, flush=True)
        say(f"Serving {plant} in {'lock-step' if lockstep else 'real time'}. Ctrl-C stops.")
        server.serve_forever()
