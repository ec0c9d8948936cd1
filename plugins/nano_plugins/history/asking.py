"""Answers a question about the past, for the server's chat, the terminal's chat and `nano-edge events --ask`."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from nano.errors import InputError, NanoError
from nano_plugins.history import wording
from nano_plugins.history.matching import Scope, find_scope
from nano_plugins.history.periods import Days, Moment, Period, UnreadableTime
from nano_plugins.history.questions import Question
from nano_plugins.history.records import Records
from nano_plugins.history.replies import Reply, describe_rules, some_of
from nano_plugins.history.routing import understand
from nano_plugins.history.spans import Span, resolve
from nano_plugins.history.tally import add_up
from nano_plugins.history.wording import PlainText
from nano_plugins.incidents.store import IncidentStore

_MOST_FOLLOW_UPS = 30
_WHICH_TIME = (
    "Which time do you mean? I can look up one span at a time, such as today, last night, the last 20 minutes, "
    "since 9 am, on Monday, 3 March, or yesterday between 2 and 3 pm."
)


def span_of(question: Question, now: float) -> Span:
    """Returns a question's span. With no period it is today, or all of the records when it asks for the last."""
    if question.is_time_unreadable:
        raise UnreadableTime
    today = Period("during", Moment(Days(date.fromtimestamp(now))))
    try:
        return resolve(question.period or (Period("ever") if question.intent == "last" else today), now)
    except (ValueError, OverflowError):  # a year that the calendar lacks
        raise UnreadableTime from None


def _obstacle(scope: Scope, records: Records, style: PlainText) -> str | None:
    """Returns why a question cannot be looked up, if it cannot."""
    if scope.unknown_place and len(records.cameras) > 1:
        cameras = some_of([style.quoted(name) for name in records.cameras.values()])
        return f"No camera or rule is named {style.quoted(scope.unknown_place)}. Which of {cameras} do you mean?"
    rules = f" The records know {describe_rules(records.targets, style)}." if records.targets else ""
    if not scope.targets:
        return f"No rule watches {'that camera' if scope.sources else 'anything yet'}, so there are no records.{rules}"
    if scope.topic.direction and not any(target.has_line for target in scope.targets):
        return f"No rule counts those at a line, so the records have no directions for them.{rules}"
    return None


def _reply(question: Question, records: Records, style: PlainText, now: float) -> str:
    try:
        span = span_of(question, now)
    except UnreadableTime:
        return _WHICH_TIME
    if span.start is not None and span.start > now:
        said = wording.span(span.start, span.end, now)
        return f"The time {said} has not begun: it is {wording.moment(now, now)} now. Which time do you mean?"
    if span.start is not None and span.end <= span.start < now:
        return f"The clocks went forward on {wording.day(span.end, now)} and skipped that. Which time do you mean?"
    span = replace(span, end=min(span.end, now))
    scope = find_scope(question.topic, span, records)
    if obstacle := _obstacle(scope, records, style):
        return obstacle
    return Reply(question, scope, span, add_up(question, scope, span, records, now), records, now, style).text()


def answer(messages: Sequence[str], records: Records, style: PlainText, now: float | None = None) -> str | None:
    """Returns the reply to the last message, or None if that is not about the records, or there are none to ask.

    The other messages are the questions that were answered just before it.
    """
    now = time.time() if now is None else now
    recent, today = list(messages[-_MOST_FOLLOW_UPS:]), date.fromtimestamp(now)
    try:
        question = understand(recent, records, today) if records.has_alerts or records.targets else None
    except NanoError:
        # A store that cannot be read must not stop ordinary chat, nor leave its own questions to a model.
        if understand(recent, Records([], records.statuses), today):
            raise
        return None
    return _reply(question, records, style, now) if question else None


def answer_in_terminal(folder: str | os.PathLike[str], messages: Sequence[str]) -> str | None:
    """Answers in plain text from the incidents in a folder. The terminal's chat finds this in `nano.answerers`."""
    return answer(messages, Records([IncidentStore(folder)]), PlainText())


def ask(store: IncidentStore, question: str) -> str:
    """Returns the plain-text answer to one question, and raises InputError if it is not about the records."""
    records = Records([store])
    if not records.targets:
        raise InputError(f"There are no incidents in {store.folder} to ask about.")
    reply = answer([question], records, PlainText())
    if reply is None:
        raise InputError(
            'That was not understood as a question about the incidents. Ask, for example, "How many people came '
            'today?", "What happened between 2 and 3?" or "When was the last visitor?"'
        )
    return reply
