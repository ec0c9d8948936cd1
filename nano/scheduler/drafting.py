"""Keeps a trained draft head up to date with each job's rows, and asks it for drafts."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from nano.arrays import Array
from nano.cache.sequence import Sequence
from nano.engines.protocol import Chunk, DraftHeadEngine, OutputRequest
from nano.scheduler.edits import PageEditor
from nano.scheduler.job import Job

logger = logging.getLogger(__name__)


class _LastRow(NamedTuple):
    """The hidden state of a sequence's last row, and the length that the sequence had then."""

    hidden: Array
    length: int


class HeadDrafter:
    """Does nothing without a head. A draft never changes a reply, so the head's errors only turn it off."""

    def __init__(self, head: DraftHeadEngine | None, editor: PageEditor) -> None:
        self._head = head
        self._editor = editor
        self._last_rows: dict[Job, _LastRow] = {}

    @contextmanager
    def _errors_turn_it_off(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._head = None
            logger.warning("The draft head has failed, and replies go on without it: %s", error)

    def follow(self, chunks: Mapping[Job, Chunk], running: Mapping[Job, Sequence]) -> None:
        """Shows the head the rows that the jobs have kept of a step, now that the tokens after them are known."""
        if not self._head:
            return
        with self._errors_turn_it_off():
            lengths = [len(chunk.keys) for chunk in chunks.values()]
            states = np.split(self._head.hidden_states(sum(lengths)), np.cumsum(lengths)[:-1])
            kept_chunks = []
            kept_states = []
            for (job, chunk), hidden in zip(chunks.items(), states, strict=True):
                sequence = running.get(job)
                count = sequence.num_rows - chunk.start if sequence else 0
                if sequence and count > 0:
                    kept_chunks.append(self._following_tokens(job, sequence, count))
                    kept_states.append(hidden[:count])
                    self._last_rows[job] = _LastRow(hidden[count - 1].copy(), len(sequence))
            if kept_chunks:
                self._head.follow(kept_chunks, np.concatenate(kept_states))

    @staticmethod
    def _following_tokens(job: Job, sequence: Sequence, count: int) -> Chunk:
        """Returns the sequence's last rows with the token after each. 0 stands in for a picture's row, or for none."""
        following = [*job.rows.keys[len(sequence) - count + 1 : len(sequence) + 1], 0][:count]
        rows = range(sequence.num_rows - count, sequence.num_rows)
        return Chunk([max(key, 0) for key in following], {}, sequence.pages, rows.start, rows, OutputRequest(0))

    def propose(self, job: Job, sequence: Sequence, limit: int) -> list[int]:
        """Returns up to `limit` drafts for a job that lacks only its last row."""
        last = self._last_rows.get(job)
        if not self._head or not last or last.length != len(sequence):
            return []
        row = sequence.num_rows
        self._editor.make_writable(sequence, row, row + limit)
        with self._errors_turn_it_off():
            return self._head.propose(sequence.pages, row - 1, last.hidden, max(job.rows.keys[-1], 0), limit)
        return []

    def release(self, job: Job) -> None:
        self._last_rows.pop(job, None)
