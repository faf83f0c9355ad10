"""Devices: the loop's view of a plant, in process or over a serial port or ZeroMQ."""

from .device import Device, DeviceError, Identity
from .sim import SimDevice

__all__ = ["Device", "DeviceError", "Identity", "SimDevice"]
