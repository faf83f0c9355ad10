"""`svmpc run`"""

import json
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Literal

from ..errors import require
from ..files import new_folder
from . import Json, Link, parse_faults, say


def command(
    scenario: str,
    /,
    *,
    fast: bool = False,
    duration: float | None = None,
    seed: int | None = None,
    period: float | None = None,
    controller: Literal["svm-mpc", "classic", "pid", "manual", "python"] | None = None,
    link: Link | None = None,
    fault: list[str] | None = None,
    out: Path | None = None,
    live: bool = False,
    listen: str | None = None,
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
        live: Serve a page for watching and steering the run, and print its address.
        listen: PORT, HOST or HOST:PORT for --live. Default: a free port on 127.0.0.1.
        as_json: Print the summary as one JSON object.
    """
    from ..live.bridge import LOOPBACK, STOPPED
    from ..printing import print_run
    from ..running.runner import execute
    from ..scenario import load

    require(live or not listen, "--listen", "needs --live")
    listen = (listen or LOOPBACK) if live else None
    with redirect_stdout(sys.stderr):  # a user's plant may print
        loaded = load(scenario, duration=duration, seed=seed, period=period, controller=controller)
        folder = out or new_folder("runs", Path(scenario).stem)
        faults = parse_faults(fault, loaded.seed)
        result = execute(loaded, scenario, folder, fast, link, faults, say=say, listen=listen)
    summary, recording = result.summary, result.summary["recording"]
    with suppress(OSError):  # after SIGHUP there is no terminal
        if as_json:
            print(json.dumps(summary))
        else:
            print_run(summary, {each.name: each.unit for each in loaded.outputs})
    if result.error:
        sys.excepthook(type(result.error), result.error, result.error.__traceback__)
    elif summary["stop_reason"] not in ("done", STOPPED) and not summary["signal"]:
        say(f"svmpc: tripped ({summary['stop_reason']}): {summary['message']}")
    if not summary["safe_confirmed"] and summary["stop_reason"] != "busy":
        say("svmpc: the device did NOT confirm its safe values: check the plant")
    if recording["error"]:
        lost = f"{recording['dropped']:,} samples lost"
        say(f"svmpc: the recording is incomplete ({lost}): {recording['error']}")
    for failure in summary["failed_requirements"]:
        say(f"svmpc: requirement failed: {failure}")
    return summary["exit_status"]
