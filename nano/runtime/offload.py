"""Runs a model whose layers do not all fit in memory, by reading each from disk while the one before it runs.

The program is cut at the start of each streamed layer, and those layers' matrices are replaced by one set of staging
buffers, into which each is copied just before it runs. So any runtime will do, and the kernels know nothing of it.
"""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from nano.arrays import Array
from nano.errors import ModelError
from nano.runtime.protocol import Runtime
from nano.weights.bundle import WEIGHTS, Bundle, Entry
from nano.weights.program import Buffer, Launch, Program

LayerMatrices = dict[str, Entry]
"""The matrices of one decoder layer, by name."""
_PIECE = 1 << 22
_EXPERTS = r"decoder\.(\d+)\.experts\."


def decoder_layers(tensors: Mapping[str, Entry]) -> list[LayerMatrices]:
    """Groups the decoder's matrices by layer, in order. Of a mixture of experts, only the experts may stay on disk."""
    has_experts = any(re.match(_EXPERTS, name) for name in tensors)
    layers: dict[int, LayerMatrices] = {}
    for name, entry in tensors.items():
        match = re.match(_EXPERTS if has_experts else r"decoder\.(\d+)\.", name)
        if entry.matrix and match:
            layers.setdefault(int(match[1]), {})[name] = entry
    return [layers[number] for number in sorted(layers)]


def staging_buffer(name: str) -> str:
    return "streamed." + name.split(".", 2)[2]


def staging_sizes(layers: Sequence[LayerMatrices]) -> dict[str, int]:
    """Returns the bytes in each staging buffer. The host needs as much again, for the layer that is being read."""
    sizes: dict[str, int] = {}
    for layer in layers:
        for name, entry in layer.items():
            buffer = staging_buffer(name)
            sizes[buffer] = max(sizes.get(buffer, 0), entry.nbytes)
    return sizes


def cut_program(program: Program, layers: Sequence[LayerMatrices]) -> Program:
    """Cuts the routine `step` so that it ends before the first of these layers, and `step.<n>` starts with the nth."""
    buffers = program.buffers | {name: Buffer("uint8", size) for name, size in staging_sizes(layers).items()}
    numbers = {name: number for number, layer in enumerate(layers) for name in layer}
    parts: dict[str, list[Launch]] = {}
    part = "step"
    for launch in program.routines["step"]:
        part = next((f"step.{numbers[name]}" for name in launch.arguments if name in numbers), part)
        arguments = [staging_buffer(name) if name in numbers else name for name in launch.arguments]
        parts.setdefault(part, []).append(replace(launch, arguments=arguments))
    return Program(buffers, program.routines | parts)


class StreamingRuntime(ABC):
    """A `Runtime` that wraps another, and fills its staging buffers between the parts of a step."""

    def __init__(
        self, runtime: Runtime, bundle: Bundle, layers: Sequence[LayerMatrices], reader: ThreadPoolExecutor
    ) -> None:
        """Takes over `runtime`, which has the program that `cut_program` gives."""
        self.program = runtime.program
        self._runtime = runtime
        self._layers = layers
        self._path = bundle.folder / WEIGHTS
        self._file = self._path.open("rb", buffering=0)
        self._reader = reader

    def write(self, buffer: str, values: Array | list[int], start: int = 0) -> None:
        self._runtime.write(buffer, values, start)

    def read(self, buffer: str, start: int, stop: int) -> Array:
        return self._runtime.read(buffer, start, stop)

    def copy(self, source: str, source_start: int, destination: str, destination_start: int, count: int) -> None:
        self._runtime.copy(source, source_start, destination, destination_start, count)

    def _read_into(self, data: Array, offset: int) -> None:
        """Reads from disk. Each piece is dropped from the page cache, or it would push out resident weights."""
        file = self._file.fileno()
        for start in range(0, len(data), _PIECE):
            piece = data[start : start + _PIECE]
            if os.preadv(file, [piece.data], offset + start) != len(piece):
                raise ModelError(f"{self._path} has been cut short while the model was running.")
            os.posix_fadvise(file, offset, start + len(piece), os.POSIX_FADV_DONTNEED)

    @abstractmethod
    def _stage(self, number: int) -> None:
        """Fills the staging buffers for one of the streamed layers."""

    def run(self, routine: str) -> None:
        self._runtime.run(routine)
        if routine != "step":
            return
        for number in range(len(self._layers)):
            self._stage(number)
            self._runtime.run(f"step.{number}")

    def close(self) -> None:
        self._reader.shutdown()
        self._file.close()
        self._runtime.close()


class OffloadRuntime(StreamingRuntime):
    """Streams whole layers, and reads each while the one before it runs."""

    def __init__(self, runtime: Runtime, bundle: Bundle, layers: Sequence[LayerMatrices]) -> None:
        super().__init__(runtime, bundle, layers, ThreadPoolExecutor(1, "nano-offload"))
        self._prefetched = {name: np.empty(size, np.uint8) for name, size in staging_sizes(layers).items()}
        self._next: tuple[int, Future[None]] | None = None
        """The number of the layer that is being prefetched, and its read."""

    def _fetch(self, number: int) -> None:
        for name, entry in self._layers[number].items():
            self._read_into(self._prefetched[staging_buffer(name)][: entry.nbytes], entry.offset)

    def _stage(self, number: int) -> None:
        """Copies a layer into the staging buffers once it has been read, and starts to read the next."""
        if not self._next or self._next[0] != number:
            self._next = number, self._reader.submit(self._fetch, number)
        _, read = self._next
        self._next = None
        read.result()
        for name, entry in self._layers[number].items():
            self._runtime.write(staging_buffer(name), self._prefetched[staging_buffer(name)][: entry.nbytes])
        following = (number + 1) % len(self._layers)
        self._next = following, self._reader.submit(self._fetch, following)

    def close(self) -> None:
        super().close()
        self._prefetched.clear()
