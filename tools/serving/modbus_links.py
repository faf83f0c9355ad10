"""The server's end of Modbus TCP and RTU. A line is a request or an answer, without its framing."""

import socket
from abc import abstractmethod
from collections import Counter, deque
from select import select
from time import perf_counter, sleep
from typing import Any

from pymodbus.framer.base import FramerRTU, FramerSocket

from ...hal.drivers.modbus_master import Rtu, Tcp, frame_gap
from ...hal.wire.link import Link
from ...hal.wire.serial_link import Port, Pty

_CHUNK, _MOST_CLIENTS = 1024, 32
_ABANDONED = 0.05  # s of silence that end a broken RTU frame; USB adapters pause within good ones
_BROADCAST = 0


class _Framed(Link):
    _framer: FramerRTU | FramerSocket

    def __init__(self) -> None:
        self._ready: deque[tuple[bytes, Any]] = deque()

    @abstractmethod
    def _fill(self, timeout: float) -> None: ...

    def receive(self, timeout: float) -> bytes | None:
        if not self._ready:
            self._fill(timeout)
        if not self._ready:
            return None
        request, self.peer = self._ready.popleft()
        return request

    def _cut(self, data: bytes, source: object) -> bytes:
        """Queue the whole requests, and return what is left."""
        while data:
            used, unit, number, addressed = self._framer.intern_decode(data)
            if not used:
                break
            if request := addressed[1:]:
                self._ready.append((request, (source, unit, number)))
            data = data[used:]
        return data[-_CHUNK:]


class TcpLink(_Framed):
    """Answers to any unit's address, as a device that is reached directly should."""

    def __init__(self, where: Tcp) -> None:
        super().__init__()
        self._framer = FramerSocket(True, None)
        family = socket.AF_INET6 if ":" in where.host else socket.AF_INET
        self._listener = socket.create_server(where, family=family)
        self._listener.setblocking(False)
        host, port = self._listener.getsockname()[:2]
        self.address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self._clients: dict[socket.socket, bytes] = {}  # the least lately heard comes first

    def send(self, frame: bytes) -> None:
        client, unit, number = self.peer
        try:
            client.sendall(self._framer.intern_encode(bytes([unit]) + frame, number))
        except OSError:
            self._drop(client)

    def close(self) -> None:
        for each in (*self._clients, self._listener):
            each.close()

    def _fill(self, timeout: float) -> None:
        for each in select([*self._clients, self._listener], (), (), timeout)[0]:
            try:
                if each is self._listener:
                    self._accept()
                elif chunk := each.recv(_CHUNK):
                    self._clients[each] = self._cut(self._clients.pop(each) + chunk, each)
                else:
                    self._drop(each)
            except OSError:
                if each is not self._listener:
                    self._drop(each)

    def _accept(self) -> None:
        client = self._listener.accept()[0]
        self._clients[client] = b""
        client.setblocking(False)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if len(self._clients) > _MOST_CLIENTS:
            self._drop(next(iter(self._clients)))

    def _drop(self, client: socket.socket) -> None:
        self._clients.pop(client, None)
        client.close()


class RtuLink(_Framed):
    """On a serial port, or on a new pseudo-terminal if the port is "pty"."""

    def __init__(self, where: Rtu, device_id: int) -> None:
        super().__init__()
        port, baud, parity, stop_bits = where
        self._framer, self._id = FramerRTU(True, None), device_id
        if port == "pty":
            self._line, self._gap = Pty(), 0.0
        else:
            self._line = Port(port, baud, Counter(), parity=parity, stopbits=stop_bits)
            self._gap = frame_gap(baud)
        self.address, self._partial, self._heard = self._line.address, b"", 0.0

    def receive(self, timeout: float) -> bytes | None:
        request = super().receive(timeout)
        return request if request and self.peer[1] in (self._id, _BROADCAST) else None

    def send(self, frame: bytes) -> None:
        if self.peer[1] != _BROADCAST:
            sleep(max(self._heard + self._gap - perf_counter(), 0.0))
            self._line.send(self._framer.intern_encode(bytes([self._id]) + frame, 0))

    def close(self) -> None:
        self._line.close()

    def _fill(self, timeout: float) -> None:
        if chunk := self._line.read(timeout):
            before, self._heard = self._heard, perf_counter()
            begun = self._partial if self._heard - before < _ABANDONED else b""
            self._partial = self._cut(begun + chunk, None)
