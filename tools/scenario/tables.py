"""The tables of a scenario: each key's type, range, default and meaning.

The manual's reference is written from these classes and their docstrings.
"""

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
    """Every device has a `kind`, the keys of that kind, and these.

    Keys:
        watchdog: The silence after which the device goes safe, or `"none"`. Default: 5 periods and
            at least 0.1, or 5 under `--fast`.
        name: Filled in from `[devices.NAME]`.
    """

    watchdog: Positive | Never | None = None
    name: str = ""


class Sim(DeviceTable, tag="sim"):
    """A simulated plant.

    Keys:
        plant: `"file.py"`, `"file.py:name"`, `"module:name"`, `"file.fmu"`, a learned
            `"model.npz"`, or a [built-in](python.md#plants).
        snr_db: Noise relative to the set point's standard deviation, in place of `noise`.
        noise: Its standard deviation: a number, or one for each output and disturbance.
        quantum: The sensor's step, likewise.
        parameters: Keyword arguments of the plant: `{ mass = 0.5 }`.
        loads: Offsets that are added to an input: `[{ time = 10, value = 0.1, input = "voltage"
            }]`.
        changes: Of a parameter: `[{ time = 10, parameter = "mass", value = 0.6 }]`.
        faults: To inject, such as `{ nan = 0.05 }`: the fields of [`Faults`](python.md#devices).
    """

    plant: str
    snr_db: float | None = None
    noise: NonNegative | list[NonNegative] = 0.0
    quantum: NonNegative | list[NonNegative] = 0.0
    parameters: dict[str, float | bool] = {}
    loads: list[Load] = []
    changes: list[Change] = []
    faults: dict[str, float] = {}


class Fmu(Sim, tag="fmu"):
    """It has the keys of `sim`. `parameters` sets real, integer, enumeration and Boolean
    parameters, and holds an input that is no channel; `changes` need tunable ones. An input is
    clipped to the `min` and `max` of its variable. The FMU gets the start time and tolerance of its
    default experiment. A fixed-step one steps by the period, on the mean of its inputs. On the
    command line, what it prints goes to standard error.
    """


class Serial(DeviceTable, tag="serial"):
    """A device on a serial port that speaks svmpc's protocol.

    Keys:
        port: Such as `/dev/ttyACM0`.
        baud: Its speed.
        spare_port: Allows listening: nothing else talks on it, and opening it restarts nothing.
    """

    port: Text
    baud: Annotated[int, Meta(gt=0)] = 115200
    spare_port: bool = False


class Zmq(DeviceTable, tag="zmq"):
    """A device on ZeroMQ that speaks svmpc's protocol.

    Keys:
        endpoint: Such as `tcp://127.0.0.1:5555` or `tcp://[::1]:5555`.
    """

    endpoint: str


class Tclab(DeviceTable, tag="tclab"):
    """The TCLab heater kit. Its firmware has no watchdog, so state `watchdog = "none"`.

    Keys:
        port: Its serial port.
        power: The firmware's limits `P1` and `P2`: each heater's PWM at 100%, of 255.
        spare_port: As for `serial`.
    """

    port: Text
    power: tuple[Byte, Byte] = POWER
    spare_port: bool = False


class Modbus(DeviceTable, tag="modbus"):
    """Modbus TCP or RTU. Every channel needs a [`register`](#register).

    Keys:
        host: For TCP. Without it, RTU.
        port: The TCP port, or the serial port.
        baud: For RTU.
        parity: Or `odd`, or `even`, which is the default of Modbus itself.
        stop_bits: 1 or 2.
        device_id: The unit's address.
        word_order: `big` puts the most significant register first, and `little` last.
        heartbeat: A holding register that counts the commands, from 1 to 32767 and round again.
            Without it, state `watchdog = "none"`.
        writes: `single` for functions 6 and 5, or `multiple` for 16 and 15. Default: whichever the
            device takes. State `single` if it ignores function 16 without refusing it.
        pause: Between an answer and the next request, up to 1. Default: found by reading, up to
            0.2, with half added. State it if the device needs more, or needs one only after a
            write.
        spare_port: As for `serial`.
    """

    host: Text | None = None
    port: Address | Text = 502
    baud: Count = 19200
    parity: Literal["even", "odd", "none"] = "none"
    stop_bits: Literal[1, 2] = 1
    device_id: Byte = 1
    word_order: WordOrder = "big"
    heartbeat: Address | None = None
    writes: Writes | None = None
    pause: Annotated[float, Meta(ge=0, le=1)] | None = None
    spare_port: bool = False


class Opcua(DeviceTable, tag="opcua"):
    """OPC UA. Every channel needs a [`node`](#node).

    Keys:
        url: `opc.tcp://HOST:PORT`, with no user or password.
        heartbeat: A node that counts the commands, up to 32767 or what its type holds. A Boolean
            toggles. Without it, state `watchdog = "none"`.
        security: `none`, `sign` or `encrypt`. Default: `encrypt` with the three files below. A user
            without them must state `none`, and the password may then travel as plain text.
        policy: Or `aes128sha256rsaoaep`, or `aes256sha256rsapss`.
        certificate: svmpc's own, in DER or PEM. Its `subjectAltName` gives the application's URI.
        private_key: Of that certificate.
        server_certificate: The one that the server may have. It must be within its dates.
    """

    url: Text
    heartbeat: Text | None = None
    security: Literal["none", "sign", "encrypt"] | None = None
    policy: Literal["basic256sha256", "aes128sha256rsaoaep", "aes256sha256rsapss"] = (
        "basic256sha256"
    )
    certificate: Text | None = None
    private_key: Text | None = None
    server_certificate: Text | None = None


class Python(DeviceTable, tag="python"):
    """Your own driver.

    Keys:
        class: `"file.py:Name"` or `"package.module:Name"`.
        options: Its keyword arguments.
    """

    source: Text = field(name="class")
    options: dict[str, Any] = {}


AnyDevice = Sim | Fmu | Serial | Zmq | Tclab | Modbus | Opcua | Python


class Node(Table):
    """Where a channel is on an OPC UA server. The id alone will do in place of this table.

    Keys:
        id: Such as `"ns=2;s=Oven.Heat"`.
        type: `bool` tells the controller that an input has two levels.
        scale: The value is `offset + scale × raw`.
        offset: See `scale`.
    """

    id: Text
    type: Literal["bool"] | None = None
    scale: float = 1.0
    offset: float = 0.0


class Register(Table):
    """Where a channel is on a Modbus device.

    Keys:
        address: From 0, as on the wire: a manual's 40001 is holding register 0, and its 30001 is
            input register 0.
        type: `int16`, `uint16`, `int32`, `uint32`, `float32` or `float64`. A bit needs none, or
            `bool`.
        table: Or `coil`; for a reading, also `input` or `discrete`.
        scale: The value is `offset + scale × raw`.
        offset: See `scale`.
        word_order: Default: the device's.
    """

    address: Address
    type: Kind | None = None
    table: Bank = "holding"
    scale: float = 1.0
    offset: float = 0.0
    word_order: WordOrder | None = None


class Input(Table):
    """An actuator.

    Keys:
        name: Of its columns in samples.csv.
        min: No command is lower.
        max: No command is higher.
        safe: Applied on every way out: a value within the bounds, or `"hold"`. Required for a real
            device. A simulation's default is its plant's rest value.
        start: Where the controller and the rate limit start from. Default: where the device has it,
            or else `safe`.
        unit: A label.
        max_rate: The fastest change, per second.
        target: Where it should rest, as far as the other inputs can make up for it.
        cost: The price of a unit. Spare inputs go where the sum is least.
        smoothness: A factor on the penalty for moving it. Default: the controller's.
        levels: The only values that it takes. For `svm-mpc`, `pid` and `manual`, and not with
            `max_rate`. Default: for a bit, `min` and `max`.
        min_dwell: The least time at each level. Without it, a relay may switch in every sample.
        test_signal: In `shadow`, the size of a random square wave that is added until the model is
            ready.
        register: For [Modbus](#register).
        node: For [OPC UA](#node).
    """

    name: Name
    min: float
    max: float
    safe: float | Literal["hold"] | None = None
    start: float | None = None
    unit: str = ""
    max_rate: Positive | None = None
    target: float | None = None
    cost: float | None = None
    smoothness: Positive | None = None
    levels: Annotated[list[float], Meta(min_length=2, max_length=MAX_LEVELS)] | None = None
    min_dwell: NonNegative | None = None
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
    """A reading with no set point, such as a feed's flow. `svm-mpc` learns its effect, and acts
    before the outputs move. `pid` and `manual` only record it, and `classic` refuses it.

    Keys:
        name: Of its column in samples.csv.
        range: `[low, high]` of the expected values. It sets the scale, and is no limit.
        trip: `[low, high]`, of which one may be infinite, or `"none"`. Required for a real device.
        unit: A label.
        register: For [Modbus](#register).
        node: For [OPC UA](#node).
    """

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
    """A reading to control. It has the keys of a disturbance, and these.

    Keys:
        setpoint: A number, or up to 20,000 `[time, value]` steps from time 0. One that is over 10
            spans outside `range` is refused.
        zone: `[low, high]` in place of the set point; the error is the distance outside it.
            Controllers other than `svm-mpc` aim at its middle, which samples.csv records.
        soft_limits: `[low, high]` that `svm-mpc` tries to respect. So it does the `trip` limits,
            less 1% of the range.
        weight: Of its squared error, measured in its range. With 0, its set point is not pursued.
        setpoint_register: Where `svmpc serve` publishes the set point over Modbus.
        setpoint_node: Likewise, over OPC UA.
    """

    setpoint: float | Annotated[list[Pair], Meta(min_length=1, max_length=MAX_STEPS)] | None = None
    zone: Pair | None = None
    soft_limits: Pair | None = None
    weight: NonNegative = 1.0
    setpoint_register: Register | None = None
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
    """For the thesis's controller.

    Keys:
        epsilon: The error above which it learns, as a share of the range.
        hold: For how long it holds a random input.
    """

    epsilon: Positive = 0.01
    hold: Positive = 1.0


class Controller(Table):
    """`svm-mpc` needs none of these. The keys from `direction` to `line_search` are those of
    [`Tuning`](python.md#the-controller), and the other kinds ignore them.

    Keys:
        kind: Or `classic`, `pid`, `manual`, or `python`, which is the default if `class` is given.
        preview: `true` leaves a set point early, to be nearer to the next, and `false` shows the
            controller only the present one. Default: `svm-mpc` looks ahead by the dead time, and
            along ramps; the other kinds are shown all that they ask for.
        kp: Of a PID: a number, or one for each loop. Output i drives input i. With `svm-mpc` and
            `classic`, this PID is the fallback.
        ki: Likewise, per second.
        kd: Likewise, in seconds.
        value: What is held in manual. Default: each input's start.
        classic: See [below](#classic).
        mode: In `shadow` the PID drives, or without gains `value` is held, as it is in `manual`. In
            `listen` another program drives, and nothing is written. The model learns in all four.
        take_over: `shadow` turns into `automatic` once the model is ready.
        model: A stored model to start from.
        learn: `false` runs that model unchanged.
        direction: The sign of each output's gain to each input: a row for each output, of 1, -1,
            or 0 where it is not known. A single loop needs only the number.
        smoothness: A factor on the penalty for moving the inputs. Default: 1.
        window: The most samples that the SVM holds. Default: 200.
        horizon: The fewest steps that a plan looks ahead, after the dead time. Default: 28.
        stride: Samples in a step, and so between decisions. Default: 1.
        dead_time: The least. Default: measured.
        noise: Its standard deviation: a number, or one for each output. Default: measured.
        epsilon: The SVM's tube, as a share of each output's range. Default: half the noise.
        optimiser: Default: `box`.
        line_search: Default: `golden-section`.
        class: Your own controller: `"file.py:Name"` or `"package.module:Name"`.
        options: Its keyword arguments.
    """

    kind: ControllerKind = "svm-mpc"
    preview: bool | None = None
    kp: Numbers | None = None
    ki: Numbers | None = None
    kd: Numbers | None = None
    value: Numbers | None = None
    classic: Classic = field(default_factory=Classic)
    mode: Mode = "automatic"
    take_over: bool = False
    model: Text | None = None
    learn: bool = True
    direction: int | list[int | list[int]] | None = None
    smoothness: NonNegative | None = None
    window: Count | None = None
    horizon: Count | None = None
    stride: Count | None = None
    dead_time: NonNegative | None = None
    noise: NonNegative | list[NonNegative] | None = None
    epsilon: NonNegative | None = None
    optimiser: Text | None = None
    line_search: Text | None = None
    source: Text | None = field(name="class", default=None)
    options: dict[str, Any] = {}

    @property
    def learns(self) -> bool:
        return self.kind in ("svm-mpc", "classic")

    @property
    def gains(self) -> list[Numbers] | None:
        gains = self.kp, self.ki, self.kd
        return None if gains == (None, None, None) else [each or 0.0 for each in gains]


class Safety(Table):
    """How long each trouble may last before it trips. A longer `watchdog` raises the defaults of
    `no_reading` and `stall` to match.

    Keys:
        past_limit: A reading outside `trip`. Default: 0, so the first trips.
        no_reading: No reading, or no answer from the device. Default: 5 periods, at least 0.1.
        no_command: No usable command. Default: the same.
        no_response: Outputs that do not answer the inputs; or `"none"`. Default: 200 periods, at
            least 10.
        stall: A loop that stands still. Default: 10 periods, at least 1.
        missed_share: Of the deadlines, on an exponential average. Default: 0.5.
        missed_window: Of that average. Default: 50 periods, at least 5.
    """

    past_limit: NonNegative | None = None
    no_reading: Positive | None = None
    no_command: Positive | None = None
    no_response: Positive | Never | None = None
    stall: Positive | None = None
    missed_share: Annotated[float, Meta(gt=0, le=1)] | None = None
    missed_window: Positive | None = None


class Timing(Table):
    """The loop asks Linux for real-time treatment, and works without it.

    Keys:
        deadline: From the tick to the end of the write. Default: the period.
        priority: Under SCHED_FIFO; 0 for none.
        cpu: A core to pin the loop to. Give each real-time process a core of its own.
        early_read: On a `serial` or `zmq` device that can, take each reading with the write before
            it. That halves the exchanges, but the controller and the trips see readings that are up
            to a period old.
    """

    deadline: Positive | None = None
    priority: Annotated[int, Meta(ge=0, le=99)] = PRIORITY
    cpu: Annotated[int, Meta(ge=0, lt=4096)] | None = None
    early_read: bool = False


class Require(Table):
    """Limits over the whole run.

    Keys:
        mean_abs_error: By output: `{ angle = 0.05 }`.
        missed_deadlines: A count. It is not checked under `--fast`.
    """

    mean_abs_error: dict[str, NonNegative] = {}
    missed_deadlines: Annotated[int, Meta(ge=0)] | None = None


class Check(Table):
    """A requirement. The summary lists each as `name`, `value`, `passed`, `judged`, `worst_at` and
    `message`, with its own keys. These are the measures:

    - Of an output: `mean_abs_error` and `max_abs_error`; the largest `overshoot` and the longest
      `settling_time` of the steps in the window. A step that does not settle fails.
    - Of any channel: `min` and `max`. Of an input: `travel`, the sum of its absolute changes.
    - Of the run: `missed_deadlines`, `missed_share` from 0 to 1, `missed_streak` in a row; the
      `delay` from asking the sensors to the actuators' confirmation; and `trip`, the time from
      `from` until an expected trip.

    Keys:
        measure: One of those.
        signal: The channel, unless the measure is of the run.
        at_most: In the signal's unit, or in seconds. Give this or `at_least`; `trip` needs neither.
        at_least: Likewise.
        from: The window's start. Default: the run's.
        to: The window ends just before this.
        mode: Only the samples in that mode count.
        name: What the verdict is called. Default: made of the other keys.
        device: It is judged only on that one of the `[devices]`.
        percentile: Of `delay`. Default: 99.
        band: Of `settling_time`, in the signal's unit. Default: 5% of the step.
        cause: Of `trip`.
    """

    measure: Measure
    signal: str | None = None
    at_most: float | None = None
    at_least: float | None = None
    start: NonNegative | None = field(name="from", default=None)
    to: Positive | None = None
    mode: Mode | None = None
    name: Annotated[str, Meta(min_length=1, max_length=200)] | None = None
    device: str | None = None
    percentile: Annotated[float, Meta(gt=0, le=100)] | None = None
    band: Positive | None = None
    cause: Cause | None = None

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
    """A scenario is a TOML file that names a device, its inputs and outputs, and what is wanted of
    them. `svmpc init` writes one to start from. Times are in seconds, and paths are relative to the
    file. Keys and keywords may be in any letter case; channel names are exact. The file is UTF-8,
    of at most 2 MB, with at most 16 channels of each kind.

    The names `flexible-joint`, `distillation-top` and `distillation-bottom` are built-in scenarios:
    staircases of ten levels. The suffix `-noisy` adds 40 dB of sensor noise.

    Keys:
        version: Of the file format.
        period: Between samples.
        duration: Required for a simulation. Without it, a run goes on until it is stopped.
        seed: Of the noise, the faults and the controller.
        device: One [device](#device). For several, write `[devices.NAME]` for each.
        inputs: The [actuators](#inputs), in the device's order.
        outputs: The [sensors](#outputs) to control, in the device's order.
        disturbances: [Further sensors](#disturbances), which come after those.
        controller: See [controller](#controller).
        safety: When to [trip](#safety).
        timing: The [deadline and the priority](#timing).
        require: A short form of [two checks](#require).
        checks: Up to 200 [requirements](#checks).
    """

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
