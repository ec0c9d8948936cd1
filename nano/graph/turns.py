"""Turn numbers, which tell the data that an interrupt has cancelled from the data that came after it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from nano.graph.inbox import Inbox
from nano.graph.lock import graph_lock
from nano.graph.messages import Message


@dataclass
class Work:
    """One call of a plugin's `process`."""

    message: Message
    inbox: Inbox
    turn: int
    """The turn in which the call began."""


class _ThreadState(threading.local):
    work: Work | None = None


_thread = _ThreadState()
_latest_turn = 0


def current_work() -> Work | None:
    """Returns the innermost call of `process` on this thread."""
    return _thread.work


@contextmanager
def working_on(work: Work) -> Iterator[None]:
    outer = _thread.work
    _thread.work = work
    try:
        yield
    finally:
        _thread.work = outer


def latest_turn() -> int:
    return _latest_turn


def start_turn() -> int:
    """Returns a new turn's number. The caller's own work joins that turn, so that what it sends next is delivered."""
    global _latest_turn
    with graph_lock:
        _latest_turn += 1
        if _thread.work:
            _thread.work.turn = _latest_turn
        return _latest_turn


def turn_of_output() -> int:
    """Returns the turn of a message that this thread sends now. Work that was interrupted stays in its old turn."""
    with graph_lock:
        work = _thread.work
        if work and work.turn < work.inbox.turn:
            return work.turn
        return _latest_turn
