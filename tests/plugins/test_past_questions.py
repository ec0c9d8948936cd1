"""Questions about the past are answered from a real store, by the local clock, with no model."""

import random
import re
import time
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from benchmarks import past_questions
from nano.errors import InputError, NanoError
from nano_plugins.history.asking import answer, ask, span_of
from nano_plugins.history.records import Records
from nano_plugins.history.routing import understand
from nano_plugins.history.wording import Markdown
from nano_plugins.incidents.store import IncidentStore
from nano_plugins.nodes.alerts.rules import parse_rule
from nano_plugins.nodes.alerts.status import CameraStatus, RuleStatus
from tests.support.past import PERSON, stored

BERLIN = ZoneInfo("Europe/Berlin")
ROAD = {"detect": ["a car", "a truck"], "line": [0, 0.5, 1, 0.5]}


def at(text):
    """Returns a time of 2026 in Berlin, by zoneinfo and not by the process's zone. A ' marks a repeated time."""
    local = datetime.fromisoformat(f"2026-{text.rstrip(chr(39))}")
    return local.replace(tzinfo=BERLIN, fold=text.endswith("'")).timestamp()


NOW = at("03-11 16:20")


@pytest.fixture(autouse=True)
def in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def store(tmp_path):
    return IncidentStore(tmp_path / "incidents")


def reply(store, *messages, statuses=None, now=NOW):
    return answer(messages, Records([store], statuses), Markdown(), now)


def links(text):
    return re.findall(r"\]\(#live/incident/([^)]+)\)", text)


def running(name, rule, is_armed=True, **camera):
    watching = CameraStatus("door", "door", **{"is_watched": True} | camera)
    return [RuleStatus(parse_rule(name, rule), is_armed, True, (watching,))]


def test_the_development_phrasings_are_read_as_labelled():
    results = list(past_questions.results(past_questions.DEVELOPMENT))
    assert len(results) > 100
    assert [result for result in results if result[1] != result[2]] == []


@pytest.mark.parametrize(
    ("now", "said", "start", "end"),
    [
        ("03-11 14:30", "between 2 and 3", "03-11 14:00", "03-11 15:00"),
        ("03-11 13:59", "between 2 and 3", "03-11 02:00", "03-11 03:00"),
        ("03-11 01:00", "between 2 and 3", "03-10 14:00", "03-10 15:00"),
        ("03-11 00:10", "between 11 and 1", "03-10 23:00", "03-11 01:00"),
        ("03-11 00:10", "since 9", "03-10 21:00", "03-11 00:10"),
        ("03-11 00:10", "in the last 20 minutes", "03-10 23:50", "03-11 00:10"),
        ("03-11 00:10", "this evening", "03-10 18:00", "03-11 00:00"),
        ("03-11 02:00", "tonight", "03-10 18:00", "03-11 06:00"),
        ("03-11 09:00", "last night after 11", "03-10 23:00", "03-11 06:00"),
        ("03-11 09:00", "on Wednesday", "03-11 00:00", "03-12 00:00"),
        ("03-11 09:00", "from Monday to Friday", "03-02 00:00", "03-07 00:00"),
        ("03-01 09:00", "last month", "02-01 00:00", "03-01 00:00"),
        ("03-30 09:00", "yesterday", "03-29 00:00", "03-30 00:00"),  # 23 hours
        ("10-26 09:00", "yesterday", "10-25 00:00", "10-26 00:00"),  # 25 hours
        ("03-29 03:30", "in the last 2 hours", "03-29 00:30", "03-29 03:30"),
        ("10-25 09:00", "between 2 and 3", "10-25 02:00", "10-25 03:00"),  # 2 hours
        ("10-25 02:10'", "in the last 20 minutes", "10-25 02:50", "10-25 02:10'"),
        ("10-25 02:10'", "since 2:30", "10-25 02:30", "10-25 02:10'"),
    ],
)
def test_spans_across_midnight_and_changes_of_the_clocks(now, said, start, end):
    today = datetime.fromtimestamp(at(now)).date()
    span = span_of(understand([f"What happened {said}?"], Records([]), today), at(now))
    assert (span.start, span.end) == (at(start), at(end))


def test_a_change_of_the_clocks_is_shown(store):
    stored(store, at("03-01 10:00"))
    assert "skipped that" in reply(store, "What happened between 2 and 3?", now=at("03-29 09:00"))
    assert "02:00 CEST to 03:00 CET" in reply(store, "What happened between 2 and 3?", now=at("10-25 09:00"))


def test_counts_equal_those_of_a_plain_filter(store):
    chance = random.Random(0)
    incidents = []
    for date in sorted(chance.uniform(at("03-08 00:00"), NOW) for _ in range(80)):
        fields = {"source": chance.choice(["door", "yard"]), "mark": chance.choice([None, None, "right", "wrong"])}
        if chance.random() < 0.5:
            fields |= {"rule": "road", "written": ROAD, "label": chance.choice(ROAD["detect"])}
            fields["direction"] = chance.choice(["up", "down"])
        incidents.append(stored(store, date, **fields))
    subjects = {
        "people came": lambda each: each.rule == "visitor",
        "people came to the yard": lambda each: (each.rule, each.source) == ("visitor", "yard"),
        "trucks passed": lambda each: each.label == "a truck",
        "vehicles went up": lambda each: each.direction == "up",
    }
    for _ in range(25):
        subject, day = chance.choice(list(subjects)), chance.randint(8, 10)
        first, last = sorted(chance.sample(range(24), 2))
        text = reply(store, f"How many {subject} on {day} March between {first:02}:00 and {last:02}:00?")
        start, end = (at(f"03-{day:02} {hour:02}:00") for hour in (first, last))
        fitting = [each for each in incidents if start <= each.date < end and subjects[subject](each)]
        wanted = [each.id for each in fitting if each.mark != "wrong"]
        assert links(text) == wanted[-10:]
        assert f"**{len(wanted) or 'no'} " in text or (not wanted and "do not reach back" in text)
        wrong = len(fitting) - len(wanted)
        assert re.findall(r"(\d+) marked wrong", text) == ([str(wrong)] if wrong else [])


def test_a_reply_states_its_span_its_rule_and_what_it_left_out(store):
    stored(store, at("03-10 23:59"), 120)
    for minute in range(12):
        stored(store, at(f"03-11 09:{minute:02}"))
    stored(store, at("03-11 10:00"), mark="wrong")
    stored(store, at("03-11 11:00"), rule="ladder", written="Is a person on a ladder?")
    still_there = stored(store, NOW - 300, None, description="A man waits.")
    text = reply(store, "How many people came today?", statuses=running("visitor", PERSON, incident=still_there))
    assert text.startswith("The records have **13 visits** from Wed 11 Mar 00:00 to 16:20 (now).")
    assert len(links(text)) == 10 and "has the other 3." in text
    assert f"({'#live/incident/' + still_there.id}) · **still open**, 5 min so far · visitor on door · A man" in text
    assert f"Counted: the rule “visitor” ({PERSON}), on all cameras." in text
    for caution in ("not distinct people", "1 marked wrong", "1 that began earlier"):
        assert caution in text
    assert "records begin" not in text
    assert "The records begin on Tue 10 Mar 23:59" in reply(store, "How many people came today?", "And yesterday?")
    assert "do not reach back" in reply(store, "Did anyone come last week?")
    assert "no am or pm" in reply(store, "What happened between 2 and 3?")
    assert "no am or pm" not in reply(store, "What happened between 2 and 3 pm?")
    # With no node at work, an open incident may be what a crash left, so it does not grow with the time.
    assert "**still open**, 1 s so far" in reply(store, "When was the last visitor?")


@pytest.mark.parametrize("batch", [7, 10_000])
def test_many_like_incidents_are_counted_without_reading_each(store, monkeypatch, batch):
    monkeypatch.setattr("nano_plugins.incidents.store._SUMMARY_BATCH", batch)
    kinds = [{}] * 14 + [{"mark": "wrong"}] * 12 + [{"written": "Is there a dog?"}] * 13
    random.Random(2).shuffle(kinds)
    incidents = [stored(store, NOW - 100 - 60 * index, **fields) for index, fields in enumerate([*kinds, {}])]
    visits = [each.id for each, fields in zip(incidents, [*kinds, {}], strict=True) if not fields]
    text = reply(store, "How many people have ever come?")
    assert "**15 visits**" in text and "12 marked wrong" in text and "13 from when a rule watched" in text
    assert links(text) == visits[9::-1]


def test_a_video_file_is_dated_when_it_was_read(store):
    for index in range(6):
        incident = stored(store, at("03-11 09:30") + index, rule="person", source="/videos/people.mp4")
        store.put(replace(incident, start=20 * index, last_seen=20 * index + 5, end=20 * index + 5))
    text = reply(store, "How many people came today?")
    assert "**6 visits**" in text and "people.mp4 at 0:01:40" in text
    for now in ("03-11 09:40", "03-11 14:30", "03-11 23:00", "03-12 00:30"):
        text = reply(store, "What happened between 2 and 3?", now=at(now))
        assert "not a place in a video" in text and not links(text)


def test_unknown_words_about_something_watched_get_no_count_and_no_model(store):
    visit = stored(store, at("03-11 08:00"))
    question = "How many people dawdled today?"
    assert "For a count, ask about “people” alone." in (text := reply(store, question)) and not links(text)
    assert links(reply(store, question, "people")) == [visit.id]


def test_first_last_and_how_long(store):
    overnight = stored(store, at("03-10 23:50"), 1200)
    first, last = (stored(store, at(start), 90) for start in ("03-11 08:00", "03-11 15:00"))
    stored(store, at("03-11 16:00"), mark="wrong")
    assert links(reply(store, "When did the first person come today?")) == [first.id]
    assert links(text := reply(store, "When was the last visitor?")) == [last.id] and "1 h 20 min ago" in text
    text = reply(store, "How long was someone there today?")
    assert text.startswith("**13 min** in all, in 3 visits") and links(text)[0] == overnight.id


def test_a_subject_that_no_rule_watches_gets_no_count(store):
    stored(store, at("03-11 08:00"), description="A man waits.")
    text = reply(store, "How many dogs came?")
    assert text.startswith("**No rule watches for “dogs”**") and not links(text) and "visit " not in text
    with_dog = stored(store, at("03-11 09:00"), description="A woman walks her dog.")
    text = reply(store, "How many dogs came?")
    assert text.startswith("**No rule watches for “dogs”**") and links(text) == [with_dog.id]
    assert "No rule watches for “dogs”, so that is not counted" in reply(store, "How many people or dogs came?")
    assert "No rule counts those at a line" in reply(store, "How many people went up today?")


def test_a_narrower_or_opposite_rule_is_not_taken_for_the_subject(store):
    stored(store, at("03-11 08:00"), rule="ladder", written="Is a person on a ladder?")
    text = reply(store, "How many people came today?")
    assert "**1 incident**" in text and "No rule watches for exactly what you asked" in text
    bare = stored(store, at("03-11 09:00"), rule="safety", written="Is there a worker without a helmet?")
    assert links(reply(store, "How many workers without a helmet came today?")) == [bare.id]
    assert links(reply(store, "How many workers with a helmet came today?")) == []


def test_an_incident_is_judged_by_its_rule_as_it_was(store):
    versions = ["Is there a dog?", "Is someone there?", "Is there a cat?", PERSON]
    dog, someone, _, person = (stored(store, NOW - 900 + i, rule="watch", written=v) for i, v in enumerate(versions))
    text = reply(store, "How many people came today?")
    assert links(text) == [someone.id, person.id] and "2 from when a rule watched for something else" in text
    assert links(reply(store, "How many dogs came today?")) == [dog.id]


def test_a_zero_comes_with_the_reasons_to_doubt_it(store):
    question = "How many people came today?"
    assert "No incident has been stored yet" in reply(store, question, statuses=running("visitor", PERSON))
    assert "No rule watches anything yet" in reply(store, question, statuses=[])
    stored(store, at("03-01 08:00"), rule="cat", written={"detect": "a cat"})
    for caution, statuses in {
        "has stored nothing yet": running("visitor", PERSON),
        "is disarmed now": running("visitor", PERSON, is_armed=False),
        "only during 22:00-06:00": running("visitor", {"question": PERSON, "hours": "22-6"}),
        "Not being watched now: “door”": running("visitor", PERSON, is_watched=False),
    }.items():
        assert "**no visits**" in (text := reply(store, question, statuses=statuses)) and caution in text


def test_names_that_look_like_times_or_subjects(store):
    numbered = stored(store, at("03-11 08:00"), source="gate_2")
    by_night = stored(store, at("03-11 09:00"), source="/videos/people.mp4", rule="night")
    assert links(reply(store, "What happened at gate 2 today?")) == [numbered.id]
    assert links(reply(store, "What did the night rule see today?")) == [by_night.id]
    assert links(reply(store, "What happened in people.mp4 today?")) == [by_night.id]
    assert len(links(reply(store, "How many people came today?"))) == 2
    assert "No camera or rule is named “garage”" in reply(store, "Did anyone come to the garage today?")


def test_without_records_everything_is_left_to_the_model(store):
    assert reply(store, "How many people came today?") is None
    with pytest.raises(InputError, match="no incidents"):
        ask(store, "How many people came today?")
    assert not store.folder.exists()


def test_a_damaged_store_stops_only_its_own_questions(store):
    stored(store, NOW - 60)
    for path in store.folder.glob("*.*"):
        path.write_bytes(b"not a database" * 100)
    assert reply(store, "How many people live in Paris?") is None
    with pytest.raises(NanoError):
        reply(store, "How many people came today?")


def test_plain_text_cannot_drive_a_terminal(store):
    incident = stored(store, time.time() - 1, description="A *man*\x1b[2J\n- waits.")
    text = ask(store, "Who was the last visitor?")
    assert f"[{incident.id}]" in text and r"A *man*\x1b[2J - waits." in text
    with pytest.raises(InputError, match="not understood"):
        ask(store, "How many people live in Paris?")


def test_no_jumble_of_words_raises(store):
    stored(store, NOW - 60)
    household = past_questions.household()
    records = Records([], [replace(status, is_armed=False) for status in household.statuses])
    questions = [line.partition(" |")[0] for line in past_questions.DEVELOPMENT.split("\n")]
    extra = "0 24 99 9999 0001-01-01 9999-12-31 9999 weeks ago source#9 rule#0 ² ٣ - : between and to since before"
    vocabulary = " ".join(questions).replace("?", "").split() + extra.split() * 8
    chance = random.Random(1)
    answered = 0
    for _ in range(400):
        jumble = " ".join(chance.choices(vocabulary, k=chance.randint(0, 5)))
        messages = [chance.choice(questions), chance.choice(["", "and ", "What happened ", "Who came "]) + jumble]
        answered += answer(messages, records, Markdown(), NOW) is not None
    assert 40 < answered < 360
