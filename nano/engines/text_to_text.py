"""Presents an encoder-decoder model such as T5 to the scheduler, as if it were a decoder alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nano.architectures.spec import BidirectionalEncoder
from nano.arrays import Array, ceil_div
from nano.cache.prefix import Move
from nano.cache.sequence import common_prefix
from nano.engines.bidirectional import BidirectionalRunner
from nano.engines.compiled import CompiledEngine
from nano.engines.protocol import Chunk, OutputRequest
from nano.errors import InputError
from nano.weights.program import MAX_ROWS, PAGE


class TextToText:
    """An `Engine` whose sequences are the encoder's text, which ends with </s>, and then the decoder's tokens.

    The scheduler's pages hold only token ids, so whatever it shares or reuses is right for any text. The keys and
    values are kept for the latest text alone, which is why one sequence runs at a time.
    """

    def __init__(self, engine: CompiledEngine) -> None:
        self._engine = engine
        self.limits = replace(engine.limits, outputs=1, takes_embeddings=False)
        self._tokens = np.zeros((self.limits.pages, PAGE), np.int64)
        self._text: list[int] = []
        """The text that the encoder has read last."""
        self._decoded: list[int] = []
        """The decoder's tokens whose rows have been computed against that text."""

    def step(self, chunks: Sequence[Chunk]) -> list[Array]:
        results = []
        for chunk in chunks:
            self._tokens.flat[chunk.slots()] = chunk.keys
            tokens = self._tokens[list(chunk.pages)].ravel()[: chunk.start + len(chunk.keys)].tolist()
            results.append(self._predict(tokens, chunk.want) if chunk.want.rows else np.empty(0, np.int32))
        return results

    def _predict(self, tokens: list[int], want: OutputRequest) -> Array:
        """Returns what is wanted of the token after these. All of them up to the last </s> are the encoder's."""
        if BidirectionalEncoder.end_token not in tokens:
            raise InputError("T5 predicts only what follows a whole prompt, which ends with </s>.")
        end = len(tokens) - tokens[::-1].index(BidirectionalEncoder.end_token)
        if tokens[:end] != self._text:
            self._text = []  # An encoder that fails has spoilt the old text's keys too.
            self._decoded = []
            self._engine.runner(BidirectionalRunner).encode_for_decoder(tokens[:end])
            self._text = tokens[:end]
        return self._decode([BidirectionalEncoder.start_token, *tokens[end:]], want)

    def _decode(self, tokens: list[int], want: OutputRequest) -> Array:
        """Computes the decoder's rows after those that the last call shares, and at least the last."""
        del self._decoded[common_prefix(self._decoded, tokens[:-1]) :]
        for start in range(len(self._decoded), len(tokens), MAX_ROWS):
            stop = min(start + MAX_ROWS, len(tokens))
            chunk = Chunk(tokens[start:stop], {}, range(ceil_div(stop, PAGE)), start, range(start, stop), want)
            (result,) = self._engine.step([chunk])
            self._decoded += chunk.keys
        return result

    def move(self, moves: Sequence[Move]) -> None:
        for source, destination, _ in moves:
            self._tokens.flat[destination] = self._tokens.flat[source]

    def embed(self, tokens: Array) -> Array:
        return self._engine.embed(tokens)

    def close(self) -> None:
        self._engine.close()
