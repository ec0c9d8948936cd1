"""What a chat may do with a local model's KV cache, besides replying."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from nano.backends.embedder import Embedder, content_key
from nano.backends.kv_cache import KVCache
from nano.backends.saved_cache import restore_cache, save_cache
from nano.prompt.rows import Rows
from nano.scheduler.loop import Scheduler


class CacheControl:
    """Edits, saves and restores cached rows. Any thread but the scheduler's may use it."""

    def __init__(self, scheduler: Scheduler, embedder: Embedder) -> None:
        self._scheduler = scheduler
        self._embedder = embedder

    def new_handle(self, salt: int) -> KVCache:
        """Returns an empty handle, through which a reply goes on from the rows that have this salt."""
        return KVCache(self._scheduler, salt)

    def skip(self, keys: list[int], salt: int, start: int, stop: int) -> int:
        """Takes `start:stop` out of a cached sequence's keys, but keeps all its rows. Returns its new salt."""
        return self._scheduler.call(partial(self._scheduler.editor.skip_keys, keys, salt, start, stop))

    def clear(self) -> None:
        """Forgets all rows that no running reply uses."""
        self._scheduler.call(self._scheduler.cache.clear)

    def save(self, rows: Rows, path: Path) -> None:
        save_cache(self._scheduler, rows, path)

    def restore(self, path: Path, render: Callable[[], Rows]) -> None:
        """Restores a saved cache. `render` returns the prompt of the chat that it was saved with."""
        restore_cache(self._scheduler, path, partial(self._migrate_keys, render))

    def _migrate_keys(self, render: Callable[[], Rows], saved_keys: list[int]) -> list[int]:
        """Returns the saved keys with those of the chat's pictures in the current form.

        The first release keyed a picture's rows by the tower's output, so such a file's pictures are encoded once.
        """
        if min(saved_keys, default=0) >= 0:  # It has only tokens.
            return saved_keys
        prompt = render()
        pairs = zip(prompt.keys, saved_keys, strict=False)
        changed = [key for key, saved in pairs if key in prompt.tiles and saved != key and saved < 0]
        (embeddings,) = self._embedder.embed(Rows(changed, tiles={key: prompt.tiles[key] for key in changed}))
        old_keys = map(content_key, embeddings)
        new_keys = dict(zip(old_keys, changed, strict=True))
        return [new_keys.get(key, key) for key in saved_keys]
