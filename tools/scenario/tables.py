"""The tables of a scenario: each key's type, range and default."""

import math
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from ...hal.drivers.registers import Bank, Kind, WordOrder, Writes
from ...hal.drivers.tclab import POWER
from ...rt import Layout
from ...rt.privileges import PRIORITY

Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Name = Annotated[str, Meta(min_length=1, max_length=64)]
Text = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=1)]
Address = Annotated[int, Meta(ge=0, le=65535)]
Byte = Annotated[int, Meta(ge=0, le=255)]
Pair = tuple[float, float]
Numbers = float | list[float]  # one for all the channels, or one for each
Never = Literal["none"]
Mode = Literal["listen", "manual", "shadow", "automatic"]
ControllerKind = Literal["svm-mpc", "classic", "pid", "manual", "python"]

Measure = Literal[
    "mean_abs_error", "max_abs_error", "overshoot", "settling_time", "min", "max", "travel",
    "missed_deadlines", "missed_share", "missed_streak", "delay", "trip",
]  # fmt: skip
Cause = Literal[
    "limit", "readings", "link", "controller", "no-response", "deadline", "watchdog", "reset",
    "guard", "diverged", "plant", "protocol",
]  # fmt: skip

TIMED = ("missed_deadlines", "missed_share", "missed_streak", "delay")  # they need real time
PERCENTILE = 99.0  # of the delay, unless a check states another
MAX_CHANNELS, MAX_LEVELS, MAX_STEPS, MAX_CHECKS = 16, 64, 20_000, 200


class Table(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Load(Table):
    time: NonNegative
    value: float
    input: str | None = None  # default: the first


class Change(Table):
    time: NonNegative
    parameter: str
    value: float | bool


class DeviceTable(Table, tag_field="kind", kw_only=True):
    watchdog: Positive | Never | None = None
    name: str = ""  # under `[devices]`


class Sim(DeviceTable, tag="sim"):
    plant: str
    snr_db: float | None = None
    noise: NonNegative | list[NonNegative] = 0.0
    quantum: NonNegative | list[NonNegative] = 0.0
    parameters: dict[str, float | bool] = {}
    loads: list[Load] = []
    changes: list[Change] = []
    faults: dict[str, float] = {}


class Fmu(Sim, tag="fmu"):
    pass


class Serial(DeviceTable, tag="serial"):
    port: Text
    baud: Annotated[int, Meta(gt=0)] = 115200
    spare_port: bool = False  # nothing else talks on it, and opening it restarts nothing


class Zmq(DeviceTable, tag="zmq"):
    endpoint: str


class Tclab(DeviceTable, tag="tclab"):
    port: Text
    power: tuple[Byte, Byte] = POWER
    spare_port: bool = False


class Modbus(DeviceTable, tag="modbus"):
    host: Text | None = None  # TCP if given, else RTU
    port: Address | Text = 502
    baud: Count = 19200
    parity: Literal["even", "odd", "none"] = "none"
    stop_bits: Literal[1, 2] = 1
    device_id: Byte = 1
    word_order: WordOrder = "big"
    heartbeat: Address | None = None
    writes: Writes | None = None  # default: whichever the device takes
    pause: Annotated[float, Meta(ge=0, le=1)] | None = None  # s; default: found while opening
    spare_port: bool = False


class Opcua(DeviceTable, tag="opcua"):
    url: Text
    heartbeat: Text | None = None
    security: Literal["none", "sign", "encrypt"] | None = None  # default: as the files allow
    policy: Literal["basic256sha256", "aes128sha256rsaoaep", "aes256sha256rsapss"] = (
        "basic256sha256"
    )
    certificate: Text | None = None
    private_key: Text | None = None
    server_certificate: Text | None = None


class Python(DeviceTable, tag="python"):
    source: Text = field(name="class")
    options: dict[str, Any] = {}


AnyDevice = Sim | Fmu | Serial | Zmq | Tclab | Modbus | Opcua | Python


class Node(Table):
    id: Text
    type: Literal["bool"] | None = None  # the server knows the others
    scale: float = 1.0
    offset: float = 0.0


class Register(Table):
    address: Address
    type: Kind | None = None  # required, but for a bit
    table: Bank = "holding"
    scale: float = 1.0
    offset: float = 0.0
    word_order: WordOrder | None = None  # default: the device's


class Input(Table):
    name: Name
    min: float
    max: float
    safe: float | Literal["hold"] | None = None
    start: float | None = None
    unit: str = ""
    max_rate: Positive | None = None  # per second
    target: float | None = None
    cost: float | None = None  # for a unit
    smoothness: Positive | None = None  # default: the controller's
    levels: Annotated[list[float], Meta(min_length=2, max_length=MAX_LEVELS)] | None = None
    min_dwell: NonNegative | None = None  # s
    test_signal: Positive | None = None
    register: Register | None = None
    node: Text | Node | None = None

    @property
    def positions(self) -> list[float] | None:
        """The only values that it can take: its `levels`, or the two of a bit."""
        bit = self.register and (self.register.type or "bool") == "bool"
        bit = bit or (isinstance(self.node, Node) and self.node.type)
        return self.levels or ([self.min, self.max] if bit else None)


class Reading(Table, kw_only=True):
    """A measured disturbance, and the part of an output that describes its sensor."""

    name: Name
    range: Pair
    trip: Pair | Never | None = None
    unit: str = ""
    register: Register | None = None
    node: Text | Node | None = None

    @property
    def trip_limits(self) -> Pair:
        return self.trip if isinstance(self.trip, tuple) else (-math.inf, math.inf)


class Output(Reading, kw_only=True):
    setpoint: float | Annotated[list[Pair], Meta(min_length=1, max_length=MAX_STEPS)] | None = None
    zone: Pair | None = None  # in place of the set point
    soft_limits: Pair | None = None
    weight: NonNegative = 1.0
    setpoint_register: Register | None = None  # where `svmpc serve` publishes it
    setpoint_node: Text | Node | None = None

    @property
    def steps(self) -> list[Pair]:
        """Of the set point, for which the middle of a zone stands in."""
        if self.setpoint is None:
            return [(0.0, sum(self.zone or ()) / 2)]
        return self.setpoint if isinstance(self.setpoint, list) else [(0.0, self.setpoint)]

    @property
    def slack(self) -> float:
        """How far it may be from the set point with no error."""
        return (self.zone[1] - self.zone[0]) / 2 if self.zone else 0.0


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
    mode: Mode = "automatic"
    take_over: bool = False
    model: Text | None = None
    learn: bool = True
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
    def learns(self) -> bool:
        return self.kind in ("svm-mpc", "classic")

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
    early_read: bool = False  # with the write before, on a `serial` or `zmq` device


class Require(Table):
    mean_abs_error: dict[str, NonNegative] = {}
    missed_deadlines: Annotated[int, Meta(ge=0)] | None = None


class Check(Table):
    measure: Measure
    signal: str | None = None
    at_most: float | None = None
    at_least: float | None = None
    start: NonNegative | None = field(name="from", default=None)
    to: Positive | None = None
    mode: Mode | None = None
    name: Annotated[str, Meta(min_length=1, max_length=200)] | None = None
    device: str | None = None  # default: all
    percentile: Annotated[float, Meta(gt=0, le=100)] | None = None  # of delay
    band: Positive | None = None  # of settling_time, in the signal's unit
    cause: Cause | None = None  # of trip

    @property
    def title(self) -> str:
        words = [
            self.measure == "delay" and f"p{self.percentile or PERCENTILE:g}",
            self.measure,
            self.signal and f"of {self.signal}",
            self.cause and f"as {self.cause}",
            self.start and f"from {self.start:g} s",
            self.to and f"to {self.to:g} s",
            self.mode and f"in {self.mode}",
        ]
        return self.name or " ".join(each for each in words if each)


class Scenario(Table, kw_only=True):
    version: int = 1
    period: Annotated[float, Meta(ge=1e-6, le=86400)]
    duration: Positive | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    device: AnyDevice
    inputs: Annotated[list[Input], Meta(min_length=1, max_length=MAX_CHANNELS)]
    outputs: Annotated[list[Output], Meta(min_length=1, max_length=MAX_CHANNELS)]
    disturbances: Annotated[list[Reading], Meta(max_length=MAX_CHANNELS)] = []
    controller: Controller = field(default_factory=Controller)
    safety: Safety = field(default_factory=Safety)
    timing: Timing = field(default_factory=Timing)
    require: Require = field(default_factory=Require)
    checks: Annotated[list[Check], Meta(max_length=MAX_CHECKS)] = []

    @property
    def own_checks(self) -> list[Check]:
        """Without those that are for another device."""
        return [each for each in self.checks if each.device in (None, self.device.name)]

    @property
    def layout(self) -> Layout:
        channels = self.inputs, self.outputs, self.disturbances
        return Layout(*([each.name for each in group] for group in channels))

    @property
    def listens(self) -> bool:
        return self.controller.mode == "listen"

    @property
    def held(self) -> list[str]:
        """The inputs that are left where they are on the way out."""
        return [each.name for each in self.inputs if self.listens or each.safe == "hold"]

    def column_of(self, name: str) -> str:
        """The column of samples.csv that shows what a channel did."""
        heard = self.listens and any(each.name == name for each in self.inputs)
        return f"{name}_applied" if heard else name

    @property
    def readings(self) -> list[Reading]:
        """In the device's order."""
        return [*self.outputs, *self.disturbances]

    @property
    def served_names(self) -> list[list[str]]:
        """Of the inputs, the readings and the set points."""
        channels = [[each.name for each in group] for group in (self.inputs, self.readings)]
        return [*channels, [f"{each.name}_setpoint" for each in self.outputs]]

    @property
    def model_names(self) -> list[str]:
        """The channels, in a stored model's order."""
        return [each.name for each in (*self.inputs, *self.disturbances, *self.outputs)]
