"""`SpeechMonitor`, which follows the work of the speech models for /healthz and /metrics."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from nano.errors import Busy, InputError, NanoError
from nano.speech.recognition import Cancelled

logger = logging.getLogger(__name__)

Task = Literal["recognition", "synthesis"]
_TASKS: tuple[Task, ...] = ("recognition", "synthesis")


class SpeechMonitor:
    """Counts the sound that was recognized and synthesized, and knows of work that has failed or is stuck."""

    def __init__(self) -> None:
        self.seconds: dict[Task, float] = dict.fromkeys(_TASKS, 0.0)
        """The seconds of sound that each task has dealt with."""
        self.errors: dict[Task, int] = dict.fromkeys(_TASKS, 0)
        self._failures: dict[Task, str] = {}
        self._under_way: dict[object, tuple[Task, float]] = {}

    @contextmanager
    def watch(self, task: Task, may_take_long: bool = False) -> Iterator[None]:
        """Marks a piece of work. Its failure is a problem until a later piece succeeds."""
        key = object()
        self._under_way[key] = task, math.inf if may_take_long else time.monotonic()
        try:
            yield
        except (InputError, Busy, Cancelled):
            raise
        except Exception as error:
            self._note_failure(task, error)
            raise
        else:
            self._failures.pop(task, None)
        finally:
            del self._under_way[key]

    def _note_failure(self, task: Task, error: Exception) -> None:
        self.errors[task] += 1
        cause = str(error) if isinstance(error, NanoError) else "The server's log has the details."
        failure = f"Speech {task} failed. {cause}"
        if failure != self._failures.get(task):
            logger.warning("Speech %s failed: %s", task, error)
        self._failures[task] = failure

    def under_way(self, task: Task) -> int:
        """Counts the pieces of work that threads are busy with."""
        return sum(each == task for each, _ in list(self._under_way.values()))

    def problems(self, stall_seconds: float) -> list[str]:
        """Returns a sentence for each task that is stuck, or whose last piece of work failed."""
        now = time.monotonic()
        stuck = {task for task, since in list(self._under_way.values()) if now - since > stall_seconds}
        stalls = [f"Speech {task} has been stuck for over {stall_seconds:g} s." for task in sorted(stuck)]
        return [*stalls, *self._failures.values()]
