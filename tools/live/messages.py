"""What the loop's process and the server's tell each other, besides orders."""

from typing import Any

from msgspec import Struct

WANT_MODEL = b"model"  # the server's line that asks for a `Snapshot`
STAYING = b"\0"  # its last word, if it outlives the run


class Setup(Struct):
    """The first message to the server."""

    scenario: dict[str, Any]
    title: str
    modes: list[str]
    safe: list[float] | None  # of each input, or NaN to hold it; None if the run never writes
    host: str
    port: int
    token: str
    interruptible: int | None  # the loop's process, if SIGINT would stop the run


class Forecast(Struct):
    times: list[float]
    path: list[list[float]]  # of each output
    band: list[list[float]]  # its half-width


class Frame(Struct, tag=True):
    """The run's state, and the samples since the last frame."""

    mode: str
    rows: bytes = b""
    held: list[int] = []  # outputs whose set point is the operator's
    taken: int = 0  # orders that have reached a sample
    ignored: list[int] = []  # the numbers of those that had no effect there
    trusted: bool | None = None
    forecast: Forecast | None = None
    folder: str | None = None
    stopping: bool = False
    end: dict[str, Any] | None = None


class Snapshot(Struct, tag=True):
    model: bytes  # pickled: a model, None, or the error that taking it raised


Message = Frame | Snapshot
