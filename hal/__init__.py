"""Devices: the loop's view of a plant, in process or over a serial port or ZeroMQ.

`Server` is the other end of the wire: it makes a device of a simulation or an instrument.
"""

from .device import Device, DeviceError, Identity
from .faults import Faults
from .process import served
from .remote import SerialDevice, ZmqDevice
from .rigs import Instrument
from .server import Server
from .sim import SimDevice

__all__ = [
    "Device",
    "DeviceError",
    "Faults",
    "Identity",
    "Instrument",
    "SerialDevice",
    "Server",
    "SimDevice",
    "ZmqDevice",
    "served",
]
