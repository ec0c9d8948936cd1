"""The queue of one edge, and its rules for what waits, what is replaced and what is dropped.

There are no threads here. `Inbox` holds the lock and does the waiting. docs/graph.md states the same rules for users.

A *capture* is one frame or reading from a source. An *answer* is any later message about a capture.
"""

from collections import Counter, deque
from dataclasses import dataclass
from typing import Any

from nano.device.shares import MemoryClaim
from nano.graph.messages import Message, buffers_of

POLICIES = ("auto", "block", "latest")
DELIVERIES = ("newest", "queued", "lossless")

CAPACITY = 16
"""How many messages an edge holds. For answers about live frames, it is how many frames they may be about."""
CAPACITY_BYTES = 64_000_000
BACKLOG = 1000
"""How many messages an edge holds for a sink that has stalled."""
SOUND_SECONDS = 60.0
"""How much live sound an edge holds."""

STALE_SECONDS = 0.25
"""How long an answer waits before one about a newer frame replaces it. A quick receiver thus gets every answer."""
BEHIND_SECONDS = 1.0
"""How far a receiver may fall behind a live source before a full edge stops waiting for it."""
STALLED_SECONDS = 5.0
"""How long a sink may spend on one input before its edges grow to BACKLOG."""
STUCK_SECONDS = 60.0
"""How long a sink may spend on one input before it loses messages that could have waited."""

# The reasons for a drop, as `--stats` shows them.
REPLACED = "replaced by a newer one"
BEHIND = "too far behind"
SOUND_BEHIND = "too much sound waiting"
STALLED = "stalled"
FAILING = "failing"
INTERRUPTED = "interrupted"
DISCONNECTED = "disconnected"
STOPPED = "stopped"


@dataclass
class ReceiverState:
    """What an edge needs to know about its receiver, to decide whether to wait for it or to drop."""

    delivery: str = "queued"
    is_sink: bool = False
    needs_frame: bool = False
    """Whether `process` cannot be called without the metadata `frame`."""
    failing: bool = False
    busy_seconds: float = 0.0


class Edge:
    """A bounded queue from one output of a sender to a receiver."""

    def __init__(self, policy: str, drops: Counter[str]) -> None:
        """`drops` is the receiver's count of dropped messages by reason, which all its edges share."""
        self.policy = policy
        self.queue: deque[Message] = deque()
        self.sent = 0
        self.dropped = 0
        self.frames_shed = 0
        """How many waiting answers had to give up their frames."""
        self.connected = True
        self.nbytes = 0
        self._drops = drops
        self._claim = MemoryClaim("queued messages")
        """The bytes that wait, in the memory plan. The first message is left to its sender's share."""
        self._buffers: dict[Message, dict[int, int]] = {}
        """The size of each picture, array and text in each waiting message, by the object's id."""
        self._holders: Counter[int] = Counter()
        """How many waiting messages hold each of those. One that several share counts once towards `nbytes`."""
        self._last_taken: Any = None
        """The capture that the last message taken was about."""

    def offer(self, message: Message, receiver: ReceiverState) -> bool:
        """Queues the message, and drops others if the rules say so. Returns False if the sender must wait."""
        if message.is_sound and message.live and self.policy != "block":
            self._add_live_sound(message)
            return True
        if not message.is_sound and (self.policy == "latest" or (self.policy == "auto" and message.replaceable)):
            self._replace(message)
            return True
        if self.policy == "auto" and message.live:
            has_room = self._make_room_for_answer(message, receiver)
        else:
            has_room = self._make_room(message, receiver)
        if has_room:
            self._append(message)
        return has_room

    def take(self) -> Message:
        message = self.queue[0]
        self._remove(message)
        self._last_taken = _capture_of(message)
        return message

    def drop(self, message: Message, reason: str) -> None:
        """Counts a message as dropped, and takes it out of the queue if it is there."""
        if message in self._buffers:
            self._remove(message)
        self.dropped += 1
        self._drops[reason] += 1

    def drop_stale_answers(self, receiver: ReceiverState, older_than: float = STALE_SECONDS) -> None:
        """Drops answers about live frames that an answer about a newer frame of the same source has outdated."""
        if self.policy != "auto":
            return
        newest: list[Message] = []
        for message in reversed(list(self.queue)):
            if not message.live or message.replaceable or message.is_sound or not _wants_newest(message, receiver):
                continue
            latest = next((other for other in newest if other.source == message.source), None)
            if latest is None:
                newest.append(message)
            elif message.waited >= older_than and not self._keeps_its_place(message, latest):
                self.drop(message, REPLACED)

    def _keeps_its_place(self, answer: Message, latest: Message) -> bool:
        """Returns whether an outdated answer must still be delivered.

        The messages about one frame, such as the pieces of a reply, are delivered whole or not at all. So those about
        the newest frame stay, as do those about a frame that the receiver has begun on, or about a waiting onset.
        """
        first = next(other for other in self.queue if other.source == answer.source)
        protected = [_capture_of(latest), self._last_taken]
        if first.onset:
            protected.append(_capture_of(first))
        return _capture_of(answer) in protected

    def _replace(self, message: Message) -> None:
        """Keeps one message for each source. Under "auto", an onset that is the first to wait stays as well."""
        waiting = [other for other in self.queue if not other.is_sound]
        same_source = [other for other in waiting if other.source == message.source]
        if self.policy == "auto":
            same_source = [other for other in same_source if other.replaceable]
            if len(same_source) == 1 and same_source[0].onset:
                same_source = []
        if same_source:
            place = self.queue.index(same_source[-1])
            self.drop(same_source[-1], REPLACED)
            self._append(message, place)
            return
        replaceable = [other for other in waiting if other.replaceable or self.policy == "latest"]
        if len(replaceable) >= CAPACITY:
            self.drop(replaceable[0], REPLACED)
        self._append(message)

    def _add_live_sound(self, message: Message) -> None:
        """Queues sound whose source cannot wait. No piece makes up for another, so much of it is kept."""
        waiting = deque(other for other in self.queue if other.is_sound and other.live)
        seconds = sum(other.data.duration for other in (*waiting, message))
        while waiting and (seconds > SOUND_SECONDS or self._is_full(message, BACKLOG)):
            oldest = waiting.popleft()
            seconds -= oldest.data.duration
            self.drop(oldest, SOUND_BEHIND)
        self._append(message)

    def _make_room_for_answer(self, message: Message, receiver: ReceiverState) -> bool:
        """Makes room for an answer about a live frame. A camera cannot wait, so its sender is held up only briefly."""
        self.drop_stale_answers(receiver)
        if not self._is_full_of_answers(message):
            return True
        if _wants_newest(message, receiver):
            self.drop_stale_answers(receiver, older_than=0)
            if not self._has_too_many_answers(message):
                return True  # What remains is each source's newest, which is kept whatever its size.
        elif max(self.queue[0].waited, receiver.busy_seconds) < BEHIND_SECONDS and not receiver.failing:
            return False
        if not receiver.needs_frame and not _wants_newest(message, receiver):
            self._shed_frames(message)
        while self._is_full_of_answers(message):
            oldest = next((other for other in self.queue if other.live), None)
            if oldest is None:
                break  # Messages that could wait are never dropped for one that cannot.
            self.drop(oldest, FAILING if receiver.failing else BEHIND)
        return True

    def _make_room(self, message: Message, receiver: ReceiverState) -> bool:
        """Returns whether there is room for a message whose sender can wait.

        A full edge normally makes the sender wait. It drops or grows only if the receiver is failing or has stalled.
        """
        if not self._is_full(message, CAPACITY):
            return True
        if receiver.failing:
            self.drop(self.queue[0], FAILING)
            while self._is_over_bytes(message):
                self.drop(self.queue[0], FAILING)
            return True
        is_stalled_sink = receiver.is_sink and receiver.busy_seconds >= STALLED_SECONDS
        if not is_stalled_sink or self.policy == "block" or receiver.delivery == "lossless" or message.is_picture:
            return False
        if not receiver.needs_frame:
            self._shed_frames(message)
        while self._is_full(message, BACKLOG):
            if receiver.busy_seconds < STUCK_SECONDS:
                return False
            self.drop(self.queue[0], STALLED)
        return True

    def _shed_frames(self, incoming: Message) -> None:
        """Takes the frames from the oldest waiting answers, since a snapshot is worth less than its event."""
        for message in self.queue:
            if not self._is_over_bytes(incoming):
                return
            if message.metadata.get("frame") is not None and not message.is_picture:
                self._release(message)
                message.metadata["frame"] = None
                self._hold(message)
                self.frames_shed += 1

    def _is_full(self, message: Message, capacity: int) -> bool:
        return len(self.queue) >= capacity or self._is_over_bytes(message)

    def _is_full_of_answers(self, message: Message) -> bool:
        return self._has_too_many_answers(message) or self._is_over_bytes(message)

    def _has_too_many_answers(self, message: Message) -> bool:
        if len(self.queue) < CAPACITY:
            return False
        captures = {_capture_of(other) for other in [*self.queue, message]}
        return len(captures) > CAPACITY or len(self.queue) >= BACKLOG

    def _is_over_bytes(self, message: Message) -> bool:
        """Returns whether the message would take the edge over its bytes. A nearly empty edge takes any message.

        When the memory plan has no room for more, an edge is over its bytes sooner.
        """
        added = sum(size for key, size in _buffers_in(message).items() if key not in self._holders)
        if self.nbytes <= CAPACITY_BYTES // 100 or not added:
            return False
        size = self.nbytes + added
        return size > CAPACITY_BYTES or (size > self._claim.size and not self._claim.try_resize(size))

    def _append(self, message: Message, place: int | None = None) -> None:
        self.queue.insert(len(self.queue) if place is None else place, message)
        self._hold(message)

    def _remove(self, message: Message) -> None:
        self.queue.remove(message)
        self._release(message)

    def _hold(self, message: Message) -> None:
        self._buffers[message] = _buffers_in(message)
        for key, size in self._buffers[message].items():
            if key not in self._holders:
                self.nbytes += size
            self._holders[key] += 1

    def _release(self, message: Message) -> None:
        for key, size in self._buffers.pop(message).items():
            self._holders[key] -= 1
            if not self._holders[key]:
                del self._holders[key]
                self.nbytes -= size
        if not self._holders:
            self.nbytes = 0  # A buffer may have changed its size while it waited.
        if self._claim.size > self.nbytes:
            self._claim.resize(self.nbytes)


def _buffers_in(message: Message) -> dict[int, int]:
    return buffers_of([message.data, message.metadata.get("frame")])


def _capture_of(message: Message) -> tuple[str, str]:
    """Identifies the frame or reading that a message is about. Plugins may set both parts to any value."""
    return str(message.source), str(message.metadata.get("timestamp"))


def _wants_newest(message: Message, receiver: ReceiverState) -> bool:
    return receiver.delivery == "newest" or message.is_picture
