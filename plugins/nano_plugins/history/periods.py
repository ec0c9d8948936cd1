"""A period as it was said, such as "yesterday between 2 and 3", before it is laid on the calendar."""

from dataclasses import dataclass, replace
from datetime import date, time, timedelta

WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
PARTS_OF_DAY = {
    "morning": (0, 12),
    "lunchtime": (12, 14),
    "afternoon": (12, 18),
    "evening": (18, 24),
    "night": (18, 30),
}
"""The first hour of each part of a day, and the hour after its last. A night ends on the next day."""
NIGHT_ENDS = 6
_STEPS = {"day before": -1, "day after": 1, "week before": -7}


class UnreadableTime(Exception):
    """The question names a time that has no one clear meaning."""

    rest = ""
    """The question without its words of time."""


@dataclass(frozen=True)
class Days:
    """One or more whole days."""

    first: date
    count: int = 1
    is_current: bool = False
    """Whether it was only implied by "this", so that just after midnight "this evening" is the one that has passed."""


@dataclass(frozen=True)
class Clock:
    """A time of day, with both of its readings if it says neither am nor pm."""

    readings: tuple[time, ...]
    likeliest: time | None = None
    """The reading by the 24-hour clock, if it was written as such a clock writes it, like "10:30"."""


@dataclass(frozen=True)
class Moment:
    """What is said of one time. Any of its parts may be missing."""

    days: Days | None = None
    part: str | None = None
    clock: Clock | None = None
    ago: float | None = None
    """The number of seconds before now, for a phrase such as "2 hours ago" in a question."""


@dataclass(frozen=True)
class Period:
    """An expression of time.

    `relation` is during, at, since, after, before, between or ever, or in a follow-up a step such as "day before".
    """

    relation: str
    moment: Moment = Moment()
    until: Moment | None = None

    def following(self, earlier: "Period") -> "Period":
        """Returns what this means in a follow-up. After a question about Monday, "after 3" is on Monday."""
        days = earlier.moment.days
        if step := _STEPS.get(self.relation):
            if not days or days.count != abs(step) or (earlier.until and earlier.until.days):
                return self
            return replace(earlier, moment=replace(earlier.moment, days=Days(days.first + timedelta(step), days.count)))
        if self.relation == "ever" or self.moment.days or self.moment.ago or (self.until and self.until.days):
            return self
        if earlier.moment.clock and self == Period("during", Moment(part=self.moment.part)):
            return replace(earlier, moment=replace(earlier.moment, part=self.moment.part))
        if not days or days.count > 1 or earlier.relation == "since":
            return self
        keeps_night = earlier.moment.part == "night" and not self.moment.part
        return replace(self, moment=replace(self.moment, days=days, part="night" if keeps_night else self.moment.part))
