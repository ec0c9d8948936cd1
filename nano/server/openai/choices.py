"""One reply to a request, read as a series of changes. A reply that is not streamed is a single change."""

import codecs
import math
from collections.abc import Callable
from typing import NamedTuple

from nano.backends.response import StreamingResponse
from nano.decoding.scores import Token, TokenScore
from nano.server.openai.tools import Reader, Reading


class CallChange(NamedTuple):
    number: int
    name: str | None
    """Only when the call is new."""
    arguments: str


class Change(NamedTuple):
    text: str
    calls: list[CallChange]
    scores: list[tuple[int, TokenScore]]
    """With the place in the reply's text where each token starts."""
    finish_reason: str | None
    reasoning: str = ""


class _Scores:
    """Hands out each score when its token's text is shown, so that those of a stop or a call never are."""

    def __init__(self, reply: StreamingResponse, token_bytes: Callable[[Token], bytes], trim: bool) -> None:
        self._reply, self._scores, self._token_bytes, self._trim = reply, reply.scores, token_bytes, trim
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._next = self._offset = 0

    def before(self, length: float) -> list[tuple[int, TokenScore]]:
        found = []
        while self._next < len(self._scores) and self._offset < length:
            found.append((self._offset, score := self._scores[self._next]))
            text = self._decoder.decode(self._token_bytes(score.token))
            self._offset += len(text) - (0 if self._next else self._unshown(text))
            self._next += 1
        return found

    def _unshown(self, first: str) -> int:
        """Returns how many characters at the start of the first token are not part of the text."""
        if self._reply.reasoning_tokens:
            return self._reply.unshown_characters
        return int(self._trim and first.startswith(" "))


class Choice:
    def __init__(self, reply: StreamingResponse, reader: Reader, trim: bool = False) -> None:
        """`trim` says whether a space at the reply's start has been dropped."""
        self.replies = [reply]
        """The last is the one that is being read."""
        self._reader, self._seen = reader, Reading("")
        self._scores = _Scores(reply, reply.model.backend.token_bytes, trim)
        self._seen_reasoning = 0

    def stop(self) -> None:
        for reply in self.replies:
            reply.stop()

    def second_try(self) -> Callable[[], None] | None:
        """Once a reply has ended: the work that starts another in its place, if it will not do."""
        return None

    def _read(self, finish_reason: str | None) -> Reading:
        return self._reader.read(self.replies[-1].text, finish_reason)

    def change(self, ended: bool) -> Change:
        """Since the last call."""
        reason: str | None = self.replies[-1].finish_reason if ended else None
        before, now = self._seen, self._read(reason)
        self._seen = now
        reasoning = self.replies[0].reasoning[self._seen_reasoning :]
        self._seen_reasoning += len(reasoning)
        calls = [
            CallChange(number, None, arguments[len(before.calls[number][1]) :])
            if number < len(before.calls)
            else CallChange(number, name, arguments)
            for number, (name, arguments) in enumerate(now.calls)
        ]
        # A reply that is cut off inside a character has tokens that never became text.
        whole = reason == "length" and now.content == self.replies[0].text
        return Change(
            now.content[len(before.content) :],
            [call for call in calls if call.name or call.arguments],
            self._scores.before(math.inf if whole else len(now.content)),
            "tool_calls" if reason == "stop" and now.calls else reason,
            reasoning,
        )
