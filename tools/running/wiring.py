"""What surrounds any use of the loop: the link, the device, the clock, and the way out."""

import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from typing import Literal

from msgspec.structs import replace

from ... import rt
from ...hal import Device, Faults, served
from ..errors import require
from ..parts import build
from ..scenario import Scenario
from ..scenario.tables import Modbus, Serial, Sim, Zmq
from .claims import busy, claimed
from .listening import listener
from .start import check_device

Link = Literal["zmq", "serial"]


@contextmanager
def connected(
    scenario: Scenario, fast: bool, link: Link | None, faults: Faults | None
) -> Iterator[Scenario]:
    """The scenario as it is, or with its simulation moved to a server at the end of a `link`."""
    if link is None:
        require(faults is None, "--fault", "needs --link zmq or --link serial")
        yield scenario
        return
    require(isinstance(scenario.device, Sim), "--link", 'needs a device of kind "sim"')
    require(not scenario.listens, "--link", "cannot listen: nothing would drive the served plant")
    factory, watchdog = partial(build.simulation, scenario), scenario.device.watchdog
    factory()  # its errors are the scenario's, so they should come from this process
    faults = faults or build.faults(scenario) or Faults()
    with served(factory, link, lockstep=fast, faults=faults) as server:
        if not fast and server.process.pid:
            rt.prioritise(server.process.pid, scenario.timing.priority)
        kind = Zmq if link == "zmq" else Serial
        table = kind(server.address, watchdog=watchdog)
        yield replace(build.with_safe_values(scenario), device=table)


@contextmanager
def opened(scenario: Scenario, link: Link | None) -> Iterator[tuple[Device, bool]]:
    """The device, checked against the scenario, and whether it is lock-step."""
    claim = nullcontext() if link or scenario.listens else claimed(scenario)
    with claim, closing((listener if scenario.listens else build.device)(scenario)) as device:
        identity = device.open()
        if device.busy:
            raise busy(identity.name)
        build.check_identity(scenario, identity)
        check_device(scenario, device)
        yield device, identity.lockstep


def as_found(scenario: Scenario, device: Device) -> Scenario:
    """With what opening has worked out, for a guard that has no time to."""
    if not isinstance(table := scenario.device, Modbus):
        return scenario
    return replace(scenario, device=replace(table, pause=getattr(device, "pause", None)))


@contextmanager
def clock_for(scenario: Scenario, fast: bool) -> Iterator[tuple[rt.Clock, rt.Granted | None]]:
    if fast:
        yield rt.VirtualClock(), None
        return
    with rt.real_time(scenario.timing.priority, scenario.timing.cpu) as granted:
        yield granted.clock(scenario.period), granted


def pass_on(error: BaseException | None, number: int | None) -> None:
    """Let an exception or a signal, which waited for the stop, take its course."""
    if error:
        raise error
    if number:  # or Ctrl-C in a user's loop over runs would arm the next
        signal.raise_signal(number)
