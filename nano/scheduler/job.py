"""What the scheduler asks of a piece of work."""

from abc import ABC, abstractmethod

from nano.arrays import Array
from nano.cache.prefix import PrefixCache, Sequence
from nano.engines.protocol import Engine, Want
from nano.prompt.rows import Rows


class Job(ABC):
    """A sequence to be computed. Its methods run on the scheduler's thread, and their errors end only this job."""

    rows: Rows
    """The rows known so far. The job is over once `done` is set or they are all in the cache."""
    most_rows: int
    """How many there can ever be."""
    lineage = 0
    arrival = 0
    gives_way = False
    """Whether it comes after all jobs that do not, and so waits in a queue of its own."""
    done = False
    rewinds = False
    """Set by a job that has replaced some of its rows, so that the cache forgets them."""

    @property
    def reusable(self) -> int:
        """How many of the rows may come from the cache."""
        return len(self.rows)

    def cancelled(self) -> bool:
        return False

    def begin(self, cached: int) -> None:  # noqa: B027, since most jobs do not care
        """Called once there is room, with the number of rows found in the cache, and again after a preemption."""

    def guess(self, most: int) -> list[int]:
        """Tokens to compute after its last row, which it is about to `plan`. It must want a result for each."""
        return []

    def plan(self, start: int, rows: int, outputs: int) -> tuple[int, Want]:
        """How many of the next `rows` to compute, and what to return for at most `outputs` of them."""
        return rows, Want(0)

    def receive(self, result: Array) -> None:
        raise NotImplementedError

    def conclude(self, sequence: Sequence, cache: PrefixCache, engine: Engine) -> None:  # noqa: B027
        """A last look at the job's pages, before others may reuse them."""

    @abstractmethod
    def finish(self, error: BaseException | None) -> None:
        """Called exactly once. Must not raise."""
