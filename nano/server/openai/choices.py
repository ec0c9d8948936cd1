"""Reads one reply to a request as a series of deltas. A reply that is not streamed is a single delta."""

import codecs
import math
from collections.abc import Callable
from typing import NamedTuple

from nano.backends.response import StreamingResponse
from nano.decoding.scores import TokenScore
from nano.server.openai.tools import Reader, Reading


class CallDelta(NamedTuple):
    """The new part of one tool call."""

    number: int
    name: str | None
    """The function's name, which only the first delta of a call has."""
    arguments: str


class Delta(NamedTuple):
    """What a reply has gained since its previous delta."""

    text: str
    calls: list[CallDelta]
    scores: list[tuple[int, TokenScore]]
    """For each new token, its offset in the reply's text and its score."""
    finish_reason: str | None
    reasoning: str = ""

    @property
    def is_empty(self) -> bool:
        return not (self.text or self.calls or self.scores or self.finish_reason or self.reasoning)


class _ScoreCursor:
    """Hands out a token's score once its text is shown, so that those of stop strings and tool calls are never sent."""

    def __init__(self, reply: StreamingResponse, trim: bool) -> None:
        self._reply = reply
        self._scores = reply.scores
        self._backend = reply.model.backend
        self._trim = trim
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._next_index = 0
        self._offset = 0
        self._is_first = True

    def take_before(self, length: float) -> list[tuple[int, TokenScore]]:
        """Returns the offset and score of each further token that starts in the first `length` characters."""
        found = []
        while self._next_index < len(self._scores) and self._offset < length:
            score = self._scores[self._next_index]
            self._next_index += 1
            if score.token in self._backend.hidden_tokens:
                continue
            found.append((self._offset, score))
            text = self._decoder.decode(self._backend.token_bytes(score.token))
            self._offset += len(text)
            if self._is_first:
                self._offset -= self._hidden_characters(text)
                self._is_first = False
        return found

    def _hidden_characters(self, first: str) -> int:
        """Returns how many characters at the start of the first token are not part of the text."""
        if self._reply.reasoning_tokens:
            return self._reply.unshown_characters
        return 1 if self._trim and first.startswith(" ") else 0


class Choice:
    """One entry of a response's `choices`: a reply, and how much of it has been sent."""

    def __init__(self, reply: StreamingResponse, reader: Reader, trim: bool = False) -> None:
        """`trim` says whether a space at the reply's start has been dropped."""
        self.replies = [reply]
        """The first reply and any retry of it. The last one is being read."""
        self._reader = reader
        self._seen = Reading("")
        self._scores = _ScoreCursor(reply, trim)
        self._seen_reasoning = 0

    def stop(self) -> None:
        for reply in self.replies:
            reply.stop()

    def retry(self) -> Callable[[], None] | None:
        """Returns a function that starts another reply in place of the one that has ended, or None to accept that."""
        return None

    def _read(self, finish_reason: str | None) -> Reading:
        return self._reader.read(self.replies[-1].text, finish_reason)

    def next_delta(self, ended: bool) -> Delta:
        """Returns what the reply has gained since the last call."""
        reason: str | None = self.replies[-1].finish_reason if ended else None
        before = self._seen
        now = self._read(reason)
        self._seen = now
        reasoning = self.replies[0].reasoning[self._seen_reasoning :]
        self._seen_reasoning += len(reasoning)
        # A reply that is cut off inside a character has tokens that never became text.
        wants_all_scores = reason == "length" and now.content == self.replies[0].text
        return Delta(
            text=now.content[len(before.content) :],
            calls=_call_deltas(before, now),
            scores=self._scores.take_before(math.inf if wants_all_scores else len(now.content)),
            finish_reason="tool_calls" if reason == "stop" and now.calls else reason,
            reasoning=reasoning,
        )


def _call_deltas(before: Reading, now: Reading) -> list[CallDelta]:
    """Returns a delta for each call that is new, or whose arguments have grown."""
    deltas = []
    for number, (name, arguments) in enumerate(now.calls):
        if number < len(before.calls):
            _, sent_arguments = before.calls[number]
            deltas.append(CallDelta(number, None, arguments[len(sent_arguments) :]))
        else:
            deltas.append(CallDelta(number, name, arguments))
    return [delta for delta in deltas if delta.name or delta.arguments]
