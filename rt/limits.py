"""What the safety rules are told, and how they end a run."""

import math
from typing import NamedTuple, Self


class Trip(Exception):
    """A safety rule ends the run. `cause` is a short fixed name, such as "limit"."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class Input(NamedTuple):
    name: str
    low: float
    high: float
    safe: float  # or `hal.HOLD`
    start: float  # where the rate limit counts from
    max_step: float = math.inf  # per sample


class Output(NamedTuple):
    name: str
    span: float  # of the expected values
    low: float = -math.inf  # trip limits
    high: float = math.inf
    slack: float = 0.0  # so far from its set point, it is still within its zone


def default_watchdog(period: float) -> float:
    return max(5 * period, 0.1)


class Thresholds(NamedTuple):
    """How long each trouble may last before it trips, in seconds. Infinity means never."""

    past_limit: float
    no_reading: float
    no_command: float
    no_response: float
    stall: float
    missed_share: float  # of the deadlines, averaged over the window
    missed_window: float

    @classmethod
    def never(cls) -> Self:
        return cls(math.inf, math.inf, math.inf, math.inf, math.inf, 1.0, 1.0)

    @classmethod
    def default(cls, period: float) -> Self:
        return cls(
            past_limit=0.0,
            no_reading=default_watchdog(period),
            no_command=default_watchdog(period),
            no_response=max(200 * period, 10.0),
            stall=max(10 * period, 1.0),
            missed_share=0.5,
            missed_window=max(50 * period, 5.0),
        )
