"""Pickles an object whose arrays are views of one another, as compiled code's are."""

import io
import pickle
from typing import Any

import numpy as np


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        base = obj.base if type(obj) is np.ndarray else None
        if type(base) is not np.ndarray or not base.flags.c_contiguous or not obj.size:
            return NotImplemented
        offset = obj.ctypes.data - base.ctypes.data
        return np.ndarray, (obj.shape, obj.dtype, base, offset, obj.strides)


def dumps(value: object) -> bytes:
    """Plain pickle would give each view an array of its own."""
    _Pickler(file := io.BytesIO(), 4).dump(value)
    return file.getvalue()
