"""Runs any of transformers' models as an engine, with a cache of the model's own kind for each sequence."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from nano.arrays import Array
from nano.cache.prefix import Move
from nano.cache.sequence import Sequence as CachedSequence
from nano.engines.context import pages_for
from nano.engines.hf_generation import Generation, ModuleState
from nano.engines.hf_library import failing_as, torch
from nano.engines.hf_pictures import PlacedPicture, ProcessorPictures
from nano.engines.protocol import MAX_RECURRENT_SEQUENCES, Chunk, Limits
from nano.engines.whole_pictures import CUT_PICTURE, WholePictureStore
from nano.errors import InputError
from nano.weights.program import MAX_ROWS

_STAND_IN = 0
"""The token whose place an embedding from the caller takes."""
_PROBE_TOKENS = [3, 4, 5, 6]


@dataclass
class _Record:
    """All of a sequence's rows, of which the model may have seen only the first."""

    keys: list[int] = field(default_factory=list)
    embeddings: dict[int, Array] = field(default_factory=dict)
    """The caller's embeddings, by the number of their row."""
    pictures: list[PlacedPicture] = field(default_factory=list)
    generation: Generation | None = None
    computed: int = 0

    def fork(self, length: int) -> "_Record":
        """Returns a copy with the first `length` keys, which must take in all those that are computed."""
        generation = self.generation.fork() if self.generation else None
        return _Record(self.keys[:length], dict(self.embeddings), list(self.pictures), generation, self.computed)

    def span(self, start: int, stop: int) -> tuple[list[int], dict[int, Array]]:
        """Returns the tokens of these rows, and the embeddings among them, numbered from `start`."""
        tokens = [key if key >= 0 else _STAND_IN for key in self.keys[start:stop]]
        return tokens, {row - start: self.embeddings[row] for row in range(start, stop) if row in self.embeddings}


class StatefulTransformers(WholePictureStore[Image.Image]):
    """Runs each sequence as transformers' `generate` would.

    A model takes its pictures only in its first pass. So rows wait until their logits are wanted, and a further
    picture starts the sequence again. The state after the latest first pass is kept for any sequence that begins alike,
    which spares the branches of `choices`, and several questions about one picture, from running it again.
    """

    can_rewind = False

    def __init__(self, model: Any, pictures: ProcessorPictures | None, context: int, max_idle: int) -> None:
        super().__init__()
        self.max_idle = max_idle
        self._model = model
        self._pictures = pictures
        self._modules = ModuleState(model)
        self._states: dict[CachedSequence, _Record] = {}
        self._checkpoint = _Record()
        self._problem = f"transformers cannot run this {model.config.model_type} model"

        needs_picture = pictures is not None and pictures.is_captioner
        with failing_as(self._problem):
            vocab_size, self._resumes_in_bulk = self._probe_with_picture() if needs_picture else self._probe()
            self._table = None if needs_picture else model.get_input_embeddings()
            width = self.embed(np.zeros(1, int)).shape[-1] if self._table else 0
        self.limits = Limits(
            width,
            vocab_size,
            context,
            pages_for(context),
            MAX_ROWS,
            MAX_RECURRENT_SEQUENCES,
            can_shift=False,
            takes_embeddings=not needs_picture,
            media_rows=context if pictures else 0,
        )

    def _begin(self, tokens: list[int], pictures: Sequence[PlacedPicture]) -> Generation:
        if self._pictures and (pictures or self._pictures.is_captioner):
            inputs = self._pictures.inputs(tokens, pictures)
        else:
            inputs = {
                "input_ids": torch.tensor([tokens]),
                "attention_mask": torch.ones(1, len(tokens), dtype=torch.long),
            }
        return Generation(self._model, self._modules, inputs)

    def _probe(self) -> tuple[int, bool]:
        """Returns the size of the vocabulary, and whether the model can go on from its cache with several rows."""
        whole = self._begin(_PROBE_TOKENS, []).start({}, 1)
        split = self._begin(_PROBE_TOKENS[:2], [])
        split.start({}, 0)
        try:
            resumed = split.extend(_PROBE_TOKENS[2:], {}, 1)
        except (RuntimeError, ValueError, AssertionError):  # `generate` itself only ever goes on with one row.
            return whole.shape[-1], False
        return whole.shape[-1], torch.allclose(resumed, whole, 1e-4, 1e-4)

    def _probe_with_picture(self) -> tuple[int, bool]:
        blank = PlacedPicture(Image.new("RGB", (64, 64)), range(1))
        return self._begin([_STAND_IN], [blank]).start({}, 1).shape[-1], False

    def _prepare(self, pixels: Array) -> Image.Image:
        return Image.fromarray(pixels)

    def step(self, chunks: Sequence[Chunk]) -> list[Array]:
        with failing_as(self._problem):
            return [chunk.want.answer(self._run(chunk)) for chunk in chunks]

    def _run(self, chunk: Chunk) -> Array:
        """Takes in a chunk, and returns the logits of the rows that it asks about."""
        if not chunk.start:
            self._states[chunk.sequence] = _Record()
        record = self._states[chunk.sequence]
        self._append(record, chunk)
        wanted = chunk.want.rows
        may_wait = self._pictures is not None or not self._resumes_in_bulk
        if may_wait and not wanted:
            return np.empty((0, self.limits.vocab_size), np.float32)

        first_wanted = len(record.keys) - wanted
        logits = [] if record.generation else [self._start(record, first_wanted)]
        while record.computed < len(record.keys):
            logits.append(self._extend(record, first_wanted))
        return np.asarray(torch.cat(logits).numpy())

    def _append(self, record: _Record, chunk: Chunk) -> None:
        for row, key in enumerate(chunk.keys, len(record.keys)):
            if key in chunk.embeddings:
                record.embeddings[row] = chunk.embeddings[key]
            elif key < 0:
                image, number = self._picture_row(chunk, key)
                if number:
                    record.pictures.pop()
                record.pictures.append(PlacedPicture(image, range(row - number, row + 1)))
                record.generation = None
                record.computed = 0
        record.keys += chunk.keys

    def _first_pass(self, record: _Record) -> int:
        """Returns how many rows go into a sequence's first pass."""
        if not (self._pictures and record.pictures):
            return len(record.keys)
        end = record.pictures[-1].rows.stop
        if self._pictures.is_captioner:  # Its prompt ends with the picture.
            return end
        if end == len(record.keys):
            raise InputError(CUT_PICTURE)
        return end + 1  # Later positions and masks are carried on from the last row, so that must be text.

    def _start(self, record: _Record, first_wanted: int) -> Any:
        """Runs the first pass, or takes it from the checkpoint. Returns the logits from row `first_wanted` on."""
        length = self._first_pass(record)
        kept = self._checkpoint
        has_all_pictures = kept.computed >= length or not record.pictures
        begins_alike = record.keys[: kept.computed] == kept.keys
        if kept.generation and begins_alike and has_all_pictures and kept.computed <= first_wanted + 1:
            record.generation = kept.generation.fork()
            record.computed = kept.computed
            return record.generation.last_logits[: max(record.computed - first_wanted, 0)]

        self._checkpoint = _Record()  # which frees it before the new one is made
        tokens, embeddings = record.span(0, length)
        record.generation = self._begin(tokens, record.pictures)
        logits = record.generation.start(embeddings, max(length - first_wanted, 0))
        record.computed = length
        self._checkpoint = record.fork(length)
        return logits

    def _extend(self, record: _Record, first_wanted: int) -> Any:
        """Runs one more pass, and returns those of its logits that are from row `first_wanted` on."""
        assert record.generation
        start = record.computed
        record.computed = min(start + (MAX_ROWS if self._resumes_in_bulk else 1), len(record.keys))
        outputs = max(record.computed - max(first_wanted, start), 0)
        return record.generation.extend(*record.span(start, record.computed), outputs)

    def fork(self, source: CachedSequence, copy: CachedSequence) -> None:
        self._states[copy] = self._states[source].fork(len(copy))

    def truncate(self, sequence: CachedSequence, length: int) -> None:
        if not length:
            self._states.pop(sequence, None)

    def move(self, moves: Sequence[Move]) -> None:
        """Does nothing, since this engine keeps no data in pages."""

    def embed(self, tokens: Array) -> Array:
        assert self._table
        return np.asarray(self._table(torch.tensor(tokens, dtype=torch.long)).numpy())

    def close(self) -> None:
        vars(self).clear()  # which frees every tensor
