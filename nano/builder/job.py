"""What the parent asks of the child process, and what both must know about the compilers."""

import hashlib
import os
import platform
import shlex
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from nano.builder.nvrtc import find_nvrtc
from nano.builder.recipe import Recipe
from nano.device.targets import Target
from nano.errors import MissingCompiler


@dataclass(frozen=True)
class Job:
    """One build, as the parent sends it to the child process."""

    name: str
    source: str
    """A checkpoint's folder, or a bundle whose weights are to be kept."""
    output: str
    recipe: Recipe
    """The recipe, with nothing left to download. It is empty if the source is a bundle."""
    targets: list[Target]
    fingerprint: str
    """A digest of the files that the user named, to tell later whether they have changed."""
    keep_kernels: bool = False
    """Whether to carry over the source bundle's current kernels for other targets."""
    self_test: bool = False
    """Whether to store known results even if no target is a GPU."""


def c_compiler(machine: str) -> list[str]:
    """Returns the command that links kernels for that kind of processor."""
    if machine == platform.machine():
        command = shlex.split(os.environ.get("CC") or "cc")
        package = "gcc"
    else:
        command = shlex.split(os.environ.get("CROSS_CC") or f"{machine}-linux-gnu-gcc")
        package = f"gcc-{machine.replace('_', '-')}-linux-gnu"
    if not shutil.which(command[0]):
        raise MissingCompiler(
            f"Building needs a C compiler, and {command[0]} was not found. Run: apt install {package}"
        )
    return command


def check_compilers(targets: Iterable[Target]) -> None:
    """Raises MissingCompiler now, and not after a download and a quantization."""
    if not find_spec("tvm"):
        raise MissingCompiler("Building needs TVM, which is not installed. From nano's checkout, run: pip install .")
    for target in targets:
        if target.is_gpu:
            find_nvrtc(target.name, target.cuda)
        else:
            c_compiler(target.machine)


@cache
def compiler_digest() -> str:
    """Returns a digest of the code that generates kernels, so that an upgrade's kernels replace cached ones."""
    folder = Path(__file__).parents[1] / "kernels"
    files = sorted(path for path in folder.rglob("*") if path.suffix in (".py", ".c", ".cuh"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]
