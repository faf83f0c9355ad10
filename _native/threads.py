"""Keeps BLAS to the calling thread. For small matrices its other threads gain nothing, and on a
busy machine a product waits milliseconds for them."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def one_thread[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Like `threadpool_limits(1)` around each call, in about a microsecond."""

    @wraps(function)
    def limited(*arguments: P.args, **keywords: P.kwargs) -> T:
        before = [(each, n) for each in _libraries() if (n := each.get_num_threads()) != 1]
        for each, _ in before:
            each.set_num_threads(1)
        try:
            return function(*arguments, **keywords)
        finally:
            for each, count in before:
                each.set_num_threads(count)

    return limited
