"""Opens the frontend that the command line asks for."""

from typing import Any, NamedTuple

from ...hal import DeviceError
from ...hal.extras import need
from ..errors import require
from ..scenario.checks import check_url
from ..scenario.tables import AnyDevice, Modbus, Opcua
from .bench import Bench, Frontend
from .wire import WireFrontend

_LOOPBACK = "127.0.0.1"


class Where(NamedTuple):
    """One of these, with its `baud` if it is a serial port."""

    modbus: str | None = None
    opcua: str | None = None
    zmq: str | None = None
    serial: str | None = None
    pty: bool = False
    baud: int | None = None

    @property
    def wire(self) -> dict[str, Any]:
        """As `Server` takes it."""
        return {
            "zmq": self.zmq,
            "serial": self.serial,
            "pty": self.pty,
            "baud": self.baud or 115200,
        }


def open_frontend(bench: Bench, where: Where, devices: list[AnyDevice]) -> Frontend:
    """It takes its settings from the first of the scenario's `devices` of its own kind."""
    try:
        if where.modbus is not None:
            table = next((x for x in devices if isinstance(x, Modbus)), Modbus())
            return _modbus(bench, where.modbus, where.baud or table.baud, table)
        if where.opcua is not None:
            need("asyncua", "opcua")
            from .opcua import OpcuaFrontend

            url = f"opc.tcp://{_LOOPBACK}:{where.opcua}" if where.opcua.isdecimal() else where.opcua
            check_url(url, "--opcua")
            beat = next((x.heartbeat for x in devices if isinstance(x, Opcua)), None)
            return OpcuaFrontend(bench, url, beat)
    except OSError as error:
        reason = f"cannot serve on {where.modbus or where.opcua}: {error}"
        raise DeviceError("link", reason) from error
    return WireFrontend(bench, **where.wire)


def _modbus(bench: Bench, address: str, baud: int, table: Modbus) -> Frontend:
    need("pymodbus", "modbus")
    from ...hal.drivers.modbus_master import Rtu, Tcp
    from .modbus import ModbusFrontend, Registers
    from .modbus_links import RtuLink, TcpLink

    registers, (host, _, port) = Registers(bench, table), address.rpartition(":")
    if port.isdecimal() and "/" not in address:
        require(int(port) < 65536, "--modbus", f"there is no port {port}")
        link = TcpLink(Tcp(host.strip("[]") or _LOOPBACK, int(port)))
    else:
        serial = address == "pty" or "/" in address or "COM" in address.upper()[:7]
        require(serial, "--modbus", f"give HOST:PORT, PORT, a serial port or pty, not {address!r}")
        line = Rtu(address, baud, table.parity[0].upper(), table.stop_bits)
        link = RtuLink(line, table.device_id)
    return ModbusFrontend(bench, registers, link)
