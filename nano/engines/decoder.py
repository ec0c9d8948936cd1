"""Runs a compiled decoder: its steps, and the moves, reads and writes of its KV cache."""

from collections.abc import Sequence

import numpy as np

from nano.architectures.spec import ModelSpec
from nano.arrays import Array, round_up
from nano.cache.prefix import Move
from nano.engines.buffers import whole_blocks, write_embeddings, write_inputs, write_rotaries
from nano.engines.context import pages_for
from nano.engines.coordinates import FIELDS, Coordinates
from nano.engines.media_store import MediaStore
from nano.engines.protocol import Chunk, Limits
from nano.runtime.protocol import Runtime
from nano.weights.bundle import Bundle
from nano.weights.layout import TILE, read_rows
from nano.weights.program import MAX_OUTPUTS, MAX_ROWS, PAGE

_STEP_INPUTS = ("ids", "positions", "slots", "visible", "table_starts", "tables", "selected")


class DecoderRunner:
    """Turns chunks into the inputs of the routines `step` and `move`. `Engine` says what its methods do."""

    def __init__(self, spec: ModelSpec, bundle: Bundle, context: int, runtime: Runtime) -> None:
        self.media = media = MediaStore(spec, context, runtime)
        self._decoder = decoder = spec.decoder
        self._runtime = runtime
        pages = pages_for(context)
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
        )
        self._embedding = bundle.map_weights()["decoder.embedding"]
        self._embedding_format = bundle.manifest.tensors["decoder.embedding"].matrix
        self._padded_vocab_size = round_up(decoder.vocab_size, TILE)
        is_token = np.arange(self._padded_vocab_size) < decoder.vocab_size
        self._any_token = np.packbits(is_token, bitorder="little").view(np.uint32)
        self._masks: list[Array | None] = [None] * MAX_OUTPUTS
        """The mask that each output's row of `decoder.allowed` holds, so that it is written only when it changes."""
        self._page_sizes = {name: each.size for name, each in runtime.program.buffers.items() if "page" in each.per}
        """The 16-bit words in a page of each layer's KV cache, in the order of the layers."""
        write_rotaries(runtime, decoder.name, decoder.stack)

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
        inputs: dict[str, list[int]] = {name: [] for name in _STEP_INPUTS}
        for chunk in chunks:
            first = len(inputs["ids"])
            count = len(chunk.keys)
            if min(chunk.keys) < 0:
                write_embeddings(self._runtime, self._decoder, chunk, first)
                self.media.load(chunk, first)  # second, because the host's rows are written with zeros between them
            self._write_masks(chunk, len(inputs["selected"]))
            inputs["ids"] += [max(key, -1) for key in chunk.keys]
            if self._coordinates:
                inputs["positions"] += self._coordinates.of(chunk, self.media.fields)
            else:
                inputs["positions"] += chunk.positions
            inputs["slots"] += chunk.slots()
            inputs["visible"] += range(chunk.start + 1, chunk.start + count + 1)
            inputs["table_starts"] += [len(inputs["tables"])] * count
            inputs["tables"] += whole_blocks(chunk.pages)
            inputs["selected"] += range(first + count - chunk.want.rows, first + count)
        if "decoder.window_tables" in self._runtime.program.buffers:
            inputs |= {"window_tables": inputs["tables"], "window_slots": inputs["slots"]}
        write_inputs(self._runtime, "decoder", rows=[len(inputs["ids"])], outputs=[len(inputs["selected"])], **inputs)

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
            write_inputs(self._runtime, "decoder", entries=np.ravel(entries), attention=np.zeros(len(entries) * PAGE))
        return score_starts

    def _read_logits(self, first: int, stop: int) -> Array:
        """Reads some outputs' logits. The soft cap is applied only here, since it cannot change an argmax."""
        size = self._padded_vocab_size
        logits = self._runtime.read("decoder.logits", first * size, stop * size)
        if cap := self._decoder.logit_cap:
            logits = cap * np.tanh(logits / cap)
        return logits.reshape(-1, size)[:, : self._decoder.vocab_size]

    def move(self, moves: Sequence[Move]) -> None:
        if self._coordinates:
            self._coordinates.move(moves)
        for start in range(0, len(moves), MAX_ROWS):
            sources, slots, shifts = map(list, zip(*moves[start : start + MAX_ROWS], strict=True))
            if self._coordinates:  # such a model cannot shift, so every coordinate of every shift is 0
                shifts = [0] * (FIELDS * len(slots))
            write_inputs(self._runtime, "decoder", rows=[len(slots)], sources=sources, slots=slots, positions=shifts)
            if "decoder.window_tables" in self._runtime.program.buffers:
                write_inputs(self._runtime, "decoder", window_sources=sources, window_slots=slots)
            self._runtime.run("move")

    def read_page(self, page: int) -> bytes:
        parts = [self._runtime.read(name, page * size, (page + 1) * size) for name, size in self._page_sizes.items()]
        if self._coordinates:
            parts.append(self._coordinates.page(page))
        return b"".join(part.tobytes() for part in parts)

    def write_page(self, page: int, data: bytes) -> None:
        offset = 0
        for name, size in self._page_sizes.items():
            words = np.frombuffer(data, np.uint16, size, offset)
            self._runtime.write(name, words, page * size)
            offset += words.nbytes
        if self._coordinates:
            self._coordinates.page(page)[:] = np.frombuffer(data, np.int64, PAGE, offset)

    def embed(self, tokens: Array) -> Array:
        assert self._embedding_format
        width = self._decoder.stack.width
        rows = read_rows(self._embedding, self._embedding_format, tokens)[:, :width]
        return np.pad(rows * np.float32(self._decoder.embedding_scale), [(0, 0), (0, self.limits.width - width)])
