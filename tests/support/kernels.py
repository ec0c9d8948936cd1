"""Compiles operations for a target and runs them on arrays: natively, under qemu, or on the GPU that is set up."""

import platform
from functools import partial

import numpy as np
import pytest

from nano.builder.job import c_compiler
from nano.builder.nvrtc import find_nvrtc
from nano.device.cpu import runnable_targets
from nano.device.cuda import find_gpu
from nano.device.targets import Target
from nano.kernels.cpu import compile as cpu
from nano.kernels.cpu.isa import ISAS
from nano.kernels.cuda import compile as cuda
from nano.kernels.trace import Trace
from nano.runtime.cpu import CpuRuntime
from nano.runtime.cuda import CudaRuntime
from nano.weights.program import Buffer
from tests.support.arm import PROCESSORS, QemuRuntime
from tests.support.tools import require_program

TARGETS = [*dict.fromkeys([*runnable_targets(), *PROCESSORS]), pytest.param("cuda", marks=pytest.mark.gpu)]


class Bench:
    """One routine, built with `add`, whose buffers start each run as the arrays given to `put`."""

    def __init__(self, target, folder, arm_processor=None, emulate=False):
        self.on_gpu = target == "cuda"
        self._target, self._folder, self._processor = target, folder, arm_processor or PROCESSORS.get(target)
        self._trace = Trace(cuda.lower if self.on_gpu else partial(cpu.lower, ISAS[target]))
        self._emulate = emulate or (not self.on_gpu and Target(target).machine != platform.machine())
        self._arrays, self._fixed_rows = {}, 0
        self._runtime = None
        self.add = self._trace.routine("test", "rows").add

    def add_for(self, rows, operation, **buffers):
        """An operation on a number of rows of its own."""
        self._fixed_rows = rows
        self._trace.routine("test", "fixed_rows").add(operation, **buffers)

    def put(self, **arrays):
        for name, array in arrays.items():
            self._arrays[name] = array = np.frombuffer(array, np.uint8) if isinstance(array, bytes) else array
            self._trace.declare(name, Buffer(array.dtype.name, array.size))

    def _compile(self):
        program, kernels = self._trace.program, self._trace.kernels
        if self.on_gpu:
            gpu, source = find_gpu(), cuda.generate_source(kernels)
            cubin = find_nvrtc(gpu.target, gpu.driver_version[0]).compile(source, gpu.target)
            (self._folder / f"{gpu.target}.cu").write_text(source)
            (self._folder / f"{gpu.target}.cubin").write_bytes(cubin)
            return CudaRuntime(gpu, cubin, program, {}, program.sizes(0))
        library, machine = self._folder / "kernels.so", Target(self._target).machine
        if self._emulate:
            require_program("aarch64-linux-gnu-gcc")
        cpu.compile_library(ISAS[self._target], kernels, c_compiler(machine), library, lambda: None)
        if self._emulate:
            return QemuRuntime(library, program, self._processor)
        return CpuRuntime(library, program, {}, program.sizes(0), threads=3)

    def run(self, rows):
        self._runtime = self._runtime or self._compile()
        for name, array in self._arrays.items():
            self._runtime.write(name, array.ravel())
        self._runtime.write("rows", [rows])
        if self._fixed_rows:
            self._runtime.write("fixed_rows", [self._fixed_rows])
        self._runtime.run("test")

    def __getitem__(self, name):
        return self._runtime.read(name, 0, self._arrays[name].size).reshape(self._arrays[name].shape)

    def close(self):
        if self._runtime:
            self._runtime.close()
