"""Chooses the messages that stay when a chat outgrows its context."""

import bisect
import itertools
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from nano.backends.response import StreamingResponse
from nano.chat.message import ChatMessage
from nano.errors import ContextError

Messages = list[ChatMessage]
Length = Callable[[Sequence[ChatMessage]], int]
UNCOUNTED = sys.maxsize
"""The length of a prompt that is so long that its tokens were not counted."""


class Budget(NamedTuple):
    """The lengths, in tokens, that decide which messages stay in a prompt."""

    limit: int
    """A longer prompt leaves too little room for the reply, so the chat *wraps*: it drops its oldest turns."""
    wrap_tokens: int
    """A wrap keeps the newest turns that fit in this length."""
    hard_limit: int
    """A longer prompt cannot run at all."""


def system_count(messages: Messages) -> int:
    """Returns the number of system messages at the start."""
    return next((n for n, message in enumerate(messages) if message.role != "system"), len(messages))


def turn_starts(messages: Messages) -> list[int]:
    """Returns the index of the first of each run of user messages."""
    roles = [message.role for message in messages]
    return [n for n, role in enumerate(roles) if role == "user" and (n == 0 or roles[n - 1] != "user")]


def wrap_start(messages: Messages, length: Length, tokens: int) -> int | None:
    """Returns the index from which the most turns fit in `tokens` beside the system prompt, or the last turn's."""
    starts = turn_starts(messages)
    if not starts:
        return None
    system = messages[: system_count(messages)]
    fitting = bisect.bisect_left(starts, True, key=lambda start: length(system + messages[start:]) <= tokens)
    return starts[min(fitting, len(starts) - 1)]


class Estimates:
    """Corrects the estimated lengths of a remote server's prompts, from the counts and refusals that it has sent."""

    def __init__(self, context: int) -> None:
        self._context = context
        self._token_ratio = 1.0
        """The server's token count divided by the estimate. Digits, pictures and some languages raise it."""
        self._ceiling = sys.maxsize
        """An estimated length just below that of the last prompt that the server refused."""

    def learn(self, reply: StreamingResponse, asked: Messages, length: Length) -> None:
        """Compares the server's count of a prompt's tokens, or its refusal, with the estimate."""
        counted = reply.stats.input_tokens + reply.stats.cached_tokens
        if isinstance(reply.error, ContextError):
            self._ceiling = length(asked) - 1
            for message in itertools.takewhile(lambda message: message.role == "user", reversed(asked)):
                message.was_refused = True
        elif counted > self._context // 4:  # In a short prompt, the template's own tokens would weigh too much.
            self._token_ratio = max(counted / max(length(asked), 1), 1.0)

    def budget(self, limit: int, wrap_tokens: int) -> Budget:
        """Converts the server's tokens to estimated ones. Only a refusal sets a hard limit, never an estimate."""
        limit = min(int(limit / self._token_ratio), self._ceiling)
        wrap_tokens = min(int(wrap_tokens / self._token_ratio), self._ceiling // 2)
        return Budget(limit, wrap_tokens, self._ceiling)


def fit(messages: Messages, length: Length, budget: Budget) -> Messages:
    """Returns the messages that stay. A wrap drops many turns at once, because the rest must be computed again."""
    if length(messages) <= budget.limit:
        return messages
    system = system_count(messages)
    start = wrap_start(messages, length, min(budget.wrap_tokens, budget.limit)) or system
    kept = messages[:system] + messages[start:]
    needed = length(kept)
    if needed <= budget.hard_limit:
        return kept
    # A message that was refused makes one turn with the messages after it, and must not get them all refused too.
    refused = [message for message in messages[start:-1] if message.was_refused]
    if refused:
        return fit([message for message in messages if message is not refused[-1]], length, budget)
    for message in messages[start:]:
        message.was_refused = True
    if needed == UNCOUNTED and any(message.type == "video" for message in messages[start:]):
        raise ContextError(
            "A clip needs room for two frames, which the latest turn does not leave. "
            "Give fewer clips or less text, or raise max_context_len (--max-context-len)."
        )
    raise ContextError(
        f"The latest turn and the system prompt take {'far too many' if needed == UNCOUNTED else needed} tokens, "
        f"but the context has room for {budget.hard_limit}. "
        "Shorten them, or raise max_context_len (--max-context-len)."
    )
