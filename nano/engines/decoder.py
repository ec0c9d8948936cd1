"""Runs the steps of a compiled decoder."""

from collections.abc import Sequence

import numpy as np

from nano.architectures.spec import ModelSpec
from nano.architectures.spec.draft_heads import MedusaHeads
from nano.arrays import Array, round_up
from nano.cache.windows import WindowPages
from nano.engines.buffers import write_embeddings, write_inputs, write_rotaries
from nano.engines.cache_buffers import CacheBuffers
from nano.engines.coordinates import FIELDS, Coordinates
from nano.engines.draft_head import DraftLayerRunner, MedusaRunner
from nano.engines.layer_embeddings import LayerEmbeddingTable, write_layer_numbers
from nano.engines.media_store import MediaStore
from nano.engines.pools import pools_for
from nano.engines.protocol import Chunk, DraftHeadEngine, Limits
from nano.engines.step_inputs import selected_inputs, step_inputs
from nano.runtime.protocol import Runtime
from nano.weights.bundle import Bundle
from nano.weights.layout import TILE, read_rows
from nano.weights.program import MAX_OUTPUTS, MAX_ROWS, PAGE


class DecoderRunner:
    """Turns chunks into the inputs of the routine `step`. `Engine` says what its methods do."""

    def __init__(self, spec: ModelSpec, bundle: Bundle, context: int, runtime: Runtime) -> None:
        self.media = media = MediaStore(spec, context, runtime)
        self._decoder = decoder = spec.decoder
        self._runtime = runtime
        pools = pools_for(runtime.program, spec, context)
        pages = pools.pages
        windows = WindowPages(decoder.stack.window, pages, MAX_ROWS, PAGE) if pools.window_pages else None
        self._coordinates = Coordinates(pages * PAGE) if decoder.stack.has_mrope else None
        self.limits = Limits(
            width=decoder.stack.width * (1 + decoder.injections) + (FIELDS if self._coordinates else 0),
            vocab_size=decoder.vocab_size,
            context=context,
            pages=pages,
            rows=MAX_ROWS,
            outputs=MAX_OUTPUTS,
            can_shift=decoder.can_shift,
            media_rows=media.rows,
            states=pools.states,
            windows=windows,
            two_way_pictures=decoder.two_way_pictures,
            draft_head=self._draft_head_runner(bundle),
        )
        self.cache = CacheBuffers(runtime, windows, self._coordinates)
        self._embedding = bundle.map_weights()["decoder.embedding"]
        self._embedding_format = bundle.manifest.tensors["decoder.embedding"].matrix
        self._padded_vocab_size = round_up(decoder.vocab_size, TILE)
        is_token = np.arange(self._padded_vocab_size) < decoder.vocab_size
        self._any_token = np.packbits(is_token, bitorder="little").view(np.uint32)
        self._masks: list[Array | None] = [None] * MAX_OUTPUTS
        """The mask that each output's row of `decoder.allowed` holds, so that it is written only when it changes."""
        write_rotaries(runtime, decoder.name, decoder.stack)
        self._layer_table = None
        if decoder.layer_embeddings:
            write_layer_numbers(runtime, decoder)
            self._layer_table = LayerEmbeddingTable(bundle, decoder)

    def _draft_head_runner(self, bundle: Bundle) -> DraftHeadEngine | None:
        head = self._decoder.draft_head
        if isinstance(head, MedusaHeads):
            return MedusaRunner(self._decoder, head, bundle.values, self._runtime)
        return DraftLayerRunner(self._decoder, head, bundle.values, self._runtime, self.embed) if head else None

    def step(self, chunks: Sequence[Chunk]) -> list[Array]:
        self._write_chunks(chunks)
        score_starts = self._request_attention_scores(chunks)
        self._runtime.run("step")
        for sums, start in score_starts:
            sums += self._runtime.read("decoder.attention", start, start + len(sums))
        results = []
        first = 0
        for chunk in chunks:
            stop = first + chunk.want.rows
            if chunk.want.logits:
                results.append(self._read_logits(first, stop))
            else:
                results.append(self._runtime.read("decoder.choices", first, stop))
            first = stop
        return results

    def _write_chunks(self, chunks: Sequence[Chunk]) -> None:
        decoder = self._decoder
        inputs = step_inputs(decoder, chunks, MAX_ROWS)
        positions = inputs["positions"] = []
        rows = outputs = 0
        for chunk in chunks:
            if min(chunk.keys) < 0:
                write_embeddings(self._runtime, decoder, chunk, rows)
                self.media.load(chunk, rows)  # second, because the host's rows are written with zeros between them
            self._write_masks(chunk, outputs)
            positions += self._coordinates.of(chunk, self.media.fields) if self._coordinates else chunk.positions
            rows += len(chunk.keys)
            outputs += chunk.want.rows
        if decoder.stack.caching_layers < len(decoder.stack.layers):
            inputs |= selected_inputs(inputs, decoder.stack.coordinates)
        if self._layer_table:
            self._runtime.write("decoder.layer_inputs", self._layer_table.read(inputs["ids"]).ravel())
        self.cache.write_window_inputs(inputs["tables"], slots=inputs["slots"])
        write_inputs(self._runtime, "decoder", rows=[rows], outputs=[outputs], **inputs)

    def _write_masks(self, chunk: Chunk, first: int) -> None:
        mask = self._any_token if chunk.want.allowed is None else chunk.want.allowed
        for row in range(first, first + chunk.want.rows):
            if self._masks[row] is not mask:
                self._masks[row] = mask
                self._runtime.write("decoder.allowed", mask & self._any_token, row * len(mask))

    def _request_attention_scores(self, chunks: Sequence[Chunk]) -> list[tuple[Array, int]]:
        """Lists the pages whose attention scores the step must add up.

        Returns each chunk's array of sums, if it has one, with the place in `decoder.attention` where its scores start.
        """
        entries: list[tuple[int, ...]] = []
        score_starts = []
        first = 0
        for chunk in chunks:
            if chunk.attention is not None:
                score_starts.append((chunk.attention, len(entries) * PAGE))
                keys = range(0, len(chunk.attention), PAGE)
                entries += [(chunk.pages[key // PAGE], key, first, len(chunk.keys)) for key in keys]
            first += len(chunk.keys)
        self._runtime.write("decoder.weighed", [len(entries)])
        if entries:
            self.cache.write_scored_pages(entries)
            self._runtime.write("decoder.attention", np.zeros(len(entries) * PAGE))
        return score_starts

    def _read_logits(self, first: int, stop: int) -> Array:
        """Reads some outputs' logits. The soft cap is applied only here, since it cannot change an argmax."""
        size = self._padded_vocab_size
        logits = self._runtime.read("decoder.logits", first * size, stop * size)
        if cap := self._decoder.logit_cap:
            logits = cap * np.tanh(logits / cap)
        return logits.reshape(-1, size)[:, : self._decoder.vocab_size]

    def embed(self, tokens: Array) -> Array:
        assert self._embedding_format
        width = self._decoder.stack.width
        rows = read_rows(self._embedding, self._embedding_format, tokens)[:, :width]
        return np.pad(rows * np.float32(self._decoder.embedding_scale), [(0, 0), (0, self.limits.width - width)])

    def close(self) -> None:
        del self._embedding  # A draft head refers back to this runner, which must not keep the weights mapped.
        if self._layer_table:
            self._layer_table.close()
