"""The subcommands. Module NAME is `svmpc NAME`, and its function `command` is what runs.

A command imports what is heavy inside its function, so that help is quick. It returns the exit
status (None is 0), and raises `ScenarioError` for bad usage or a bad file, which is status 2.
"""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from ..errors import ScenarioError

if TYPE_CHECKING:
    from ...hal import Faults

Link = Literal["zmq", "serial"]
Json = Annotated[bool, Parameter(name="--json")]


def say(text: str) -> None:
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)


def parse_faults(settings: list[str] | None, seed: int) -> Faults | None:
    from ..parts.simulations import named_faults

    if settings is None:
        return None
    values: dict[str, Any] = {"seed": seed}
    for setting in ",".join(settings).split(",") if settings else ():
        name, _, value = setting.partition("=")
        name = name.strip().lower().replace("-", "_")
        try:
            values[name] = int(value) if name == "seed" else float(value)
        except ValueError:
            raise ScenarioError(f"--fault: write {name}=NUMBER, not {setting!r}") from None
    return named_faults(values, "--fault")
