"""The live page's commands and samples, for Python scripts."""

import json
import math
import time
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

import numpy as np
from numpy.typing import NDArray

ADDRESS_FILE = "live.url"
_TIMEOUT, _POLL = 10.0, 0.05  # s


class LiveError(Exception):
    """A command was refused, or the run cannot be reached."""


class Client:
    """Steers a run that was started with `--live`. A command returns once it has taken effect.

    `run` is the address that it printed, or its folder. A run that is only starting is awaited
    for `patience` seconds.
    """

    def __init__(self, run: str | Path, patience: float = 0.0) -> None:
        url, end = str(run), time.monotonic() + patience
        while not url.startswith("http://"):
            file = Path(run, ADDRESS_FILE)
            if file.exists() and (text := file.read_text()).endswith("\n"):
                url = text.strip()
            elif time.monotonic() >= end:
                raise LiveError(f"{run} holds no run that is live")
            else:
                time.sleep(_POLL)
        self.url = url.rstrip("/") + "/"
        self._open = build_opener(ProxyHandler({})).open  # a proxy would see the token
        self._end: dict[str, Any] | None = None

    def state(self) -> dict[str, Any]:
        """`mode`, the `latest` sample, and `end`, which is None until the run has ended."""
        return self._ask("state")

    def samples(self, after: float = -math.inf) -> dict[str, NDArray[Any]]:
        """The columns of samples.csv, for the recent samples whose time is later than `after`."""
        columns = self._ask(f"samples?after={quote(repr(float(after)))}")
        return {
            name: np.array([math.nan if each is None else each for each in values])
            for name, values in columns.items()
        }

    def set_point(self, output: str, value: float) -> None:
        """Hold this set point, in place of the output's schedule."""
        self._command("setpoint", channel=output, value=_finite(value))

    def follow_schedule(self, output: str) -> None:
        self._command("schedule", channel=output)

    def set_mode(self, mode: str) -> None:
        """One of "manual", "shadow" and "automatic"."""
        self._command("mode", value=mode)

    def set_input(self, name: str, value: float) -> None:
        """In manual mode. The input's rate limit still holds."""
        self._command("input", channel=name, value=_finite(value))

    def stop(self) -> dict[str, Any]:
        """End the run, and return `end`, whose `safe_confirmed` says whether the plant is safe."""
        if not self._end:
            self._ask("command", {"command": "stop"})
        while not self._end:
            time.sleep(_POLL)
            self._end = self.state()["end"]
        return self._end

    def _command(self, command: str, **fields: object) -> None:
        number = self._ask("command", {"command": command} | fields)["number"]
        while (state := self.state())["taken"] < number:
            if state["end"]:
                raise LiveError(f"the run ended first: {state['end']['message']}")
            time.sleep(_POLL)
        if number in state["ignored"]:
            raise LiveError("the controller took over first")

    def _ask(self, resource: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        try:
            with self._open(self.url + resource, data, _TIMEOUT) as answer:
                return json.load(answer)
        except HTTPError as error:
            with error:
                ours = error.headers.get_content_type() == "application/json"
                raise LiveError(json.load(error)["error"] if ours else str(error)) from None
        except (OSError, HTTPException) as error:
            raise LiveError(f"the run does not answer, and may have ended: {error}") from None


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise LiveError(f"{value} is not a finite number")
    return float(value)
