"""ZeroMQ sockets: the host is a DEALER, and the device a ROUTER that acts as a REP socket."""

from select import select
from typing import Any

import zmq
from zmq.backend import Socket

from .link import Link

# Plain integers, and the backend's methods: pyzmq's enums and wrappers cost microseconds a frame.
_EVENTS, _READABLE, _HAS_MORE = int(zmq.EVENTS), int(zmq.POLLIN), int(zmq.RCVMORE)
_NOW, _MORE_NOW = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)
_send, _receive = Socket.send, Socket.recv
_get: Any = Socket.get

_MAX_MESSAGE = 8192  # bytes; a peer that sends more is disconnected
_MAX_QUEUE = 64  # messages
_RECONNECT = 20  # ms
_LONG = 0.004  # s; from here on, zmq's own wait serves. It is quicker, but counts whole ms


class ZmqLink(Link):
    def __init__(self, endpoint: str, *, bind: bool) -> None:
        self._context = zmq.Context()
        socket = self._socket = self._context.socket(zmq.ROUTER if bind else zmq.DEALER)
        socket.linger, socket.maxmsgsize = 0, _MAX_MESSAGE
        socket.sndhwm = socket.rcvhwm = _MAX_QUEUE
        socket.immediate = 1  # keep no commands for a device that connects later
        socket.reconnect_ivl = _RECONNECT
        socket.ipv6 = "[" in endpoint  # not always, or "localhost" would stop meaning 127.0.0.1
        try:
            (socket.bind if bind else socket.connect)(endpoint)
        except zmq.ZMQError as error:
            self.close()
            hint = "" if "://" in endpoint else "; an endpoint looks like tcp://127.0.0.1:5555"
            raise OSError(zmq.strerror(error.errno or 0) + hint) from error
        self.address = socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self._bound, self._signal = bind, (socket.fileno(),)
        self._patience = -1  # ms, as the socket has it

    def send(self, frame: bytes) -> None:
        socket = self._socket
        try:
            for part in self.peer or (b"",):
                _send(socket, part, _MORE_NOW)
            _send(socket, frame, _NOW)
        except zmq.Again:
            pass

    def receive(self, timeout: float) -> bytes | None:
        socket = self._socket
        if timeout < _LONG and not self._readable(timeout):
            return None
        if timeout >= _LONG and self._patience != (milliseconds := int(timeout * 1000)):
            socket.rcvtimeo = self._patience = milliseconds
        try:
            envelope, line = [], _receive(socket)
        except zmq.Again:
            return None
        while _get(socket, _HAS_MORE):
            envelope.append(line)
            line = _receive(socket)
        if self._bound:
            self.peer = envelope
        return line

    def _readable(self, timeout: float) -> bool:
        """The descriptor only signals that the events may have changed, so they are read twice."""
        if _get(self._socket, _EVENTS) & _READABLE:
            return True
        select(self._signal, (), (), timeout)
        return bool(_get(self._socket, _EVENTS) & _READABLE)

    def close(self) -> None:
        self._context.destroy(linger=0)
