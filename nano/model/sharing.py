"""Keeps one instance of each model for each set of options, for callers that pass `use_cache`."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Shared(Generic[T]):
    """A thread-safe table of loaded models. `is_open` tells whether a model is still usable."""

    def __init__(self, is_open: Callable[[T], bool]) -> None:
        self._is_open = is_open
        self._lock = threading.RLock()
        self._models: dict[Hashable, T] = {}

    def get(self, key: Hashable, load: Callable[[], T]) -> T:
        """Returns the model for a key, and calls `load` if there is none or it has been closed.

        `load` may itself call `get` with another key, so one model can be kept under several.
        """
        with self._lock:
            if key not in self._models or not self._is_open(self._models[key]):
                self._models[key] = load()
            return self._models[key]

    def still_open(self) -> list[T]:
        """Returns each open model once. It takes no lock, so it does not wait for a model that is loading."""
        snapshot = list(self._models.values())
        return [model for model in dict.fromkeys(snapshot) if self._is_open(model)]
