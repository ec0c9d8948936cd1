"""Runs a mixture of experts that does not fit in memory, by reading from disk only the experts that a step chooses.

The program is cut as `offload.py` cuts it. Here each cut comes after a layer's router, so the choices are known.
"""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from nano.architectures.spec import Experts
from nano.arrays import Array
from nano.runtime.offload import LayerMatrices, StreamingRuntime, staging_buffer
from nano.runtime.protocol import Runtime
from nano.weights.bundle import Bundle

READS_AT_ONCE = 4
"""An SSD reaches its rate only with several requests under way."""


class ExpertOffloadRuntime(StreamingRuntime):
    """Puts each chosen expert at its own place in the staging buffers. The kernels read no other."""

    def __init__(self, runtime: Runtime, bundle: Bundle, layers: Sequence[LayerMatrices], experts: Experts) -> None:
        super().__init__(runtime, bundle, layers, ThreadPoolExecutor(READS_AT_ONCE, "nano-offload"))
        self._experts = experts
        os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)  # Reading ahead would fetch other experts.

    def _chosen(self) -> list[int]:
        (rows,) = self.read("decoder.rows", 0, 1)
        chosen: list[int] = np.unique(self.read("decoder.expert_choices", 0, rows * self._experts.active)).tolist()
        return chosen

    def _fetch(self, offset: int, size: int) -> Array:
        data = np.empty(size, np.uint8)
        self._read_into(data, offset)
        return data

    def _reads(self, number: int) -> Iterator[tuple[str, int, "Future[Array]"]]:
        """Starts each read as it is asked for. Yields it with the staging buffer and the place that it is for."""
        for expert in self._chosen():
            for name, entry in self._layers[number].items():
                size = entry.nbytes // self._experts.stored
                start = expert * size
                yield staging_buffer(name), start, self._reader.submit(self._fetch, entry.offset + start, size)

    def _stage(self, number: int) -> None:
        under_way: deque[tuple[str, int, Future[Array]]] = deque()

        def finish_oldest() -> None:
            buffer, start, read = under_way.popleft()
            self.write(buffer, read.result(), start)

        for read in self._reads(number):
            under_way.append(read)
            if len(under_way) > READS_AT_ONCE:
                finish_oldest()
        while under_way:
            finish_oldest()
