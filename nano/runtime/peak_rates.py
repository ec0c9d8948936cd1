"""Measures the two limits on a model's speed: memory bandwidth for decode, and multiply-adds for prefill."""

import time
from collections.abc import Callable
from contextlib import closing
from ctypes import c_size_t, c_uint64

import numpy as np

from nano.architectures.families import read_spec
from nano.architectures.spec import Stack
from nano.arrays import Array
from nano.device.cuda import Gpu
from nano.runtime.cpu import CpuRuntime
from nano.weights.bundle import WEIGHTS, Bundle
from nano.weights.configs import read_config
from nano.weights.plan.draft_heads import DRAFT
from nano.weights.program import LIMIT_TASK_BYTES, LIMIT_TASK_PRODUCTS, Buffer, Launch, Program
from nano.weights.row_table import LAYER_EMBEDDINGS

COPY_BYTES = 128 << 20
_SECONDS = 0.1


def _used_part(size: int, name: str, stack: Stack) -> int:
    """Returns how much of a tensor's size a token uses. That is all of it, unless it holds a layer's experts."""
    experts = stack.experts
    return size * experts.active // experts.stored if experts and ".experts." in name else size


def bytes_per_token(bundle: Bundle) -> int:
    """Returns the bytes of weights that decoding one token reads. Lookup tables are left out, as it reads one row."""
    stack = read_spec(read_config(bundle.folder)).decoder.stack
    tensors = bundle.manifest.tensors
    unread = ["decoder.position_embedding", LAYER_EMBEDDINGS, DRAFT]
    if "decoder.head" in tensors:  # otherwise the embedding is also the head
        unread.append("decoder.embedding")
    read = (name for name in tensors if name.startswith("decoder.") and not name.startswith(tuple(unread)))
    return sum(_used_part(tensors[name].nbytes, name, stack) for name in read)


def products_per_token(bundle: Bundle) -> int:
    """Returns a prompt token's multiply-adds in the layers' matrices, without attention and the head.

    A prompt skips the last layers if they only read the keys and values of others.
    """
    stack = read_spec(read_config(bundle.folder)).decoder.stack
    layers = tuple(f"decoder.{number}." for number in range(stack.caching_layers))
    matrices = {name: form for name, form in bundle.matrices.items() if name.startswith(layers)}
    return sum(_used_part(form.rows * form.columns, name, stack) for name, form in matrices.items())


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
