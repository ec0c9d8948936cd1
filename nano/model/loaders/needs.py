"""A model's memory needs, worked out before any weights are read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from nano.architectures.spec import AnySpec, ClipSpec
from nano.device.plan import Needs
from nano.engines.context import pages_for
from nano.engines.media_store import media_buffers
from nano.kernels.forward import trace_model
from nano.runtime.offload import Layer, turn_bytes
from nano.weights.bundle import Entry

_TOKENIZER_BYTES_PER_TOKEN = 600
_PICTURE_BYTES = 60_000_000  # a photo of a few megapixels, its resized copies, and the recent encodings
_READ_AHEAD_BYTES = 20_000_000  # in the page cache
_CUDA_BYTES = 300_000_000  # the driver, its context and the graphs. An allowance: it has not been measured.


def runtime_bytes(vocab_size: int, has_vision: bool) -> int:
    return vocab_size * _TOKENIZER_BYTES_PER_TOKEN + has_vision * _PICTURE_BYTES


def compiled_needs(spec: AnySpec, tensors: Mapping[str, Entry], on_gpu: bool, int8_cache: bool = False) -> Needs:
    matrices = {name: entry.matrix for name, entry in tensors.items() if entry.matrix}
    buffers = trace_model(spec, matrices, int8_cache=int8_cache).program.buffers

    def buffer_bytes(per: str) -> int:
        return sum(buffer.size * np.dtype(buffer.dtype).itemsize for buffer in buffers.values() if buffer.per == per)

    def media_store(context: int) -> int:
        return (
            0
            if isinstance(spec, ClipSpec)
            else sum(4 * buffer.size for buffer in media_buffers(spec, context).values())
        )

    page_bytes = buffer_bytes("page")
    vision = sum(entry.nbytes for name, entry in tensors.items() if name.startswith(("vision.", "image.")))
    vocab_size = spec.vocab_size if isinstance(spec, ClipSpec) else spec.decoder.vocab_size
    return Needs(
        weights=sum(entry.nbytes for entry in tensors.values()) - vision,
        vision=vision,
        scratch=buffer_bytes("model"),
        runtime=runtime_bytes(vocab_size, bool(vision)) + on_gpu * _CUDA_BYTES,
        cache=lambda context: pages_for(context) * page_bytes,
        mapped=not on_gpu,
        on_gpu=on_gpu,
        media_store=media_store,
    )


def offloaded(needs: Needs, streamed: Sequence[Layer]) -> Needs:
    on_disk, turn = sum(e.nbytes for layer in streamed for e in layer.values()), sum(turn_bytes(streamed).values())
    arriving = turn + _READ_AHEAD_BYTES * bool(streamed)
    return replace(
        needs, weights=needs.weights - on_disk, scratch=needs.scratch + turn, runtime=needs.runtime + arriving
    )
