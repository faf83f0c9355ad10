"""Lets compiled code call Python functions. Their exceptions reach the Python caller."""

import ctypes
from collections.abc import Callable
from typing import Any, Self

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from .._native.jit import portable

_Callback = ctypes.PYFUNCTYPE(ctypes.c_int)  # it returns 1, or 0 if it has failed


class _FailedError(Exception):
    """Compiled code can raise only an exception of its own."""


class Callbacks:
    """Keeps callbacks alive. As a `with` block ends, it raises what one of them raised."""

    def __init__(self) -> None:
        self._alive: list[Any] = []
        self._error: BaseException = KeyboardInterrupt()  # nothing else can come before a `try`

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        if kind is _FailedError:
            raise self._error from None

    def address(self, function: Callable[[], object]) -> int:
        """What `call` takes."""

        def guarded() -> int:
            try:
                function()
            except BaseException as error:
                self._error = error
                return 0
            return 1

        self._alive.append(callback := _Callback(guarded))
        return ctypes.c_void_p.from_buffer(callback).value or 0


@portable
def call(address: int) -> None:
    if not _succeeds(address):
        raise _FailedError


def _succeeds(address: int) -> int:
    return _Callback(address)()


@intrinsic
def _call_pointer(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = ir.FunctionType(ir.IntType(32), ())
        return builder.call(builder.inttoptr(arguments[0], function.as_pointer()), ())

    return types.int32(types.intp), generate


@overload(_succeeds, strict=False)
def _compile_succeeds(address: Any) -> Any:
    return lambda address: _call_pointer(address)  # pyright: ignore[reportCallIssue]
