"""The rules that span several keys. A scenario passes them before anything is armed."""

from collections import Counter
from itertools import pairwise
from unicodedata import category
from urllib.parse import urlsplit

from ...hal.drivers.registers import BITS
from ..errors import require
from .tables import (
    TIMED,
    Check,
    Input,
    Modbus,
    Numbers,
    Opcua,
    Output,
    Reading,
    Scenario,
    Sim,
    Tclab,
)

_FAR = 10  # spans outside its range, beyond which a set point is a slip


def check(scenario: Scenario) -> None:
    simulated, period = isinstance(scenario.device, Sim), scenario.period
    require(scenario.duration or not simulated, "duration", "must be stated for a simulation")
    require((scenario.duration or period) >= period, "duration", "is shorter than the period")
    _check_channels(scenario, simulated or scenario.listens)
    column, uses = Counter(scenario.layout.columns).most_common(1)[0]
    require(uses == 1, "name", f"{column!r} would name two columns of samples.csv")
    check_requirements(scenario)
    if isinstance(watchdog := scenario.device.watchdog, float):
        require(watchdog > period, "device.watchdog", "must be longer than the period")
    require((scenario.timing.deadline or 0) <= period, "timing.deadline", "exceeds the period")
    require((scenario.safety.stall or period) >= period, "safety.stall", "is less than the period")
    _check_controller(scenario)
    for i, each in enumerate(scenario.inputs):
        _check_wishes(scenario, each, f"inputs[{i}]")
    if isinstance(scenario.device, Sim):
        _check_simulation(scenario, scenario.device)
    if isinstance(scenario.device, Modbus):
        _check_modbus(scenario, scenario.device)
    if isinstance(scenario.device, Opcua):
        _check_opcua(scenario, scenario.device)
    if isinstance(scenario.device, Tclab):
        require_no_watchdog(scenario, "a TCLab")


def check_requirements(scenario: Scenario) -> None:
    for name in scenario.require.mean_abs_error:
        require(name in scenario.layout.outputs, "require.mean_abs_error", f"no output {name!r}")
    for i, each in enumerate(scenario.checks):
        _check_check(scenario, each, f"checks[{i}]")


def _check_check(scenario: Scenario, table: Check, key: str) -> None:
    layout, measure = scenario.layout, table.measure
    if measure in (*TIMED, "trip"):
        require(table.signal is None, f"{key}.signal", f"{measure} is of the run, and takes none")
    else:
        every = [*layout.outputs, *layout.inputs, *layout.disturbances]
        names = {"min": every, "max": every, "travel": layout.inputs}.get(measure, layout.outputs)
        stated = "is missing" if table.signal is None else f"{table.signal!r} has no {measure}"
        require(table.signal in names, f"{key}.signal", f"{stated}: give {' or '.join(names)}")
    low, high = table.at_least, table.at_most
    require(measure == "trip" or (low, high) != (None, None), key, "needs at_most or at_least")
    require(low is None or high is None or low <= high, f"{key}.at_least", "exceeds at_most")
    require(not table.to or (table.start or 0) < table.to, f"{key}.from", "is not before `to`")
    for name, its in (("percentile", "delay"), ("band", "settling_time"), ("cause", "trip")):
        require(measure == its or not getattr(table, name), f"{key}.{name}", f"is only for {its}")
    if measure == "trip":
        require(table.cause, f"{key}.cause", "is missing: name the trip that is expected")
        require(not table.mode, f"{key}.mode", "is not for trip")
    if measure == "missed_share":
        require((high or 0) <= 1, f"{key}.at_most", "is a share, from 0 to 1")
    require(not table.device or scenario.device.name, f"{key}.device", "needs [devices.NAME]")


def _check_channels(scenario: Scenario, harmless: bool) -> None:
    """A run is `harmless` if it moves nothing real."""
    modbus, opcua = isinstance(scenario.device, Modbus), isinstance(scenario.device, Opcua)
    for group in ("inputs", "outputs", "disturbances"):
        for i, each in enumerate(getattr(scenario, group)):
            key = f"{group}[{i}]"
            (_check_input if group == "inputs" else _check_reading)(each, key, harmless)
            if group == "outputs":
                check_setpoint(each, key)
            plain = all(category(letter) != "Cc" for letter in each.name)
            require(plain, f"{key}.name", "has a control character")
            require(each.register or not modbus, f"{key}.register", "must be stated for Modbus")
            require(each.node or not opcua, f"{key}.node", "must be stated for OPC UA")
            for name in ("node", "setpoint_node"):
                scale = getattr(getattr(each, name, None), "scale", 1)
                require(scale, f"{key}.{name}.scale", "must not be 0")
            for name in ("register", "setpoint_register"):
                if at := getattr(each, name, None):
                    require(at.type or at.table in BITS, f"{key}.{name}.type", "is missing")


def _check_input(table: Input, key: str, harmless: bool) -> None:
    require(table.min < table.max, f"{key}.min", f"{table.min:g} is not below max, {table.max:g}")
    stated = harmless or table.safe is not None
    require(stated, f"{key}.safe", "must be stated for a real device")
    levels = [("levels", each) for each in table.levels or ()]
    for name, value in (
        ("safe", table.safe),
        ("start", table.start),
        ("target", table.target),
        *levels,
    ):
        inside = not isinstance(value, float) or table.min <= value <= table.max
        require(inside, f"{key}.{name}", f"{value} is outside [{table.min:g}, {table.max:g}]")


def _check_wishes(scenario: Scenario, table: Input, key: str) -> None:
    controller, levels = scenario.controller, table.positions
    if table.test_signal:
        where = f"{key}.test_signal"
        require(controller.learns and controller.mode == "shadow", where, 'needs mode = "shadow"')
        require(table.test_signal <= (table.max - table.min) / 2, where, "exceeds half the range")
    require(levels or table.min_dwell is None, f"{key}.min_dwell", "needs levels")
    if not levels:
        return
    heeded = not table.levels or controller.kind in ("svm-mpc", "pid", "manual")
    require(heeded, f"{key}.levels", f"{controller.kind} cannot keep to them")
    require(len(set(levels)) == len(levels), f"{key}.levels", "has a value twice")
    for name in ("max_rate", "test_signal"):
        require(not getattr(table, name), f"{key}.{name}", "contradicts levels")
    if table.start is not None:
        check_value(table, table.start, f"{key}.start")
    if isinstance(table.safe, float) and min(levels) < table.safe < max(levels):
        check_value(table, table.safe, f"{key}.safe")


def check_value(table: Input, value: float, key: str) -> None:
    bounds = f"{table.name}'s bounds, [{table.min:g}, {table.max:g}]"
    require(table.min <= value <= table.max, key, f"{value:g} is outside {bounds}")
    if levels := table.positions:
        listed = ", ".join(f"{each:g}" for each in levels)
        require(value in levels, key, f"{value:g} is none of {table.name}'s levels: {listed}")


def _check_reading(table: Reading, key: str, harmless: bool) -> None:
    stated = harmless or table.trip is not None
    require(stated, f"{key}.trip", 'must be stated for a real device: [low, high], or "none"')
    for name in ("range", "trip", "soft_limits", "zone"):
        if isinstance(pair := getattr(table, name, None), tuple):
            require(pair[0] < pair[1], f"{key}.{name}", f"{pair[0]:g} is not below {pair[1]:g}")


def check_setpoint(table: Output, key: str) -> None:
    stated = table.setpoint is not None
    require(stated or table.zone, f"{key}.setpoint", "is missing: state it, or a zone")
    require(not (stated and table.zone), f"{key}.zone", "stands in place of a setpoint: give one")
    if table.zone and (soft := table.soft_limits):
        overlap = soft[0] < table.zone[1] and table.zone[0] < soft[1]
        require(overlap, f"{key}.zone", "lies outside soft_limits")
    key, (low, high) = f"{key}.{'setpoint' if stated else 'zone'}", table.trip_limits
    require(table.steps[0][0] == 0, key, "the first step must be at time 0")
    for (earlier, _), (later, _) in pairwise(table.steps):
        require(earlier < later, key, f"times must rise, but {later:g} follows {earlier:g}")
    bottom, top = table.range
    far = f"is far outside range [{bottom:g}, {top:g}], which sets the scale: widen the range"
    for value in table.zone or [value for _, value in table.steps]:
        require(low <= value <= high, key, f"{value:g} is outside the trip limits")
        require(max(bottom - value, value - top) <= _FAR * (top - bottom), key, f"{value:g} {far}")


def _check_controller(scenario: Scenario) -> None:
    table, inputs = scenario.controller, len(scenario.inputs)
    require(table.gains or table.kind != "pid", "controller.kp", "a PID needs kp, ki or kd")
    square = inputs == len(scenario.outputs)
    require(square or not table.gains, "controller.kp", "a PID needs one output for each input")
    own = table.kind == "python"
    require(table.source or not own, "controller.class", 'must be stated: "FILE.py:NAME"')
    waits = table.mode not in ("automatic", "listen") or not table.take_over
    require(waits, "controller.take_over", 'needs mode = "shadow"')
    heeded = table.mode == "automatic" or not (own or (table.kind, table.mode) == ("pid", "manual"))
    heeded &= table.learns or not scenario.listens
    require(heeded, "controller.mode", f"{table.mode} is for svm-mpc and classic")
    frozen = table.learns and not table.learn
    require(table.model or not frozen, "controller.learn", "false needs a model to run")
    require(table.learn or table.kind != "classic", "controller.learn", "classic always learns")
    blind = table.kind == "classic" and scenario.disturbances
    require(not blind, "disturbances", "classic cannot feed them forward")
    require(any(each.weight for each in scenario.outputs), "outputs", "every weight is 0")
    _check_count(table.noise, len(scenario.outputs), "controller.noise")
    for name in ("kp", "ki", "kd", "value"):
        _check_count(getattr(table, name), inputs, f"controller.{name}")
    if table.value is not None:
        values = table.value if isinstance(table.value, list) else [table.value] * inputs
        for value, each in zip(values, scenario.inputs, strict=True):
            check_value(each, value, "controller.value")


def _check_simulation(scenario: Scenario, table: Sim) -> None:
    for name in ("noise", "quantum"):
        _check_count(getattr(table, name), len(scenario.readings), f"device.{name}")
    require(table.snr_db is None or not table.noise, "device.snr_db", "excludes noise")
    for each in table.loads:
        known = each.input is None or each.input in scenario.layout.inputs
        require(known, "device.loads", f"no input {each.input!r}")


def _check_modbus(scenario: Scenario, table: Modbus) -> None:
    if table.host:
        require(isinstance(table.port, int), "device.port", "must be a number with a host")
    else:
        require(isinstance(table.port, str), "device", "needs a host, or a serial port")
        require(0 < table.device_id < 248, "device.device_id", "must be from 1 to 247 for RTU")
    if table.heartbeat is None:
        require_no_watchdog(scenario, "without a heartbeat register, a Modbus device")
    for i, each in enumerate(scenario.inputs):
        if each.register and "float" not in (each.register.type or "") and each.max_rate:
            moves = each.max_rate * scenario.period >= abs(each.register.scale)
            require(moves, f"inputs[{i}].max_rate", "is under one count of its register a sample")


def check_url(url: str, key: str) -> None:
    """The message never quotes it, since it may hold a password."""
    secret = "must hold no user or password: set SVMPC_OPCUA_USER and SVMPC_OPCUA_PASSWORD"
    require("@" not in url, key, secret)
    try:
        parts = urlsplit(url)
        good = parts.scheme == "opc.tcp" and parts.hostname and parts.port is not None
    except ValueError:
        good = False
    require(good, key, "must look like opc.tcp://HOST:4840")


def _check_opcua(scenario: Scenario, table: Opcua) -> None:
    check_url(table.url, "device.url")
    files = {x: getattr(table, x) for x in ("certificate", "private_key", "server_certificate")}
    if table.security != "none" and (table.security or any(files.values())):
        for name, file in files.items():
            require(file, f"device.{name}", "must be stated for a signed or encrypted session")
    if table.heartbeat is None:
        require_no_watchdog(scenario, "without a heartbeat node, an OPC UA device")


def require_no_watchdog(scenario: Scenario, what: str) -> None:
    reason = f'{what} has none, so a frozen host leaves it running. Accept that with "none"'
    require(scenario.device.watchdog == "none" or scenario.listens, "device.watchdog", reason)


def _check_count(value: Numbers | None, count: int, key: str) -> None:
    require(not isinstance(value, list) or len(value) == count, key, f"needs {count} value(s)")
