"""A named tuple and all its arrays in one block of bytes, which compiled code reads as it is.

An image places its arrays relative to its own start. So one that is followed by their data can be
copied, or sent to another process, and used there with no parsing.
"""

from functools import cached_property
from typing import Any

import numpy as np

from .jit import is_compiling
from .references import WORD, Outline, image_class, is_array, is_tuple, outline, width, words_of


class Packed[T]:
    """What `pack` made of a tuple with this outline.

    Give compiled code its `argument`. Python code reads its `value`. Neither may change it.
    """

    def __init__(self, layout: Outline, data: bytes) -> None:
        self.layout, self._image = layout, image_class(layout)(data)
        self.argument: Any = self._image if is_compiling() else self.value

    def __reduce__(self) -> tuple[Any, ...]:
        return Packed, (self.layout, self._image.tobytes())

    @cached_property
    def value(self) -> T:
        return _read(self.layout, memoryview(self._image))


def pack(value: Any) -> bytes:
    header, data = WORD * width(outline(value)), bytearray()

    def place(array: Any) -> int:
        start = header + len(data)
        data.extend(array.tobytes() + bytes(-array.nbytes % WORD))
        return start

    words = words_of(value, place)
    return words + data


def _read(layout: Outline, words: memoryview) -> Any:
    """The named tuple that starts these words."""
    (tuple_class, outlines), fields, at = layout, [], 0
    for field in outlines:
        if is_tuple(field):
            fields.append(_read(field, words[at:]))
        elif is_array(field):
            place, *shape = words[at : at + width(field)]
            fields.append(np.ndarray(shape, field[0], words, place))
        else:
            fields.append(words.cast("B").cast("d")[at] if field is float else field(words[at]))
        at += width(field)
    return tuple_class(*fields)
