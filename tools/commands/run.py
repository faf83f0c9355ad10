"""`svmpc run`"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Literal

from ..errors import require
from ..files import new_folder
from . import Json, Link, parse_faults, say


def command(
    scenario: str,
    /,
    *,
    device: str | None = None,
    fast: bool = False,
    duration: float | None = None,
    seed: int | None = None,
    period: float | None = None,
    controller: Literal["svm-mpc", "classic", "pid", "manual", "python"] | None = None,
    mode: Literal["listen", "manual", "shadow", "automatic"] | None = None,
    model: Path | None = None,
    link: Link | None = None,
    fault: list[str] | None = None,
    out: Path | None = None,
    live: bool = False,
    listen: str | None = None,
    junit: Path | None = None,
    as_json: Json = False,
) -> int:
    """Run a scenario, and keep its samples, summary, model and plot.

    Built-ins: flexible-joint, distillation-top, distillation-bottom.
    The suffix -noisy adds sensor noise to each.

    Args:
        scenario: A TOML file, or a built-in name.
        device: Which of the scenario's [devices] to use. Default: the only simulated one.
        fast: Run as fast as possible, on the virtual clock. Only for simulators.
        duration: Seconds to run, in place of the scenario's.
        seed: Seed of the noise and the controller, in place of the scenario's.
        period: Seconds between samples, in place of the scenario's.
        controller: The kind of controller, in place of the scenario's.
        mode: Who drives, in place of the scenario's choice.
        model: A stored model to start from, in place of the scenario's.
        link: Serve the simulated plant from another process, and control it over this link.
        fault: NAME=VALUE, a fault to inject with --link, such as loss=0.05. May be repeated.
        out: The run's folder. Default: a new one in runs/.
        live: Serve a page for watching and steering the run, and print its address.
        listen: PORT, HOST or HOST:PORT for --live. Default: a free port on 127.0.0.1.
        junit: Write the results to this file, as JUnit XML.
        as_json: Print the summary as one JSON object.
    """
    from ..junit import failing_to_start, make_way
    from ..live.bridge import LOOPBACK
    from ..running.announcing import announce
    from ..running.runner import execute
    from ..scenario import load

    require(live or not listen, "--listen", "needs --live")
    listen = (listen or LOOPBACK) if live else None
    make_way(junit)
    with failing_to_start(junit, scenario), redirect_stdout(sys.stderr):  # a user's plant may print
        loaded = load(
            scenario,
            device=device,
            duration=duration,
            seed=seed,
            period=period,
            controller=controller,
            mode=mode,
            model=model and str(model.absolute()),
        )
        folder = out or new_folder("runs", Path(scenario).stem)
        faults = parse_faults(fault, loaded.seed)
        result = execute(loaded, scenario, folder, fast, link, faults, say=say, listen=listen)
    return announce(result, as_json, junit, say)
