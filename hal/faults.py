"""Seeded faults, injected into a server's link and sensors."""

import math
import random
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from time import perf_counter

from .wire.link import Link

_SHARES = ("loss", "corruption", "nan", "spike")
_MAX_IN_FLIGHT = 1000  # delayed frames each way; more are lost


@dataclass(frozen=True)
class Faults:
    """Times that end in `_at` are seconds of plant time, which starts at the first arming.

    Over a link, requests are repeated, so most lost frames cost nothing. In process, faults repeat
    exactly and are harsher: a lost or damaged frame fails its exchange, and `delay` and `jitter`
    hold each command back from the plant.

    Attributes:
        delay: Seconds added to each round trip, half each way.
        jitter: Up to so many more, at random.
        loss: The share of frames that are dropped, in each direction.
        corruption: The share that have a bit flipped.
        disconnect_at: When the device falls silent.
        disconnect_for: Real seconds, since a lock-step plant stands still meanwhile.
        reset_at: When it restarts: disarmed, at its built-in safe values.
        nan: The share of readings that are NaN.
        spike: The share that are off by their output's whole range.
        nan_at: From then on, all readings are NaN.
        stuck_at: From then on, they are frozen.
        seed: Which frames are hit also depends on the timing of repeats.
    """

    delay: float = 0.0
    jitter: float = 0.0
    loss: float = 0.0
    corruption: float = 0.0
    disconnect_at: float = math.inf
    disconnect_for: float = math.inf
    reset_at: float = math.inf
    nan: float = 0.0
    spike: float = 0.0
    nan_at: float = math.inf
    stuck_at: float = math.inf
    seed: int = 0

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            good = isinstance(value, int | float) and not isinstance(value, bool) and value >= 0
            if name == "seed":
                good, wanted = good and isinstance(value, int), "a whole number, 0 or more"
            elif name in _SHARES:
                good, wanted = good and value <= 1, "a share from 0 to 1"
            else:
                endless = name not in ("delay", "jitter")
                good, wanted = good and (endless or value < math.inf), "a time of 0 s or more"
            if not good:
                raise ValueError(f"{name} must be {wanted}, not {value!r}")
        if self.disconnect_for < math.inf and self.disconnect_at == math.inf:
            raise ValueError("disconnect_for needs disconnect_at")

    @property
    def on_link(self) -> bool:
        each_frame = self.delay or self.jitter or self.loss or self.corruption
        return bool(each_frame) or self.disconnect_at < math.inf

    @property
    def on_sensors(self) -> bool:
        return bool(self.nan or self.spike) or min(self.nan_at, self.stuck_at) < math.inf


class FaultySensors:
    def __init__(self, faults: Faults, spans: Sequence[float]) -> None:
        self._faults, self._spans = faults, spans
        self._random = random.Random(f"sensors {faults.seed}")
        self._stuck: list[float] | None = None

    def spoil(self, y: list[float], time: float) -> list[float]:
        faults, draw = self._faults, self._random.random
        if time >= faults.nan_at:
            return [math.nan] * len(y)
        if time >= faults.stuck_at:
            self._stuck = self._stuck or y
            return self._stuck
        for i, span in enumerate(self._spans):
            if draw() < faults.spike:
                y[i] += self._random.choice((-span, span))
            if draw() < faults.nan:
                y[i] = math.nan
        return y


class LinkFaults:
    """Draws the fate of each frame, for a real link and for a simulated one alike."""

    def __init__(self, faults: Faults) -> None:
        self._faults, self.random = faults, random.Random(f"link {faults.seed}")
        self._down_since = math.inf

    def lost(self, plant_time: float, now: float) -> bool:
        """A disconnection begins by `plant_time`, and lasts by the clock of `now`."""
        faults = self._faults
        if plant_time >= faults.disconnect_at:
            self._down_since = min(self._down_since, now)
        down = 0 <= now - self._down_since < faults.disconnect_for
        return down or self.random.random() < faults.loss

    def damaged(self) -> bool:
        return self.random.random() < self._faults.corruption

    def delay(self) -> float:
        """Of a round trip, in seconds."""
        return self._faults.delay + self._faults.jitter * self.random.random()


_InFlight = deque[tuple[float, bytes, list[bytes] | None]]  # when due, the line, and its peer


class FaultyLink(Link):
    """Delays, drops and damages the frames of another link, keeping their order."""

    def __init__(self, link: Link, faults: Faults, plant_time: Callable[[], float]) -> None:
        self.address = link.address
        self._link, self._faults, self._plant_time = link, LinkFaults(faults), plant_time
        self._inbound: _InFlight = deque()
        self._outbound: _InFlight = deque()

    def send(self, frame: bytes) -> None:
        self._carry(self._outbound, frame, self.peer)
        self._deliver()

    def receive(self, timeout: float) -> bytes | None:
        for queue in (self._inbound, self._outbound):
            if queue:
                timeout = min(timeout, max(queue[0][0] - perf_counter(), 0.0))
        line = self._link.receive(timeout)
        if line is not None:
            self._carry(self._inbound, line, self._link.peer)
        self._deliver()
        if not self._inbound or self._inbound[0][0] > perf_counter():
            return None
        _, line, self.peer = self._inbound.popleft()
        return line

    def close(self) -> None:
        self._link.close()

    def _deliver(self) -> None:
        while self._outbound and self._outbound[0][0] <= perf_counter():
            _, frame, self._link.peer = self._outbound.popleft()
            self._link.send(frame)

    def _carry(self, queue: _InFlight, line: bytes, peer: list[bytes] | None) -> None:
        faults, now = self._faults, perf_counter()
        if faults.lost(self._plant_time(), now) or len(queue) >= _MAX_IN_FLIGHT:
            return
        if line and faults.damaged():
            damaged = bytearray(line)
            damaged[faults.random.randrange(len(line))] ^= 1 << faults.random.randrange(8)
            line = bytes(damaged)
        queue.append((now + faults.delay() / 2, line, peer))
