"""`svmpc serve`"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import ScenarioError, require
from ..files import new_folder
from . import Json, parse_faults, say

if TYPE_CHECKING:
    from ..serving.bench import Frontend
    from ..serving.frontends import Where

_WAIT = 60.0  # s


def command(
    plant: str,
    /,
    *,
    modbus: str | None = None,
    opcua: str | None = None,
    zmq: str | None = None,
    serial: str | None = None,
    baud: int | None = None,
    pty: bool = False,
    lockstep: bool = False,
    period: float | None = None,
    noise: float = 0.0,
    seed: int | None = None,
    fault: list[str] | None = None,
    device: str | None = None,
    duration: float | None = None,
    wait: float | None = None,
    out: Path | None = None,
    junit: Path | None = None,
    as_json: Json = False,
) -> int:
    """Serve a plant as a device, or play a scenario to somebody else's controller and judge that.

    It prints its address once it listens. A plant is served until stopped. A scenario starts at the
    controller's first command, and is recorded as a run.

    NAME may be a @plant function, a plant class, a Simulation, or an instrument or its class.

    Args:
        plant: SCENARIO.toml, or a plant: a built-in such as flexible-joint, FILE.fmu, MODEL.npz,
            FILE.py or FILE.py:NAME.
        modbus: Serve a scenario over Modbus TCP on HOST:PORT or a PORT of 127.0.0.1; or over RTU
            on a serial port, or on a new pseudo-terminal with "pty".
        opcua: Serve a scenario over OPC UA, at opc.tcp://HOST:PORT or a PORT of 127.0.0.1.
        zmq: The endpoint to bind, such as tcp://127.0.0.1:5555.
        serial: The serial port to serve on.
        baud: The serial port's speed. Default: 115200, or for Modbus the scenario's, or 19200.
        pty: Create a pseudo-terminal, and serve on it.
        lockstep: Advance a plant one period for each write, instead of in real time.
        period: Seconds for each write in lock-step, or between a scenario's samples.
        noise: Standard deviation of a plant's sensor noise.
        seed: Seed of the noise and the faults.
        fault: NAME=VALUE, a fault to inject, such as loss=0.05. May be repeated.
        device: Which of the scenario's simulated [devices] to play.
        duration: Seconds to play, in place of the scenario's.
        wait: Seconds to wait for the first command, or inf. Default: 60.
        out: The run's folder. Default: a new one in runs/.
        junit: Write the results to this file, as JUnit XML.
        as_json: Print the summary as one JSON object, and the address on standard error.
    """
    from ..scenario import built_in, load
    from ..scenario.file import devices_in
    from ..serving.frontends import Where

    links = sum(each is not None for each in (modbus, opcua, zmq, serial)) + pty
    choice = "--modbus HOST:PORT, --opcua URL, --zmq ENDPOINT, --serial PORT and --pty"
    require(links == 1, "serve", f"give one of {choice}")
    require(baud is None or baud > 0, "--baud", "must be positive")
    where = Where(modbus, opcua, zmq, serial, pty, baud)
    judged = as_json or any(
        x is not None for x in (modbus, opcua, device, duration, wait, out, junit)
    )
    if not plant.lower().endswith(".toml") and not (judged and plant.lower() in built_in.NAMES):
        options = "--modbus, --opcua, --device, --duration, --wait, --out, --junit and --json"
        require(not judged, plant, f"is a plant, but {options} need a scenario")
        return _serve_plant(plant, where, lockstep, period, noise, seed or 0, fault)
    require(not lockstep and not noise, plant, "is a scenario: --lockstep and --noise need a plant")
    require(wait is None or wait > 0, "--wait", "must be positive")

    from ..junit import failing_to_start, make_way
    from ..running.announcing import announce
    from ..serving.session import serve

    make_way(junit)
    output = sys.stderr if as_json else sys.stdout

    def ready(frontend: Frontend) -> None:
        print(frontend.address, file=output, flush=True)
        for name, place in frontend.places.items():
            say(f"  {name}: {place}")
        say(f"Serving {plant}. Its time starts at the first command. Ctrl-C stops.")

    with failing_to_start(junit, plant), redirect_stdout(sys.stderr):  # a user's plant may print
        loaded = load(plant, device=device, duration=duration, seed=seed, period=period)
        folder = out or new_folder("runs", Path(plant).stem)
        faults = parse_faults(fault, loaded.seed)
        result = serve(
            loaded, plant, where, devices_in(plant), folder, faults, wait or _WAIT, ready
        )
    return announce(result, as_json, junit, say)


def _serve_plant(
    plant: str,
    where: Where,
    lockstep: bool,
    period: float | None,
    noise: float,
    seed: int,
    fault: list[str] | None,
) -> int:
    from ...hal import Server
    from ...rt import prioritise
    from ..parts.simulations import to_serve

    require(period is None or 0 < period < float("inf"), "--period", "must be positive")
    require(
        0 <= noise < float("inf") and seed >= 0, "serve", "--noise and --seed must be 0 or more"
    )
    faults = parse_faults(fault or [], seed)
    assert faults
    with redirect_stdout(sys.stderr):  # the address must be the first line
        served = to_serve(plant, period, noise, seed)
    try:
        server = Server(served, **where.wire, lockstep=lockstep, faults=faults)
    except ValueError as error:
        raise ScenarioError(f"{plant}: {error}") from error
    with server:
        if not lockstep:
            prioritise(0)
        print(server.address, flush=True)
        say(f"Serving {plant} in {'lock-step' if lockstep else 'real time'}. Ctrl-C stops.")
        server.serve_forever()
    return 0
