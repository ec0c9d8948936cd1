"""Moves, reads and writes what a compiled decoder keeps of its sequences: pages, window pages and states."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from nano.cache.prefix import Move
from nano.cache.windows import LOST, WindowPages
from nano.engines.buffers import write_inputs
from nano.engines.coordinates import FIELDS, Coordinates
from nano.runtime.protocol import Runtime
from nano.weights.program import MAX_ROWS, PAGE

_Part = tuple[str, int]
"""A buffer, and the number of a page or a state in it."""
_LAG_BYTES = 8 * PAGE


class CacheBuffers:
    """`Engine` and `SerializableCache` say what its methods do."""

    def __init__(self, runtime: Runtime, windows: WindowPages | None, coordinates: Coordinates | None) -> None:
        self._runtime = runtime
        self._windows = windows
        self._coordinates = coordinates
        self._buffers = runtime.program.buffers
        self._has_window_inputs = "decoder.window_tables" in self._buffers

    def write_window_inputs(self, tables: Sequence[int] = (), **slots: Sequence[int]) -> None:
        """Writes the sliding-window layers' counterparts of the page tables, and of inputs that hold slots."""
        if not self._has_window_inputs:
            return
        page = self._window_page
        self._runtime.write("decoder.window_tables", [page(each) for each in tables])
        for name, values in slots.items():
            self._runtime.write(f"decoder.window_{name}", [page(slot // PAGE) * PAGE + slot % PAGE for slot in values])

    def write_scored_pages(self, entries: Sequence[tuple[int, ...]]) -> None:
        """Writes the entries of `AttentionScores`, each of which starts with a page."""
        self._runtime.write("decoder.entries", np.ravel(entries))
        if "decoder.window_entries" in self._buffers:
            in_window_pool = [(self._window_page(page), *rest) for page, *rest in entries]
            self._runtime.write("decoder.window_entries", np.ravel(in_window_pool))

    def move(self, moves: Sequence[Move]) -> None:
        if self._coordinates:
            self._coordinates.move(moves)
        for start in range(0, len(moves), MAX_ROWS):
            sources, slots, shifts = map(list, zip(*moves[start : start + MAX_ROWS], strict=True))
            if self._coordinates:  # such a model cannot shift, so every coordinate of every shift is 0
                shifts = [0] * (FIELDS * len(slots))
            write_inputs(self._runtime, "decoder", rows=[len(slots)], sources=sources, slots=slots, positions=shifts)
            self.write_window_inputs(sources=sources, slots=slots)
            self._runtime.run("move")

    def page_bytes(self, with_window: bool) -> int:
        kinds = ("page", "window_page") if with_window or not self._windows else ("page",)
        words = sum(buffer.size for buffer in self._buffers.values() if buffer.per in kinds)
        return 2 * words + (_LAG_BYTES if self._coordinates else 0)

    def read_page(self, page: int) -> bytes:
        lags = self._coordinates.page(page).tobytes() if self._coordinates else b""
        return self._read(self._parts_of_page(page)) + lags

    def write_page(self, page: int, data: bytes) -> None:
        self._write(self._parts_of_page(page), data)
        if self._coordinates:
            self._coordinates.page(page)[:] = np.frombuffer(data[-_LAG_BYTES:], np.int64)

    def state_bytes(self) -> int:
        return sum(4 * self._buffers[name].size for name, _ in self._parts_of_state(0))

    def read_state(self, slot: int) -> bytes:
        return self._read(self._parts_of_state(slot))

    def write_state(self, slot: int, data: bytes) -> None:
        self._write(self._parts_of_state(slot), data)

    def _window_page(self, page: int) -> int:
        return self._windows.of_page[page] if self._windows else page

    def _parts_of_page(self, page: int) -> Iterator[_Part]:
        """Yields a page's part in each layer, in the order of the layers."""
        is_lost = self._windows and self._window_page(page) == LOST
        for name, buffer in self._buffers.items():
            if buffer.per == "page":
                yield name, page
            elif buffer.per == "window_page" and not is_lost:
                yield name, self._window_page(page)

    def _parts_of_state(self, slot: int) -> list[_Part]:
        return [(name, slot) for name, buffer in self._buffers.items() if buffer.per == "state"]

    def _read(self, parts: Iterable[_Part]) -> bytes:
        sized = ((name, number, self._buffers[name].size) for name, number in parts)
        return b"".join(self._runtime.read(name, n * size, (n + 1) * size).tobytes() for name, n, size in sized)

    def _write(self, parts: Iterable[_Part], data: bytes) -> None:
        offset = 0
        for name, number in parts:
            buffer = self._buffers[name]
            values = np.frombuffer(data, buffer.dtype, buffer.size, offset)
            self._runtime.write(name, values, number * buffer.size)
            offset += values.nbytes
