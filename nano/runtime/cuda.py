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
from nano.runtime.protocol import NotFinite
from nano.weights.program import OUT_OF_RANGE, Program

_NON_BLOCKING_STREAM = 1
_SLEEPING_EVENT = 1 | 2  # CU_EVENT_BLOCKING_SYNC and CU_EVENT_DISABLE_TIMING: waiting takes no core
_ALIGNMENT = 256
_LARGEST_ALLOCATION = 128 << 20  # unless one tensor is larger: some Jetson releases refuse large ones
_STAGING_BYTES = 2 << 20  # enough for a row of logits
_MOST_GRAPHS = 96  # of a routine. The usual sizes of a step have 19, and attention scores make up to four times that.

TensorPieces = Iterable[tuple[int, bytes]]
"""A tensor's bytes, in pieces that each come with their offset."""


def _row_bucket(rows: int) -> int:
    """Rounds a routine's rows up to 1, 8 or a higher power of two.

    One graph serves any number of rows up to that, since kernels read the real number and spare blocks do nothing.
    """
    return rows if rows <= 1 else max(1 << (rows - 1).bit_length(), 8)


def _coarse_bucket(count: int) -> int:
    """Rounds any other count up to 8, 32, 256, 2,048 and so on, since each combination takes a graph of its own."""
    if count <= 8:
        return 8 if count else 0
    bucket = 32
    while bucket < count:
        bucket *= 8
    return bucket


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
        self._graphs: dict[str, dict[tuple[int, ...], c_void_p]] = {name: {} for name in program.routines}
        """Each routine's graphs by their buckets, with the least recently used first."""
        self._counts = {
            name: list(dict.fromkeys(launch.arguments[0] for launch in steps))
            for name, steps in program.routines.items()
        }
        """Maps each routine to the buffers that hold the row counts of its launches, in order of first use."""
        try:
            self._stream = self._acquire(c_void_p, "cuStreamCreate", "cuStreamDestroy_v2", _NON_BLOCKING_STREAM)
            self._event = self._acquire(c_void_p, "cuEventCreate", "cuEventDestroy_v2", _SLEEPING_EVENT)
            module = self._acquire(c_void_p, "cuModuleLoadData", "cuModuleUnload", cubin)
            names = {launch.kernel for launches in program.routines.values() for launch in launches}
            self._kernels = {
                name: self._driver.get(c_void_p, "cuModuleGetFunction", module, name.encode()) for name in names
            }
            self._staging = self._allocate_pinned(_STAGING_BYTES)
            self._transfers = {role: self._mirror(role, sizes) for role in ("input", "result")}
            for name, buffer in program.buffers.items():
                if buffer.role == "work":
                    self._addresses[name] = self._allocate(sizes[name] * np.dtype(buffer.dtype).itemsize)
            self._upload(weights)
        except BaseException:
            self.close()
            raise

    def _acquire(self, kind: Any, create: str, destroy: str, *arguments: Any, size: int = 0) -> Any:
        """Creates a handle with one driver function, and has `close` destroy it with another."""
        handle = self._driver.acquire(kind, create, *arguments, size=size)
        self._resources.callback(self._driver.call, destroy, handle)
        return handle

    def _allocate(self, size: int) -> int:
        address = int(self._acquire(c_uint64, "cuMemAlloc_v2", "cuMemFree_v2", c_size_t(size), size=size).value)
        self._clear(address, size)
        return address

    def _clear(self, address: int, size: int) -> None:
        self._driver.call("cuMemsetD8Async", c_uint64(address), 0, c_size_t(size), self._stream)

    def _allocate_pinned(self, size: int) -> Array:
        """Returns zeroed bytes on the host, which the GPU can copy to and from while the host does something else."""
        address = self._acquire(c_void_p, "cuMemAllocHost_v2", "cuMemFreeHost", c_size_t(size), size=size)
        ctypes.memset(address, 0, size)
        return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address.value)), np.uint8)

    def _mirror(self, role: str, sizes: Mapping[str, int]) -> tuple[int, int, int]:
        """Lays the buffers with one role side by side, on the GPU and in pinned memory, so that one copy moves all.

        Returns the block's address on the host, its address on the GPU, and its size.
        """
        buffers = {name: buffer for name, buffer in self.program.buffers.items() if buffer.role == role}
        spans = {name: round_up(sizes[name] * np.dtype(buffer.dtype).itemsize, 16) for name, buffer in buffers.items()}
        size = max(sum(spans.values()), 16)
        pinned = self._allocate_pinned(size)
        device = self._allocate(size)
        offset = 0
        for name, buffer in buffers.items():
            self._addresses[name] = device + offset
            self._mirrors[name] = np.frombuffer(pinned, buffer.dtype, sizes[name], offset)
            offset += spans[name]
        return pinned.ctypes.data, device, size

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
                    self._copy_in(address + offset, np.frombuffer(piece, np.uint8))
                address += spans[name]

    def _copy_in(self, address: int, data: Array) -> None:
        """Copies bytes to the GPU.

        The driver may block over ordinary memory, so such a call releases the GIL. A small copy goes by way of pinned
        memory instead, and so has to win the GIL back only once.
        """
        is_small = len(data) <= _STAGING_BYTES
        if is_small:
            self._staging[: len(data)] = data
        source = c_void_p((self._staging if is_small else data).ctypes.data)
        size = c_size_t(len(data))
        self._driver.call("cuMemcpyHtoDAsync_v2", c_uint64(address), source, size, self._stream, blocks=not is_small)
        self._finish()

    def _copy_out(self, address: int, data: Array) -> None:
        """Fills an array of bytes from the GPU, by the same two ways as `_copy_in`."""
        is_small = len(data) <= _STAGING_BYTES
        target = c_void_p((self._staging if is_small else data).ctypes.data)
        size = c_size_t(len(data))
        self._driver.call("cuMemcpyDtoHAsync_v2", target, c_uint64(address), size, self._stream, blocks=not is_small)
        self._finish()
        if is_small:
            data[:] = self._staging[: len(data)]

    def _finish(self) -> None:
        """Sleeps until the stream has done all its work."""
        self._driver.call("cuEventRecord", self._event, self._stream)
        self._driver.call("cuEventSynchronize", self._event)

    def write(self, buffer: str, values: Array | list[int], start: int = 0) -> None:
        if buffer in self._mirrors:
            self._mirrors[buffer][start : start + len(values)] = values
            return
        self._gpu.enter()
        array = np.ascontiguousarray(values, self.program.buffers[buffer].dtype)
        self._copy_in(self._addresses[buffer] + start * array.itemsize, array.reshape(-1).view(np.uint8))

    def read(self, buffer: str, start: int, stop: int) -> Array:
        if buffer in self._mirrors:
            return self._mirrors[buffer][start:stop].copy()
        array = np.empty(stop - start, self.program.buffers[buffer].dtype)
        self._gpu.enter()
        self._copy_out(self._addresses[buffer] + start * array.itemsize, array.view(np.uint8))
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
        """Runs a routine, and raises NotFinite if a kernel has met NaN or a number that float16 cannot hold."""
        self._gpu.enter()
        graph = self._graph_for(routine, {name: int(self._mirrors[name][0]) for name in self._counts[routine]})
        self._driver.call("cuGraphLaunch", graph, self._stream)
        self._finish()
        flag = self._mirrors.get(OUT_OF_RANGE)
        if flag is not None and flag[0]:
            self._clear(self._addresses[OUT_OF_RANGE], flag.nbytes)
            raise NotFinite(
                "The model's output is not finite: the GPU met NaN, or a number too large for float16. "
                "Its weights or the given embeddings are out of range. If neither, try device='cpu'."
            )

    def prepare(self, routine: str, counts: Mapping[str, int]) -> None:
        """Builds the graph for a run with these counts now, so that no request waits for it. Other counts are 0."""
        self._gpu.enter()
        self._graph_for(routine, counts)

    def _graph_for(self, routine: str, counts: Mapping[str, int]) -> c_void_p:
        rows, *others = self._counts[routine]
        buckets = {rows: _row_bucket(counts.get(rows, 0))}
        buckets |= {name: _coarse_bucket(counts.get(name, 0)) for name in others}
        graphs = self._graphs[routine]
        key = tuple(buckets.values())
        graph = graphs.pop(key, None) or self._build_graph(routine, buckets)
        graphs[key] = graph
        if len(graphs) > _MOST_GRAPHS:
            self._driver.call("cuGraphExecDestroy", graphs.pop(next(iter(graphs))))
        return graph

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
        self._staging = np.empty(0, np.uint8)
        # After a fault every call fails, and so they do at exit once the driver has shut down.
        with suppress(DeviceError), self._resources:
            self._gpu.enter()
            for graphs in self._graphs.values():
                while graphs:
                    self._driver.call("cuGraphExecDestroy", graphs.popitem()[1])
