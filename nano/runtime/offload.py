"""Runs a model whose layers do not all fit in memory, by reading each from disk while the one before it runs.

The program is cut at the start of each streamed layer, and those layers' matrices become one set of buffers that
they take turns in. So any runtime will do, and the kernels know nothing of it.
"""

import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from nano.arrays import Array
from nano.errors import ModelError
from nano.runtime.protocol import Runtime
from nano.weights.bundle import WEIGHTS, Bundle, Entry
from nano.weights.program import Buffer, Launch, Program

Layer = dict[str, Entry]
"""Its matrices, by name."""
_PIECE = 1 << 22


def decoder_layers(tensors: Mapping[str, Entry]) -> list[Layer]:
    layers: dict[int, Layer] = {}
    for name, entry in tensors.items():
        if entry.matrix and (match := re.match(r"decoder\.(\d+)\.", name)):
            layers.setdefault(int(match[1]), {})[name] = entry
    return [layers[number] for number in sorted(layers)]


def _buffer_for(name: str) -> str:
    return "streamed." + name.split(".", 2)[2]


def turn_bytes(layers: Sequence[Layer]) -> dict[str, int]:
    """The buffers that they take turns in. As much again is needed for the layer that is being read."""
    sizes: dict[str, int] = {}
    for name, entry in (item for layer in layers for item in layer.items()):
        sizes[_buffer_for(name)] = max(sizes.get(_buffer_for(name), 0), entry.nbytes)
    return sizes


def cut_program(program: Program, layers: Sequence[Layer]) -> Program:
    """`step` ends before the first of these layers, and `step.<n>` starts with each."""
    buffers = program.buffers | {name: Buffer("uint8", size) for name, size in turn_bytes(layers).items()}
    turns = {name: turn for turn, layer in enumerate(layers) for name in layer}
    parts: dict[str, list[Launch]] = {}
    part = "step"
    for launch in program.routines["step"]:
        part = next((f"step.{turns[name]}" for name in launch.arguments if name in turns), part)
        arguments = [_buffer_for(name) if name in turns else name for name in launch.arguments]
        parts.setdefault(part, []).append(replace(launch, arguments=arguments))
    return Program(buffers, program.routines | parts)


class OffloadRuntime:
    def __init__(self, runtime: Runtime, bundle: Bundle, layers: Sequence[Layer]) -> None:
        """Takes over `runtime`, which has the program that `cut_program` gives."""
        self._runtime, self._layers, self._path = runtime, layers, bundle.folder / WEIGHTS
        self._file = self._path.open("rb", buffering=0)
        self._arriving = {name: np.empty(size, np.uint8) for name, size in turn_bytes(layers).items()}
        self._reader = ThreadPoolExecutor(1, "nano-offload")
        self._next: tuple[int, Future[None]] | None = None

    def write(self, buffer: str, values: Array | list[int], start: int = 0) -> None:
        self._runtime.write(buffer, values, start)

    def read(self, buffer: str, start: int, stop: int) -> Array:
        return self._runtime.read(buffer, start, stop)

    def copy(self, source: str, source_start: int, destination: str, destination_start: int, count: int) -> None:
        self._runtime.copy(source, source_start, destination, destination_start, count)

    def _fetch(self, turn: int) -> None:
        """Each piece leaves the page cache at once, where it would push out the weights that are meant to stay."""
        file = self._file.fileno()
        for name, entry in self._layers[turn].items():
            for start in range(0, entry.nbytes, _PIECE):
                piece = self._arriving[_buffer_for(name)][start : min(start + _PIECE, entry.nbytes)]
                if os.preadv(file, [piece.data], entry.offset + start) != len(piece):
                    raise ModelError(f"{self._path} has been cut short while the model was running.")
                os.posix_fadvise(file, entry.offset, start + len(piece), os.POSIX_FADV_DONTNEED)

    def _bring(self, turn: int) -> None:
        ahead, self._next = self._next, None
        (ahead[1] if ahead and ahead[0] == turn else self._reader.submit(self._fetch, turn)).result()
        for name, entry in self._layers[turn].items():
            self._runtime.write(_buffer_for(name), self._arriving[_buffer_for(name)][: entry.nbytes])
        following = (turn + 1) % len(self._layers)
        self._next = following, self._reader.submit(self._fetch, following)

    def run(self, routine: str) -> None:
        self._runtime.run(routine)
        for turn in range(len(self._layers) if routine == "step" else 0):
            self._bring(turn)
            self._runtime.run(f"step.{turn}")

    def close(self) -> None:
        self._reader.shutdown()
        self._file.close()
        self._arriving.clear()
        self._runtime.close()
