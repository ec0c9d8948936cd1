"""Counts the objects in a zone, times their stays, and counts those that cross a line."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from nano.model.detector import Detection
from nano_vision.boxes import stands_in_zone, usable_detections
from nano_vision.crossings import LineSide
from nano_vision.tracks import Track, Tracker, weak_threshold
from nano_vision.zones import Box, Line, Region

__all__ = ["Census", "Crossing", "ObjectCounter", "SeenObject", "count_picture", "weak_threshold"]

_LOOKS_TO_CHANGE = 2
"""How many looks in a row must agree that an object has entered, has left or is gone."""
_GONE_SECONDS = 1.0
_ZONE_MARGIN = 0.1
"""How far out of the zone an object must be to have left it, as a share of its own width or height."""
_LONGEST_ENTRY = 2.0
"""How many seconds an arrival may wait for the object to come fully into view."""
_CLOCK_JUMP_SECONDS = 3600.0
_LONGEST_GUESS = 1.0
_MOST_UNREPORTED = 8


def _rounded(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"score": round(fields["score"], 3), "box": [round(edge, 4) for edge in fields["box"]]}


@dataclass(frozen=True)
class SeenObject:
    """An object that a look shows in the region."""

    label: str
    score: float
    box: Box
    track: int | None = None
    seconds: float = 0.0
    """How long it has been in the zone."""

    def as_json(self) -> dict[str, Any]:
        return _rounded(asdict(self)) | {"seconds": round(self.seconds, 2)}


@dataclass(frozen=True)
class Crossing:
    """An object's passage over the line."""

    direction: str
    label: str
    track: int
    score: float
    box: Box
    time: float
    """The time of the look at which it was counted."""

    def as_json(self) -> dict[str, Any]:
        return _rounded(asdict(self))


@dataclass(frozen=True)
class Census:
    """What is in the region after a look."""

    objects: list[SeenObject] = field(default_factory=list)
    """Those that this look shows, best first. A new one is here a look before it is counted."""
    counts: dict[str, int] = field(default_factory=dict)
    """The steady number of objects for each label that has any."""
    crossings: list[Crossing] = field(default_factory=list)
    arrivals: list[SeenObject] = field(default_factory=list)
    """The objects that are newly counted, each once. One that is still entering the frame comes a little later."""


def count_picture(detections: Sequence[Detection], region: Region, threshold: float) -> Census:
    """Counts the objects in a picture that has no others before or after it, such as a photo."""
    objects = [
        SeenObject(*each)
        for each in usable_detections(detections, region, threshold)
        if each.score >= threshold and stands_in_zone(region, each.box)
    ]
    return Census(objects, dict(Counter(each.label for each in objects)), arrivals=objects)


class _Clock:
    """Turns the frames' times into seconds that never go back, and do not leap when the date is set."""

    def __init__(self) -> None:
        self._now = 0.0
        self._step = 0.0
        self._time: float | None = None

    def read(self, time: float) -> float:
        if self._time is not None:
            step = time - self._time
            self._step = step if 0 <= step < _CLOCK_JUMP_SECONDS else min(self._step, _LONGEST_GUESS)
            self._now += self._step
        self._time = time
        return self._now


class _Visit:
    """Where one track stands in relation to the zone and the line."""

    def __init__(self, track: Track, region: Region, line: Line | None) -> None:
        self.track = track
        self.is_inside = False
        """Whether it is in the zone, by several looks."""
        self.seems_inside = False
        """Whether it is in the zone, by the last look that showed it."""
        self.has_arrived = False
        self.unreported: deque[str] = deque(maxlen=_MOST_UNREPORTED)
        """The directions of its crossings, which wait here until the track is confirmed."""
        self._region = region
        self._side = LineSide(line, region, track.box) if line else None
        self._entered_at = 0.0
        self._contrary_looks = 0
        self._missed_since: float | None = None

    def follow(self, now: float) -> None:
        """Takes in what the latest look did to the track."""
        if self.track.misses:
            self._missed_since = now if self._missed_since is None else self._missed_since
            return
        self._missed_since = None
        self._follow_zone(now)
        if self._side and (direction := self._side.move_to(self.track.box)):
            self.unreported.append(direction)

    def finish(self) -> None:
        if self._side and (direction := self._side.finish(self.track.motion.velocity)):
            self.unreported.append(direction)

    def is_counted(self, now: float) -> bool:
        has_been_missed = self._missed_since is not None and now - self._missed_since >= _GONE_SECONDS
        is_gone = has_been_missed and self.track.misses >= _LOOKS_TO_CHANGE
        return self.track.is_confirmed and self.is_inside and not is_gone

    def is_arriving(self, now: float) -> bool:
        may_wait = not self.track.misses and now - self._entered_at < _LONGEST_ENTRY
        return self.is_counted(now) and not self.has_arrived and not (may_wait and self.track.motion.is_entering)

    @property
    def is_settled(self) -> bool:
        if not (self._side or self.is_inside or self.seems_inside):
            return True
        is_seen_well = self.track.is_confirmed and not self.track.misses and not self.track.weak_looks
        return is_seen_well and self.is_inside == self.seems_inside and (self.has_arrived or not self.is_inside)

    def as_seen(self, now: float) -> SeenObject:
        return SeenObject(self.track.label, self.track.score, self.track.box, self.track.id, now - self._entered_at)

    def _follow_zone(self, now: float) -> None:
        self.seems_inside = stands_in_zone(self._region, self.track.box, _ZONE_MARGIN if self.is_inside else 0)
        self._contrary_looks = 0 if self.seems_inside == self.is_inside else self._contrary_looks + 1
        if self.seems_inside and self._contrary_looks == 1:
            self._entered_at = now
        if self._contrary_looks >= _LOOKS_TO_CHANGE:
            self.is_inside = self.seems_inside
            self._contrary_looks = 0


class ObjectCounter:
    """Follows one camera's detections of one set of labels, and counts them in a region and at a line.

    An object is in the zone when the bottom centre of its box is, and crosses the line when the centre of its box does.
    A box that is mostly masked is ignored. Counters that share `ids` never give two tracks the same id.
    """

    def __init__(self, region: Region, line: Line | None = None, ids: Iterator[int] | None = None) -> None:
        self._region = region
        self._line = line
        self._tracker = Tracker(ids)
        self._clock = _Clock()
        self._visits: dict[Track, _Visit] = {}

    @property
    def is_settled(self) -> bool:
        """Whether another look at an unchanged scene would change nothing."""
        return all(visit.is_settled for visit in self._visits.values())

    def update(self, detections: Sequence[Detection], time: float, threshold: float) -> Census:
        """Takes one look. Detections from `weak_threshold(threshold)` up to the threshold only continue tracks."""
        now = self._clock.read(time)
        self._tracker.update(usable_detections(detections, self._region, threshold), now, threshold)
        before = self._visits
        self._visits = {
            track: before.get(track) or _Visit(track, self._region, self._line) for track in self._tracker.tracks
        }
        ended = [visit for track, visit in before.items() if track not in self._visits]
        for visit in ended:
            visit.finish()
        for visit in self._visits.values():
            visit.follow(now)
        crossings = self._take_crossings([*ended, *self._visits.values()], time)
        return Census(self._objects(now), self._counts(now), crossings, self._take_arrivals(now))

    def hold(self, time: float) -> Census:
        """Takes the place of a look at a scene that has not changed, so all stays where it is."""
        now = self._clock.read(time)
        self._tracker.hold(now)
        return Census(self._objects(now), self._counts(now))

    def _objects(self, now: float) -> list[SeenObject]:
        seen = [visit.as_seen(now) for track, visit in self._visits.items() if visit.seems_inside and not track.misses]
        return sorted(seen, key=lambda each: -each.score)

    def _counts(self, now: float) -> dict[str, int]:
        return dict(Counter(track.label for track, visit in self._visits.items() if visit.is_counted(now)))

    def _take_arrivals(self, now: float) -> list[SeenObject]:
        arrivals = []
        for visit in self._visits.values():
            if visit.is_arriving(now):
                visit.has_arrived = True
                arrivals.append(visit.as_seen(now))
        return arrivals

    @staticmethod
    def _take_crossings(visits: list[_Visit], time: float) -> list[Crossing]:
        crossings = []
        for visit in visits:
            track = visit.track
            while track.is_confirmed and visit.unreported:
                direction = visit.unreported.popleft()
                crossings.append(Crossing(direction, track.label, track.id, track.score, track.box, time))
        return crossings
