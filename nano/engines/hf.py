"""Runs transformers as an engine with a paged KV cache, in float32 on the CPU."""

from collections.abc import Iterable, Sequence
from inspect import signature
from typing import Any

import numpy as np

from nano.arrays import Array
from nano.cache.prefix import Move
from nano.engines.context import media_rows_for, pages_for
from nano.engines.hf_library import text_config, torch, transformers
from nano.engines.protocol import Chunk, Limits
from nano.weights.program import MAX_OUTPUTS, MAX_ROWS, PAGE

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


class _Decoder:
    """Runs a model on embeddings, after keys and values that the caller keeps."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._parameters = signature(model.forward).parameters
        self._cache_name = next(name for name in _CACHE_NAMES if name in self._parameters)

    def run(self, rows: Any, positions: Sequence[int], past: Iterable[Any], outputs: int) -> tuple[Any, list[Any]]:
        """Returns the logits of the last `outputs` rows, and each layer's keys and values with those of the rows."""
        cache = transformers.DynamicCache()
        for number, (keys, values) in enumerate(past):
            cache.update(keys, values, number)
        inputs = {"inputs_embeds": rows[None], self._cache_name: cache}
        if "position_ids" in self._parameters:  # models with ALiBi have no use for them
            inputs["position_ids"] = torch.tensor([list(positions)])
        logits = self._model(**inputs, use_cache=True, logits_to_keep=max(outputs, 1)).logits[0]
        return logits[len(logits) - outputs :], [(layer.keys, layer.values) for layer in cache.layers]


def can_be_paged(model: Any) -> bool:
    """Whether a model gives its own logits when it gets only embeddings, and the keys and values of earlier rows."""
    tokens = torch.arange(3, 8)
    try:
        expected = model(tokens[None], use_cache=False).logits[0, -2:]
        decoder = _Decoder(model)
        rows = model.get_input_embeddings()(tokens)
        _, past = decoder.run(rows[:3], range(3), [], 0)
        logits, _ = decoder.run(rows[3:], range(3, 5), past, 2)
        has_a_row_each = all(part.ndim == 4 and part.shape[2] == 3 for layer in past for part in layer)
    except Exception:  # A model with a cache of its own kind can fail in any way.
        return False
    return bool(past) and has_a_row_each and torch.allclose(logits, expected, 1e-3, 1e-3)


class PagedEngine:
    """Keeps keys and values in a paged KV cache, as the compiled engine does. Each chunk is one forward pass."""

    def __init__(self, model: Any, tile_rows: int, context: int) -> None:
        """`tile_rows` is the most prompt rows that the vision tower makes of a tile, or 0 if there is no tower."""
        self._model = model
        self._decoder = _Decoder(model)
        self._table = model.get_input_embeddings()
        width = self._table.embedding_dim
        self._media = np.zeros((media_rows_for(context, width, tile_rows) if tile_rows else 0, width), np.float32)

        pages = pages_for(context)
        logits, probe = self._decoder.run(self._table(torch.tensor([0])), [0], [], 1)
        self._pools = [[torch.zeros(part.shape[1], pages * PAGE, part.shape[3]) for part in layer] for layer in probe]

        rotary: Any = getattr(model.get_decoder(), "rotary_emb", None)
        plain = text_config(model.config).model_type in _PLAIN_ROTARY and rotary.rope_type in _FIXED_SCALINGS
        self._frequencies = rotary.inv_freq if plain else None
        self.limits = Limits(
            width, logits.shape[-1], context, pages, MAX_ROWS, MAX_OUTPUTS, plain, media_rows=len(self._media)
        )

    def step(self, chunks: Sequence[Chunk]) -> list[Array]:
        return [chunk.want.answer(self._run(chunk).numpy()) for chunk in chunks]

    def _rows(self, chunk: Chunk) -> Any:
        """Returns the embedding of each of the chunk's rows."""
        rows = self._table(torch.tensor([max(key, 0) for key in chunk.keys]))
        for row, key in enumerate(chunk.keys):
            if key in chunk.embeddings:
                rows[row] = torch.tensor(chunk.embeddings[key])
            elif key < 0:
                rows[row] = torch.tensor(self._media[chunk.media_slots[key]])
        return rows

    def _run(self, chunk: Chunk) -> Any:
        """Runs one chunk, and returns the logits of the rows that it asks about."""
        cached = (torch.tensor(chunk.pages)[:, None] * PAGE + torch.arange(PAGE)).ravel()[: chunk.start]
        past = ((keys[None, :, cached], values[None, :, cached]) for keys, values in self._pools)
        logits, layers = self._decoder.run(self._rows(chunk), chunk.positions, past, chunk.want.rows)
        slots = torch.tensor(chunk.slots())
        for pools, layer in zip(self._pools, layers, strict=True):
            for pool, part in zip(pools, layer, strict=True):
                pool[:, slots] = part[0, :, chunk.start :]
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
