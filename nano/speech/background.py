"""Tells a person's speech from talk that goes on behind it, such as a television's, by its loudness."""

import math
from collections import deque

import numpy as np

from nano.arrays import Array

QUIETER_DB = 15.0
"""Talk that is this much quieter than the turn's speaker is in the background."""
LOUDER_DB = 4.0
"""Speech that is this much louder than talk without end is a person's."""
_SYLLABLE_SECONDS = 0.25
_SHORTEST_SAMPLE_SECONDS = 0.5
_FORGET_SECONDS = 3.0
_LOUD_PERCENTILE = 85


class Background:
    """Keeps a *floor*: the level below which speech does not count.

    Within a turn it follows the speaker's own level. It outlasts the turn only while talk goes on below it, so in a
    quiet room the next turn may be as soft as it likes.
    """

    def __init__(self, frame_seconds: float) -> None:
        self._frame_seconds = frame_seconds
        self._recent: deque[float] = deque(maxlen=round(_SYLLABLE_SECONDS / frame_seconds))
        self._turn_levels: list[float] | None = None
        """The level of each frame of the speaker's, or None between turns."""
        self._floor = -math.inf
        self._seconds_without_talk = math.inf
        """The time since speech was last heard below the floor."""

    def is_foreground(self, frame: Array, is_speech: bool) -> bool:
        """Takes each frame of the stream in order, and returns whether it is speech above the floor."""
        level = 10 * math.log10(float(np.mean(np.square(frame))) + 1e-12)
        self._recent.append(level)
        self._seconds_without_talk += self._frame_seconds
        if self._turn_levels is None and self._seconds_without_talk > _FORGET_SECONDS:
            self._floor = -math.inf
        if not is_speech:
            return False
        if max(self._recent) < self._floor:
            self._seconds_without_talk = 0.0
            return False
        if self._turn_levels is not None:
            self._turn_levels.append(level)
            if len(self._turn_levels) * self._frame_seconds >= _SHORTEST_SAMPLE_SECONDS:
                self._floor = max(self._floor, self._speaker_level() - QUIETER_DB)
        return True

    def start_turn(self) -> None:
        self._turn_levels = []

    def end_turn(self, is_endless: bool) -> None:
        """Ends a turn. One that went on without end was itself the background."""
        if is_endless and self._turn_levels:
            self._floor = float(np.percentile(self._turn_levels, 99)) + LOUDER_DB
            self._seconds_without_talk = 0.0
        self._turn_levels = None

    def _speaker_level(self) -> float:
        """Returns the level of the speaker's loud syllables. A bang is too short to change it."""
        return float(np.percentile(self._turn_levels or [], _LOUD_PERCENTILE))
