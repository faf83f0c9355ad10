"""Frames of the wire protocol: `BODY*CCCC` and a line feed. See docs/protocol.md."""

from binascii import crc_hqx

VERSION = 1
MAX_FRAME = 512  # bytes, with the line feed
MAX_SEQUENCE = 65535
ARMED = b" [armed]"  # may end the answer to H
HELD = b"hold"  # in a G, in place of a safe value
MAX_CHANNELS = 19  # inputs, or outputs, that always fit one frame at full precision


def encode(body: bytes) -> bytes:
    return b"%b*%04X\n" % (body, crc_hqx(body, 0xFFFF))


def decode(line: bytes) -> bytes | None:
    """The body of a frame, with or without its line ending; None for any other line."""
    line = line.rstrip(b"\r\n")
    body = line[:-5]
    if len(line) < MAX_FRAME and line[-5:] == b"*%04X" % crc_hqx(body, 0xFFFF):
        return body
    return None


def template(count: int) -> bytes:
    """A format for `count` floats, each in the shortest form that reads back exactly."""
    return b" %r" * count


def numbers(fields: bytes) -> list[float]:
    """Parse fields with single spaces between, or raise ValueError."""
    if fields.strip(b"0123456789+-.eE nNaAiIfF"):  # float() alone would also take "1_0"
        raise ValueError(f"not numbers: {fields!r}")
    return list(map(float, fields.split(b" ")))


class Lines:
    """Cuts a stream into lines. An endless line is cut short, but stays too long for a frame."""

    def __init__(self) -> None:
        self.partial = b""

    def feed(self, chunk: bytes) -> list[bytes]:
        lines = (self.partial + chunk).split(b"\n")
        partial = lines.pop()
        self.partial = partial if len(partial) <= MAX_FRAME else b"?" * MAX_FRAME
        return lines
