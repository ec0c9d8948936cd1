"""Tells a person's speech from talk that goes on behind it, such as a television's, by its loudness."""

import math
from collections import deque

import numpy as np

from nano.arrays import Array

QUIETER_DB = 15.0
"""Within a turn, talk that is this much quieter than the speaker is in the background."""
KNOWN_QUIETER_DB = 6.0
"""The same, once it is known that there is talk in the background."""
LOUDER_DB = 4.0
"""Speech that is this much louder than talk without end is a person's."""
_SYLLABLE_SECONDS = 0.25
_SHORTEST_SAMPLE_SECONDS = 0.5
_OPENING_SECONDS = 1.0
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
        self._speaker_level = -math.inf
        """The level of the speaker's loud syllables. A bang is too short to change it."""
        self._lasting_floor = -math.inf
        self._seconds_of_talk = 0.0
        """The speech below the floor since the speaker was last heard."""
        self._seconds_without_talk = 0.0

    def is_foreground(self, frame: Array, is_speech: bool) -> bool:
        """Takes each frame of the stream in order, and returns whether it is speech above the floor."""
        level = 10 * math.log10(float(np.mean(np.square(frame))) + 1e-12)
        self._recent.append(level)
        if not is_speech:
            self._seconds_without_talk += self._frame_seconds
            if self._seconds_without_talk > _FORGET_SECONDS:
                self._lasting_floor = -math.inf
            return False
        if max(self._recent) < max(self._lasting_floor, self._speaker_level - QUIETER_DB):
            self._seconds_of_talk += self._frame_seconds
            self._seconds_without_talk = 0.0
            return False
        self._seconds_of_talk = 0.0
        if self._turn_levels is not None:
            self._turn_levels.append(level)
            if len(self._turn_levels) * self._frame_seconds >= _SHORTEST_SAMPLE_SECONDS:
                self._speaker_level = float(np.percentile(self._turn_levels, _LOUD_PERCENTILE))
        return True

    def start_turn(self) -> None:
        self._turn_levels = []

    def end_turn(self, is_endless: bool) -> None:
        """Ends a turn. One that went on without end was itself the background."""
        if is_endless and self._turn_levels:
            self._lasting_floor = float(np.percentile(self._turn_levels, 99)) + LOUDER_DB
            self._seconds_without_talk = 0.0
        elif self._had_talk_behind():
            self._lasting_floor = self._speaker_level - KNOWN_QUIETER_DB
            self._seconds_without_talk = 0.0
        self._turn_levels = None
        self._speaker_level = -math.inf

    def _had_talk_behind(self) -> bool:
        """Returns whether far quieter talk came right before the speaker, or right after."""
        if not self._turn_levels or not math.isfinite(self._speaker_level):
            return False
        opening = self._turn_levels[: round(_OPENING_SECONDS / self._frame_seconds)]
        return max(opening) < self._speaker_level - QUIETER_DB or self._seconds_of_talk >= _SYLLABLE_SECONDS
