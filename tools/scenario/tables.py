"""What a scenario holds, and the checks that it must pass before anything is armed."""

import math
from collections import Counter
from itertools import pairwise
from typing import Annotated, Any, Literal
from unicodedata import category

from msgspec import Meta, Struct, field

from ...hal.registers import Bank, Kind, WordOrder
from ...rt import Layout
from ...rt.privileges import PRIORITY
from ..errors import require

Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Name = Annotated[str, Meta(min_length=1, max_length=64)]
Text = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=1)]
Address = Annotated[int, Meta(ge=0, le=65535)]
Pair = tuple[float, float]
Numbers = float | list[float]  # one for all the channels, or one for each
Never = Literal["none"]
ControllerKind = Literal["svm-mpc", "classic", "pid", "manual", "python"]

MAX_CHANNELS, MAX_STEPS = 16, 20_000


class Table(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Load(Table):
    time: NonNegative
    value: float
    input: str | None = None  # default: the first


class Change(Table):
    time: NonNegative
    parameter: str
    value: float


class _Device(Table, tag_field="kind", kw_only=True):
    watchdog: Positive | Never | None = None


class Sim(_Device, tag="sim"):
    plant: str
    snr_db: float | None = None
    noise: NonNegative | list[NonNegative] = 0.0
    quantum: NonNegative | list[NonNegative] = 0.0
    parameters: dict[str, float] = {}
    loads: list[Load] = []
    changes: list[Change] = []
    faults: dict[str, float] = {}


class Fmu(Sim, tag="fmu"):
    pass


class Serial(_Device, tag="serial"):
    port: Text
    baud: Annotated[int, Meta(gt=0)] = 115200


class Zmq(_Device, tag="zmq"):
    endpoint: str


class Tclab(_Device, tag="tclab"):
    port: Text


class Modbus(_Device, tag="modbus"):
    host: Text | None = None  # TCP if given, else RTU
    port: Address | Text = 502
    baud: Count = 19200
    parity: Literal["even", "odd", "none"] = "none"
    stop_bits: Literal[1, 2] = 1
    device_id: Annotated[int, Meta(ge=0, le=255)] = 1
    word_order: WordOrder = "big"
    heartbeat: Address | None = None


class Python(_Device, tag="python"):
    source: Text = field(name="class")
    options: dict[str, Any] = {}


class Register(Table):
    address: Address
    type: Kind
    table: Bank = "holding"
    scale: float = 1.0
    offset: float = 0.0
    word_order: WordOrder | None = None  # default: the device's


class Input(Table):
    name: Name
    min: float
    max: float
    safe: float | None = None
    start: float | None = None
    unit: str = ""
    max_rate: Positive | None = None  # per second
    register: Register | None = None

    def check(self, key: str, simulated: bool) -> None:
        require(self.min < self.max, f"{key}.min", f"{self.min:g} is not below max, {self.max:g}")
        stated = simulated or self.safe is not None
        require(stated, f"{key}.safe", "must be stated for a real device")
        for name, value in (("safe", self.safe), ("start", self.start)):
            inside = value is None or self.min <= value <= self.max
            require(inside, f"{key}.{name}", f"{value} is outside [{self.min:g}, {self.max:g}]")


class Reading(Table, kw_only=True):
    """A measured disturbance, and the part of an output that describes its sensor."""

    name: Name
    range: Pair
    trip: Pair | Never | None = None
    unit: str = ""
    register: Register | None = None

    @property
    def trip_limits(self) -> Pair:
        return self.trip if isinstance(self.trip, tuple) else (-math.inf, math.inf)

    def check(self, key: str, simulated: bool) -> None:
        stated = simulated or self.trip is not None
        require(stated, f"{key}.trip", 'must be stated for a real device: [low, high], or "none"')
        for name in ("range", "trip", "soft_limits"):
            if isinstance(pair := getattr(self, name, None), tuple):
                require(pair[0] < pair[1], f"{key}.{name}", f"{pair[0]:g} is not below {pair[1]:g}")


class Output(Reading, kw_only=True):
    setpoint: float | Annotated[list[Pair], Meta(min_length=1, max_length=MAX_STEPS)]
    soft_limits: Pair | None = None
    weight: NonNegative = 1.0

    @property
    def steps(self) -> list[Pair]:
        return self.setpoint if isinstance(self.setpoint, list) else [(0.0, self.setpoint)]

    def check(self, key: str, simulated: bool) -> None:
        super().check(key, simulated)
        key, (low, high) = f"{key}.setpoint", self.trip_limits
        require(self.steps[0][0] == 0, key, "the first step must be at time 0")
        for (earlier, _), (later, _) in pairwise(self.steps):
            require(earlier < later, key, f"times must rise, but {later:g} follows {earlier:g}")
        for _, value in self.steps:
            require(low <= value <= high, key, f"{value:g} is outside the trip limits")


class Classic(Table):
    epsilon: Positive = 0.01
    hold: Positive = 1.0  # s for which a random input is held


class Controller(Table):
    kind: ControllerKind = "svm-mpc"
    preview: bool = True
    kp: Numbers | None = None  # the PID, which is also the fallback of svm-mpc and classic
    ki: Numbers | None = None
    kd: Numbers | None = None
    value: Numbers | None = None  # of manual; default: each input's start
    classic: Classic = field(default_factory=Classic)
    mode: Literal["automatic", "shadow", "manual"] = "automatic"
    take_over: bool = False
    model: Text | None = None
    smoothness: NonNegative | None = None  # from here to line_search: see `Tuning`
    window: Count | None = None
    horizon: Count | None = None
    stride: Count | None = None
    dead_time: NonNegative | None = None  # s
    noise: NonNegative | list[NonNegative] | None = None
    epsilon: NonNegative | None = None
    optimiser: Text | None = None
    line_search: Text | None = None
    source: Text | None = field(name="class", default=None)  # of kind "python"
    options: dict[str, Any] = {}

    @property
    def gains(self) -> list[Numbers] | None:
        gains = self.kp, self.ki, self.kd
        return None if gains == (None, None, None) else [each or 0.0 for each in gains]


class Safety(Table):
    """Overrides of `Thresholds.default`."""

    past_limit: NonNegative | None = None
    no_reading: Positive | None = None
    no_command: Positive | None = None
    no_response: Positive | Never | None = None
    stall: Positive | None = None
    missed_share: Annotated[float, Meta(gt=0, le=1)] | None = None
    missed_window: Positive | None = None


class Timing(Table):
    deadline: Positive | None = None
    priority: Annotated[int, Meta(ge=0, le=99)] = PRIORITY
    cpu: Annotated[int, Meta(ge=0, lt=4096)] | None = None


class Require(Table):
    mean_abs_error: dict[str, NonNegative] = {}
    missed_deadlines: Annotated[int, Meta(ge=0)] | None = None


class Scenario(Table, kw_only=True):
    version: int = 1
    period: Annotated[float, Meta(ge=1e-6, le=86400)]
    duration: Positive | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    device: Sim | Fmu | Serial | Zmq | Tclab | Modbus | Python
    inputs: Annotated[list[Input], Meta(min_length=1, max_length=MAX_CHANNELS)]
    outputs: Annotated[list[Output], Meta(min_length=1, max_length=MAX_CHANNELS)]
    disturbances: Annotated[list[Reading], Meta(max_length=MAX_CHANNELS)] = []
    controller: Controller = field(default_factory=Controller)
    safety: Safety = field(default_factory=Safety)
    timing: Timing = field(default_factory=Timing)
    require: Require = field(default_factory=Require)

    @property
    def layout(self) -> Layout:
        channels = self.inputs, self.outputs, self.disturbances
        return Layout(*([each.name for each in group] for group in channels))

    @property
    def readings(self) -> list[Reading]:
        """In the device's order."""
        return [*self.outputs, *self.disturbances]

    def check(self) -> None:
        """The rules that span several keys."""
        simulated, period = isinstance(self.device, Sim), self.period
        require(self.duration or not simulated, "duration", "must be stated for a simulation")
        for table in ("inputs", "outputs", "disturbances"):
            for i, each in enumerate(getattr(self, table)):
                each.check(f"{table}[{i}]", simulated)
                plain = all(category(letter) != "Cc" for letter in each.name)
                require(plain, f"{table}[{i}].name", "has a control character")
                modbus = isinstance(self.device, Modbus)
                reason = "must be stated for Modbus" if modbus else 'is for kind = "modbus"'
                require(bool(each.register) == modbus, f"{table}[{i}].register", reason)
        column, uses = Counter(self.layout.columns).most_common(1)[0]
        require(uses == 1, "name", f"{column!r} would name two columns of samples.csv")
        for name in self.require.mean_abs_error:
            require(name in self.layout.outputs, "require.mean_abs_error", f"no output {name!r}")
        if isinstance(watchdog := self.device.watchdog, float):
            require(watchdog > period, "device.watchdog", "must be longer than the period")
        require((self.timing.deadline or 0) <= period, "timing.deadline", "exceeds the period")
        require((self.safety.stall or period) >= period, "safety.stall", "is less than the period")
        self._check_controller()
        if isinstance(self.device, Sim):
            self._check_simulation(self.device)
        if isinstance(self.device, Modbus):
            self._check_modbus(self.device)
        if isinstance(self.device, Tclab):
            require_no_watchdog(self.device, "a TCLab")

    def _check_controller(self) -> None:
        table, inputs = self.controller, len(self.inputs)
        require(table.gains or table.kind != "pid", "controller.kp", "a PID needs kp, ki or kd")
        square = inputs == len(self.outputs)
        require(square or not table.gains, "controller.kp", "a PID needs one output for each input")
        own = table.kind == "python"
        require(table.source or not own, "controller.class", 'must be stated: "FILE.py:NAME"')
        waits = table.mode != "automatic" or not table.take_over
        require(waits, "controller.take_over", 'needs mode = "shadow"')
        heeded = table.mode == "automatic" or not (
            own or (table.kind, table.mode) == ("pid", "manual")
        )
        require(heeded, "controller.mode", f"{table.mode} is for svm-mpc and classic")
        blind = table.kind == "classic" and self.disturbances
        require(not blind, "disturbances", "classic cannot feed them forward")
        require(any(each.weight for each in self.outputs), "outputs", "every weight is 0")
        _check_count(table.noise, len(self.outputs), "controller.noise")
        for name in ("kp", "ki", "kd", "value"):
            _check_count(getattr(table, name), inputs, f"controller.{name}")
        if table.value is not None:
            values = table.value if isinstance(table.value, list) else [table.value] * inputs
            for value, each in zip(values, self.inputs, strict=True):
                reason = f"{value:g} is outside the bounds of {each.name}"
                require(each.min <= value <= each.max, "controller.value", reason)

    def _check_simulation(self, table: Sim) -> None:
        for name in ("noise", "quantum"):
            _check_count(getattr(table, name), len(self.readings), f"device.{name}")
        require(table.snr_db is None or not table.noise, "device.snr_db", "excludes noise")
        for each in table.loads:
            known = each.input is None or each.input in self.layout.inputs
            require(known, "device.loads", f"no input {each.input!r}")

    def _check_modbus(self, table: Modbus) -> None:
        if table.host:
            require(isinstance(table.port, int), "device.port", "must be a number with a host")
        else:
            require(isinstance(table.port, str), "device", "needs a host, or a serial port")
            require(0 < table.device_id < 248, "device.device_id", "must be from 1 to 247 for RTU")
        if table.heartbeat is None:
            require_no_watchdog(table, "without a heartbeat register, a Modbus device")
        for i, each in enumerate(self.inputs):
            if each.register and "int" in each.register.type and each.max_rate:
                moves = each.max_rate * self.period >= abs(each.register.scale)
                require(
                    moves, f"inputs[{i}].max_rate", "is under one count of its register a sample"
                )


def require_no_watchdog(table: _Device, what: str) -> None:
    reason = f'{what} has none, so a frozen host leaves it running. Accept that with "none"'
    require(table.watchdog == "none", "device.watchdog", reason)


def _check_count(value: Numbers | None, count: int, key: str) -> None:
    require(not isinstance(value, list) or len(value) == count, key, f"needs {count} value(s)")
