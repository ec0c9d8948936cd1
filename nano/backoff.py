"""Exponential backoff between attempts at something that keeps failing."""

FIRST_PAUSE = 0.1
LONGEST_PAUSE = 10.0


class Backoff:
    """Gives pauses, in seconds, that double from FIRST_PAUSE up to LONGEST_PAUSE."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._pause = FIRST_PAUSE

    def next_pause(self) -> float:
        pause = self._pause
        self._pause = min(2 * pause, LONGEST_PAUSE)
        return pause
