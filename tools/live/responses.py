"""The model's step responses, worked out in the server's process while a page is open."""

import math
import pickle
import threading
import time
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

_EVERY, _REST = 3.0, 4  # between snapshots: seconds, and at least so many times the work on one
_POINTS = 60  # of each curve


class Responses:
    def __init__(self) -> None:
        self.latest: dict[str, Any] = {}  # times, mean and band; or an error; or nothing yet
        self.version = 0
        self._due = 0.0

    def want(self) -> bool:
        """Whether to ask for a snapshot now. None is wanted while the last is under way."""
        if wanted := time.monotonic() >= self._due:
            self._due = math.inf
        return wanted

    def take(self, model: bytes) -> None:
        """In a thread: unpickling imports the controller, and a stop must not wait for that."""
        threading.Thread(target=self._work_out, args=(model,), daemon=True).start()

    def _work_out(self, model: bytes) -> None:
        start = time.monotonic()
        try:
            self.latest = _thinned(pickle.loads(model))
        except Exception as error:
            self.latest = {"error": f"{type(error).__name__}: {error}"}
        self.version += 1
        self._due = (now := time.monotonic()) + max(_EVERY, _REST * (now - start))


def _thinned(model: Any) -> dict[str, Any]:
    if model is None:
        return {}
    if isinstance(model, Exception):
        raise model
    with threadpool_limits(1):  # idle BLAS threads spin, perhaps on the loop's core
        times, mean, band = model.step_response()
    kept = np.unique(np.linspace(0, len(times) - 1, _POINTS).round().astype(int))
    curves = {"times": times, "mean": mean, "band": band}
    return {name: each[..., kept].tolist() for name, each in curves.items()}
