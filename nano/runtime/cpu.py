"""Runs a program's routines on the CPU: one native call each, over buffers that never move."""

import ctypes
import mmap
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from nano.arrays import Array, round_up
from nano.errors import ModelError, NanoError
from nano.weights.program import Buffer, Launch, Program

_MAX_ARGUMENTS = 8
_ALIGNMENT = 64
_CACHES = ("page", "window_page", "state")


class _NativeLaunch(ctypes.Structure):
    """A launch as kernels/cpu/pool.c reads it."""

    _fields_ = (
        ("kernel", ctypes.c_void_p),
        ("arguments", ctypes.c_void_p * _MAX_ARGUMENTS),
        ("rows_per_block", ctypes.c_int32),
        ("tasks_per_block", ctypes.c_int32),
    )


def _map(buffers: Mapping[str, Buffer], sizes: Mapping[str, int], flags: int) -> dict[str, Array]:
    """Lays zeroed buffers side by side in one mapping."""
    spans = {
        name: round_up(sizes[name] * np.dtype(buffer.dtype).itemsize, _ALIGNMENT) for name, buffer in buffers.items()
    }
    try:
        memory = mmap.mmap(-1, max(sum(spans.values()), _ALIGNMENT), flags=flags)
    except (OSError, OverflowError):
        raise NanoError(f"Cannot allocate {sum(spans.values()) / 1e6:,.0f} MB. Lower max_context_len.") from None
    arrays = {}
    offset = 0
    for name, buffer in buffers.items():
        arrays[name] = np.frombuffer(memory, buffer.dtype, sizes[name], offset)
        offset += spans[name]
    return arrays


def _allocate(program: Program, sizes: Mapping[str, int]) -> dict[str, Array]:
    """Allocates the buffers. The KV cache is taken from the system now, so that a long chat cannot run out later."""
    cache = {name: buffer for name, buffer in program.buffers.items() if buffer.per in _CACHES}
    others = {name: buffer for name, buffer in program.buffers.items() if name not in cache}
    return _map(cache, sizes, mmap.MAP_PRIVATE | mmap.MAP_POPULATE) | _map(others, sizes, mmap.MAP_PRIVATE)


class CpuRuntime:
    """A `Runtime` over a bundle's shared library, which holds its kernels and their thread pool."""

    def __init__(
        self, library: Path, program: Program, weights: Mapping[str, Array], sizes: Mapping[str, int], threads: int
    ) -> None:
        """`sizes` gives the number of elements in each of the program's buffers."""
        self.program = program
        try:
            self._library = ctypes.CDLL(str(library))
        except OSError as cause:
            raise ModelError(f"Cannot load the model's kernels: {cause}") from None
        self._library.nano_pool_open.restype = ctypes.c_void_p
        self._library.nano_pool_run.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int]
        self._library.nano_pool_close.argtypes = [ctypes.c_void_p]
        self._memory = {**weights, **_allocate(program, sizes)}
        self._routines = {
            name: (_NativeLaunch * len(launches))(*map(self._bind, launches))
            for name, launches in program.routines.items()
        }
        self._pool = self._library.nano_pool_open(threads)
        if not self._pool:
            raise NanoError(f"The system refused to start {threads} threads. Ask for fewer.")

    def _bind(self, launch: Launch) -> _NativeLaunch:
        kernel = ctypes.cast(getattr(self._library, launch.kernel), ctypes.c_void_p)
        arguments = (ctypes.c_void_p * _MAX_ARGUMENTS)(*(self._memory[name].ctypes.data for name in launch.arguments))
        return _NativeLaunch(kernel, arguments, launch.rows_per_block, launch.tasks_per_block)

    def write(self, buffer: str, values: Array | list[int], start: int = 0) -> None:
        self._memory[buffer][start : start + len(values)] = values

    def read(self, buffer: str, start: int, stop: int) -> Array:
        return self._memory[buffer][start:stop].copy()

    def copy(self, source: str, source_start: int, destination: str, destination_start: int, count: int) -> None:
        self.write(destination, self._memory[source][source_start : source_start + count], destination_start)

    def run(self, routine: str, part: slice = slice(None)) -> None:
        """Runs a routine, or for a benchmark only `part` of its launches."""
        launches = self._routines[routine]
        first, stop, _ = part.indices(len(launches))
        self._library.nano_pool_run(self._pool, ctypes.byref(launches[first]), stop - first)

    def close(self) -> None:
        if self._pool:
            self._library.nano_pool_close(self._pool)
            self._pool = None
            self._routines.clear()
            self._memory.clear()
