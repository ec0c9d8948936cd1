"""The decoder's part of the self-test. Its steps have the sizes that choose each of the GPU's kernels.

It has only the five pages that every engine has. A long context is a page table that lists two of them many times.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nano.architectures.spec import Decoder
from nano.arrays import Array, ceil_div, round_up
from nano.cache.prefix import Move
from nano.cache.states import StateSlots
from nano.engines.compiled import CompiledEngine
from nano.engines.protocol import Chunk, OutputRequest
from nano.errors import DeviceError
from nano.weights.program import PAGE

Outputs = dict[str, Array]
"""The rows that each part of the test gives, by a name that an error message can use."""

_PREFILLED = 40
_BATCHED = 52
_LENGTH = 53
_PAGES = [2, 0, 3, 1]
_SPARE_PAGE = 4
_SHIFT = 7
_ROWS = {
    "prefill": range(_PREFILLED - 1, _PREFILLED),
    "a short step": range(_PREFILLED, _BATCHED),
    "batched decode after a move": range(_BATCHED - 1, _LENGTH),
}
"""The rows whose logits each of the three steps gives."""

_STATE_SLOTS = {_PREFILLED: 2, _BATCHED - 1: 0, _BATCHED: 4}
"""Where a recurrent model keeps its state after so many rows."""

_SPLITS = 16
"""The most blocks among which the GPU splits a row's pages. It uses them all for a multiple of that."""
_LONG_PAGES = 3 * _SPLITS
_LARGEST_WINDOW = 8192
_MOST_BEYOND_WINDOW = 1024
REFERENCE_PAGES = _LONG_PAGES + round_up((_LARGEST_WINDOW + _MOST_BEYOND_WINDOW) // PAGE, _SPLITS)
"""The most entries that the long contexts add to the reference's page tables."""


def tokens_for(count: int, vocab_size: int) -> list[int]:
    return [(row * 7919 + 13) % vocab_size for row in range(count)]


def _chunk(decoder: Decoder, pages: list[int], start: int, stop: int, want: OutputRequest, shift: int = 0) -> Chunk:
    tokens = tokens_for(_LENGTH, decoder.vocab_size)[start:stop]
    saved = {length: slot for length, slot in _STATE_SLOTS.items() if start < length <= stop and len(tokens) > 1}
    states = StateSlots(_STATE_SLOTS[start] if start else None, saved)
    return Chunk(tokens, {}, pages, start, range(start + shift, stop + shift), want, states=states)


def _logits(rows: int) -> OutputRequest:
    return OutputRequest(rows, logits=True)


@dataclass(frozen=True)
class _LongContext:
    """One new row after many pages. It comes as an embedding, as a picture's rows do, and its scores are added up."""

    pages: int
    window: int = 0
    """The sliding window that it is there to go beyond, if the usual length does not."""

    @property
    def name(self) -> str:
        return f"a step after {(self.pages - 1) * PAGE} rows"

    def chunk(self, engine: CompiledEngine, decoder: Decoder, last_page: int = _SPARE_PAGE) -> Chunk:
        # The halves differ, so it matters which pages are read. Both have the first row, which many heads rest on.
        first, second = _PAGES[:2]
        table = [first if page < self.pages // 2 or page % 3 == 0 else second for page in range(self.pages - 1)]
        position = 2 * PAGE
        width = decoder.stack.width
        parts = 1 + decoder.injections
        (embedding,) = engine.embed(np.array(tokens_for(position + 1, decoder.vocab_size)[-1:]))
        embedding[: parts * width] = np.tile(embedding[:width], parts)
        start = len(table) * PAGE
        scores = np.zeros(start + 1, np.float32)
        chunk = Chunk([-1], {-1: embedding}, [*table, last_page], start, [position], _logits(1), attention=scores)
        return replace(chunk, states=StateSlots(None, {}))

    def outputs(self, chunk: Chunk, logits: Array) -> Outputs:
        """Returns the logits, and a running total of the attention, as the pages' own shares may hardly differ."""
        assert chunk.attention is not None
        by_page = np.add.reduceat(chunk.attention, range(0, len(chunk.attention), PAGE))
        return {self.name: logits, f"the attention in {self.name}": np.cumsum(by_page)[None]}


def _long_contexts(decoder: Decoder) -> list[_LongContext]:
    """Returns the usual long context, and then a longer one if the model's window needs it."""
    windows = [attention.window or 0 for attention in decoder.stack.attentions]
    window = max((each for each in windows if each <= _LARGEST_WINDOW and each < decoder.max_positions), default=0)
    pages = round_up(ceil_div(window + min(window // 2, _MOST_BEYOND_WINDOW), PAGE), _SPLITS)
    return [_LongContext(_LONG_PAGES), *([_LongContext(pages, window)] if pages > _LONG_PAGES else [])]


def reference_outputs(engine: CompiledEngine, decoder: Decoder) -> Outputs:
    """Computes all the rows in one step, because numpy spends its time unpacking weights."""
    first = _PREFILLED - 1
    contexts = _long_contexts(decoder)
    chunks = [context.chunk(engine, decoder, _SPARE_PAGE + number) for number, context in enumerate(contexts)]
    logits, *long_logits = engine.step([_chunk(decoder, _PAGES, 0, _LENGTH, _logits(_LENGTH - first)), *chunks])
    outputs = {name: logits[rows.start - first : rows.stop - first] for name, rows in _ROWS.items()}
    for context, chunk, each in zip(contexts, chunks, long_logits, strict=True):
        outputs |= context.outputs(chunk, each)
    return outputs


def _check_attention_total(decoder: Decoder, chunk: Chunk, tolerance: float) -> None:
    """Checks that each head's attention adds up to 1. That needs no reference, so it serves older bundles too."""
    assert chunk.attention is not None
    if decoder.stack.has_position_bias:  # Such attention is never added up.
        return
    error = abs(chunk.attention.sum() / sum(each.heads for each in decoder.stack.attentions if each.shares is None) - 1)
    if not error <= tolerance:
        raise DeviceError(f"the total attention over {chunk.start} rows is off by {error:.0%}")


def device_outputs(engine: CompiledEngine, decoder: Decoder, tolerance: float, may_shift: bool) -> Iterator[Outputs]:
    """Yields the reference's rows, computed by a prefill, a short step, a move and a batched decode.

    The long context is in the first two steps, since many rows and few have different attention kernels.
    """
    context = [each for each in _long_contexts(decoder) if each.window < engine.limits.context][-1]
    in_prefill = context.chunk(engine, decoder)
    in_short_step = context.chunk(engine, decoder)

    # Rows that are computed twice get the same values. Here they push the rest into a second block of 64 rows.
    repeated = _chunk(decoder, _PAGES, 0, 2 * PAGE, OutputRequest(0))
    _, prefill, long_prefill = engine.step([repeated, _chunk(decoder, _PAGES, 0, _PREFILLED, _logits(1)), in_prefill])
    short_step = _chunk(decoder, _PAGES, _PREFILLED, _BATCHED, _logits(_BATCHED - _PREFILLED))
    short, long_decode = engine.step([short_step, in_short_step])

    # Rotary attention sees only distances, so shifting every position must change nothing.
    shift = _SHIFT if decoder.can_shift and may_shift else 0
    moved = [_SPARE_PAGE, *_PAGES[1:]]
    before = _chunk(decoder, _PAGES, 0, _BATCHED, OutputRequest(0)).slots()
    after = _chunk(decoder, moved, 0, _BATCHED, OutputRequest(0)).slots()
    engine.move([Move(source, destination, shift) for source, destination in zip(before, after, strict=True)])
    batch = [(_BATCHED - 1, _logits(1)), (_BATCHED, _logits(1)), (_BATCHED, OutputRequest(1))]
    *decoded, choice = engine.step([_chunk(decoder, moved, row, row + 1, want, shift) for row, want in batch])

    yield dict(zip(_ROWS, (prefill, short, np.concatenate(decoded)), strict=True))
    for chunk, logits in ((in_prefill, long_prefill), (in_short_step, long_decode)):
        yield context.outputs(chunk, logits)
        _check_attention_total(decoder, chunk, tolerance)
    if choice[0] != decoded[-1].argmax():
        raise DeviceError("it chose a token that does not have the highest score")
