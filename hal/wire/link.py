"""What the protocol needs of a transport."""

from abc import ABC, abstractmethod
from typing import Any


class Link(ABC):
    """Carries lines, and may lose them. A link that is gone for good raises OSError."""

    address: str
    peer: Any = None  # on a server's link: who sent the last line, and is answered

    @abstractmethod
    def send(self, frame: bytes) -> None:
        """Send without waiting. What the link has no room for is dropped, even part of a frame."""

    @abstractmethod
    def receive(self, timeout: float) -> bytes | None:
        """The next line, or None after `timeout` seconds at most."""

    @abstractmethod
    def close(self) -> None: ...
