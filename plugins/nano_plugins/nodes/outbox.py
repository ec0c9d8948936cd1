"""The queue that a sink keeps for its peer, so that a peer that stalls holds up nothing else in the graph."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any

from nano import Plugin
from nano.device.shares import MemoryClaim
from nano.errors import NanoError

logger = logging.getLogger(__name__)

MOST_EVENTS = 10_000
MOST_BYTES = 16_000_000
FLUSH_SECONDS = 2
"""How long a stop waits for the events that are queued."""
PATIENCE_SECONDS = 2
"""How long a peer may take nothing before a full queue stops waiting for it. A slow peer gets three times its pace."""

_CLAIM_STEP = 1_000_000
"""The memory plan learns of the queue in steps of this size, and the first is free."""
_OVERHEAD_BYTES = 200
_POLL_SECONDS = 0.1

# The reasons for a drop, as `--stats` shows them.
FULL = "the buffer is full"
STOPPED = "stopped"
FAILED = "failed"
NO_PICTURE = "its picture was given up"


@dataclass(eq=False, slots=True)
class Parcel:
    """An event in the form in which it is sent. It refers to no frame."""

    payload: Any
    size: int
    live: bool
    """Whether its source cannot wait."""
    attempts: int = 0
    picture: bytes = b""
    """A JPEG that goes with it if there is room. It is not part of `size`."""

    @property
    def held_bytes(self) -> int:
        return self.size + len(self.picture) + _OVERHEAD_BYTES


class Outbox:
    """A queue that is bounded in events and bytes. The node's thread fills it, and one other thread sends from it.

    When it is full the oldest picture is lost, and the oldest event only once there are no pictures.
    Only a source that can wait is held up, and only by a working peer.
    """

    def __init__(self, node: Plugin, peer: str, most_events: int | None = None, is_lossless: bool = False) -> None:
        """`peer` names the other end in messages. With `is_lossless`, a source that can wait does so for any time."""
        self.closed = threading.Event()
        self._node = node
        self._peer = peer
        self._most_events = most_events or MOST_EVENTS
        self._least_patience = math.inf if is_lossless else PATIENCE_SECONDS
        self._changed = threading.Condition()
        self._waiting: deque[Parcel] = deque()
        self._bytes = 0
        self._claim = MemoryClaim(f"the queue of {node.name}")
        self._in_flight: Parcel | None = None
        self._turn_began = 0.0
        """When the peer last took an event, or was given the first after a pause."""
        self._last_turn_seconds = 0.0
        self._is_away = False
        self._has_problem = False
        self._losses: dict[str, int] = {}
        """How many events have been lost for each reason since the peer was last up to date."""
        self._has_lost_pictures = False

    def __len__(self) -> int:
        return len(self._waiting)

    # The node's side

    def put(self, parcel: Parcel) -> None:
        with self._changed:
            while not self._has_room(parcel) and not parcel.live and self._is_worth_waiting():
                self._changed.wait(_POLL_SECONDS)
            if not self._make_room(parcel):
                return
            if not self._waiting:
                self._turn_began = time.monotonic()
            self._waiting.append(parcel)
            self._bytes += parcel.held_bytes
            self._announce()

    def wait_until_empty(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting, seconds)

    def close(self) -> None:
        """Gives the waiting events a moment, and then reports those that are left as lost."""
        self.wait_until_empty(FLUSH_SECONDS)
        with self._changed:
            self.closed.set()
            left = list(self._waiting)
            for parcel in left:
                self._remove(parcel)
                self._node.report_drop(STOPPED)
            self._announce()
        if left:
            self._node.report_problem(f"Events that were not delivered to {self._peer}: {len(left)}.")

    def _is_worth_waiting(self) -> bool:
        patience = max(self._least_patience, 3 * self._last_turn_seconds)
        return not (self._is_away or self._node.stopping.is_set() or time.monotonic() - self._turn_began > patience)

    def _has_room(self, parcel: Parcel) -> bool:
        """Returns whether the parcel fits. One of any size does if no other is waiting for its turn."""
        if not self._waiting or (len(self._waiting) == 1 and self._in_flight):
            return True
        size = self._bytes + parcel.held_bytes
        if len(self._waiting) >= self._most_events or size > MOST_BYTES:
            return False
        claimed = size - size % _CLAIM_STEP
        return claimed <= self._claim.size or self._claim.try_resize(claimed)

    def _make_room(self, parcel: Parcel) -> bool:
        """Drops the oldest events until the parcel fits. Returns False if it is so large that it was dropped itself."""
        while not self._has_room(parcel):
            if len(self._waiting) < self._most_events and self._give_up_a_picture(parcel):
                continue
            if parcel.size > MOST_BYTES:
                self._count_loss(FULL, f"An event of {parcel.size:,} bytes is too large to wait for {self._peer}.")
                return False
            self._count_loss(FULL, f"{len(self._waiting)} events wait for {self._peer}. The oldest are now lost.")
            self._remove(self._waiting[1 if self._in_flight else 0])
        return True

    def _give_up_a_picture(self, newcomer: Parcel) -> bool:
        """Drops the oldest picture that is not being sent, and returns whether there was one."""
        for parcel in chain(self._waiting, [newcomer]):
            if parcel.picture and parcel is not self._in_flight:
                self.lose_picture(parcel, f"Too many pictures wait for {self._peer}. The oldest events now go without.")
                return True
        return False

    # The sending thread's side

    def start(self, send: Callable[[Parcel], None], when_idle: Callable[[], None] | None = None) -> threading.Thread:
        """Starts a thread that calls `send` with the first parcel, until that calls `delivered` or `lose`."""

        def send_all() -> None:
            while not self.closed.is_set():
                parcel = self.take(1 if when_idle else None)
                try:
                    if parcel:
                        send(parcel)
                    elif when_idle and not self.closed.is_set():
                        when_idle()
                except Exception as error:  # The events after it must still go.
                    self._node.report_problem(error)
                    if parcel:
                        self.lose(parcel, FAILED)

        thread = threading.Thread(target=send_all, name=f"{self._node.name}-outbox", daemon=True)
        thread.start()
        return thread

    def take(self, seconds: float | None = 0) -> Parcel | None:
        """Returns the first parcel, if one comes in time. It stays in the queue, but is not dropped to make room."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self.closed.is_set(), seconds)
            self._in_flight = self._waiting[0] if self._waiting else None
            return self._in_flight

    def put_back(self) -> None:
        """Ends an attempt that failed. The parcel waits like any other."""
        with self._changed:
            self._in_flight = None

    def delivered(self, parcel: Parcel) -> None:
        with self._changed:
            self._last_turn_seconds = time.monotonic() - self._turn_began if not self._has_problem else 0.0
            self._turn_began = time.monotonic()
            if parcel is self._in_flight:
                self._remove(parcel)
            if self._losses and not self._waiting:
                logger.warning("%s has caught up. Events lost: %d.", self._node.name, sum(self._losses.values()))
                self._losses.clear()
            if parcel.picture and not self._waiting:
                self._has_lost_pictures = False
            self._announce()

    def lose(self, parcel: Parcel, reason: str, message: str | None = None) -> None:
        """Gives up on the parcel. Of the losses for one reason in a row, only the first is logged."""
        with self._changed:
            if parcel is self._in_flight:
                self._count_loss(reason, message)
                self._remove(parcel)
                self._announce()

    def stalled(self, problem: str, is_away: bool = False) -> None:
        """Shows a problem until `working`. A graph that has no more to do does not wait for a peer that `is_away`."""
        with self._changed:
            if not self.closed.is_set():
                self._node.report_problem(problem, lasting=True)
                self._has_problem = True
                self._is_away = is_away
                self._announce()

    def working(self) -> None:
        with self._changed:
            if self._has_problem and not self.closed.is_set():
                self._node.clear_problem()
                self._has_problem = False
                self._is_away = False
                self._turn_began = time.monotonic()
                self._announce()

    # Both sides

    def lose_picture(self, parcel: Parcel, message: str) -> None:
        """Lets an event go on without its picture. Of the losses in a row, only the first is logged."""
        with self._changed:
            if parcel in self._waiting:
                self._bytes -= len(parcel.picture)
            parcel.picture = b""
            self._node.report_drop(NO_PICTURE)
            if not self._has_lost_pictures:
                self._node.report_problem(NanoError(message))
            self._has_lost_pictures = True

    def _count_loss(self, reason: str, message: str | None) -> None:
        self._node.report_drop(reason)
        if message and reason not in self._losses:
            self._node.report_problem(NanoError(message))
        self._losses[reason] = self._losses.get(reason, 0) + 1

    def _remove(self, parcel: Parcel) -> None:
        self._waiting.remove(parcel)
        self._bytes -= parcel.held_bytes
        if parcel is self._in_flight:
            self._in_flight = None
        if self._bytes + _CLAIM_STEP <= self._claim.size or (self._claim.size and not self._waiting):
            self._claim.resize(self._bytes - self._bytes % _CLAIM_STEP)

    def _announce(self) -> None:
        self._node.set_unfinished(bool(self._waiting) and not self._is_away)
        self._changed.notify_all()
