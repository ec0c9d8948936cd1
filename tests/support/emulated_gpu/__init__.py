"""A GPU made of a stand-in driver and g++. nano builds and loads real cubins, and their CUDA C is what runs.

It cannot check speed, the prelude's inline PTX, or blocks that run at the same time.
"""

import ctypes
import fcntl
import hashlib
import re
import subprocess
import traceback
from collections import defaultdict
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

import pytest

from tests.support.tools import require_program

HERE = Path(__file__).parent
_LibraryFor = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
_Account = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int64)
_OnBlock = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int, ctypes.c_int, ctypes.c_int)
_SETTINGS = {"capability": 87, "version": 12060, "integrated": 1, "capacity": 8 << 30, "fault": 0}
_SETTINGS |= {"refusals": 0, "pinned_refusals": 0, "pageable_bytes_with_gil": 0, "reverse": 0}
_ELF_HEADER = 64


class State(ctypes.Structure):
    _fields_ = (
        ("library_for", _LibraryFor),
        ("account", _Account),
        ("on_block", _OnBlock),
        *((name, ctypes.c_int64) for name in ("capability", "version", "integrated", "capacity")),
        *((name, ctypes.c_int64) for name in ("allocated", "handles", "replays", "bytes_to_host", "fault")),
        *((name, ctypes.c_int64) for name in ("refusals", "pinned_refusals")),
        *((name, ctypes.c_int64) for name in ("graphs_built", "pageable_bytes_with_gil", "reverse")),
    )


def _cuda_headers():
    try:
        return distribution("nvidia-cuda-runtime-cu12").locate_file("nvidia/cuda_runtime/include")
    except PackageNotFoundError:
        pytest.skip("needs cuda.h: pip install nvidia-cuda-runtime-cu12")


def _compile(output, *arguments, source=None):
    """Builds a library, unless another process of this run has done so."""
    command = [require_program("g++"), "-std=c++17", "-shared", "-fPIC", "-w", "-march=native", f"-I{HERE}"]
    with output.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not output.exists():
            subprocess.run([*command, "-o", output, *arguments], input=source, text=True, check=True)


class EmulatedGpu:
    def __init__(self, folder, search):
        """Cubins are looked for under `search`, each with its source beside it."""
        self._folder, self._search = folder, search
        self._sources = defaultdict(dict)
        """By capability, the source of each cubin that has been loaded. A search walks every earlier test's files."""
        self.library = folder / "libcuda-emulated.so"
        _compile(self.library, "-O2", f"-I{_cuda_headers()}", HERE / "driver.cc", HERE / "blocks.cc")
        self.state = State.in_dll(ctypes.CDLL(str(self.library)), "emulator")
        self.state.library_for = self._callback = _LibraryFor(self._library_for)
        self.reset()

    def reset(self):
        """An Orin with JetPack 6, whose kernels are as they were generated."""
        self.plant = lambda source: source
        for name, value in _SETTINGS.items():
            setattr(self.state, name, value)
        self.state.account = _Account()
        self.state.on_block = _OnBlock()

    def use_memory(self, memory):
        """Takes all allocations from a BoardMemory."""
        self._account = _Account(lambda change: memory.take(change) if change > 0 else memory.give(-change) or True)
        self.state.account = self._account

    def watch_blocks(self, should_run):
        """Calls `should_run(kernel, rows, x, y)` before each thread block, and skips the block if that is false."""
        self._on_block = _OnBlock(lambda kernel, *numbers: bool(should_run(kernel.decode(), *numbers)))
        self.state.on_block = self._on_block

    def _library_for(self, image):
        try:
            return self._find_and_build(image)
        except Exception:  # which ctypes would turn into a wild pointer
            traceback.print_exc()
            return None

    def _source_of(self, image):
        def is_image(cubin):
            # The header says how long the file is, so it is safe to compare the rest only if that matches.
            has_header = cubin.startswith(ctypes.string_at(image, _ELF_HEADER))
            return has_header and cubin == ctypes.string_at(image, len(cubin))

        sources = self._sources[self.state.capability]
        if cubin := next(filter(is_image, sources), None):
            return sources[cubin]
        for path in self._search.glob(f"**/sm_{self.state.capability}*.cubin"):
            if is_image(cubin := path.read_bytes()):
                return sources.setdefault(cubin, path.with_suffix(".cu").read_text())
        return None

    def _find_and_build(self, image):
        source = self._source_of(image)
        if source is None:
            return None
        self._path = ctypes.create_string_buffer(bytes(self._build(source)))
        return ctypes.addressof(self._path)

    def _build(self, source):
        kernels = self.plant(source[source.index('extern "C" __global__') :])
        exports = "".join(
            f"EXPORT_KERNEL({name})\n" for name in set(re.findall(r"__launch_bounds__\(.*?\) (\w+)", kernels))
        )
        path = self._folder / f"{hashlib.sha256(kernels.encode()).hexdigest()}.so"
        checks = ["-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error", "-fno-strict-aliasing"]
        inputs = ["-x", "c++", "-", "-x", "none", self.library]
        _compile(path, "-O0", *checks, *inputs, source=f'#include "device.h"\n{kernels}{exports}')
        return path
