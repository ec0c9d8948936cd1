"""The interface between the scheduler and a piece of work, such as a reply."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from enum import IntEnum

from nano.arrays import Array
from nano.cache.sequence import NO_SALT
from nano.engines.protocol import OutputRequest
from nano.prompt.rows import Rows


class Priority(IntEnum):
    """Decides which jobs get pages first, and how large a share of the engine's time they get."""

    HIGH = 0
    """Cameras, chats and calls from Python have this priority."""
    LOW = 1
    """Requests to the OpenAI API have this priority."""


class Job(ABC):
    """A sequence of rows for the engine to compute. A job that generates adds a row after each step.

    The scheduler calls `begin`, then `propose`, `plan` and `receive` for each step, and at last `finish`.
    They run on the scheduler's thread, and an error in one of them ends only this job. A job never sees a page.
    """

    rows: Rows
    """The rows that are known so far. The job ends when they are all in the cache, or when it sets `done`."""
    max_rows: int
    """The most rows that it can ever have."""
    salt = NO_SALT
    """It shares cached rows only with sequences that have this salt."""
    pinned = False
    """Whether its cached rows cannot be computed again from their keys. If so, it is never preempted."""
    priority = Priority.HIGH
    arrival = 0
    """The number of its request, in order of arrival. The scheduler sets it, and all jobs of a request share it."""
    done = False
    rewrote_rows = False
    """A job sets this when it has replaced rows that were computed, so that the cache drops them."""
    checkpoints: frozenset[int] = frozenset()
    """The lengths at which a recurrent model should keep its state. The scheduler adds where prompts often part."""
    resumes = True
    """Whether it computes rows. One that only edits pages may also have cached rows from which no step can go on."""

    ask_draft_head: Callable[[int], list[int]] | None = None
    """Returns up to so many drafts of the model's trained head. The scheduler sets it, and `propose` may call it."""

    @property
    def max_cached(self) -> int:
        """How many of its first rows may come from the cache. Rows whose logits it needs may not."""
        return len(self.rows)

    def cancelled(self) -> bool:
        """Returns whether the job should end early. The scheduler keeps asking, so nobody need wake it."""
        return False

    def begin(self, cached: int) -> None:  # noqa: B027, because most jobs need not know
        """Learns how many rows were found in the cache. This is called on admission, and again after a preemption."""

    def count_encoding(self, seconds: float) -> None:  # noqa: B027
        """Learns how long it has just waited for a tile of a picture to be preprocessed and encoded."""

    def propose(self, limit: int) -> list[int]:
        """Returns up to `limit` draft tokens to compute after its last row. This is called before each `plan`."""
        return []

    def plan(self, start: int, row_budget: int, output_budget: int) -> tuple[int, OutputRequest]:
        """Returns how many rows to compute from `start` on, and which outputs it needs of them and of any drafts.

        The budgets are what is left for it in this step. `row_budget` never reaches past its last row.
        """
        return row_budget, OutputRequest(0)

    def receive(self, result: Array) -> None:
        """Takes the outputs that `plan` asked for. It is not called if that asked for none."""
        raise NotImplementedError

    @abstractmethod
    def finish(self, error: BaseException | None) -> None:
        """Ends the job. This is called exactly once."""


class Prefill(Job):
    """A job that only puts its rows in the cache, while its caller waits."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.max_rows = len(rows)
        self._outcome: Future[None] = Future()
        self._abandoned = False

    def cancelled(self) -> bool:
        return self._abandoned

    def finish(self, error: BaseException | None) -> None:
        if error:
            self._outcome.set_exception(error)
        else:
            self._outcome.set_result(None)

    def wait(self) -> None:
        """Waits for the end and raises the job's error, if any. Interrupting the wait with Ctrl+C cancels the job."""
        try:
            self._outcome.result()
        finally:
            self._abandoned = True
