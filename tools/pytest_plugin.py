"""The fixture `svmpc_run`. Every pytest loads this file, so it imports svmpc only when used."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .running.result import Result
    from .scenario import Source


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("svmpc").addoption(
        "--svmpc-device", metavar="NAME", help="Run each scenario on its [devices.NAME]."
    )


@pytest.fixture
def svmpc_run(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Callable[..., Result]]:
    """Run a scenario, with the keywords of `svmpc.tools.run`, and return its result."""
    from tempfile import gettempdir

    from filelock import FileLock

    from . import load, run
    from .scenario.tables import TIMED, Sim

    hardware = FileLock(Path(gettempdir(), "svmpc-pytest.lock"), mode=0o666)
    held, numbers = ExitStack(), count(1)

    def run_scenario(scenario: Source, **options: Any) -> Result:
        __tracebackhide__ = True
        if isinstance(scenario, str | Path) and (request.path.parent / scenario).is_file():
            scenario = request.path.parent / scenario
        options.setdefault("device", request.config.getoption("--svmpc-device"))
        loaded = load(scenario, device=options["device"], duration=options.get("duration"))
        simulated = isinstance(loaded.device, Sim)
        timed = any(each.measure in TIMED for each in loaded.own_checks)
        options.setdefault("fast", simulated and not timed)
        folder = options.setdefault("out", tmp_path / f"run-{next(numbers)}")
        if not simulated:  # until the test ends, so that no other comes between its runs
            held.enter_context(hardware)
        request.node.user_properties.append(("svmpc_folder", str(folder)))
        lines = [f"The run's folder: {folder}"]
        try:
            result = run(scenario, **options)
            lines += [result.summary["message"], *result.summary["failed_requirements"]]
        finally:
            request.node.add_report_section("call", "svmpc", "\n".join(lines))
        return result

    with held:
        yield run_scenario
