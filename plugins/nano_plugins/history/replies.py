"""Composes the reply to a question from its tally, with all that a reader needs to notice a misreading."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from nano_plugins.history import wording, words
from nano_plugins.history.matching import Scope
from nano_plugins.history.questions import Question
from nano_plugins.history.records import Records, Target, is_from_file
from nano_plugins.history.spans import Span
from nano_plugins.history.tally import Group, Tally, duration
from nano_plugins.history.wording import PlainText, counted, joined
from nano_plugins.incidents.record import Incident

_MOST_NAMED = 8


def some_of(names: list[str]) -> str:
    """Joins a list of names, of which there may be very many."""
    more = [f"{len(names) - _MOST_NAMED} more"] if len(names) > _MOST_NAMED else []
    return joined(names[:_MOST_NAMED] + more)


def describe_rules(targets: list[Target], style: PlainText, is_brief: bool = False) -> str:
    """Names the rules of some targets, each with what it watches for unless `is_brief`."""
    details: dict[str, dict[str, None]] = {}
    for target in targets:
        label = target.label and target.label + (" at a line" if target.has_line else "")
        details.setdefault(target.rule, {}).update(
            {style.literal(each): None for each in (label, target.question) if each}
        )
    described = [
        style.quoted(rule) + (f" ({', '.join(said)})" if said and not is_brief else "")
        for rule, said in details.items()
    ]
    return f"the rule{'' if len(described) == 1 else 's'} {some_of(described)}"


@dataclass(frozen=True)
class Reply:
    """The parts of one answer."""

    question: Question
    scope: Scope
    span: Span
    tally: Tally
    records: Records
    now: float
    style: PlainText

    def text(self) -> str:
        paragraphs = [self._headline(), self._breakdown(), self._listing(), self._basis(), " ".join(self._cautions())]
        return "\n\n".join(filter(None, paragraphs))

    @property
    def _is_ordinal(self) -> bool:
        return self.question.intent in ("first", "last")

    @property
    def _is_about_visits(self) -> bool:
        subjects = self.scope.topic.subject_terms
        return subjects == {words.PERSON} and not (self.scope.inexact or self.scope.searches_descriptions)

    def _noun(self, kind: str) -> str:
        return "visit" if kind == "incident" and self._is_about_visits else kind

    def _camera(self, source: str) -> str:
        return self.style.quoted(self.records.cameras.get(source, source))

    def _subjects(self) -> str:
        return joined([self.style.quoted(subject.text) for subject in self.scope.unwatched], "or")

    def _amount(self) -> str:
        """Returns the count as in "3 visits and 2 crossings", or as in "no visits"."""
        kinds: Counter[str] = Counter()
        for group, count in self.tally.counts.items():
            kinds[group.kind] += count
        going = f" going {self.scope.topic.direction}" if self.scope.topic.direction else ""
        if kinds:
            return joined([counted(kinds[kind], self._noun(kind)) for kind in sorted(kinds, reverse=True)]) + going
        wanted = {"crossing" if target.has_line else "incident" for target in self.scope.targets}
        return f"no {joined([f'{self._noun(kind)}s' for kind in sorted(wanted, reverse=True)], 'or')}{going}"

    def _headline(self) -> str:
        tally, strong = self.tally, self.style.strong
        when = wording.span(self.span.start, self.span.end, self.now)
        if self.scope.searches_descriptions:
            where = f" on {some_of(list(map(self._camera, self.scope.sources)))}" if self.scope.sources else ""
            lead = f"{strong(f'No rule watches for {self._subjects()}{where}')}, so the records cannot say for certain."
            if not tally.total:
                return f"{lead} No incident's description mentions that {when}."
            found = f"This is the {self.question.intent} that was described so" if self._is_ordinal else None
            return f"{lead} {found or f'A model mentioned it in describing {self._amount()}'} {when}."
        oldest = self.records.oldest()
        if oldest and oldest >= self.span.end:
            return f"{strong('The records do not reach back')} to the time {when}."
        if not tally.total:
            return f"The records have {strong(self._amount())} {when}."
        if self._is_ordinal and len(tally.listed) > 1:
            return f"These are the {self.question.intent} {len(tally.listed)} {when}."
        if self._is_ordinal:
            (one,) = tally.listed
            at = strong(wording.moment(one.date, self.now, with_seconds=True))
            ago = wording.length(max(self.now - one.date, 0))
            within = "on record" if (self.span.start, self.span.end) == (None, self.now) else when
            return f"The {self.question.intent} {self._noun(one.kind)} {within} was on {at}, {ago} ago."
        if self.question.intent == "duration" and any(group.kind == "incident" for group in tally.counts):
            return f"{strong(wording.length(sum(tally.seconds.values())))} in all, in {self._amount()} {when}."
        return f"{'Yes. ' if self.question.intent == 'any' else ''}The records have {strong(self._amount())} {when}."

    def _group(self, group: Group) -> str:
        where = f" on {self._camera(group.source)}" if len(self.records.cameras) > 1 else ""
        going = f" going {self.style.literal(group.direction)}" if group.direction else ""
        is_timed = self.question.intent == "duration" and group.kind == "incident"
        lasting = f" ({wording.length(self.tally.seconds[group])})" if is_timed else ""
        return f"{self.tally.counts[group]:,}{going} by {self.style.quoted(group.rule)}{where}{lasting}"

    def _breakdown(self) -> str:
        groups = [group for group, _ in self.tally.counts.most_common()]
        return f"That is {some_of(list(map(self._group, groups)))}." if len(groups) > 1 and not self._is_ordinal else ""

    def _line(self, incident: Incident) -> str:
        literal = self.style.literal
        lasted = wording.length(duration(incident, self.records, self.now))
        if incident.kind == "crossing":
            state = literal(f"{incident.label or 'something'} going {incident.direction}")
        elif incident.end is None:
            state = f"{self.style.strong('still open')}, {lasted} so far"
        else:
            state = (
                lasted
                if incident.reason in (None, "absent")
                else f"{lasted}, cut short ({literal(incident.reason or '')})"
            )
        link = self.style.link(wording.moment(incident.date, self.now, with_seconds=True), incident.id)
        where = f"{literal(incident.rule)} on {literal(self.records.cameras.get(incident.source, incident.source))}"
        if is_from_file(incident):
            where += f" at {timedelta(seconds=int(incident.start))}"
        crowd = f"up to {incident.count} at once" if (incident.count or 0) > 1 else None
        return "- " + " \N{MIDDLE DOT} ".join(
            filter(None, [link, state, crowd, where, literal(incident.description or "")])
        )

    def _listing(self) -> str:
        listed = self.tally.listed
        is_by_length = self.question.intent == "duration"
        lines = "\n".join(map(self._line, listed if is_by_length else sorted(listed, key=lambda each: each.date)))
        more = 0 if self._is_ordinal else self.tally.total - len(listed)
        which = f"Those are the {'longest' if is_by_length else 'latest'} {len(listed)}."
        return f"{lines}\n\n{which} The Live view's timeline has the other {more:,}." if more else lines

    def _basis(self) -> str:
        cameras = some_of(list(map(self._camera, self.scope.sources)))
        where = f"the camera{'s' if len(self.scope.sources) > 1 else ''} {cameras}" if cameras else "all cameras"
        verb = "Searched" if self.scope.searches_descriptions else "Counted"
        is_brief = self.scope.searches_descriptions or not (self.scope.topic.subjects or self.scope.topic.rules)
        return f"{verb}: {describe_rules(self.scope.targets, self.style, is_brief)}, on {where}."

    def _cautions(self) -> Iterator[str]:
        yield from self._doubts()
        yield from self._left_out()
        yield from self._gaps()

    def _watched_words(self) -> str:
        """Returns a word of the subjects that a rule does watch for, such as "cars" of "red cars"."""
        watched = frozenset().union(*(target.terms for target in self.scope.targets))
        said = [word for subject in self.scope.unwatched for word in subject.text.split()]
        return next((word for word in said if words.term(word) in watched), "")

    def _doubts(self) -> Iterator[str]:
        """Yields what may have been misread, in the question or in the answer."""
        scope, groups = self.scope, self.tally.counts
        if self.span.is_guess:
            yield "The time had no am or pm. Add one if you meant the other half of the day."
        names_clock = self.question.period and self.question.period.moment.clock
        if names_clock and self.records.has_files(scope.sources or list(self.records.cameras)):
            yield "That is a time of day, not a place in a video. A file's incidents are dated when nano read it."
        if scope.searches_descriptions and (watched := self._watched_words()):
            yield f"For a count, ask about {self.style.quoted(watched)} alone."
        if scope.unknown_place:
            place = self.style.quoted(scope.unknown_place)
            yield f"No camera or rule is named {place}, so this is all that the only camera saw."
        if scope.unwatched and not scope.searches_descriptions:
            yield f"No rule watches for {self._subjects()}, so that is not counted."
        if scope.inexact:
            yield "No rule watches for exactly what you asked, so this is the nearest."
        if self._is_ordinal:
            return
        if self._is_about_visits and any(group.kind == "incident" for group in groups):
            yield "These are visits, not distinct people: one may be of a group, and a person may come twice."
        if (
            scope.topic.subjects
            and not scope.searches_descriptions
            and len({(group.rule, group.source) for group in groups}) > 1
        ):
            yield "Anything that two rules or cameras both saw is counted twice."
        is_told_apart = any(target.terms & (words.WAYS | words.STATES) for target in scope.targets)
        if scope.topic.verbs & words.WAYS and not is_told_apart:
            yield "The records do not say which way is in or out."

    def _left_out(self) -> Iterator[str]:
        tally = self.tally
        if tally.wrong:
            yield f"Left out: {tally.wrong:,} marked wrong."
        if tally.other_settings:
            yield f"Left out: {tally.other_settings:,} from when a rule watched for something else."
        if tally.earlier and self.question.intent == "count":
            yield f"Left out: {tally.earlier:,} that began earlier and lasted into this span."
        elif tally.earlier:
            only = " Only the time within the span is added up." if self.question.intent == "duration" else ""
            yield f"{tally.earlier:,} began earlier and lasted into this span.{only}"
        if tally.still_open > sum(incident.end is None for incident in tally.listed) and not self._is_ordinal:
            yield f"Still open: {tally.still_open:,}."

    def _gaps(self) -> Iterator[str]:
        """Yields the reasons why something may have happened and not be in the records."""
        rules = list(dict.fromkeys(target.rule for target in self.scope.targets))
        oldest = self.records.oldest()
        start = self.span.start
        if oldest is None:
            yield "No incident has been stored yet."
        elif start is None or oldest > start:
            yield f"The records begin on {wording.moment(oldest, self.now)}, with the oldest stored incident."
        elif self.scope.topic.subjects and not self.scope.searches_descriptions:
            for rule in rules[:_MOST_NAMED]:
                first = self.records.oldest(rule)
                if first is None or first > start:
                    since = f"nothing before {wording.moment(first, self.now)}" if first else "nothing yet"
                    yield f"The rule {self.style.quoted(rule)} has stored {since}, and may not have been watching."
        statuses = [status for status in self.records.statuses if status.rule.name in rules]
        for status in statuses:
            if not status.is_armed:
                yield f"The rule {self.style.quoted(status.rule.name)} is disarmed now."
            elif status.rule.hours:
                yield f"The rule {self.style.quoted(status.rule.name)} watches only during {status.rule.hours}."
        cameras = [
            camera for status in statuses if status.is_armed and status.is_within_hours for camera in status.cameras
        ]
        idle = {camera.source for camera in cameras} - {camera.source for camera in cameras if camera.is_watched}
        idle = idle.intersection(self.scope.sources or idle)
        if idle and self.span.end == self.now:
            yield f"Not being watched now: {some_of(sorted(map(self._camera, idle)))}."
