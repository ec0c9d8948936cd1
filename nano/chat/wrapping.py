"""Which messages stay when a chat outgrows its context."""

import bisect
import itertools
import sys
from collections.abc import Callable, Sequence

from nano.backends.response import StreamingResponse
from nano.chat.message import ChatMessage
from nano.errors import ContextError

Messages = list[ChatMessage]
Length = Callable[[Sequence[ChatMessage]], int]


def system_count(messages: Messages) -> int:
    return next((n for n, message in enumerate(messages) if message.role != "system"), len(messages))


def turn_starts(messages: Messages) -> list[int]:
    roles = [message.role for message in messages]
    return [n for n, role in enumerate(roles) if role == "user" and (n == 0 or roles[n - 1] != "user")]


def wrap_start(messages: Messages, length: Length, tokens: int) -> int | None:
    """Where the most turns start that fit in `tokens` beside the system prompt, or else the last turn."""
    starts, system = turn_starts(messages), messages[: system_count(messages)]
    fitting = bisect.bisect_left(starts, True, key=lambda start: length(system + messages[start:]) <= tokens)
    return starts[min(fitting, len(starts) - 1)] if starts else None


class Estimates:
    """What a chat has learnt of a remote server's counting, since the lengths of its prompts are only estimates."""

    def __init__(self, context: int) -> None:
        self._context = context
        self._density = 1.0
        """The server's tokens for each that is estimated. Digits, pictures and some languages have more."""
        self._ceiling = sys.maxsize
        """Below the shortest prompt that it has refused."""

    def learn(self, reply: StreamingResponse, asked: Messages, length: Length) -> None:
        counted = reply.stats.input_tokens + reply.stats.cached_tokens
        if isinstance(reply.error, ContextError):
            self._ceiling = length(asked) - 1
            for message in itertools.takewhile(lambda message: message.role == "user", reversed(asked)):
                message.was_refused = True
        elif counted > self._context // 4:  # in a short one, the template's own tokens would weigh too much
            self._density = max(counted / max(length(asked), 1), 1.0)

    def limits(self, limit: int, wrap_tokens: int) -> tuple[int, int, int]:
        """For `fit`. An estimate alone is no reason to refuse a turn."""
        limit, wrap_tokens = int(limit / self._density), int(wrap_tokens / self._density)
        return min(limit, self._ceiling), min(wrap_tokens, self._ceiling // 2), self._ceiling


def fit(messages: Messages, length: Length, limit: int, wrap_tokens: int, hard_limit: int) -> Messages:
    """All the messages if they fit in `limit`. Otherwise many turns go at once, since the rest is computed again."""
    if length(messages) <= limit:
        return messages
    system = system_count(messages)
    start = wrap_start(messages, length, min(wrap_tokens, limit)) or system
    kept = messages[:system] + messages[start:]
    if (needed := length(kept)) <= hard_limit:
        return kept
    # What was refused before must not sink every later message, with which it makes one turn.
    if refused := [message for message in messages[start:-1] if message.was_refused]:
        return fit(
            [message for message in messages if message is not refused[-1]], length, limit, wrap_tokens, hard_limit
        )
    for message in messages[start:]:
        message.was_refused = True
    raise ContextError(
        f"The latest turn and the system prompt take {needed} tokens, but the context has room for {hard_limit}. "
        "Shorten them, or raise max_context_len (--max-context-len)."
    )
