"""What `SvmMpc` asks of a way to control. Signals are scaled, unless it says otherwise."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from .._native.jit import Array
from .limits import Limits
from .margins import LoopMargins
from .signals import empty_signals


class Policy(ABC):
    def __init__(self, limits: Limits, lookahead: int) -> None:
        self.limits, self.signals = limits, empty_signals(limits, lookahead)
        self.learning, self.stride = True, 1
        self.switched: list[int] = []  # the inputs that have levels

    @abstractmethod
    def feedback(self, y: Array, ref: Array, width: int) -> int:
        """Leave the command in `signals.u`. Return 0, or a fault: see `take_readings`."""

    @abstractmethod
    def prepare(self, applied: Array) -> None:
        """Take what was applied, in the user's units, and learn."""

    @abstractmethod
    def miss(self) -> None:
        """A sample went by with no reading, and with the inputs held."""

    def drive(self, driving: bool) -> None:  # noqa: B027
        """Say whether the commands are being applied. If not, probing makes no sense."""

    def allowed(self, u: Array) -> Array:
        """Somebody else's command, with each switched input at a level that its dwell allows."""
        return u

    @property
    @abstractmethod
    def started(self) -> bool:
        """Whether it has had a first reading of every signal."""

    @property
    @abstractmethod
    def status(self) -> str: ...

    @property
    @abstractmethod
    def prediction(self) -> Array: ...

    @property
    @abstractmethod
    def trusted(self) -> bool: ...

    @property
    def confidence(self) -> float:
        return float(self.trusted)

    @property
    def failed_sensor(self) -> int | None:
        """An output whose readings are frozen or absurd."""
        return None

    @property
    def modelled(self) -> bool:
        """Whether it has learned anything."""
        return self.model_size > 0

    @property
    @abstractmethod
    def model_size(self) -> int: ...

    @property
    @abstractmethod
    def diagnosis(self) -> int:
        """The code of a `Diagnosis`."""

    @abstractmethod
    def forecast(self) -> tuple[Array, Array, Array] | None:
        """Samples ahead, the outputs that the plan leads to, and their 95% band."""

    @abstractmethod
    def planned(self) -> Array | None:
        """What the last good plan has for this sample, while it lasts."""

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """What it has learned, and from what. `rows` has the channels on its last axis."""

    @abstractmethod
    def restore(self, stored: Mapping[str, Any]) -> None:
        """Go on from what was `stored`."""

    def margins(self) -> LoopMargins | None:
        return None

    def settings(self) -> dict[str, Any]:
        return {}
