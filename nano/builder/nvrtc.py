"""Finds NVIDIA's runtime compiler, from pip's wheels or a CUDA toolkit, and makes cubins with it."""

import ctypes
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nano.errors import MissingCompiler, ModelError

Version = tuple[int, int]

# The first release for the GPUs that are newer than CUDA 12.0.
_FIRST_RELEASE = {
    "sm_88": (13, 0),
    "sm_100": (12, 8),
    "sm_103": (12, 9),
    "sm_110": (13, 0),
    "sm_120": (12, 8),
    "sm_121": (12, 9),
}


@dataclass(frozen=True, order=True)
class Nvrtc:
    """An installed release of NVRTC."""

    version: Version
    library: Path
    builtins: Path

    def compile(self, source: str, architecture: str) -> bytes:
        ctypes.CDLL(str(self.builtins))  # NVRTC opens it by name, and a wheel's folder is not searched
        nvrtc = ctypes.CDLL(str(self.library))
        program = ctypes.c_void_p()

        def fetch(what: str) -> bytes:
            size = ctypes.c_size_t()
            getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
            buffer = ctypes.create_string_buffer(size.value)
            getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
            return buffer.raw

        nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernels.cu", 0, None, None)
        options = [f"--gpu-architecture={architecture}".encode(), b"--std=c++17", b"--disable-warnings"]
        try:
            if nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options)):
                log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace").strip()
                raise ModelError(f"CUDA {self} cannot compile for {architecture}: {log[:500]}")
            return fetch("CUBIN")
        finally:
            nvrtc.nvrtcDestroyProgram(ctypes.byref(program))

    def __str__(self) -> str:
        return "{}.{}".format(*self.version)


def _folders() -> Iterator[Path]:
    for entry in sys.path:
        yield from Path(entry).glob("nvidia/*/lib")
    toolkits = [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]
    yield from (toolkit / "lib64" for toolkit in [*toolkits, *Path("/usr/local").glob("cuda*")])
    yield from Path("/usr/lib").glob("*-linux-gnu")


def installed() -> list[Nvrtc]:
    """Returns the installed releases, oldest first.

    None is loaded, since each takes tens of megabytes. The file name of its builtins has its version.
    """
    found = {}
    for folder in _folders():
        for builtins in folder.glob("libnvrtc-builtins.so.*"):
            if match := re.fullmatch(r".*\.so\.(\d+)\.(\d+)", builtins.name):
                version = int(match[1]), int(match[2])
                library = folder / f"libnvrtc.so.{version[0]}"
                if library.exists():
                    found[version] = Nvrtc(version, library, builtins)
    return sorted(found.values())


def find_nvrtc(architecture: str, newest_major: int | None = None) -> Nvrtc:
    """Returns the oldest release that knows the GPU, since a driver cannot run a newer major release's code."""
    oldest = _FIRST_RELEASE.get(architecture, (12, 0))
    for nvrtc in installed():
        if nvrtc.version >= oldest and nvrtc.version[0] <= (newest_major or nvrtc.version[0]):
            return nvrtc
    wanted = f"CUDA {oldest[0]}.{oldest[1]} " + (f"to {newest_major}.x" if newest_major else "or later")
    fix = "From nano's checkout, run: pip install '.[cuda]'"
    if newest_major == 12 and oldest > (12, 6):  # the release that the extra installs
        fix = "Update the driver to CUDA 13, or run: pip install --upgrade nvidia-cuda-nvrtc-cu12"
    raise MissingCompiler(f"Compiling for {architecture} needs NVRTC from {wanted}. {fix}")
