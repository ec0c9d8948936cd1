"""Runs llama.cpp as an engine."""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from nano.arrays import Array
from nano.cache.prefix import Move
from nano.cache.sequence import Sequence as CachedSequence
from nano.engines.context import pages_for
from nano.engines.gguf import GgufFile
from nano.engines.llama_library import last_error, llama, load_model
from nano.engines.protocol import MAX_RECURRENT_SEQUENCES, Chunk, Limits
from nano.errors import ModelError
from nano.weights.program import MAX_ROWS, PAGE

_MAX_SEQUENCES = 16


def max_sequences(file: GgufFile) -> int:
    """Returns how many sequences run at once. As many again are kept for reuse."""
    return MAX_RECURRENT_SEQUENCES if file.is_recurrent else _MAX_SEQUENCES


class LlamaEngine:
    """Gives each of the cache's sequences one of llama.cpp's own, and those share cells as ours share pages."""

    def __init__(self, file: GgufFile, context: int, threads: int, on_gpu: bool) -> None:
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
        )
        self._numbers: dict[CachedSequence, int] = {}
        self._unused = list(range(2 * max_sequences(file)))

        parameters = llama.llama_context_default_params()
        parameters.n_ctx = pages * PAGE
        parameters.n_batch = parameters.n_ubatch = MAX_ROWS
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
        return self._numbers[sequence]

    def fork(self, source: CachedSequence, copy: CachedSequence) -> None:
        llama.llama_memory_seq_cp(self._memory, self._numbers[source], self._number(copy), 0, len(copy))

    def truncate(self, sequence: CachedSequence, length: int) -> None:
        if sequence not in self._numbers:
            return
        if not llama.llama_memory_seq_rm(self._memory, self._numbers[sequence], length, -1):
            raise ModelError(f"llama.cpp cannot shorten a cached sequence of this model: {last_error()}.")
        if not length:
            self._unused.append(self._numbers.pop(sequence))

    def step(self, chunks: Sequence[Chunk]) -> list[Array]:
        batch = self._batch
        wanted = []
        batch.n_tokens = 0
        for chunk in chunks:
            number = self._number(chunk.sequence)
            stop = batch.n_tokens + len(chunk.keys)
            wanted.append(range(stop - chunk.want.rows, stop))
            for row, (token, position) in enumerate(zip(chunk.keys, chunk.positions, strict=True), batch.n_tokens):
                batch.token[row] = token
                batch.pos[row] = position
                batch.logits[row] = row in wanted[-1]
                batch.n_seq_id[row] = 1
                batch.seq_id[row][0] = number
            batch.n_tokens = stop
        if status := llama.llama_decode(self._context, batch):
            raise ModelError(f"llama.cpp failed with status {status}: {last_error()}.")
        return [chunk.want.answer(self._logits(rows)) for chunk, rows in zip(chunks, wanted, strict=True)]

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
