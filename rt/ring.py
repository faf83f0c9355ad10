"""Carries rows from the loop to one other process, through a mapped file and with no lock.

Python has no memory barrier, and a processor such as ARM may show the reader a counter before the
row that it counts. So each row has a checksum, seeded with its number, and is taken only once that
matches. The other way needs nothing: each side's store depends on what it has just loaded.
"""

import mmap
import time
from collections.abc import Callable
from pathlib import Path
from zlib import crc32

_WRITTEN, _TAKEN, _HEADER = 0, 8, 128  # two counters, a cache line apart; the header's bytes
_SUM = 4  # bytes of a checksum. All of them follow the header, and then come the rows
_POLL = 0.001  # s


class Ring:
    """Each side maps the same `path`. One of them calls `put`, and the other `take`."""

    def __init__(self, path: Path, row_size: int, rows: int | None = None) -> None:
        """Give `rows` on the side that comes first, to size the file."""
        with path.open("r+b", buffering=0) as file:
            if rows is not None:  # short of room, it gets fewer
                file.write(bytes(_HEADER + rows * (_SUM + row_size)))
            self._map = mmap.mmap(file.fileno(), 0)
        if rows is not None:
            self._map.write(bytes(len(self._map)))  # so that no tick meets a page fault
        self._size, self._rows = row_size, (len(self._map) - _HEADER) // (_SUM + row_size)
        self._start = _HEADER + self._rows * _SUM
        self._counters = memoryview(self._map)[:_HEADER].cast("Q")
        self._sums = memoryview(self._map)[_HEADER : self._start].cast("I")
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
        slot = written % self._rows
        at = self._start + slot * self._size
        self._map[at : at + self._size] = row
        self._sums[slot] = crc32(row, written)
        counters[_WRITTEN] = written + 1

    def take(self, most: int) -> bytes:
        """The oldest rows, at most `most` of them; empty if there are none."""
        taken, size = self.taken, self._size
        first = taken % self._rows
        count = min(self.written - taken, self._rows - first, most)
        rows = self._map[self._start + first * size : self._start + (first + count) * size]
        for i in range(count):
            if crc32(rows[i * size : (i + 1) * size], taken + i) != self._sums[first + i]:
                count = i
                break
        self._counters[_TAKEN] = taken + count
        return rows[: count * size]

    def close(self) -> None:
        self._counters.release()
        self._sums.release()
        self._map.close()
