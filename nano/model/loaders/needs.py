"""Works out a model's memory needs, before any weights are read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from nano.architectures.spec import Experts, ModelSpec
from nano.device.plan import Needs
from nano.device.shares import RESERVED_FOR_WORK
from nano.engines.media_store import media_buffers
from nano.engines.pools import pools_for, without_window_pool
from nano.kernels.forward import trace_model
from nano.runtime.expert_offload import READS_AT_ONCE
from nano.runtime.offload import LayerMatrices, staging_sizes
from nano.weights.bundle import Entry
from nano.weights.program import Buffer
from nano.weights.row_table import LAYER_EMBEDDINGS

_TOKENIZER_BYTES_PER_TOKEN = 600
_READ_AHEAD_BYTES = 20_000_000  # in the page cache
_CUDA_BYTES = 300_000_000  # the driver, its context and the graphs. An allowance: it has not been measured.


def runtime_bytes(vocab_size: int, has_vision: bool) -> int:
    """Returns the host memory that a model takes beside its engine: its tokenizer, and a picture being prepared."""
    return vocab_size * _TOKENIZER_BYTES_PER_TOKEN + (RESERVED_FOR_WORK if has_vision else 0)


def _bytes_of(buffers: Iterable[Buffer], per: str) -> int:
    return sum(buffer.size * np.dtype(buffer.dtype).itemsize for buffer in buffers if buffer.per == per)


def compiled_needs(
    spec: ModelSpec, tensors: Mapping[str, Entry], on_gpu: bool, kv_dtype: str, whole_windows: bool = False
) -> Needs:
    """Returns the needs of a model on the compiled engine, from a trace of its forward pass.

    With `whole_windows`, layers with a sliding window keep every row.
    """
    matrices = {name: entry.matrix for name, entry in tensors.items() if entry.matrix}
    program = trace_model(spec, matrices, kv_dtype=kv_dtype).program
    if whole_windows:
        program = without_window_pool(program)
    buffers = program.buffers.values()
    fixed_context = spec.decoder.max_positions if spec.audio else 0  # so that no refusal suggests a shorter one

    def cache_bytes(context: int) -> int:
        pools = pools_for(program, spec, fixed_context or context)
        counts = {"page": pools.pages, "window_page": pools.window_pages or pools.pages, "state": pools.states}
        return sum(count * _bytes_of(buffers, per) for per, count in counts.items())

    tower = spec.vision
    vision = sum(entry.nbytes for name, entry in tensors.items() if tower and name.startswith(f"{tower.name}."))
    return Needs(
        weights=sum(entry.nbytes for name, entry in tensors.items() if name != LAYER_EMBEDDINGS) - vision,
        vision=vision,
        scratch=_bytes_of(buffers, per="model"),
        runtime=runtime_bytes(spec.text.vocab_size, bool(tower)) + (_CUDA_BYTES if on_gpu else 0),
        cache=cache_bytes,
        mapped=not on_gpu,
        on_gpu=on_gpu,
        media_store=lambda context: _bytes_of(media_buffers(spec, context).values(), per="model"),
    )


def offloaded(needs: Needs, streamed: Sequence[LayerMatrices], experts: Experts | None) -> Needs:
    """Returns the needs when the layers in `streamed` stay on disk."""
    on_disk = sum(entry.nbytes for layer in streamed for entry in layer.values())
    staging = sum(staging_sizes(streamed).values())
    being_read = min(staging // experts.stored * (READS_AT_ONCE + 1), staging) if experts else staging
    prefetch = being_read + _READ_AHEAD_BYTES if streamed else 0
    return replace(
        needs, weights=needs.weights - on_disk, scratch=needs.scratch + staging, runtime=needs.runtime + prefetch
    )
