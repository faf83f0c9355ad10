"""Carries rows from the loop to one other process, through a mapped file and with no lock."""

import mmap
import time
from collections.abc import Callable
from pathlib import Path

_WRITTEN, _TAKEN, _HEADER = 0, 8, 128  # two counters, a cache line apart; the header's bytes
_POLL = 0.001  # s


class Ring:
    """Each side maps the same `path`. One of them calls `put`, and the other `take`."""

    def __init__(self, path: Path, row_size: int, rows: int | None = None) -> None:
        """Give `rows` on the side that comes first, to size the file."""
        with path.open("r+b", buffering=0) as file:
            if rows is not None:
                file.write(bytes(_HEADER + rows * row_size))  # short of room, it gets fewer rows
            self._map = mmap.mmap(file.fileno(), 0)
        if rows is not None:
            self._map.write(bytes(len(self._map)))  # so that no tick meets a page fault
        self._counters = memoryview(self._map)[:_HEADER].cast("Q")
        self._size, self._rows = row_size, (len(self._map) - _HEADER) // row_size
        self.dropped = 0
        self.patient: Callable[[], bool] = lambda: False  # whether `put` should wait for room

    @property
    def written(self) -> int:
        return self._counters[_WRITTEN]

    @property
    def taken(self) -> int:
        return self._counters[_TAKEN]

    def put(self, row: bytes) -> None:
        counters = self._counters
        written = counters[_WRITTEN]
        while written - counters[_TAKEN] == self._rows:
            if not self.patient():
                self.dropped += 1
                return
            time.sleep(_POLL)
        at = _HEADER + written % self._rows * self._size
        self._map[at : at + self._size] = row
        counters[_WRITTEN] = written + 1

    def take(self, most: int) -> bytes:
        """The oldest rows, at most `most` of them; empty if there are none."""
        taken, written = self.taken, self.written
        time.sleep(_POLL)  # a weakly ordered processor may show the counter before its row
        first = taken % self._rows
        count = min(written - taken, self._rows - first, most)
        rows = self._map[_HEADER + first * self._size : _HEADER + (first + count) * self._size]
        self._counters[_TAKEN] = taken + count
        return rows

    def close(self) -> None:
        self._counters.release()
        self._map.close()
