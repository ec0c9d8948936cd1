"""Runs a compiled bidirectional encoder, on several texts at once, and applies its head."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nano.architectures.spec import BidirectionalEncoder, SequenceClassifier, SpanPredictor
from nano.arrays import Array, ceil_div
from nano.engines.buffers import read_activation, write_inputs
from nano.runtime.protocol import Runtime
from nano.weights.program import MAX_ROWS, MAX_TEXTS, PAGE


class Tokens(NamedTuple):
    """One input of an encoder, with its special tokens."""

    ids: Sequence[int]
    types: Sequence[int]
    """Each token's type, which tells the second text of a pair from the first."""

    @staticmethod
    def single(ids: Sequence[int]) -> "Tokens":
        return Tokens(ids, [0] * len(ids))


class BidirectionalRunner:
    """Lays texts end to end in one run, with no padding. Each has pages of its own, so none sees another."""

    def __init__(self, encoder: BidirectionalEncoder, read_tensor: Callable[[str], Array], runtime: Runtime) -> None:
        self._encoder = encoder
        self._runtime = runtime
        matrices = {SequenceClassifier: ("hidden", "out"), SpanPredictor: ("out",)}.get(type(encoder.head), ())
        self._head = {
            name: (read_tensor(f"{encoder.name}.head.{name}"), read_tensor(f"{encoder.name}.head.{name}.bias"))
            for name in matrices
        }
        # The pages are listed once and in order, so a text's page table is the part that starts at its first page.
        write_inputs(runtime, encoder.name, tables=np.arange(runtime.program.buffers[f"{encoder.name}.tables"].size))

    def batches(self, texts: Sequence[Tokens]) -> Iterator[Sequence[Tokens]]:
        """Cuts the texts, in order, into as many as one run takes."""
        first = rows = 0
        for number, text in enumerate(texts):
            if rows + len(text.ids) > self._encoder.max_positions or number - first == MAX_TEXTS:
                yield texts[first:number]
                first = number
                rows = 0
            rows += len(text.ids)
        if texts:
            yield texts[first:]

    def _positions(self, text: Tokens) -> Array:
        table = self._encoder.position_table
        if not table or table.pad_token is None:
            return np.arange(len(text.ids))
        is_counted = np.not_equal(text.ids, table.pad_token)
        return np.asarray(np.cumsum(is_counted) * is_counted + table.pad_token)

    def _run(self, texts: Sequence[Tokens]) -> None:
        encoder = self._encoder
        lengths = np.array([len(text.ids) for text in texts])
        pages = np.array([ceil_div(length, PAGE) for length in lengths])
        first_pages = np.repeat(np.cumsum(pages) - pages, lengths)
        places = np.concatenate([np.arange(length) for length in lengths])
        write_inputs(
            self._runtime,
            encoder.name,
            rows=[len(places)],
            ids=[token for text in texts for token in text.ids],
            positions=np.concatenate([self._positions(text) for text in texts]),
            slots=first_pages * PAGE + places,
            visible=np.repeat(lengths, lengths),
            table_starts=first_pages,
        )
        if encoder.type_embedding:
            types = np.concatenate([text.types for text in texts])
            write_inputs(self._runtime, encoder.name, types=np.minimum(types, encoder.token_types - 1))
        if encoder.stack.has_position_bias:
            self._runtime.write(f"{encoder.name}.visible", places + 1, encoder.max_positions)
        self._runtime.run(encoder.name)

    def encode(self, texts: Sequence[Tokens]) -> list[Array]:
        """Returns the last layer's rows for each text of one of the `batches`, before any final norm."""
        self._run(texts)
        ends = np.cumsum([len(text.ids) for text in texts])
        rows = read_activation(self._runtime, f"{self._encoder.name}.x", int(ends[-1]), self._encoder.stack.width)
        return [rows[end - len(text.ids) : end] for text, end in zip(texts, ends, strict=True)]

    def encode_for_decoder(self, ids: Sequence[int]) -> None:
        """Encodes the text that the decoder's steps then attend to. The decoder's cached rows are void afterwards."""
        write_inputs(self._runtime, "decoder", cross_visible=np.full(MAX_ROWS, len(ids)))
        self._run([Tokens.single(ids)])

    def _linear(self, name: str, rows: Array) -> Array:
        """Applies a matrix of the head. einsum starts no BLAS threads, which would spin beside the engine's."""
        matrix, bias = self._head[name]
        width = self._encoder.stack.width
        return np.asarray(np.einsum("...i,oi->...o", rows[..., :width], matrix[:, :width]) + bias)

    def class_logits(self, rows: Array) -> Array:
        """Returns a sequence classifier's logit for each label, given a text's rows."""
        head = self._encoder.head
        assert isinstance(head, SequenceClassifier)
        hidden = self._linear("hidden", rows[0])
        activated = np.tanh(hidden) if head.activation == "tanh" else np.maximum(hidden, 0)
        return self._linear("out", activated)[: head.labels]

    def span_logits(self, rows: Array) -> Array:
        """Returns [2, tokens]: each token's logit for being the answer's start, and for being its end."""
        return self._linear("out", rows)[:, :2].T
