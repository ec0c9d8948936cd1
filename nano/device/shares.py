"""Gives out the memory that the models leave: to cameras and plugins for long, and to other work for a moment."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from nano.device import plan
from nano.device.memory import megabytes
from nano.errors import Busy, TooLarge

RESERVED_FOR_WORK = 60_000_000
"""The bytes that can always be borrowed. A vision model's plan includes them."""
MOST_FOR_WORK = 520_000_000
"""The most that is lent at one time. It is enough to decode the largest picture that nano accepts."""
_WAIT_SECONDS = 30

_changed = threading.Condition()
_loans: list[int] = []
_waiting: list[object] = []


def _refusal(what: str, size: int, room: int, limit_name: str) -> TooLarge:
    return TooLarge(f"{what} needs {megabytes(size)}, but {limit_name} leaves only {megabytes(max(room, 0))}.")


class MemoryClaim:
    """A lasting share of the memory plan. A model that loads later leaves room for it."""

    def __init__(self, name: str) -> None:
        self._share = plan.Share(name)

    @property
    def size(self) -> int:
        return self._share.size

    def resize(self, size: int) -> None:
        """Sets the share's size. If it cannot grow that far, it stays as it was, and TooLarge is raised."""
        with _changed:
            if size > self.size:
                room, limit_name = plan.headroom(sum(_loans))
                if size > self.size + room:
                    raise _refusal(self._share.name, size, self.size + room, limit_name)
            self._share.resize(size)
            _changed.notify_all()

    def release(self) -> None:
        self.resize(0)


def _lendable() -> tuple[int, str]:
    """Returns the bytes that may be on loan at one time, and the name of the limit that decides that."""
    room, limit_name = plan.headroom(sum(_loans))
    if RESERVED_FOR_WORK + room > MOST_FOR_WORK:
        return MOST_FOR_WORK, "the limit on working memory"
    return RESERVED_FOR_WORK + max(room, 0), limit_name


def lendable_bytes() -> int:
    with _changed:
        return _lendable()[0]


def check_room(what: str, size: int) -> None:
    """Raises TooLarge unless a result of this size, which the caller will keep, fits beside all that is planned."""
    if size <= RESERVED_FOR_WORK:
        return
    with _changed:
        room, limit_name = plan.headroom(sum(_loans))
    room = RESERVED_FOR_WORK + max(room, 0)
    if size > room:
        raise _refusal(what, size, room, limit_name)


def _can_lend(what: str, size: int) -> bool:
    if sum(_loans) + size <= RESERVED_FOR_WORK:
        return True
    lendable, limit_name = _lendable()
    if size > lendable:
        raise _refusal(what, size, lendable, limit_name)
    return sum(_loans) + size <= lendable


@contextmanager
def borrow_memory(what: str, size: int, timeout: float = _WAIT_SECONDS) -> Iterator[None]:
    """Lends memory for a piece of work, such as decoding a picture. A borrower must not borrow again meanwhile.

    Borrowers wait in the order of their coming, except that the reserved bytes are lent at once when they are free.
    Raises TooLarge if the work would not fit even alone, and Busy if its turn does not come in time.
    """
    ticket = object()

    def has_turn() -> bool:
        fits = _can_lend(what, size)
        return fits and (_waiting[0] is ticket or sum(_loans) + size <= RESERVED_FOR_WORK)

    with _changed:
        _waiting.append(ticket)
        try:
            if not _changed.wait_for(has_turn, timeout):
                raise Busy(f"{what} waited {timeout:g} s for memory that other work is using. Try again soon.")
            _loans.append(size)
        finally:
            _waiting.remove(ticket)
            _changed.notify_all()
    try:
        yield
    finally:
        with _changed:
            _loans.remove(size)
            _changed.notify_all()
