"""Every kind of device as a `Rig`: a scenario, and a view of the equipment from its other side."""

import asyncio
import os
import random
import socket
import struct
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from select import select
from types import SimpleNamespace

import pytest
import tclab
from asyncua import Server as UaServer
from asyncua import ua
from asyncua.common.callback import CallbackType
from asyncua.crypto.cert_gen import setup_self_signed_certificate
from asyncua.crypto.permission_rules import User, UserRole
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice
from svmpc.hal import Server
from svmpc.plants import Signal, Simulation, plant
from svmpc.tools.parts import build
from svmpc.tools.scenario import from_tables

HERE = Path(__file__).parent
LAG = 0.85  # of the level that is left after each sample


@plant(state=[0.0], inputs=[Signal("u", 0, 100)], outputs=[Signal("y", 0, 100)], period=1, step=1)
def lag(x, u):
    return [(u[0] - x[0]) / 6], [x[0]]


def background(stack, work, end):
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    stack.callback(thread.join, 10)
    stack.callback(end)


def event_loop(stack):
    """A function that runs a coroutine in another thread, and waits for it."""
    loop = asyncio.new_event_loop()
    stack.callback(loop.close)
    background(stack, loop.run_forever, lambda: loop.call_soon_threadsafe(loop.stop))
    return lambda work: asyncio.run_coroutine_threadsafe(work, loop).result(30)


def pty(stack):
    """A new pseudo-terminal: its master's descriptor, and its path."""
    import tty

    master, slave = os.openpty()
    tty.setraw(slave)
    stack.callback(os.close, slave)
    return master, os.ttyname(slave)


class Cable:
    """Carries bytes between the host and the equipment. Answers may be held back."""

    def __init__(self, stack, far):
        """`far` is a port on loopback, or a descriptor."""
        self.holding, self._cut, self._ends = False, False, {}
        self._far, self._listener = far, None
        if isinstance(far, tuple):
            self._listener = socket.create_server(("127.0.0.1", 0))
            self.port = self._listener.getsockname()[1]
        else:
            near, self.port = pty(stack)
            self._join(near, far)
        self._closed = threading.Event()
        background(stack, self._carry, self.cut)

    def cut(self):
        self._cut = True
        self._closed.wait(10)

    def hang_up(self):
        """End the present connections, and take new ones."""
        for fd in list(self._ends):
            with suppress(OSError), socket.socket(fileno=os.dup(fd)) as end:
                end.shutdown(socket.SHUT_RDWR)

    def _join(self, near, far):
        self._ends |= {near: (far, False), far: (near, True)}

    def _carry(self):
        while not self._cut:
            ends = [fd for fd, (_, answers) in self._ends.items() if not (answers and self.holding)]
            for fd in select([*ends, *filter(None, [self._listener])], [], [], 0.005)[0]:
                if fd is self._listener:
                    self._join(
                        fd.accept()[0].detach(), socket.create_connection(self._far).detach()
                    )
                elif fd in self._ends and not (self._ends[fd][1] and self.holding):
                    with suppress(OSError):
                        if os.write(self._ends[fd][0], os.read(fd, 4096)):
                            continue
                    for each in (self._ends.pop(fd)[0], fd):
                        self._ends.pop(each, None)
                        os.close(each)
        for fd in self._ends:
            os.close(fd)
        if self._listener:
            self._listener.close()
        self._closed.set()


class Kit:
    """Speaks TCLab's commands for `tclab.TCLabModel`, which moves on with each Q1."""

    def __init__(self, stack, period):
        random.seed(0)  # the model's noise
        self.model, self.period, self.heard = tclab.TCLabModel(synced=False), period, []
        self.booting = 0  # commands that are lost to the boot loader
        self.board = "Uno"
        ours, theirs = socket.socketpair()
        self._line, self.cable = stack.enter_context(ours), Cable(stack, theirs.detach())
        background(stack, self._serve, self.cable.cut)

    def _serve(self):
        with suppress(OSError), self._line.makefile("r") as lines:
            for line in lines:
                self.booting -= 1
                if self.booting < 0:
                    self.heard.append(line.strip())
                    answers = self._answer(*line.split())
                    text = [x if isinstance(x, str) else f"{x:.3f}" for x in answers]
                    self._line.sendall("".join(f"{x}\r\n" for x in text).encode())

    def _answer(self, command, value=None):
        model = self.model
        if command == "VER":
            return [f"TCLab Firmware 2.0.1 Arduino {self.board}"]
        if command == "SCAN":
            return model.scan()
        if command in ("P1", "P2"):
            setattr(model, command, float(value))
            return [getattr(model, command)]
        if command in ("Q1", "Q2"):
            answer = getattr(model, command)(float(value))
            model.update(model.tlast + self.period * (command == "Q1"))
            return [answer]
        model.Q1(0), model.Q2(0)
        return ["Stop" if command == "X" else command]


class Plc:
    """pymodbus's server. Holding register 0 drives a lag, read as a float in input registers."""

    def __init__(self, stack, rtu):
        self.holding, self.level, self.requests = [0] * 20, 0.0, []
        self.readings, self.refuse = [0] * 20, {}  # an exception code, by address
        master, port = pty(stack) if rtu else (None, None)
        wait = event_loop(stack)
        server = wait(self._start(port))
        stack.callback(lambda: wait(server.shutdown()))
        self.cable = Cable(stack, master or server.transport.sockets[0].getsockname())

    async def _start(self, port):
        bits = [[SimData(0, values=False, datatype=DataType.BITS)] for _ in range(2)]
        words = [[SimData(0, count=20, datatype=DataType.REGISTERS)] for _ in range(2)]
        device = SimDevice(1, (*bits, *words), action=self._access)
        if port:
            server = ModbusSerialServer(device, port=port, baudrate=115200)
        else:
            server = ModbusTcpServer(device, address=("127.0.0.1", 0))
        await server.serve_forever(background=True)
        return server

    async def _access(self, code, start, address, count, registers, values):
        self.requests.append((code, address))
        if address in self.refuse:
            return self.refuse[address]
        if values:
            self.holding[address : address + len(values)] = values
            if address == 0:
                self.level = LAG * self.level + (1 - LAG) * values[0] / 10
                self.readings[:2] = struct.unpack(">2H", struct.pack(">f", self.level))
        elif code in (3, 4):
            registers[:20] = self.readings if code == 4 else self.holding


class UaPlc:
    """asyncua's server, which is slow to start, so tests share it. Node u drives a lag, y.

    Each other node is named after its type. It takes any session, and one password.
    """

    TYPES = ("Boolean", "SByte", "UInt16", "Int64", "Float", "Double", "String")

    def __init__(self, stack, folder):
        self.wait, self.folder, self.requests, self.level = event_loop(stack), folder, [], 0.0
        self.wait(self._start())
        stack.callback(lambda: self.wait(self.server.stop()))

    def get_user(self, server, username=None, password=None, certificate=None):
        known = username is None or (username, password) == ("ada", "s3cr3t")
        return User(UserRole.User) if known else None

    def value(self, name):
        return self.server.read_attribute_value(ua.NodeId(name, 2)).Value.Value

    def set(self, name, value, status=0):
        kind = ua.VariantType[name if name in self.TYPES else "Double"]
        data = ua.DataValue(ua.Variant(value, kind), ua.StatusCode(status))
        self.wait(self.server.write_attribute_value(ua.NodeId(name, 2), data))

    async def _start(self):
        for name in ("plc", "host", "other"):
            files = self.folder / f"{name}.pem", self.folder / f"{name}.der"
            await setup_self_signed_certificate(*files, f"urn:{name}", "localhost", [], {})
        server = self.server = UaServer(user_manager=self)
        await server.init()
        server.set_endpoint("opc.tcp://127.0.0.1:0")
        await server.load_certificate(self.folder / "plc.der")
        await server.load_private_key(self.folder / "plc.pem")
        await server.register_namespace("urn:test")
        for name in ("u", "y", *self.TYPES):
            kind = ua.VariantType[name if name in self.TYPES else "Double"]
            zero = ua.Variant("" if name == "String" else 0, kind)
            node = await server.nodes.objects.add_variable_with_id(
                ua.NodeId(name, 2), ua.QualifiedName(name), zero
            )
            await node.set_writable(name != "y")
        server.subscribe_server_callback(CallbackType.PostRead, self._read)
        server.subscribe_server_callback(CallbackType.PostWrite, self._written)
        await server.start()

    async def _read(self, event, _):
        self.requests.append("read")

    async def _written(self, event, _):
        if event.is_external:
            self.requests.append("write")
            self.level = LAG * self.level + (1 - LAG) * self.value("u")
            await self.server.write_attribute_value(
                ua.NodeId("y", 2), ua.DataValue.from_python(self.level)
            )


@pytest.fixture(scope="session")
def ua_plc(tmp_path_factory):
    with ExitStack() as stack:
        yield UaPlc(stack, tmp_path_factory.mktemp("keys"))


class Rig:
    def __init__(self, stack, kind, request):
        self.stack, self.kind, self.cable, self.period = stack, kind, None, 1
        self.inputs = [{"name": "u", "min": 0, "max": 100, "safe": 12.5}]
        self.outputs = [{"name": "y", "range": [0, 100], "trip": "none", "setpoint": 45}]
        self.applied = lambda: self.device.simulation.input[0]
        self.table = getattr(self, f"_{kind.partition('-')[0]}")(request)

    def tables(self, **changes):
        channels = {"device": self.table, "inputs": self.inputs, "outputs": self.outputs}
        return {"period": self.period, "duration": 300 * self.period} | channels | changes

    def open(self, **changes):
        self.scenario = from_tables(self.tables(**changes))
        self.device = self.stack.enter_context(closing(build.device(self.scenario)))
        self.device.open()
        return self.device

    def _sim(self, request):
        faults = {"delay": 1e-3} if self.kind == "sim-faulty" else {}
        return {"kind": "sim", "plant": f"{HERE / 'own.py'}:Lag", "faults": faults}

    def _fmu(self, request):
        return {"kind": "fmu", "plant": str(request.getfixturevalue(self.kind.replace("-", "")))}

    def _instrument(self, request):
        log = request.getfixturevalue("tmp_path") / "applied"
        self.applied = lambda: float(log.read_text())
        own = {"class": f"{HERE / 'own.py'}:Bench", "options": {"Log": str(log)}}
        return {"kind": "python", "watchdog": "none"} | own

    def _wire(self, request):
        seen = SimpleNamespace(u=None)
        where = {"zmq": "tcp://127.0.0.1:*"} if self.kind == "wire-zmq" else {"pty": True}
        note = lambda u, reason: setattr(seen, "u", u[0])  # noqa: E731
        server = Server(Simulation(lag), lockstep=True, on_apply=note, **where)
        background(self.stack, server.serve_forever, server.shutdown)
        self.applied = lambda: seen.u
        if "pty" in where:
            self.cable = Cable(self.stack, os.open(server.address, os.O_RDWR | os.O_NOCTTY))
            return {"kind": "serial", "port": self.cable.port}
        self.cable = Cable(self.stack, ("127.0.0.1", int(server.address.rpartition(":")[2])))
        return {"kind": "zmq", "endpoint": f"tcp://127.0.0.1:{self.cable.port}"}

    def _tclab(self, request):
        self.period, self.kit = 5, Kit(self.stack, 5)
        self.cable, self.applied = self.kit.cable, self.kit.model.Q1
        self.inputs[0]["name"] = "Q1"
        self.outputs[0] |= {"name": "T1", "range": [20, 80]}
        return {"kind": "tclab", "port": self.cable.port, "watchdog": "none"}

    def _modbus(self, request):
        rtu = self.kind == "modbus-rtu"
        self.plc = Plc(self.stack, rtu)
        self.cable, self.applied = self.plc.cable, lambda: self.plc.holding[0] / 10
        self.inputs[0]["register"] = {"address": 0, "type": "uint16", "scale": 0.1}
        self.outputs[0]["register"] = {"address": 0, "type": "float32", "table": "input"}
        line = {"baud": 115200} if rtu else {"host": "127.0.0.1"}
        return {"kind": "modbus", "port": self.cable.port, "watchdog": "none"} | line

    def _opcua(self, request):
        plc = self.plc = request.getfixturevalue("ua_plc")
        plc.level = 0.0
        plc.set("u", 0.0), plc.set("y", 0.0)
        self.cable = Cable(self.stack, ("127.0.0.1", plc.server.bserver.port))
        self.applied = lambda: plc.value("u")
        self.inputs[0]["node"], self.outputs[0]["node"] = "ns=2;s=u", "ns=2;s=y"
        url = f"opc.tcp://127.0.0.1:{self.cable.port}"
        return {"kind": "opcua", "url": url, "watchdog": "none"}


@pytest.fixture
def rig(request, tmp_path, monkeypatch):
    """Parametrise it indirectly, with the kind."""
    if sys.platform == "win32":
        pytest.skip("needs ptys")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("svmpc.hal.connected._BOOT", 0.1)
    with ExitStack() as stack:
        yield Rig(stack, request.param, request)


def exported(folder, exporter, source):
    command = [sys.executable, "-m", exporter, "build", "-f", HERE / source, "-d", folder]
    subprocess.run(command, check=True)
    return folder / "Lag.fmu"


@pytest.fixture(scope="session")
def fmu(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("fmu"), "pythonfmu", "lag_fmu.py")


@pytest.fixture(scope="session")
def fmu3(tmp_path_factory):
    pytest.importorskip("pythonfmu3")
    return exported(tmp_path_factory.mktemp("fmu"), "pythonfmu3", "lag_fmu3.py")
