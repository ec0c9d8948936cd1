"""Measures the two limits on a model's speed: memory bandwidth for decode, and multiply-adds for prefill."""

import re
import time
from collections.abc import Callable
from contextlib import closing
from ctypes import c_size_t, c_uint64

import numpy as np

from nano.arrays import Array
from nano.device.cuda import Gpu
from nano.runtime.cpu import CpuRuntime
from nano.weights.bundle import WEIGHTS, Bundle
from nano.weights.program import LIMIT_TASK_BYTES, LIMIT_TASK_PRODUCTS, Buffer, Launch, Program

COPY_BYTES = 128 << 20
_SECONDS = 0.1


def bytes_per_token(bundle: Bundle) -> int:
    """Returns the bytes of weights that decoding one token reads. Lookup tables are left out, as it reads one row."""
    tensors = bundle.manifest.tensors
    unread = {"decoder.position_embedding"}
    if "decoder.head" in tensors:  # otherwise the embedding is also the head
        unread.add("decoder.embedding")
    return sum(entry.nbytes for name, entry in tensors.items() if name.startswith("decoder.") and name not in unread)


def products_per_token(bundle: Bundle) -> int:
    """Returns a prompt token's multiply-adds in the layers' matrices, without attention and the head."""
    layers = (form for name, form in bundle.matrices.items() if re.match(r"decoder\.\d", name))
    return sum(form.rows * form.columns for form in layers)


def _runs_per_second(run: Callable[[], object]) -> float:
    run()
    started = time.perf_counter()
    runs = 0
    while (elapsed := time.perf_counter() - started) < _SECONDS:
        run()
        runs += 1
    return runs / elapsed


def _cpu_rate(bundle: Bundle, target: str, threads: int, kernel: str, data: Array, tasks: int) -> float:
    """Runs one of the bundle's benchmark kernels, and returns its tasks a second."""
    buffers = {"rows": Buffer("int32", 1), "out": Buffer("int32", 16)}
    program = Program(buffers, {kernel: [Launch(kernel, ["rows", "data", "out"], 1, tasks)]})
    library = bundle.folder / bundle.manifest.kernels[target].code
    with closing(CpuRuntime(library, program, {"data": data}, program.sizes(0), threads)) as runtime:
        runtime.write("rows", [1])
        return tasks * _runs_per_second(lambda: runtime.run(kernel))


def cpu_bandwidth(bundle: Bundle, target: str, threads: int) -> float:
    """Returns the bytes a second at which the model's own weights are read. A tiny model's come faster, from cache."""
    data: Array = np.memmap(bundle.folder / WEIGHTS, np.uint8, "r")
    data = data if len(data) >= LIMIT_TASK_BYTES else np.ones(LIMIT_TASK_BYTES, np.uint8)
    return LIMIT_TASK_BYTES * _cpu_rate(bundle, target, threads, "limit_read", data, len(data) // LIMIT_TASK_BYTES)


def cpu_peak(bundle: Bundle, target: str, threads: int) -> float:
    """Returns the most multiply-adds a second that the CPU's kernels can do."""
    data = np.ones(1 << 14, np.uint8)
    return LIMIT_TASK_PRODUCTS * _cpu_rate(bundle, target, threads, "limit_multiply", data, 64 * threads)


def gpu_bandwidth(gpu: Gpu) -> float:
    """Returns the bytes a second, read plus written, of a large copy within the GPU's memory."""
    driver = gpu.enter()
    source = driver.acquire(c_uint64, "cuMemAlloc_v2", c_size_t(2 * COPY_BYTES), size=2 * COPY_BYTES)

    def copy() -> None:
        driver.call("cuMemcpyDtoD_v2", c_uint64(source.value + COPY_BYTES), source, c_size_t(COPY_BYTES))
        driver.call("cuCtxSynchronize")

    try:
        return 2 * COPY_BYTES * _runs_per_second(copy)
    finally:
        driver.call("cuMemFree_v2", source)
