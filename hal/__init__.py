"""Devices: the loop's view of a plant, in process, over a link, or through a driver.

`hal.modbus`, `hal.opcua` and `hal.fmu` need extras, and are imported by their own names.
`Server` is the other end of the wire: it makes a device of a simulation or an instrument.
"""

from .device import HOLD, Device, DeviceError, Identity, UnsupportedError
from .faults import Faults
from .instrument import InstrumentDevice
from .listener import Listener
from .remote import SerialDevice, ZmqDevice
from .rigs import Instrument
from .server import Server
from .server_process import served
from .sim import FaultySimDevice, SimDevice
from .stepped import SteppedSimulation
from .tclab import TclabDevice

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
