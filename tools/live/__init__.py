"""The live page: watch a run and steer it, from a browser or, with `Client`, from a script."""

from .client import Client, LiveError

__all__ = ["Client", "LiveError"]
