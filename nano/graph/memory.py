"""A node's share of the memory plan."""

import threading
from collections.abc import Callable

from nano.device.shares import MemoryClaim


class NodeMemory:
    """What a node has asked for. It counts in the plan only from the node's start to its stop."""

    def __init__(self, name: Callable[[], str]) -> None:
        self._name = name
        self._wanted = 0
        self.estimate = 0
        """The bytes to set aside from the start until the node first asks. Lack of them is no error."""
        self._claim: MemoryClaim | None = None
        self._lock = threading.Lock()

    def ask(self, size: int) -> None:
        """Sets the size of the share. While the node runs, that raises TooLarge if there is no room."""
        with self._lock:
            if claim := self._claim:
                claim.resize(size)
            self._wanted = size

    def reserve(self) -> None:
        """Puts the share into the plan, or raises TooLarge."""
        with self._lock:
            is_first = self._claim is None
            # After a release during the wait, this is the last reference, and the share goes with it.
            claim = self._claim = self._claim or MemoryClaim(self._name())
            if self._wanted:
                claim.resize(self._wanted)
            elif is_first:
                claim.estimate(self.estimate)

    def release(self) -> None:
        """Takes the share out of the plan. It never waits, since a stop calls it under the graph's lock."""
        claim, self._claim = self._claim, None
        if claim:
            claim.release()
