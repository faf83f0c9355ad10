"""Numbers in OPC UA nodes, and what a session is secured with. Neither needs asyncua."""

import math
from typing import NamedTuple


class Node(NamedTuple):
    """The value is `offset + scale * raw`."""

    id: str  # such as "ns=2;s=Oven.Heat"
    scale: float = 1.0
    offset: float = 0.0
    bit: bool = False  # whether it is known to be a Boolean

    def decode(self, raw: object) -> float:
        return self.offset + self.scale * raw if isinstance(raw, int | float) else math.nan


class Security(NamedTuple):
    """Files, in DER or PEM. The server must show exactly `server_certificate`."""

    certificate: str
    private_key: str
    server_certificate: str
    encrypt: bool = True  # or only sign
    policy: str = "basic256sha256"
