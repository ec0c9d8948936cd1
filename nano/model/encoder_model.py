"""What the models that have no scheduler have in common: their options, their lock and their closing."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from nano.device.arbiter import arbiter
from nano.errors import NanoError, unknown
from nano.model.options import LoadOptions, LoadTrait, load_options_with

OPTIONS = load_options_with(LoadTrait.CLIP)

M = TypeVar("M", bound="EncoderModel")


def parse_encoder_options(kind: str, given: dict[str, Any]) -> LoadOptions:
    """Checks load options, which must be among OPTIONS. `kind` names the kind of model in an error."""
    for name in given:
        if name not in OPTIONS:
            raise unknown(f"{kind} option", name, OPTIONS)
    return LoadOptions.parse({name: given.get(name) for name in OPTIONS if name != "api_token"})


def _close(free: Callable[[], None], lock: threading.Lock) -> None:
    with lock:
        free()


class EncoderModel:
    """A model with no scheduler, whose callers take turns at its engine."""

    def __init__(self, free: Callable[[], None]) -> None:
        """`free` closes the engine. It is called once, when no thread is using that."""
        self._lock = threading.Lock()
        self._finalizer = weakref.finalize(self, _close, free, self._lock)

    def _is_open(self) -> bool:
        return self._finalizer.alive

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Waits for any speech and until the engine is free, and holds it."""
        while True:
            arbiter.give_way()
            with self._lock:
                if not self._is_open():
                    raise NanoError("The model has been closed.")
                if not arbiter.seconds_to_wait():  # Speech may have begun while another caller had the engine.
                    yield
                    return

    def close(self) -> None:
        """Frees the model without waiting for the garbage collector."""
        self._finalizer()

    def __enter__(self: M) -> M:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
