"""With eviction, a chat that drops old turns goes on from the cache that it has, and does not compute the rest again.

Their rows stay there until the policy evicts them. Only their keys are taken off the cache's record, so that it matches
the shorter prompt. That starts a lineage which no other request can ask for.
"""

from collections.abc import Callable, Sequence

from nano.backends.awaited import skip
from nano.backends.kv_cache import KVCache
from nano.cache.prefix import common_prefix
from nano.chat.message import ChatMessage
from nano.chat.wrapping import Messages, system_count
from nano.prompt.rows import Rows
from nano.scheduler.loop import Scheduler


def _gap(before: list[int], after: list[int]) -> tuple[int, int] | None:
    """The span that went, as early as it can lie: the last tokens of a turn are not cached until the next begins."""
    start, gone = common_prefix(before, after), len(before) - len(after)
    if gone <= 0 or before[start + gone :] != after[start:]:
        return None
    while start and before[start - 1] == before[start + gone - 1]:
        start -= 1
    return start, start + gone


class Continuity:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._lineage = scheduler, 0
        self._oldest: ChatMessage | None = None

    def follow(self, messages: Messages, kept: Messages, render: Callable[[Sequence[ChatMessage]], Rows]) -> None:
        """Before a reply for which only `kept` stay. After a reset or a deletion, what went before must not linger."""
        if messages[system_count(messages)] is not self._oldest:
            self._lineage = 0
        if len(kept) < len(messages):
            gap = _gap(before := render(messages).keys, render(kept).keys)
            self._lineage = skip(self._scheduler, before, self._lineage, *gap) if gap else 0
        self._oldest = kept[system_count(kept)]

    def cache(self) -> KVCache:
        """For a reply to take over."""
        cache = KVCache(self._scheduler, can_shift=True)
        cache.lineage = self._lineage
        cache.acquire()
        return cache
