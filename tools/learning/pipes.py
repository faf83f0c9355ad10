"""Messages to and from a child process, each after its length, over pipes that never block."""

import os
import subprocess
import sys
from collections import deque
from contextlib import suppress

HEADER = 8  # bytes
_CAPACITY = 1 << 20  # bytes that a pipe is asked to hold, so that a slow loop needs few samples


def framed(message: bytes) -> bytes:
    return len(message).to_bytes(HEADER) + message


class Pipes:
    """`send` and `read` move so many bytes at most, and return whether there were any.

    Once the child has ended, they raise OSError.
    """

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self._ends = process.stdin, process.stdout
        self._to, self._from = (end.fileno() for end in self._ends)
        for pipe in self._to, self._from:
            os.set_blocking(pipe, False)
            if sys.platform == "linux":
                import fcntl

                with suppress(OSError):
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _CAPACITY)
        self._queued: deque[bytes] = deque()
        self._sending = memoryview(b"")  # what is left of a message
        self._received = bytearray()

    @property
    def is_sending(self) -> bool:
        return bool(self._sending or self._queued)

    def queue(self, messages: list[bytes]) -> None:
        self._queued.extend(messages)

    def send(self, most: int) -> bool:
        sent = 0
        while self.is_sending and sent + min(self._next_size(), most) <= most:
            self._sending = self._sending or memoryview(framed(self._queued.popleft()))
            try:
                count = os.write(self._to, self._sending[:most])
            except BlockingIOError:
                break
            self._sending, sent = self._sending[count:], sent + count
        return sent > 0

    def _next_size(self) -> int:
        return len(self._sending or self._queued[0])

    def read(self, most: int) -> bool:
        try:
            data = os.read(self._from, min(most, _CAPACITY))
        except BlockingIOError:
            return False
        if not data:
            raise OSError("it has ended")
        self._received += data
        return True

    def take(self) -> bytearray | None:
        """The next message, if all of it has been read."""
        received = self._received
        if not received or len(received) < (end := HEADER + int.from_bytes(received[:HEADER])):
            return None
        message, self._received = received[HEADER:end], received[end:]
        return message

    def close(self) -> None:
        for end in self._ends:
            end.close()
