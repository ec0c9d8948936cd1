"""Gives out the memory that the models leave: to cameras and plugins for long, and to other work for a moment."""

import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from nano.device import plan
from nano.device.memory import megabytes
from nano.errors import Busy, TooLarge

RESERVED_FOR_WORK = 60_000_000
"""The bytes that a vision model's plan sets aside for loans."""
_KEPT_FOR_WORK = 30_000_000
"""The part of those that claims never take. They may take the rest, as a model can leave nothing else for a camera."""
_SMALL_LOAN = 15_000_000
MOST_FOR_WORK = 535_000_000
"""The most that is lent at one time. It is enough to decode the largest picture that nano accepts."""
_SMALLEST_POOL = 10_000_000
_SMALL_PART = 8
"""Large holders leave an eighth of a pool free, so that one huge picture does not shut ordinary ones out."""
_WAIT_SECONDS = 30
_POLL_SECONDS = 0.5
"""Room may also come with no signal: from another process, or from the garbage collector."""

_changed = threading.Condition()
_loans: list[int] = []
_waiting: list[object] = []
_pools: "weakref.WeakSet[MemoryPool]" = weakref.WeakSet()


def _refusal(what: str, size: int, room: int, limit_name: str) -> TooLarge:
    return TooLarge(f"{what} needs {megabytes(size)}, but {limit_name} leaves only {megabytes(max(room, 0))}.")


def _passing_bytes() -> int:
    return sum(_loans) + sum(pool.held for pool in _pools)


def _work_room(wanted: int = 0) -> tuple[int, str]:
    """Returns the reserved bytes and all that is unplanned, with the name of the limit that decides it."""
    room, limit_name = plan.headroom(_passing_bytes(), wanted)
    return max(RESERVED_FOR_WORK + room, _KEPT_FOR_WORK), limit_name


class MemoryClaim:
    """A lasting share of the memory plan. A model that loads later leaves room for it."""

    def __init__(self, name: str) -> None:
        self._share = plan.Share(name)
        weakref.finalize(self, self._share.resize, 0)

    @property
    def size(self) -> int:
        return self._share.size

    def _can_grow_to(self, size: int) -> bool:
        """Returns False while loans are in the way, and raises TooLarge if there is no room even without them."""
        room, limit_name = _work_room(size - self.size)
        largest = self.size + room - _KEPT_FOR_WORK
        if size > largest:
            raise _refusal(self._share.name, size, largest, limit_name)
        return size - self.size + _passing_bytes() <= room

    def resize(self, size: int, timeout: float = _WAIT_SECONDS) -> None:
        """Sets the share's size. If it cannot grow that far, it stays as it was, and TooLarge is raised."""
        with _changed:
            if size > self.size and not _wait_in_line(self, lambda: self._can_grow_to(size), timeout):
                raise TooLarge(f"{self._share.name} needs {megabytes(size)}, which other work is using for now.")
            self._share.is_estimate = False
            self._share.resize(size)
            _changed.notify_all()

    def try_resize(self, size: int) -> bool:
        """Sets the share's size if that is possible at once, and returns whether it was."""
        try:
            self.resize(size, timeout=0)
        except TooLarge:
            return False
        return True

    def estimate(self, size: int) -> None:
        """Sets bytes aside until the true size is known, if there is room. A model that needs them may take them."""
        with _changed:
            self._share.is_estimate = self.try_resize(size)

    def release(self) -> None:
        self.resize(0)


class MemoryPool:
    """A part of the unplanned memory, for holders that borrow while they hold it, such as requests with pictures.

    It is kept apart from the loans, so that neither can wait for the other for ever. Nothing here waits.
    """

    def __init__(self, name: str, most: int) -> None:
        self.name = name
        self.held = 0
        self._most = most
        with _changed:
            _pools.add(self)

    def part_of(self, room: int) -> int:
        """Returns the pool's size, which is half of the room that loans can spare."""
        return min(self._most, max((room - _KEPT_FOR_WORK) // 2, _SMALLEST_POOL))

    def capacity(self) -> int:
        with _changed:
            return self.part_of(_work_room()[0])

    def try_take(self, what: str, size: int, own: int = 0) -> bool:
        """Raises a holder's bytes from `own` to `size`, if they are free. Raises TooLarge if they never would be."""
        with _changed:
            room, limit_name = _work_room(2 * size)
            capacity = self.part_of(room)
            kept_for_small = capacity // _SMALL_PART
            if size > kept_for_small:
                capacity -= kept_for_small
            if size > capacity:
                raise _refusal(what, size, capacity, limit_name)
            if self.held - own + size > capacity:
                return False
            self.held += size - own
            return True

    def give_back(self, size: int) -> None:
        with _changed:
            self.held -= size
            _changed.notify_all()


def _wait_in_line(ticket: object, has_turn: Callable[[], bool], timeout: float) -> bool:
    """Returns whether `has_turn` became true in time. Large loans that are asked for later wait behind the ticket."""
    _waiting.append(ticket)
    try:
        deadline = time.monotonic() + timeout
        while not has_turn():
            remaining = deadline - time.monotonic()
            if remaining <= 0:
                return False
            _changed.wait(min(remaining, _POLL_SECONDS))
        return True
    finally:
        _waiting.remove(ticket)
        _changed.notify_all()


def _lendable(wanted: int = 0) -> tuple[int, str]:
    """Returns the bytes that may be on loan at one time, and the name of the limit that decides that."""
    room, limit_name = _work_room(2 * wanted)  # The pools take their part first.
    room -= sum(max(pool.held, pool.part_of(room)) for pool in _pools)
    return min((max(room, _KEPT_FOR_WORK), limit_name), (MOST_FOR_WORK, "the limit on working memory"))


def _largest_of(lendable: int) -> int:
    return max(lendable - _SMALL_LOAN, _KEPT_FOR_WORK)


def lendable_bytes() -> int:
    """Returns the bytes that may be on loan at one time."""
    with _changed:
        return _lendable()[0]


def process_plan() -> dict[str, int]:
    """Returns the most bytes that each part of the process may take, by name. Their sum is its planned peak."""
    parts: Counter[str] = Counter()
    with _changed:
        models = plan.committed_plans()
        for model in models:
            parts[model.name] += model.needs.total(model.context)
        for share in plan.committed_shares():
            parts[share.name] += share.size
        parts["rest of process"] = plan.planned_bytes() - sum(parts.values())
        for pool in _pools:
            parts[pool.name] += pool.capacity()
        parts["pictures being decoded"] = max(_lendable()[0] - RESERVED_FOR_WORK, 0)
    return dict(parts)


@contextmanager
def borrow_memory(what: str, size: int, timeout: float = _WAIT_SECONDS) -> Iterator[None]:
    """Lends memory for a piece of work, such as decoding a picture. A borrower must not borrow again meanwhile.

    Large loans are made in the order in which they were asked for. They leave room for small ones, which may pass
    them, so that a camera's frame never waits for a client's huge picture.
    Raises TooLarge if the work would not fit even alone, and Busy if its turn does not come in time.
    """
    ticket = object()

    def has_turn() -> bool:
        if sum(_loans) + size <= _KEPT_FOR_WORK:
            return True
        lendable, limit_name = _lendable(size)
        if size <= _SMALL_LOAN:
            return sum(_loans) + size <= lendable
        if size > _largest_of(lendable):
            raise _refusal(what, size, _largest_of(lendable), limit_name)
        small = sum(loan for loan in _loans if loan <= _SMALL_LOAN)
        return _waiting[0] is ticket and sum(_loans) + size + max(_SMALL_LOAN - small, 0) <= lendable

    with _changed:
        if not _wait_in_line(ticket, has_turn, timeout):
            raise Busy(f"{what} waited {timeout:g} s for memory that other work is using. Try again soon.")
        _loans.append(size)
    try:
        yield
    finally:
        with _changed:
            _loans.remove(size)
            _changed.notify_all()
