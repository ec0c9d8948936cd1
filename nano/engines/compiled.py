"""The compiled engine: fills a bundle's input buffers, runs a routine, and reads the results."""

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
from nano.engines.tower import Tower
from nano.runtime.protocol import Runtime
from nano.weights.bundle import WEIGHTS, Bundle
from nano.weights.layout import TILE, read_rows
from nano.weights.program import INTERFACE, MAX_OUTPUTS, MAX_ROWS, PAGE


class CompiledEngine:
    def __init__(self, bundle: Bundle, spec: ModelSpec, context: int, runtime: Runtime, kernels: str = "") -> None:
        """Takes over `runtime`, which must have the pages for `context`, and runs the bundle's `kernels` if any."""
        decoder, pages = spec.decoder, pages_for(context)
        self._decoder, self._runtime, width = decoder, runtime, decoder.stack.width
        self._tower = Tower(bundle.values, spec.vision, width, runtime) if spec.vision else None
        self._coordinates = Coordinates(pages * PAGE) if decoder.stack.rotary and decoder.stack.rotary.axes else None
        self._spec = spec
        whole_width = width * (1 + spec.injections) + (FIELDS if self._coordinates else 0)
        self._media = MediaStore(spec, context, runtime)
        self.limits = Limits(
            whole_width,
            decoder.vocab_size,
            context,
            pages,
            MAX_ROWS,
            MAX_OUTPUTS,
            spec.can_shift,
            media_rows=self._media.rows,
        )
        self._embedding = bundle.map_weights()["decoder.embedding"], bundle.matrices["decoder.embedding"]

        self._vocabulary = round_up(decoder.vocab_size, TILE)
        self._any_token = np.packbits(np.arange(self._vocabulary) < decoder.vocab_size, bitorder="little").view(
            np.uint32
        )
        self._masks: list[Array | None] = [None] * MAX_OUTPUTS
        write_rotaries(runtime, "decoder", decoder.stack)
        self._caches = [f"decoder.{layer}.cache" for layer in range(decoder.stack.layers)]
        self._page_size = bundle.program(kernels).buffers[self._caches[0]].size if kernels else 0
        self.identity = " ".join(
            str(part) for part in (INTERFACE, kernels, *map(bundle.files.get, (WEIGHTS, "config.json")))
        )

    def step(self, chunks: Sequence[Chunk]) -> list[Array]:
        inputs: dict[str, list[int]] = {
            name: [] for name in ("ids", "positions", "slots", "visible", "table_starts", "tables", "selected")
        }
        for chunk in chunks:
            first, count = len(inputs["ids"]), len(chunk.keys)
            if min(chunk.keys) < 0:
                write_embeddings(self._runtime, self._spec, chunk, first)
                self._media.load(chunk, first)  # second, because the host's rows are written with zeros between them
            self._write_masks(chunk, len(inputs["selected"]))
            inputs["ids"] += [max(key, -1) for key in chunk.keys]
            inputs["positions"] += (
                self._coordinates.of(chunk, self._media.fields) if self._coordinates else chunk.positions
            )
            inputs["slots"] += chunk.slots()
            inputs["visible"] += range(chunk.start + 1, chunk.start + count + 1)
            inputs["table_starts"] += [len(inputs["tables"])] * count
            inputs["tables"] += whole_blocks(chunk.pages)
            inputs["selected"] += range(first + count - chunk.want.rows, first + count)
        write_inputs(self._runtime, "decoder", rows=[len(inputs["ids"])], outputs=[len(inputs["selected"])], **inputs)
        self._run_step(chunks)

        results, first = [], 0
        for chunk in chunks:
            stop = first + chunk.want.rows
            if chunk.want.logits:
                logits = self._runtime.read("decoder.logits", first * self._vocabulary, stop * self._vocabulary)
                if cap := self._decoder.logit_cap:  # which keeps their order, so a choice needs none
                    logits = cap * np.tanh(logits / cap)
                results.append(logits.reshape(-1, self._vocabulary)[:, : self.limits.vocab_size])
            else:
                results.append(self._runtime.read("decoder.choices", first, stop))
            first = stop
        return results

    def _run_step(self, chunks: Sequence[Chunk]) -> None:
        entries: list[tuple[int, ...]] = []
        sums, first = [], 0
        for chunk in chunks:
            if chunk.attention is not None:
                sums.append((chunk.attention, len(entries) * PAGE))
                keys = range(0, len(chunk.attention), PAGE)
                entries += [(chunk.pages[key // PAGE], key, first, len(chunk.keys)) for key in keys]
            first += len(chunk.keys)
        self._runtime.write("decoder.weighed", [len(entries)])
        if entries:
            write_inputs(self._runtime, "decoder", entries=np.ravel(entries), attention=np.zeros(len(entries) * PAGE))
        self._runtime.run("step")
        for attention, start in sums:
            attention += self._runtime.read("decoder.attention", start, start + len(attention))

    def _write_masks(self, chunk: Chunk, first: int) -> None:
        mask = self._any_token if chunk.want.allowed is None else chunk.want.allowed
        for row in range(first, first + chunk.want.rows):
            if self._masks[row] is not mask:
                self._masks[row] = mask
                self._runtime.write("decoder.allowed", mask & self._any_token, row * len(mask))

    def move(self, moves: Sequence[Move]) -> None:
        if self._coordinates:
            self._coordinates.move(moves)
        for start in range(0, len(moves), MAX_ROWS):
            sources, slots, shifts = map(list, zip(*moves[start : start + MAX_ROWS], strict=True))
            shifts *= FIELDS if self._coordinates else 1  # then all are 0
            write_inputs(self._runtime, "decoder", rows=[len(slots)], sources=sources, slots=slots, positions=shifts)
            self._runtime.run("move")

    def read_page(self, page: int) -> bytes:
        size = self._page_size
        layers = [self._runtime.read(name, page * size, (page + 1) * size) for name in self._caches]
        return b"".join(
            part.tobytes() for part in [*layers, *([self._coordinates.page(page)] if self._coordinates else [])]
        )

    def write_page(self, page: int, data: bytes) -> None:
        size = self._page_size
        for number, name in enumerate(self._caches):
            self._runtime.write(name, np.frombuffer(data, np.uint16, size, 2 * size * number), page * size)
        if self._coordinates:
            self._coordinates.page(page)[:] = np.frombuffer(data, np.int64, PAGE, 2 * size * len(self._caches))

    def embed(self, tokens: Array) -> Array:
        width = self._decoder.stack.width
        rows = read_rows(*self._embedding, tokens)[:, :width] * np.float32(self._decoder.embedding_scale)
        return np.pad(rows, [(0, 0), (0, self.limits.width - width)])

    def encode_tile(self, pixels: Array) -> None:
        assert self._tower
        self._tower.encode(pixels)

    def store_tile(self, slots: Sequence[int]) -> None:
        assert self._tower
        self._media.store(self._tower, slots)

    def read_tile(self) -> Array:
        assert self._tower
        return self._tower.read_rows()

    def read_hidden_state(self) -> Array:
        assert self._tower
        return self._tower.read_hidden_state()

    def read_media(self, slots: Sequence[int]) -> Array:
        return self._media.read(slots)

    def close(self) -> None:
        self._runtime.close()
        del self._embedding  # the last hold on the mapped weights
