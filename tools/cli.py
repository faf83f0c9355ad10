"""The `svmpc` command. Each subcommand imports what it needs, so that help is quick."""

import io
import json
import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, CycloptsError, Parameter

if TYPE_CHECKING:
    from ..hal import Faults

Link = Literal["zmq", "serial"]
Json = Annotated[bool, Parameter(name="--json")]


def _version() -> str:
    from importlib.metadata import version

    return version("svmpc")


app = App(
    name="svmpc",
    help="Control a plant that nobody has modelled: an SVM learns it while an MPC steers it.",
    version=_version,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)


@app.command(sort_key=0)
def run(
    scenario: str,
    /,
    *,
    fast: bool = False,
    duration: float | None = None,
    seed: int | None = None,
    period: float | None = None,
    controller: Literal["svm-mpc", "classic", "pid", "manual"] | None = None,
    link: Link | None = None,
    fault: list[str] | None = None,
    out: Path | None = None,
    as_json: Json = False,
) -> int:
    """Run a scenario, and keep its samples, summary, model and plot.

    Built-ins: flexible-joint, distillation-top, distillation-bottom.
    The suffix -noisy adds sensor noise to each.

    Args:
        scenario: A TOML file, or a built-in name.
        fast: Run as fast as possible, on the virtual clock. Only for simulators.
        duration: Seconds to run, in place of the scenario's.
        seed: Seed of the noise and the controller, in place of the scenario's.
        period: Seconds between samples, in place of the scenario's.
        controller: The kind of controller, in place of the scenario's.
        link: Serve the simulated plant from another process, and control it over this link.
        fault: NAME=VALUE, a fault to inject with --link, such as loss=0.05. May be repeated.
        out: The run's folder. Default: a new one in runs/.
        as_json: Print the summary as one JSON object.
    """
    from .printing import print_run
    from .runner import execute
    from .scenario_file import load

    with redirect_stdout(sys.stderr):  # a user's plant may print
        loaded = load(scenario, duration=duration, seed=seed, period=period, controller=controller)
        folder, faults = out or _new_folder(Path(scenario).stem), _faults(fault, loaded.seed)
        result = execute(loaded, scenario, folder, fast, link, faults, say=_say)
    summary, recording = result.summary, result.summary["recording"]
    with suppress(OSError):  # after SIGHUP there is no terminal
        if as_json:
            print(json.dumps(summary))
        else:
            print_run(summary, {each.name: each.unit for each in loaded.outputs})
    if result.error:
        sys.excepthook(type(result.error), result.error, result.error.__traceback__)
    elif summary["stop_reason"] != "done" and not summary["signal"]:
        _say(f"svmpc: tripped ({summary['stop_reason']}): {summary['message']}")
    if not summary["safe_confirmed"]:
        _say("svmpc: the device did NOT confirm its safe values: check the plant")
    if recording["error"]:
        lost = f"{recording['dropped']:,} samples lost"
        _say(f"svmpc: the recording is incomplete ({lost}): {recording['error']}")
    for failure in summary["failed_requirements"]:
        _say(f"svmpc: requirement failed: {failure}")
    return summary["exit_status"]


@app.command(sort_key=1)
def init(file: Path = Path("scenario.toml"), /) -> None:
    """Write a commented scenario to start from.

    Args:
        file: Where to write it. An existing file is never replaced.
    """
    with file.open("xb") as new:
        new.write(Path(__file__).with_name("template.toml").read_bytes())
    print(f"Wrote {file}. Try it with: svmpc run {file} --fast")


@app.command(sort_key=2)
def serve(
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

    NAME may be a @plant function, a Simulation, or an instrument or its class.

    Args:
        plant: A built-in such as flexible-joint, FILE.py with one @plant, or FILE.py:NAME.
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
    from ..hal import Server
    from ..plants import Plant, Simulation
    from ..rt import prioritise
    from .build import find_plant
    from .scenario import ScenarioError, require

    links = (zmq is not None) + (serial is not None) + pty
    require(links == 1, "serve", "give one of --zmq ENDPOINT, --serial PORT and --pty")
    require(period is None or 0 < period < float("inf"), "--period", "must be positive")
    require(
        0 <= noise < float("inf") and seed >= 0, "serve", "--noise and --seed must be 0 or more"
    )
    faults, served = _faults(fault or [], seed), find_plant(plant)
    assert faults
    if isinstance(served, Plant):
        served = Simulation(served, period, seed=seed, noise=noise)
    else:
        require(period is None and not noise, "serve", "--period and --noise are for a @plant")
        served = served() if isinstance(served, type) else served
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
        _say(f"Serving {plant} in {'lock-step' if lockstep else 'real time'}. Ctrl-C stops.")
        server.serve_forever()


@app.command(sort_key=3)
def latency(
    scenario: str | None = None,
    /,
    *,
    zmq: str | None = None,
    serial: str | None = None,
    baud: int = 115200,
    link: Link | None = None,
    rate: float | None = None,
    duration: float = 5.0,
    load: int = 0,
    max_missed: float = 0.001,
    max_lateness: float | None = None,
    max_delay: float | None = None,
    percentile: float = 99.0,
    actuate: bool = False,
    find_rate: Annotated[bool, Parameter(negative="--no-find-rate")] = True,
    plot: Path | None = None,
    as_json: Json = False,
) -> int:
    """Check whether this machine, a link or a whole scenario holds a rate.

    Args:
        scenario: The scenario to time. With no scenario and no link, the bare timer is timed.
        zmq: Time the link to the device at this endpoint.
        serial: Time the link to the device on this port.
        baud: The serial port's speed.
        link: Time a simulated scenario over this link.
        rate: Samples a second. Default: the scenario's, or 1000.
        duration: Seconds to measure for.
        load: Busy processes to run meanwhile.
        max_missed: Limit on the share of deadlines missed.
        max_lateness: Limit on wake-up lateness, in seconds.
        max_delay: Limit on the sensor-to-actuator delay, in seconds.
        percentile: The percentile that the limits in seconds apply to.
        actuate: Really control the scenario's device. Otherwise it is only read.
        find_rate: Also search for the highest rate that keeps the limits.
        plot: Draw the histograms in this new PNG, SVG or PDF file.
        as_json: Print the result as one JSON object.
    """
    from .latency import check_latency
    from .printing import print_latency
    from .runner import announce_compiling
    from .scenario import require

    if plot:
        require(plot.suffix.lower() in (".png", ".svg", ".pdf"), "--plot", "give a PNG, SVG or PDF")
        require(not plot.exists(), "--plot", f"{plot} exists already")
        require(plot.parent.is_dir(), "--plot", f"there is no folder {plot.parent}")
    if scenario:
        announce_compiling(_say)
    _say("Measuring…")
    with redirect_stdout(sys.stderr):
        result = check_latency(
            scenario,
            zmq=zmq,
            serial=serial,
            baud=baud,
            link=link,
            rate=rate,
            duration=duration,
            stress=load,
            max_missed=max_missed,
            max_lateness=max_lateness,
            max_delay=max_delay,
            percentile=percentile,
            actuate=actuate,
            find_rate=find_rate,
        )
    summary = result.summary
    shown = {name: result.times[name] for name in ("delay", "lateness") if name in result.times}
    if as_json:
        print(json.dumps(summary))
    else:
        print_latency(summary, *next(iter(shown.items())))
    if plot:
        from .report import draw_latency

        title = f"{summary['subject']} at {summary['rate']:g} Hz: {result.verdict}"
        draw_latency(shown, 1 / summary["rate"], title, plot)
    return int(result.verdict != "pass")


def _faults(settings: list[str] | None, seed: int) -> "Faults | None":
    from ..hal import Faults
    from .scenario import ScenarioError, require

    if settings is None:
        return None
    values: dict[str, Any] = {"seed": seed}
    known = list(Faults.__dataclass_fields__)
    for setting in ",".join(settings).split(",") if settings else ():
        name, _, value = setting.partition("=")
        name = name.strip().lower().replace("-", "_")
        require(name in known, "--fault", f"no fault {name!r}; there are {', '.join(known)}")
        try:
            values[name] = int(value) if name == "seed" else float(value)
        except ValueError:
            raise ScenarioError(f"--fault: write {name}=NUMBER, not {setting!r}") from None
    try:
        return Faults(**values)
    except ValueError as error:
        raise ScenarioError(f"--fault: {error}") from None


def _new_folder(name: str) -> Path:
    first = Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}")
    return first.with_name(f"{first.name}-{os.getpid()}") if first.exists() else first


def _say(text: str) -> None:
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)


def _exit_status(error: Exception) -> int:
    from ..hal import DeviceError
    from .scenario import ScenarioError

    if isinstance(error, OSError) and error.filename:
        _say(f"svmpc: {error.filename}: {error.strerror}")
        return 2
    if not isinstance(error, ScenarioError | DeviceError | OSError):
        raise error
    _say(f"svmpc: {error}")
    return 2 if isinstance(error, ScenarioError) else 1


def _leave(number: int, frame: object) -> None:
    raise SystemExit(128 + number)


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    before = signal.signal(signal.SIGTERM, _leave)  # so that servers and files are tidied away
    try:
        return app(arguments, exit_on_error=False) or 0
    except CycloptsError:  # it has printed the error
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:
        return _exit_status(error)
    finally:
        signal.signal(signal.SIGTERM, before)
