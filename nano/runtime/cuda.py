"""Runs a program's routines on the GPU. A run replays one CUDA graph, which also carries its inputs and results."""

import ctypes
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing, suppress
from ctypes import c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np

from nano.arrays import Array, ceil_div, round_up
from nano.device.cuda import Gpu
from nano.errors import DeviceError
from nano.runtime.cuda_graph import GraphBuilder
from nano.weights.program import Program

_NON_BLOCKING_STREAM = 1
_SLEEPING_EVENT = 1 | 2  # CU_EVENT_BLOCKING_SYNC and CU_EVENT_DISABLE_TIMING: waiting takes no core
_ALIGNMENT = 256
_LARGEST_ALLOCATION = 128 << 20  # unless one tensor is larger: some Jetson releases refuse large ones
_GRAPHS_KEPT = 16

TensorPieces = Iterable[tuple[int, bytes]]
"""A tensor's bytes, in pieces that each come with their offset."""


def _bucket(rows: int) -> int:
    """Rounds up to a power of two. One graph serves any number of rows up to that, as kernels read the real number."""
    return 1 << (rows - 1).bit_length() if rows else 0


class CudaRuntime:
    """A `Runtime` over the CUDA driver API, with one stream of its own."""

    def __init__(
        self,
        gpu: Gpu,
        cubin: bytes,
        program: Program,
        weights: Mapping[str, tuple[int, TensorPieces]],
        sizes: Mapping[str, int],
    ) -> None:
        """`weights` gives each tensor's size and its bytes, which are read once and not kept."""
        self.program = program
        self._gpu = gpu
        self._driver = gpu.enter()
        self._resources = ExitStack()
        self._addresses: dict[str, int] = {}
        self._mirrors: dict[str, Array] = {}
        """The pinned host copy of each input and result."""
        self._graphs: dict[tuple[Any, ...], c_void_p] = {}
        self._counts = {
            name: sorted({launch.arguments[0] for launch in steps}) for name, steps in program.routines.items()
        }
        """Maps each routine to the buffers that hold the row counts of its launches."""
        try:
            self._stream = self._acquire(c_void_p, "cuStreamCreate", "cuStreamDestroy_v2", _NON_BLOCKING_STREAM)
            self._event = self._acquire(c_void_p, "cuEventCreate", "cuEventDestroy_v2", _SLEEPING_EVENT)
            module = self._acquire(c_void_p, "cuModuleLoadData", "cuModuleUnload", cubin)
            names = {launch.kernel for launches in program.routines.values() for launch in launches}
            self._kernels = {
                name: self._driver.get(c_void_p, "cuModuleGetFunction", module, name.encode()) for name in names
            }
            self._transfers = {role: self._mirror(role, sizes) for role in ("input", "result")}
            for name, buffer in program.buffers.items():
                if buffer.role == "work":
                    self._addresses[name] = self._allocate(sizes[name] * np.dtype(buffer.dtype).itemsize)
            self._upload(weights)
        except BaseException:
            self.close()
            raise

    def _acquire(self, kind: Any, create: str, destroy: str, *arguments: Any) -> Any:
        """Creates a handle with one driver function, and has `close` destroy it with another."""
        handle = self._driver.get(kind, create, *arguments)
        self._resources.callback(self._driver.call, destroy, handle)
        return handle

    def _allocate(self, size: int) -> int:
        address = self._acquire(c_uint64, "cuMemAlloc_v2", "cuMemFree_v2", c_size_t(size))
        self._driver.call("cuMemsetD8Async", address, 0, c_size_t(size), self._stream)
        return int(address.value)

    def _mirror(self, role: str, sizes: Mapping[str, int]) -> tuple[int, int, int]:
        """Lays the buffers with one role side by side, on the GPU and in pinned memory, so that one copy moves all.

        Returns the block's address on the host, its address on the GPU, and its size.
        """
        buffers = {name: buffer for name, buffer in self.program.buffers.items() if buffer.role == role}
        spans = {name: round_up(sizes[name] * np.dtype(buffer.dtype).itemsize, 16) for name, buffer in buffers.items()}
        size = max(sum(spans.values()), 16)
        host = self._acquire(c_void_p, "cuMemAllocHost_v2", "cuMemFreeHost", c_size_t(size))
        device = self._allocate(size)
        ctypes.memset(host, 0, size)
        pinned = memoryview((ctypes.c_char * size).from_address(host.value))
        offset = 0
        for name, buffer in buffers.items():
            self._addresses[name] = device + offset
            self._mirrors[name] = np.frombuffer(pinned, buffer.dtype, sizes[name], offset)
            offset += spans[name]
        return host.value, device, size

    def _upload(self, weights: Mapping[str, tuple[int, TensorPieces]]) -> None:
        """Copies the weights to the GPU. They share allocations, as the driver rounds each up to as much as 2 MB."""
        spans = {name: round_up(size, _ALIGNMENT) for name, (size, _) in weights.items()}
        batches: list[list[str]] = []
        for name in weights:
            if not batches or sum(spans[other] for other in [*batches[-1], name]) > _LARGEST_ALLOCATION:
                batches.append([])
            batches[-1].append(name)
        for batch in batches:
            address = self._allocate(sum(spans[name] for name in batch))
            for name in batch:
                self._addresses[name] = address
                for offset, piece in weights[name][1]:
                    self._copy_in(address + offset, piece)
                address += spans[name]

    def _copy_in(self, address: int, data: bytes) -> None:
        self._driver.call("cuMemcpyHtoDAsync_v2", c_uint64(address), data, c_size_t(len(data)), self._stream)
        self._finish()

    def _finish(self) -> None:
        """Sleeps until the stream has done all its work."""
        self._driver.call("cuEventRecord", self._event, self._stream)
        self._driver.call("cuEventSynchronize", self._event)

    def write(self, buffer: str, values: Array | list[int], start: int = 0) -> None:
        if buffer in self._mirrors:
            self._mirrors[buffer][start : start + len(values)] = values
            return
        self._gpu.enter()
        array = np.asarray(values, self.program.buffers[buffer].dtype)
        self._copy_in(self._addresses[buffer] + start * array.itemsize, array.tobytes())

    def read(self, buffer: str, start: int, stop: int) -> Array:
        if buffer in self._mirrors:
            return self._mirrors[buffer][start:stop].copy()
        array = np.empty(stop - start, self.program.buffers[buffer].dtype)
        source = c_uint64(self._addresses[buffer] + start * array.itemsize)
        self._gpu.enter().call(
            "cuMemcpyDtoHAsync_v2", c_void_p(array.ctypes.data), source, c_size_t(array.nbytes), self._stream
        )
        self._finish()
        return array

    def copy(self, source: str, source_start: int, destination: str, destination_start: int, count: int) -> None:
        """Queues the copy and does not wait for it, since all that could see its result is on the same stream."""
        itemsize = np.dtype(self.program.buffers[source].dtype).itemsize
        self._gpu.enter().call(
            "cuMemcpyDtoDAsync_v2",
            c_uint64(self._addresses[destination] + destination_start * itemsize),
            c_uint64(self._addresses[source] + source_start * itemsize),
            c_size_t(count * itemsize),
            self._stream,
        )

    def run(self, routine: str) -> None:
        self._gpu.enter()
        buckets = {name: _bucket(int(self._mirrors[name][0])) for name in self._counts[routine]}
        key = (routine, *buckets.values())
        graph = self._graphs.pop(key, None) or self._build_graph(routine, buckets)
        self._graphs[key] = graph  # last, which keeps the graphs in order of use
        if len(self._graphs) > _GRAPHS_KEPT + len(self.program.routines):
            self._driver.call("cuGraphExecDestroy", self._graphs.pop(next(iter(self._graphs))))
        self._driver.call("cuGraphLaunch", graph, self._stream)
        self._finish()

    def _build_graph(self, routine: str, buckets: Mapping[str, int]) -> c_void_p:
        with closing(GraphBuilder(self._gpu)) as graph:
            graph.copy(*self._transfers["input"], to_device=True)
            for launch in self.program.routines[routine]:
                rows = buckets[launch.arguments[0]]
                if launch.serves(rows):
                    grid = (launch.tasks_per_block, ceil_div(rows, launch.rows_per_block))
                    addresses = [self._addresses[name] for name in launch.arguments]
                    graph.launch(self._kernels[launch.kernel], grid, launch.threads, addresses)
            graph.copy(*self._transfers["result"], to_device=False)
            return graph.instantiate()

    def close(self) -> None:
        self._mirrors.clear()
        # After a fault every call fails, and so they do at exit once the driver has shut down.
        with suppress(DeviceError), self._resources:
            self._gpu.enter()
            while self._graphs:
                self._driver.call("cuGraphExecDestroy", self._graphs.popitem()[1])
