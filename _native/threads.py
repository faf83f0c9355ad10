"""Keeps BLAS to the calling thread. For small matrices its other threads gain nothing, and on a
busy machine a product waits milliseconds for them."""

from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class OneThread:
    """Like `threadpool_limits(1)`, in about a microsecond."""

    def __enter__(self) -> None:
        self._before = [(each, n) for each in _libraries() if (n := each.get_num_threads()) != 1]
        for each, _ in self._before:
            each.set_num_threads(1)

    def __exit__(self, *exception: object) -> None:
        for each, count in self._before:
            each.set_num_threads(count)
