"""Devices: the loop's view of a plant, in process, over a link, or through a driver.

In `drivers`, `modbus`, `opcua` and `fmu` need extras, and are imported by their own names.
`Server` is the other end of the wire: it makes a device of a simulation or an instrument.
"""

from .device import HOLD, Device, DeviceError, Identity, UnsupportedError
from .drivers.instrument import InstrumentDevice
from .drivers.sim import FaultySimDevice, SimDevice
from .drivers.stepped import SteppedSimulation
from .drivers.tclab import TclabDevice
from .faults import Faults
from .listener import Listener
from .serving.rigs import Instrument
from .serving.server import Server
from .serving.server_process import served
from .wire.remote import SerialDevice, ZmqDevice

__all__ = [
    "HOLD",
    "Device",
    "DeviceError",
    "Faults",
    "FaultySimDevice",
    "Identity",
    "Instrument",
    "InstrumentDevice",
    "Listener",
    "SerialDevice",
    "Server",
    "SimDevice",
    "SteppedSimulation",
    "TclabDevice",
    "UnsupportedError",
    "ZmqDevice",
    "served",
]
