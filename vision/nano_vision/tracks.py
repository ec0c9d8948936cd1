"""Joins a detector's boxes into tracks, so that an object keeps its id from one look to the next."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from nano.arrays import Array
from nano.model.detector import Detection
from nano_vision.assignment import best_pairs
from nano_vision.motion import Motion, overlap

MOST_TRACKS = 100

_WEAK_SHARE = 0.5
_WEAK_LOOKS = 10
_WEAK_SECONDS = 10.0
"""A track ends when it has had only weak detections for this long, and for `_WEAK_LOOKS` looks."""
_LOST_LOOKS = 3
_LOST_SECONDS = 3.0
"""A confirmed track ends when it has not been seen for this long, and for `_LOST_LOOKS` looks."""
_UNCONFIRMED_LOST_LOOKS = 2
_LONGEST_GAP = 5.0
"""After more seconds than this without a look, only the objects that are still in their places are recognised."""
_VOTE_DECAY = 0.95

# A detection continues a track if its surprise, with these penalties, is below the limit.
_SURPRISE_LIMIT = 12.0
_WEAK_PENALTY = 3.0
_OTHER_LABEL_PENALTY = 1.0
_UNCONFIRMED_PENALTY = 1.0


def weak_threshold(threshold: float) -> float:
    """Returns the least score with which a detection may continue a track, though it cannot start one."""
    return threshold * _WEAK_SHARE


class Track:
    """One object over time."""

    def __init__(self, id: int, detection: Detection, time: float) -> None:
        self.id = id
        self.label, self.score, self.box = detection
        self.motion = Motion(detection.box, time)
        self.misses = 0
        """How many looks in a row have not shown it."""
        self.weak_looks = 0
        """How many looks have shown it since its score last reached the threshold."""
        self.is_confirmed = False
        self._seen_at = time
        self._strong_at = time
        self._looks = 1
        self._strong_looks = 1
        self._votes = {detection.label: detection.score}

    def costs(self, detections: Sequence[Detection], time: float, threshold: float) -> Array:
        """Returns the cost of continuing with each detection, which is negative if that is plausible."""
        surprise = self.motion.surprise(np.array([each.box for each in detections]), time)
        surprise += [_WEAK_PENALTY * (each.score < threshold) for each in detections]
        surprise += [_OTHER_LABEL_PENALTY * (each.label != self.label) for each in detections]
        return surprise + _UNCONFIRMED_PENALTY * (not self.is_confirmed) - _SURPRISE_LIMIT

    def see(self, detection: Detection, time: float, threshold: float) -> None:
        self._looks += 1
        if detection.score >= threshold:
            self._strong_looks += 1
            self._strong_at = time
            self.weak_looks = 0
        else:
            self.weak_looks += 1
        # Any two false detections can be joined by a straight path, so boxes that are apart need a third.
        is_one_object = self._looks > 2 or overlap(self.box, detection.box)
        self.is_confirmed |= is_one_object and self._strong_looks >= 2
        self._vote(detection)
        self.motion.move_to(detection.box, time)
        self.score = detection.score
        self.box = detection.box
        self._seen_at = time
        self.misses = 0

    def stay(self, time: float) -> None:
        """Notes that it is still where it was last seen, and that the time since the last look says nothing of it."""
        self.motion.stop(time)
        if not self.misses:
            self._strong_at += time - self._seen_at
            self._seen_at = time

    def has_ended(self, time: float) -> bool:
        if not self.is_confirmed:
            return self.misses >= _UNCONFIRMED_LOST_LOOKS or self.weak_looks >= _WEAK_LOOKS
        if self.weak_looks >= _WEAK_LOOKS and time - self._strong_at >= _WEAK_SECONDS:
            return True
        if self.misses and self.motion.has_left_frame(time):
            return True
        return self.misses >= _LOST_LOOKS and time - self._seen_at >= _LOST_SECONDS

    def _vote(self, detection: Detection) -> None:
        """Keeps the label that has had the highest scores of late."""
        self._votes = {label: votes * _VOTE_DECAY for label, votes in self._votes.items()}
        self._votes[detection.label] = self._votes.get(detection.label, 0) + detection.score
        self.label = max(self._votes, key=self._votes.__getitem__)


class Tracker:
    """The tracks of one camera. Its times must never go back."""

    def __init__(self, ids: Iterator[int] | None = None) -> None:
        self.tracks: list[Track] = []
        self._ids = ids or itertools.count(1)
        self._time = 0.0

    def update(self, detections: Sequence[Detection], time: float, threshold: float) -> None:
        """Continues, ends and starts tracks with the detections of one look."""
        usable = [each for each in detections if each.score >= weak_threshold(threshold)]
        usable = sorted(usable, key=lambda each: -each.score)[:MOST_TRACKS]
        if time - self._time > _LONGEST_GAP:
            self.hold(time)  # Otherwise an object that has gone might be taken for any other that has come.
        self._time = time

        costs = np.array([track.costs(usable, time, threshold) for track in self.tracks] if usable else [])
        matches = dict(best_pairs(costs)) if costs.size else {}
        for row, track in enumerate(self.tracks):
            if row in matches:
                track.see(usable[matches[row]], time, threshold)
            else:
                track.misses += 1
        self.tracks = [track for track in self.tracks if not track.has_ended(time)]

        new = [each for column, each in enumerate(usable) if column not in matches.values() and each.score >= threshold]
        self.tracks += [Track(next(self._ids), detection, time) for detection in new]
        if len(self.tracks) > MOST_TRACKS:
            self.tracks = sorted(self.tracks, key=lambda track: track.misses)[:MOST_TRACKS]

    def hold(self, time: float) -> None:
        """Notes that nothing has moved since the last look."""
        self._time = time
        for track in self.tracks:
            track.stay(time)
