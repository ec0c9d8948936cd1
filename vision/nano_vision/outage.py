"""Reports once that something is unreachable, which it may be for days, and once that it is back."""

import logging
from collections.abc import Callable

logger = logging.getLogger(__name__)

OutageListener = Callable[[str | None], None]
"""Gets the description of the problem after each failed attempt, and None when it is over."""


class Outage:
    """The state of a camera or a server that may be away. Without a listener, it logs each change itself."""

    def __init__(self, name: str, listener: OutageListener | None = None, verb: str = "read") -> None:
        self.problem: str | None = None
        self._name = name
        self._listener = listener
        self._verb = verb

    def begin(self, reason: str) -> None:
        self.report(f"Cannot {self._verb} {self._name}: {reason.rstrip('.')}. Trying again until it works.")

    def report(self, problem: str) -> None:
        """Reports a lasting problem in words of the caller's own."""
        if self._listener:
            self._listener(problem)
        elif problem != self.problem:
            logger.warning("%s", problem)
        self.problem = problem

    def end(self) -> None:
        if self.problem and self._listener:
            self._listener(None)
        elif self.problem:
            logger.info("%s is back.", self._name)
        self.problem = None
