"""Decides whether a message is a question about what the cameras recorded, or ordinary chat for the model.

The more of its words are unknown, the more must point to the cameras: a recent time, a verb of coming or passing, a
place about the house, or a word such as "camera" or "alert". A question that names both a recent time and something
that is watched is taken whatever its other words are, since a model would invent its answer.
"""

import re
from dataclasses import replace
from datetime import date

from nano_plugins.history import words
from nano_plugins.history.questions import Question, Reading, read_message
from nano_plugins.history.records import Records
from nano_plugins.history.topics import Topic

LONGEST_QUESTION = 300

_ASKS_FOR_ALL = re.compile(
    r"^(?:give me )?(?:a )?(?:summar|recap|report|rundown|overview)"
    r"|\b(?:(?:any|every)thing(?! to do)|what was (?:seen|recorded|caught|logged)|what is new|busy|busiest|quiet)"
    r"|\b(?:did|have) you (?:see|seen|notice|noticed)$"
)
_FUTURE = re.compile(
    r"\b(?:will|would|shall|should|going to (?!the)|(?:is|are) (?:\w+ )?(?:coming|arriving)|expected)\b"
)
_PRESENT = re.compile(r"\b(?:is|are|do|does|can)\b")
_PAST = re.compile(r"\b(?:did|was|were|has|have|had|came|went|any\w*|\w{3,}ed)\b")
_DEFINITION = re.compile(r"what (?:is|are|do|does) (?!the)")
_REFERS_BACK = re.compile(r"\b(?:they|them|those|these|it|that|ones?|he|she)\b")
_SOMEONE = re.compile(r"\b(?:any|some)(?:one|body)\b")
_WANTS_PROSE = re.compile(r"\b(?:why|how (?:did|to)|write|translate|explain|imagine|story|poem|joke)\b")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z])|(?<=question:)\s+")
_LEAD_IN = re.compile(r".*?[,:;] +(?=(?:how|what|when|who|did|was|were|has|have|any\w*) )", re.IGNORECASE)
_ORDINALS = ("first", "last")


def _is_arrival(reading: Reading) -> bool:
    """Returns whether something came or was detected. What "came out" or "came second" did neither."""
    verbs = reading.question.topic.verbs
    return bool(verbs & words.ARRIVING) and not re.search(r"\b(?:out|second|third)\b", reading.text)


def _names_records(topic: Topic) -> bool:
    return topic.mentions_camera or topic.mentions_records


def _is_terse_question(reading: Reading) -> bool:
    """Returns whether a message with no question word is one all the same, as "visitors today?" is."""
    topic, period = reading.question.topic, reading.question.period
    is_greeting = period and period.moment.part and not period.moment.days
    is_brief = len(reading.text.split()) <= 4 and not (reading.unknown or topic.verbs or is_greeting)
    return reading.has_time and is_brief and (_names_records(topic) or bool(topic.subject_terms - words.PLACES))


def _holds_with_known_words(reading: Reading) -> bool:
    topic, intent = reading.question.topic, reading.question.intent
    if _names_records(topic) and not _DEFINITION.match(reading.text):
        return reading.has_time or topic.mentions_records or not _PRESENT.search(reading.text)
    is_happening = bool(topic.verbs & words.HAPPENING)
    if reading.has_time:
        is_about_all = is_happening or bool(_ASKS_FOR_ALL.search(reading.text) or (topic.verbs and topic.places))
        return is_about_all or _is_arrival(reading) or bool(topic.subjects or topic.direction)
    if _PRESENT.search(reading.text):
        return False
    if not topic.subjects:
        return (is_happening or _is_arrival(reading)) and bool(topic.places or "anything" in reading.text)
    if "visitor" in reading.text:
        return True
    is_passing = bool(topic.verbs & words.PASSING - words.terms("see"))  # What "you saw" may be in a picture.
    return _is_arrival(reading) or is_passing or intent in (*_ORDINALS, "duration") or bool(topic.places)


def _holds_with_unknown_words(reading: Reading) -> bool:
    question, topic = reading.question, reading.question.topic
    only_subject_is_unknown = reading.unknown <= topic.subject_terms
    subject_is_known = bool(topic.subjects) and not reading.unknown & topic.subject_terms
    if topic.mentions_camera and (reading.has_time or (topic.verbs and not _PRESENT.search(reading.text))):
        return True
    if not reading.has_time:
        counts_a_stranger = question.intent in ("count", "any") and only_subject_is_unknown and not topic.is_definite
        only_time_is_unknown = subject_is_known and not reading.unknown & topic.terms
        is_past = not _PRESENT.search(reading.text)
        return is_past and _is_arrival(reading) and (counts_a_stranger or only_time_is_unknown)
    if _is_arrival(reading):
        return only_subject_is_unknown or subject_is_known
    if _SOMEONE.search(reading.text) or topic.places & (words.PLACES | words.ANYWHERE):
        return True
    is_passing = bool(topic.verbs & words.PASSING)
    return is_passing and (subject_is_known or (only_subject_is_unknown and not topic.is_definite))


def _is_dated(reading: Reading) -> bool:
    """Returns whether a message names one recent time, unlike "what people say at night" or "eat for breakfast"."""
    period = reading.question.period
    if not period:
        return reading.has_time and not words.TIME_PREPOSITIONS.isdisjoint(reading.text.split())
    return reading.has_time and bool(period.moment.days or period.moment.ago or _PAST.search(reading.text))


def _is_about_the_watched(reading: Reading) -> bool:
    """Returns whether a message asks about a recent time, and about what a rule watches or a place about the house."""
    topic, text = reading.question.topic, reading.text
    if not (reading.is_request and _is_dated(reading)) or _PRESENT.search(text) or _WANTS_PROSE.search(text):
        return False
    is_at_home = bool(topic.places) and topic.places <= words.PLACES | words.ANYWHERE | words.SIDES
    return is_at_home or (reading.names_watched and not (reading.is_elsewhere or reading.unknown & words.WORLDLY))


def _stands_alone(reading: Reading) -> bool:
    """Returns whether a message is a question about the records without any that came before it."""
    topic = reading.question.topic
    if _FUTURE.search(reading.text):
        return False
    if _is_about_the_watched(reading):
        return True
    if not reading.question.intent:
        return _is_terse_question(reading)
    if reading.is_elsewhere:
        return topic.mentions_camera and reading.has_time and reading.unknown <= topic.subject_terms
    return _holds_with_unknown_words(reading) if reading.unknown else _holds_with_known_words(reading)


def _is_follow_up(reading: Reading) -> bool:
    """Returns whether a message that comes after a question about the records only changes a part of that."""
    question, topic, text = reading.question, reading.question.topic, reading.text
    length = len(text.split())
    is_new_subject = reading.continues and not question.intent and length <= 2
    if reading.is_elsewhere or (reading.unknown and not is_new_subject) or _FUTURE.search(text):
        return False
    says_which = bool(topic.subjects or topic.places or topic.sources or topic.rules or topic.direction)
    if not question.intent:
        return length <= 5 and (says_which or bool(question.period) or question.is_time_unreadable)
    if _PRESENT.search(text) or (reading.has_time and topic.subjects and not reading.continues):
        return False
    if question.intent == "any":
        return says_which or bool(re.match(r"(?:was|were) there any$|any$", text))
    if question.intent == "list" and not re.match(r"show|list|when|(?:at )?what time|who|which", text):
        return False
    return reading.continues or length <= 4 or bool(_REFERS_BACK.search(text))


def _changed(earlier: Question, new: Question) -> Question:
    changed = replace(earlier, topic=earlier.topic.changed_by(new.topic))
    if new.intent:
        changed = replace(changed, intent=new.intent, how_many=new.how_many)
    if new.period or new.is_time_unreadable:
        period = new.period.following(earlier.period) if new.period and earlier.period else new.period
        changed = replace(changed, period=period, is_time_unreadable=new.is_time_unreadable)
    return changed


def _is_aside(reading: Reading) -> bool:
    """Returns whether the words before a question can be dropped, as "Quick one," can and "In the garden," cannot."""
    topic = reading.question.topic
    narrows = reading.has_time or reading.names_watched or topic.places or topic.mentions_camera
    return not (narrows or reading.is_elsewhere or _WANTS_PROSE.search(reading.text))


def _read(message: str, records: Records, today: date) -> Reading | None:
    """Reads a message, or only its one question if that is whole, as in "I was out. What happened after 3?"."""
    if len(message) > LONGEST_QUESTION:
        return None
    sentences = _SENTENCE_END.split(message.strip())
    questions = [sentence for sentence in sentences if sentence.endswith("?")]
    parts = questions if len(sentences) > 1 and len(questions) == 1 else []
    if (lead_in := _LEAD_IN.match(message)) and _is_aside(read_message(lead_in[0], records, today)):
        parts.append(message[lead_in.end() :])
    for part in parts:
        reading = read_message(part, records, today)
        if reading.has_time and _stands_alone(reading):
            return reading
    return read_message(message, records, today)


def understand(messages: list[str], records: Records, today: date) -> Question | None:
    """Returns what the last message asks of the records, if anything. The others are the questions that led to it."""
    question = None
    for message in messages:
        reading = _read(message, records, today)
        if reading and question and _is_follow_up(reading):
            question = _changed(question, reading.question)
        elif reading and _stands_alone(reading):
            question = replace(reading.question, intent=reading.question.intent or "list")
        else:
            question = None
    return question
