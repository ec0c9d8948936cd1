"""Recognizes a graph's own words in a transcript, for when an echo has got past the microphone's canceller."""

import math
import re
from dataclasses import dataclass
from itertools import pairwise

from nano_plugins.nodes.speech.utterances import Utterance

_FEWEST_PAIRS = 2
_LEAST_SHARE = 0.6
_LEAD_SECONDS = 0.3
"""A turn's sound starts this long before its speech."""


def _word_pairs(text: str) -> list[tuple[str, str]]:
    return list(pairwise(re.findall(r"\w+", text.lower())))


@dataclass
class Spoken:
    """An utterance, with the times between which it was played, in seconds since 1970."""

    utterance: Utterance
    start: float
    end: float = math.inf

    def is_echoed_by(self, transcript: str, turn_start: float) -> bool:
        """Returns whether a turn began during the playing, and mostly repeats its words in their order."""
        pairs = _word_pairs(transcript)
        if len(pairs) < _FEWEST_PAIRS or not self.start < turn_start + _LEAD_SECONDS < self.end:
            return False
        own = set(_word_pairs(self.utterance.text))
        return sum(pair in own for pair in pairs) >= _LEAST_SHARE * len(pairs)
