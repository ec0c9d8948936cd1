"""The compiled engine, which runs the components of a bundle on one runtime."""

from collections.abc import Sequence
from typing import TypeVar

from nano.architectures.spec import Decoder, ModelSpec
from nano.arrays import Array
from nano.cache.prefix import Move
from nano.engines.decoder import DecoderRunner
from nano.engines.protocol import Chunk
from nano.engines.runners import make_runners
from nano.engines.towers import TowerRunner
from nano.runtime.protocol import Runtime
from nano.weights.bundle import WEIGHTS, Bundle
from nano.weights.program import INTERFACE

R = TypeVar("R")


class CompiledEngine:
    """Holds a runner for each of a model's components, which fills its input buffers and reads its results.

    If the model has a decoder, it is an `Engine`, a `MediaEncoder` and a `SerializableCache`.
    """

    def __init__(self, bundle: Bundle, spec: ModelSpec, context: int, runtime: Runtime, kernels: str = "") -> None:
        """Takes over `runtime`, which has the pages and the media store for `context`.

        `kernels` names the bundle's kernels that it runs, if it runs any.
        """
        self.spec = spec
        self._runtime = runtime
        self.identity = f"{INTERFACE} {kernels} {bundle.files.get(WEIGHTS)} {bundle.files.get('config.json')}"
        self._runners = make_runners(bundle, spec, context, runtime)
        if spec.find(Decoder):
            self.limits = self.runner(DecoderRunner).limits

    def runner(self, kind: type[R]) -> R:
        """Returns the runner of that class, of which the model must have one."""
        (runner,) = (runner for runner in self._runners.values() if isinstance(runner, kind))
        return runner

    def step(self, chunks: Sequence[Chunk]) -> list[Array]:
        return self.runner(DecoderRunner).step(chunks)

    def move(self, moves: Sequence[Move]) -> None:
        self.runner(DecoderRunner).cache.move(moves)

    def embed(self, tokens: Array) -> Array:
        return self.runner(DecoderRunner).embed(tokens)

    def page_bytes(self, with_window: bool) -> int:
        return self.runner(DecoderRunner).cache.page_bytes(with_window)

    def read_page(self, page: int) -> bytes:
        return self.runner(DecoderRunner).cache.read_page(page)

    def write_page(self, page: int, data: bytes) -> None:
        self.runner(DecoderRunner).cache.write_page(page, data)

    def state_bytes(self) -> int:
        return self.runner(DecoderRunner).cache.state_bytes()

    def read_state(self, slot: int) -> bytes:
        return self.runner(DecoderRunner).cache.read_state(slot)

    def write_state(self, slot: int, data: bytes) -> None:
        self.runner(DecoderRunner).cache.write_state(slot, data)

    def encode_tile(self, pixels: Array) -> None:
        self.runner(TowerRunner).encode(pixels)

    def store_tile(self, slots: Sequence[int]) -> None:
        self.runner(DecoderRunner).media.store(self.runner(TowerRunner), slots)

    def read_tile(self) -> Array:
        return self.runner(TowerRunner).read_rows()

    def read_hidden_state(self) -> Array:
        return self.runner(TowerRunner).read_hidden_state()

    def read_media(self, slots: Sequence[int]) -> Array:
        return self.runner(DecoderRunner).media.read(slots)

    def close(self) -> None:
        self._runtime.close()
        for runner in self._runners.values():
            if isinstance(runner, DecoderRunner):
                runner.close()
        self._runners.clear()  # the decoder's runner is the last to hold the mapped weights
