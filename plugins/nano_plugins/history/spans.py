"""Turns a period, as it was said, into a span of local time."""

from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta

from nano_plugins.history.periods import NIGHT_ENDS, PARTS_OF_DAY, Clock, Days, Moment, Period, UnreadableTime

_DAY = timedelta(days=1)
_AROUND_SECONDS = 1800
"""How far "at 3" reaches to either side."""
_YEARS = range(1971, 3000)

Window = tuple[datetime, datetime]


@dataclass(frozen=True)
class Span:
    """A stretch of time, in seconds since 1970. It includes its start and not its end."""

    start: float | None
    """It is None for all of the records."""
    end: float
    is_guess: bool = False
    """Whether a time lacked am or pm, so that another span would have fitted too."""


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time())


def _window(moment: Moment, now: datetime) -> Window | None:
    """Returns the days, or the part of a day, that a moment names. It ignores the moment's clock."""
    midnight = _midnight(moment.days.first if moment.days else now.date())
    if not moment.part:
        return (midnight, midnight + moment.days.count * _DAY) if moment.days else None
    if moment.days and moment.days.count > 1:
        raise UnreadableTime
    start, end = (midnight + timedelta(hours=hour) for hour in PARTS_OF_DAY[moment.part])
    means_latest = not moment.days or (moment.days.is_current and now.hour < NIGHT_ENDS)
    return (start - _DAY, end - _DAY) if start > now and means_latest else (start, end)


def _occurrences(clock: Clock, first: datetime, last: datetime) -> list[datetime]:
    """Returns each time from `first` to before `last` at which the clock shows this, in order."""
    days = [first.date() + offset * _DAY for offset in range((last.date() - first.date()).days + 1)]
    times = (datetime.combine(day, reading) for day in days for reading in clock.readings)
    return sorted(each for each in times if first <= each < last)


def _begun(times: list[datetime], now: datetime) -> list[datetime]:
    """Returns the times that have come. Just after the clocks go back, some of those read later than now."""
    return [each for each in times if each.timestamp() <= now.timestamp()]


def _candidates(moment: Moment, now: datetime) -> list[datetime]:
    """Returns the times that a moment with a clock may mean. With no day, they are those of the last 24 hours."""
    assert moment.clock
    if moment.days and moment.days.count > 1:
        raise UnreadableTime
    window = _window(moment, now)
    if window and moment.part == "night":  # "At 5 last night" is clear enough, and so is "at 7 am".
        wider = (window[0] - timedelta(hours=6), window[1] + timedelta(hours=6))
        found = _occurrences(moment.clock, *window) or _occurrences(moment.clock, *wider)
    elif window:
        found = _occurrences(moment.clock, *window)
    else:
        found = _begun(_occurrences(moment.clock, now - _DAY, now + _DAY), now)[-len(moment.clock.readings) :]
    if not found:
        raise UnreadableTime
    return found


def _choose(starts: list[datetime], clock: Clock, now: datetime) -> datetime:
    """Returns the latest start that has come, unless the way in which the time was written points to another."""
    begun = _begun(starts, now)
    return max([each for each in begun if each.time() == clock.likeliest] or begun, default=starts[0])


def _span(start: datetime, end: datetime, is_guess: bool = False) -> Span:
    if start.year not in _YEARS:
        raise UnreadableTime
    return Span(start.timestamp(), end.timestamp(), is_guess)


def _between_clocks(first: Moment, second: Moment, now: datetime) -> Span:
    """Returns the latest span between two times of day that has begun. A day that is named applies to its start."""
    assert first.clock and second.clock
    if not (first.days or first.part):
        try:
            _candidates(shared := replace(second, clock=first.clock), now)
        except UnreadableTime:  # "Between 11 and 2 this afternoon" starts in the morning.
            shared = replace(second, clock=first.clock, part=None)
        first, second = shared, Moment(clock=second.clock)
    assert first.clock and second.clock
    pairs = []
    for start in _candidates(first, now):
        after = start + timedelta(seconds=1)
        if second.days:
            ends = [end for end in _candidates(second, now) if end > start]
        else:
            ends = _occurrences(second.clock, after, after + _DAY)
        pairs += [(start, end) for end in ends[:1]]
    if not pairs:
        raise UnreadableTime
    # "Between 2 and 3 pm" is one hour and not thirteen, and "yesterday from 9 to 5" stays within yesterday.
    if len(second.clock.readings) == 1:
        shortest = min(end - start for start, end in pairs)
        pairs = [(start, end) for start, end in pairs if end - start == shortest]
    window = _window(first, now)
    ends_by_start = dict([pair for pair in pairs if window and pair[1] <= window[1]] or pairs)
    start = _choose(list(ends_by_start), first.clock, now)
    return _span(start, ends_by_start[start], len(ends_by_start) > 1)


def _extent(moment: Moment, now: datetime) -> Span:
    """Returns the span of a day or a part of one, or an empty span at an exact time."""
    if moment.ago is not None:
        if moment != Moment(ago=moment.ago) or moment.ago > now.timestamp():
            raise UnreadableTime
        return Span(now.timestamp() - moment.ago, now.timestamp() - moment.ago)
    if moment.clock:
        candidates = _candidates(moment, now)
        chosen = _choose(candidates, moment.clock, now)
        return _span(chosen, chosen, len(candidates) > 1)
    window = _window(moment, now)
    assert window
    return _span(*window)


def _between(first: Moment, second: Moment, now: datetime) -> Span:
    if first.clock and second.clock:
        return _between_clocks(first, second, now)
    if first.days and first.days.count == 1 and not second.days and second.ago is None:
        second = replace(second, days=first.days)
    start, end = _extent(first, now), _extent(second, now)
    assert start.start is not None
    if start.start < end.end:
        return Span(start.start, end.end, start.is_guess or end.is_guess)
    if first.days and second.days and timedelta() < first.days.first - second.days.first < 7 * _DAY:
        # On a Wednesday, "from Monday to Friday" is last week's.
        return _between(replace(first, days=Days(first.days.first - 7 * _DAY)), second, now)
    raise UnreadableTime


def _before(moment: Moment, now: datetime) -> Span:
    """Returns the span up to a moment. Before a time of day, it starts with that day or night."""
    extent = _extent(moment, now)
    assert extent.start is not None
    if not moment.clock:
        return Span(None, extent.start)
    end = datetime.fromtimestamp(extent.start)
    window = _window(moment, now)
    if window and end == window[0]:  # "Yesterday before midnight" is all of yesterday.
        return _span(*window)
    return _span(window[0] if window else _midnight((end - timedelta(seconds=1)).date()), end, extent.is_guess)


def resolve(period: Period, now: float) -> Span:
    """Returns the span that a period means. It may reach into the future, or be empty where the clocks went forward.

    Days and times of day follow the local clock, so a day may have 23 or 25 hours. "The last 2 hours" is elapsed time.
    """
    local = datetime.fromtimestamp(now)
    moment = period.moment
    if period.relation == "ever":
        return Span(None, now)
    if moment == Moment():  # "The day before" has no question to follow.
        raise UnreadableTime
    if period.until:
        return _between(moment, period.until, local)
    if period.relation == "before":
        return _before(moment, local)
    extent = _extent(moment, local)
    assert extent.start is not None
    if period.relation == "at":
        reach = min(_AROUND_SECONDS, moment.ago / 2) if moment.ago else _AROUND_SECONDS
        return replace(extent, start=extent.start - reach, end=extent.end + reach)
    if period.relation == "after":
        window = _window(moment, local) if moment.clock else None
        return replace(extent, start=extent.end, end=window[1].timestamp() if window else now)
    return replace(extent, end=now) if period.relation == "since" else extent
