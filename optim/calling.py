"""Lets compiled code call a Python function. Its exceptions pass through to the Python caller."""

import ctypes
from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic, overload


def call(identity: int) -> None:
    """Call the function with this `id`, which the caller keeps alive, with no arguments."""
    ctypes.cast(identity, ctypes.py_object).value()


@intrinsic
def _call(_: Any, identity: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        result = python.call_function_objargs(builder.inttoptr(arguments[0], python.pyobj), ())
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        python.decref(result)
        return context.get_dummy_value()

    return types.none(types.intp), generate


@overload(call, strict=False)
def _compile_call(identity: Any) -> Any:
    return lambda identity: _call(identity)  # pyright: ignore[reportCallIssue]
