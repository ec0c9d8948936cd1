"""Builds a CUDA graph node by node.

Capturing a stream would be shorter. But while one is captured, a camera or torch thread that synchronizes the device
gets an error, and ruins the capture.
"""

import ctypes
from ctypes import c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from nano.device.cuda import Gpu

_HOST, _DEVICE = 1, 2  # CUmemorytype


class _KernelNode(ctypes.Structure):
    """CUDA_KERNEL_NODE_PARAMS_v2."""

    _fields_ = (
        ("function", c_void_p),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("arguments", c_void_p),
        ("unused", c_void_p * 3),
    )


class _Endpoint(ctypes.Structure):
    """The source's or the destination's fields of CUDA_MEMCPY3D."""

    _fields_ = (
        ("origin", c_size_t * 4),
        ("memory", c_int),
        ("host", c_void_p),
        ("device", c_uint64),
        ("unused", c_void_p * 2),
        ("pitch", c_size_t),
        ("height", c_size_t),
    )


class _CopyNode(ctypes.Structure):
    """CUDA_MEMCPY3D."""

    _fields_ = (("source", _Endpoint), ("destination", _Endpoint), ("extent", c_size_t * 3))


class GraphBuilder:
    """Builds a graph in which each node waits for the one before. Close it, whether or not it was instantiated."""

    def __init__(self, gpu: Gpu) -> None:
        self._driver = gpu.driver
        self._context = gpu.context
        self._graph = self._driver.get(c_void_p, "cuGraphCreate", 0)
        self._last: c_void_p | None = None

    def _add(self, function: str, node: ctypes.Structure, *more: Any) -> None:
        before = (ctypes.byref(self._last), c_size_t(1)) if self._last else (None, c_size_t(0))
        self._last = self._driver.get(c_void_p, function, self._graph, *before, ctypes.byref(node), *more)

    def copy(self, host: int, device: int, size: int, to_device: bool) -> None:
        """Adds a copy between the host and the device. `host` must be pinned, and is read or written at each replay."""
        on_host = _Endpoint(memory=_HOST, host=host, pitch=size, height=1)
        on_device = _Endpoint(memory=_DEVICE, device=device, pitch=size, height=1)
        source, destination = (on_host, on_device) if to_device else (on_device, on_host)
        self._add("cuGraphAddMemcpyNode", _CopyNode(source, destination, (size, 1, 1)), self._context)

    def launch(self, kernel: c_void_p, grid: tuple[int, int], threads: int, addresses: list[int]) -> None:
        values = [c_uint64(address) for address in addresses]
        arguments = (c_void_p * len(values))(*map(ctypes.addressof, values))
        node = _KernelNode(kernel, (*grid, 1), (threads, 1, 1), 0, ctypes.addressof(arguments))
        self._add("cuGraphAddKernelNode_v2", node)

    def instantiate(self) -> c_void_p:
        executable: c_void_p = self._driver.acquire(c_void_p, "cuGraphInstantiateWithFlags", self._graph, c_uint64(0))
        return executable

    def close(self) -> None:
        self._driver.call("cuGraphDestroy", self._graph)
