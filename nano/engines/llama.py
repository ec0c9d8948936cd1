"""Runs llama.cpp as an engine."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nano.arrays import Array
from nano.cache.prefix import Move
from nano.cache.sequence import Sequence as CachedSequence
from nano.engines.context import pages_for
from nano.engines.gguf import GgufFile
from nano.engines.llama_library import last_error, llama, load_model
from nano.engines.protocol import MAX_RECURRENT_SEQUENCES, Chunk, Limits
from nano.engines.whole_pictures import CUT_PICTURE, WholePictureStore
from nano.errors import InputError, ModelError
from nano.weights.program import MAX_ROWS, PAGE

if TYPE_CHECKING:
    from nano.engines.llama_projector import Projector

_MAX_SEQUENCES = 16


def max_sequences(file: GgufFile) -> int:
    """Returns how many sequences run at once. As many again are kept for reuse."""
    return MAX_RECURRENT_SEQUENCES if file.is_recurrent else _MAX_SEQUENCES


class _Place(NamedTuple):
    """Where a sequence stands in llama.cpp after some of its rows. With M-RoPE, a picture has fewer positions."""

    position: int
    is_in_picture: bool = False
    """Whether the rows end inside a picture. llama.cpp gets a picture only with its last row."""


class LlamaEngine(WholePictureStore[Array]):
    """Gives each of the cache's sequences one of llama.cpp's own, and those share cells as ours share pages."""

    def __init__(
        self,
        file: GgufFile,
        context: int,
        threads: int,
        on_gpu: bool,
        open_projector: "Callable[[Any], Projector] | None" = None,
    ) -> None:
        """`open_projector` takes llama.cpp's model, and is given if that is to see pictures."""
        super().__init__()
        pages = pages_for(context)
        self.max_idle = max_sequences(file)
        self.limits = Limits(
            file.width,
            file.vocab_size,
            context,
            pages,
            MAX_ROWS,
            max_sequences(file),
            can_shift=False,
            takes_embeddings=False,
            media_rows=context if open_projector else 0,
        )
        self._numbers: dict[CachedSequence, int] = {}
        self._places: dict[CachedSequence, list[_Place]] = {}
        """Each sequence's place after each number of rows, from 0 on."""
        self._unused = list(range(2 * max_sequences(file)))

        parameters = llama.llama_context_default_params()
        parameters.n_ctx = pages * PAGE
        parameters.n_seq_max = parameters.n_outputs_max = len(self._unused)
        parameters.n_threads = parameters.n_threads_batch = threads
        parameters.offload_kqv = parameters.op_offload = on_gpu
        parameters.kv_unified = True
        parameters.swa_full = True  # or rows behind a sliding window would be gone when a prefix is reused
        with ExitStack() as resources:
            model = load_model(file.path, on_gpu=on_gpu)
            resources.callback(llama.llama_model_free, model)
            if llama.llama_model_has_encoder(model) or llama.llama_model_is_diffusion(model):
                raise ModelError(f"{file.architecture} models are not plain decoders, so nano cannot run them.")
            self.can_rewind = not (llama.llama_model_is_recurrent(model) or llama.llama_model_is_hybrid(model))
            self.projector = open_projector(model) if open_projector else None
            if self.projector:
                resources.callback(self.projector.close)
            parameters.n_batch = parameters.n_ubatch = self.projector.batch_rows if self.projector else MAX_ROWS
            self._context = llama.llama_init_from_model(model, parameters)
            if not self._context:
                raise ModelError(f"llama.cpp cannot start {file.path}: {last_error()}. Try a lower max_context_len.")
            resources.callback(llama.llama_free, self._context)
            self._memory = llama.llama_get_memory(self._context)
            self._batch = llama.llama_batch_init(MAX_ROWS, 0, 1)
            resources.callback(llama.llama_batch_free, self._batch)
            self._resources = resources.pop_all()

    def _number(self, sequence: CachedSequence) -> int:
        """Returns llama.cpp's id for a sequence, and assigns one to a sequence that is new."""
        if sequence not in self._numbers:
            self._numbers[sequence] = self._unused.pop()
            self._places[sequence] = [_Place(0)]
        return self._numbers[sequence]

    def fork(self, source: CachedSequence, copy: CachedSequence) -> None:
        places = self._places[source][: len(copy) + 1]
        llama.llama_memory_seq_cp(self._memory, self._numbers[source], self._number(copy), 0, places[-1].position)
        self._places[copy] = places

    def truncate(self, sequence: CachedSequence, length: int) -> None:
        if sequence not in self._numbers:
            return
        places = self._places[sequence]
        del places[length + 1 :]
        if not llama.llama_memory_seq_rm(self._memory, self._numbers[sequence], places[-1].position, -1):
            raise ModelError(f"llama.cpp cannot shorten a cached sequence of this model: {last_error()}.")
        if not length:
            self._unused.append(self._numbers.pop(sequence))
            del self._places[sequence]

    def _prepare(self, pixels: Array) -> Array:
        return np.ascontiguousarray(pixels)

    def step(self, chunks: Sequence[Chunk]) -> list[Array]:
        """Runs each chunk up to the end of its last picture alone, and then the rest of them all in one batch."""
        texts = [self._run_through_pictures(chunk) for chunk in chunks]
        self._batch.n_tokens = 0
        wanted = [self._add(chunk.sequence, text, chunk.want.rows) for chunk, text in zip(chunks, texts, strict=True)]
        self._decode()
        return [chunk.want.answer(self._logits(rows)) for chunk, rows in zip(chunks, wanted, strict=True)]

    def _run_through_pictures(self, chunk: Chunk) -> list[int]:
        """Returns the tokens that follow the chunk's last row of a picture."""
        number = self._number(chunk.sequence)
        places = self._places[chunk.sequence]
        text: list[int] = []
        for key in chunk.keys:
            if key >= 0:
                text.append(key)
                continue
            self._batch.n_tokens = 0
            self._add(chunk.sequence, text, outputs=0)
            self._decode()
            text = []
            assert self.projector
            pixels, row = self._picture_row(chunk, key)
            position = places[-1].position
            if row + 1 < self.projector.count_rows(pixels.shape[:2]):
                places.append(_Place(position, is_in_picture=True))
            else:
                places.append(_Place(self.projector.decode(pixels, self._context, number, position)))
        return text

    def _add(self, sequence: CachedSequence, tokens: list[int], outputs: int) -> range:
        """Adds tokens to the batch, and returns its rows for the last `outputs` of them."""
        batch = self._batch
        places = self._places[sequence]
        if outputs > len(tokens) or (tokens and places[-1].is_in_picture):
            raise InputError(CUT_PICTURE)
        stop = batch.n_tokens + len(tokens)
        wanted = range(stop - outputs, stop)
        for row, token in enumerate(tokens, batch.n_tokens):
            batch.token[row] = token
            batch.pos[row] = places[-1].position
            batch.logits[row] = row in wanted
            batch.n_seq_id[row] = 1
            batch.seq_id[row][0] = self._numbers[sequence]
            places.append(_Place(places[-1].position + 1))
        batch.n_tokens = stop
        return wanted

    def _decode(self) -> None:
        if self._batch.n_tokens and (status := llama.llama_decode(self._context, self._batch)):
            raise ModelError(f"llama.cpp failed with status {status}: {last_error()}.")

    def _logits(self, rows: range) -> Array:
        logits = np.empty((len(rows), self.limits.vocab_size), np.float32)
        for scores, row in zip(logits, rows, strict=True):
            scores[:] = np.ctypeslib.as_array(llama.llama_get_logits_ith(self._context, row), scores.shape)
        return logits

    def move(self, moves: Sequence[Move]) -> None:
        """Does nothing, since this engine keeps no data in pages."""

    def embed(self, tokens: Array) -> Array:
        raise ModelError("llama.cpp does not give out the embeddings of tokens.")

    def close(self) -> None:
        self._resources.close()
