"""Runs transformers as an engine, in float32 on the CPU."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np

from nano.arrays import Array
from nano.cache.prefix import Move
from nano.cache.sequence import Sequence as CachedSequence
from nano.engines.context import media_rows_for, pages_for
from nano.engines.protocol import MAX_RECURRENT_SEQUENCES, Chunk, Limits
from nano.errors import ModelError
from nano.weights.program import MAX_OUTPUTS, MAX_ROWS, PAGE

try:
    import torch
    import transformers
except ImportError as missing:
    raise ModelError(f"api='hf' needs {missing.name}. From nano's checkout, run: pip install '.[hf]'") from None

# The families whose RoPE pairs the two halves of a whole head.
_PLAIN_ROTARY = {"llama", "mistral", "qwen2", "qwen3"}
# The RoPE scalings whose frequencies do not depend on the length, within the context that nano allows.
_FIXED_SCALINGS = ("default", "linear", "llama3", "yarn", "dynamic")
# transformers is in the middle of renaming this argument.
_CACHE_NAMES = ("cache", "past_key_values", "cache_params")


def _smolvlm_tile(model: Any, pixels: Any) -> tuple[Any, Any]:
    hidden = model.vision_model(pixel_values=pixels[None]).last_hidden_state
    return model.connector(hidden), hidden


def _llava_tile(model: Any, pixels: Any) -> tuple[Any, Any]:
    config = model.config
    states = model.vision_tower(pixels[None], output_hidden_states=True).hidden_states
    hidden = torch.cat([states[layer] for layer in np.atleast_1d(config.vision_feature_layer)], -1)
    skipped = 1 if config.vision_feature_select_strategy == "default" else 0
    return model.multi_modal_projector(hidden[:, skipped:]), hidden


TOWERS = {"idefics3": _smolvlm_tile, "smolvlm": _smolvlm_tile, "llava": _llava_tile}
"""Maps a model type to the function that encodes a tile, and returns its prompt rows and last hidden state."""


@contextmanager
def _loading(folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as cause:  # transformers and its config validation have errors of many kinds
        raise ModelError(f"transformers cannot load {folder}: {str(cause).strip().splitlines()[0]}") from cause


def text_config(folder: Path) -> Any:
    with _loading(folder):
        return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False).get_text_config()


def is_recurrent(config: Any) -> bool:
    """Whether any layer keeps a state in place of keys and values."""
    return any(hasattr(layer, "recurrent_states") for layer in transformers.DynamicCache(config=config).layers)


def _load(folder: Path, has_vision: bool) -> Any:
    loader = transformers.AutoModelForImageTextToText if has_vision else transformers.AutoModelForCausalLM
    with _loading(folder):
        model, report = loader.from_pretrained(
            folder, dtype=torch.float32, trust_remote_code=False, weights_only=True, output_loading_info=True
        )
    if report["missing_keys"]:  # which transformers fills with random numbers
        raise ModelError(f"The checkpoint in {folder} has no tensor {min(report['missing_keys'])}.")
    return model.eval().requires_grad_(False)


class _TransformersEngine(ABC):
    """Runs a step as one forward pass for each chunk. Subclasses differ in how they keep a sequence's past."""

    def __init__(self, folder: Path, tile_rows: int, context: int, threads: int) -> None:
        """`tile_rows` is the most prompt rows that the vision tower makes of a tile, or 0 if there is no tower."""
        torch.set_num_threads(threads)
        self._model = _load(folder, has_vision=bool(tile_rows))
        self._table = self._model.get_input_embeddings()
        self._config = self._model.config.get_text_config()
        width = self._table.embedding_dim
        self._media = np.zeros((media_rows_for(context, width, tile_rows) if tile_rows else 0, width), np.float32)
        self._parameters = signature(self._model.forward).parameters
        self._cache_name = next((name for name in _CACHE_NAMES if name in self._parameters), "")
        if not self._cache_name:
            raise self._unsupported()

    def _unsupported(self) -> ModelError:
        return ModelError(f"{self._config.model_type} models keep a cache of their own kind, so nano cannot run them.")

    def _forward(self, rows: Any, positions: Sequence[int], cache: Any, outputs: int = 1) -> Any:
        """Runs embeddings through the model, and returns the logits of the last `outputs` rows."""
        inputs = {"inputs_embeds": rows[None], self._cache_name: cache}
        if "position_ids" in self._parameters:  # models with ALiBi or a recurrent state have no use for them
            inputs["position_ids"] = torch.tensor([list(positions)])
        logits = self._model(**inputs, use_cache=True, logits_to_keep=max(outputs, 1)).logits[0]
        return logits[len(logits) - outputs :]

    def _rows(self, chunk: Chunk) -> Any:
        """Returns the embedding of each of the chunk's rows."""
        rows = self._table(torch.tensor([max(key, 0) for key in chunk.keys]))
        for row, key in enumerate(chunk.keys):
            if key in chunk.embeddings:
                rows[row] = torch.tensor(chunk.embeddings[key])
            elif key < 0:
                rows[row] = torch.tensor(self._media[chunk.media_slots[key]])
        return rows

    @abstractmethod
    def _run(self, chunk: Chunk) -> Any:
        """Runs one chunk, and returns the logits of the rows that it asks about."""

    def step(self, chunks: Sequence[Chunk]) -> list[Array]:
        return [chunk.want.answer(self._run(chunk).numpy()) for chunk in chunks]

    def embed(self, tokens: Array) -> Array:
        return np.asarray(self._table(torch.tensor(tokens, dtype=torch.long)).numpy())

    def encode_tile(self, pixels: Array) -> None:
        rows, hidden = TOWERS[self._model.config.model_type](self._model.model, torch.tensor(pixels).permute(2, 0, 1))
        self._tile: Array = rows[0].numpy()
        self._hidden_state: Array = hidden[0].numpy()

    def store_tile(self, slots: Sequence[int]) -> None:
        self._media[list(slots)] = self._tile

    def read_tile(self) -> Array:
        return self._tile.copy()

    def read_hidden_state(self) -> Array:
        return self._hidden_state.copy()

    def read_media(self, slots: Sequence[int]) -> Array:
        return self._media[list(slots)]

    def close(self) -> None:
        vars(self).clear()  # which frees every tensor


class PagedEngine(_TransformersEngine):
    """Keeps keys and values in a paged KV cache, as the compiled engine does."""

    def __init__(self, folder: Path, tile_rows: int, context: int, threads: int) -> None:
        super().__init__(folder, tile_rows, context, threads)
        pages = pages_for(context)
        probe = transformers.DynamicCache()
        try:
            logits = self._forward(self._table(torch.tensor([0])), [0], probe)
            shapes = [(layer.keys.shape, layer.values.shape) for layer in probe.layers]
        except (AttributeError, TypeError, IndexError, ValueError):
            shapes = []
        if not shapes:
            raise self._unsupported()
        self._pools = [[torch.zeros(shape[1], pages * PAGE, shape[3]) for shape in pair] for pair in shapes]

        rotary: Any = getattr(self._model.get_decoder(), "rotary_emb", None)
        plain = self._config.model_type in _PLAIN_ROTARY and rotary.rope_type in _FIXED_SCALINGS
        self._frequencies = rotary.inv_freq if plain else None
        self.limits = Limits(
            self._table.embedding_dim,
            logits.shape[-1],
            context,
            pages,
            MAX_ROWS,
            MAX_OUTPUTS,
            plain,
            media_rows=len(self._media),
        )

    def _run(self, chunk: Chunk) -> Any:
        past = (torch.tensor(chunk.pages)[:, None] * PAGE + torch.arange(PAGE)).ravel()[: chunk.start]
        cache = transformers.DynamicCache()
        for number, (keys, values) in enumerate(self._pools):
            cache.update(keys[None, :, past], values[None, :, past], number)

        logits = self._forward(self._rows(chunk), chunk.positions, cache, chunk.want.rows)
        slots = torch.tensor(chunk.slots())
        for (keys, values), layer in zip(self._pools, cache.layers, strict=True):
            keys[:, slots] = layer.keys[0, :, chunk.start :]
            values[:, slots] = layer.values[0, :, chunk.start :]
        return logits

    def move(self, moves: Sequence[Move]) -> None:
        sources, destinations, shifts = torch.tensor(moves).T
        for keys, values in self._pools:
            moved = keys[:, sources]
            if shifts.any():
                angles = shifts[:, None] * self._frequencies
                cos, sin = angles.cos(), angles.sin()
                first, second = moved.chunk(2, -1)
                moved = torch.cat([first * cos - second * sin, second * cos + first * sin], -1)
            keys[:, destinations] = moved
            values[:, destinations] = values[:, sources]


class RecurrentEngine(_TransformersEngine):
    """Keeps one of transformers' caches for each sequence."""

    can_rewind = False
    max_idle = MAX_RECURRENT_SEQUENCES

    def __init__(self, folder: Path, tile_rows: int, context: int, threads: int) -> None:
        super().__init__(folder, tile_rows, context, threads)
        self._states: dict[CachedSequence, Any] = {}
        rows = self._table(torch.arange(4))
        split = self._new_state()
        whole = self._forward(rows, range(4), self._new_state())
        self._forward(rows[:2], range(2), split)
        # Some releases start from an empty state whenever they are given more than one row.
        self._resumes_in_bulk = torch.allclose(self._forward(rows[2:], range(2, 4), split), whole, 1e-4, 1e-4)
        width = self._table.embedding_dim
        pages = pages_for(context)
        self.limits = Limits(
            width,
            whole.shape[-1],
            context,
            pages,
            MAX_ROWS,
            MAX_RECURRENT_SEQUENCES,
            can_shift=False,
            media_rows=len(self._media),
        )

    def _new_state(self) -> Any:
        return transformers.DynamicCache(config=self._config)

    def _run(self, chunk: Chunk) -> Any:
        if not chunk.start:
            self._states[chunk.sequence] = self._new_state()
        rows = self._rows(chunk)
        state = self._states[chunk.sequence]
        if self._resumes_in_bulk or not chunk.start:
            return self._forward(rows, chunk.positions, state, chunk.want.rows)
        logits = [self._forward(row[None], [at], state) for row, at in zip(rows, chunk.positions, strict=True)]
        return torch.cat(logits)[len(rows) - chunk.want.rows :]

    def fork(self, source: CachedSequence, copy: CachedSequence) -> None:
        self._states[copy] = deepcopy(self._states[source])

    def truncate(self, sequence: CachedSequence, length: int) -> None:
        if not length:
            self._states.pop(sequence, None)

    def move(self, moves: Sequence[Move]) -> None:
        """Does nothing, since this engine keeps no data in pages."""
