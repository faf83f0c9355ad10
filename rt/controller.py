"""All that the loop knows of a controller."""

from typing import Protocol

from ..hal.device import Array


class Controller(Protocol):
    """It may also have a `confidence` from 0 to 1 and a `diagnosis`, which are then recorded.

    If it has a `failed_sensor`, the index of an output whose readings it ignores or else None, the
    run trips once that has lasted for `no_response`.
    """

    @property
    def lookahead(self) -> int:
        """The most rows of `ref` that `decide` uses."""
        ...

    @property
    def status(self) -> str:
        """A short name for what the last decision was, such as "probing" or "control"."""
        ...

    @property
    def prediction(self) -> Array:
        """The one-step prediction of the reading just given; NaN if there was none."""
        ...

    @property
    def model_size(self) -> int: ...

    def decide(self, y: Array, ref: Array, /) -> Array:
        """The next inputs, or NaN for none. `y` is NaN where there is no reading.

        Row j of `ref` is the set point j samples from now. If there are measured disturbances,
        their readings come as a third argument.
        """
        ...

    def observe(self, applied: Array, /) -> None:
        """Hear what was really applied (NaN if unknown), and learn."""
        ...

    def miss(self, samples: int, /) -> None:
        """Hear of ticks that were skipped with the inputs held."""
        ...
