"""Lets a chat on a model with eviction drop old turns, without computing the remaining ones again.

The dropped turns' rows stay in the cache until the policy evicts them. Only their keys are taken off the cache's
record, so that it matches the shorter prompt. The result has a salt that only this chat knows.
"""

from collections.abc import Callable, Sequence

from nano.backends.cache_control import CacheControl
from nano.backends.kv_cache import KVCache
from nano.cache.sequence import NO_SALT, common_prefix
from nano.chat.message import ChatMessage
from nano.chat.wrapping import Messages, system_count
from nano.prompt.rows import Rows


def _removed_span(before: list[int], after: list[int]) -> tuple[int, int] | None:
    """Returns the one span of keys whose removal turns `before` into `after`, if there is one.

    Of several such spans it takes the earliest, because the last tokens of a turn are not cached until the next begins.
    """
    start = common_prefix(before, after)
    length = len(before) - len(after)
    if length <= 0 or before[start + length :] != after[start:]:
        return None
    while start and before[start - 1] == before[start + length - 1]:
        start -= 1
    return start, start + length


class EvictingCache:
    """Tracks the salt under which one chat's rows are cached."""

    def __init__(self, control: CacheControl) -> None:
        self._control = control
        self._salt = NO_SALT
        self._oldest: ChatMessage | None = None

    def drop_turns(self, messages: Messages, kept: Messages, render: Callable[[Sequence[ChatMessage]], Rows]) -> None:
        """Prepares the cache for a reply whose prompt has only the `kept` messages."""
        # After a reset or a deletion, the rows of earlier turns must not go on influencing the replies.
        if messages[system_count(messages)] is not self._oldest:
            self._salt = NO_SALT
        if len(kept) < len(messages):
            before = render(messages).keys
            span = _removed_span(before, render(kept).keys)
            self._salt = self._control.skip(before, self._salt, *span) if span else NO_SALT
        self._oldest = kept[system_count(kept)]

    def new_handle(self) -> KVCache:
        """Returns a handle through which a reply goes on from the chat's rows."""
        return self._control.new_handle(self._salt)
