import csv
import json
import os
import random
import shutil
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import pytest

from nano.cli import main
from nano.errors import InputError
from nano_plugins.incidents.periods import parse_moment
from nano_plugins.incidents.store import IncidentStore
from tests.support.incidents import incident

DATA = Path(__file__).parents[1] / "data"
VISIT, CROSSING, STILL_OPEN = "20261001-120000-00000a", "20261001-130000-00000b", "20261002-120000-00000c"


@pytest.fixture(autouse=True)
def in_berlin(tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        patch.setenv("NANO_HOME", str(tmp_path))
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        shutil.copytree(DATA / "incidents-1", "incidents")
        yield
    time.tzset()


@pytest.fixture
def events(capsys):
    def run(*arguments, status=0):
        assert main(["events", *map(str, arguments)]) == status
        return capsys.readouterr()

    return run


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def seconds(iso):
    return datetime.fromisoformat(iso).timestamp()


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("today", "2026-10-26T00:00+01:00"),
        (" Yesterday ", "2026-10-25T00:00+02:00"),  # That day had 25 hours.
        ("yesterday 14:30", "2026-10-25T14:30+01:00"),
        ("9:05", "2026-10-26T09:05+01:00"),
        ("2h", "2026-10-26T10:00+01:00"),
        ("1.5 hours ago", "2026-10-26T10:30+01:00"),
        ("90m", "2026-10-26T10:30+01:00"),
        ("2026-07-01", "2026-07-01T00:00+02:00"),
        ("2026-07-01T10:00:30Z", "2026-07-01T10:00:30+00:00"),
        ("2026-07-01 10:00-0500", "2026-07-01T10:00-05:00"),
    ],
)
def test_moments(text, moment):
    assert parse_moment(text, seconds("2026-10-26T12:00+01:00")) == seconds(moment)


def test_other_text_is_refused_with_examples():
    for text in ("", "5", "25:00", "2026-02-30", "0000-01-01", "5ms", "-2h", "12:00+99:00", "soon"):
        with pytest.raises(InputError, match="Write today"):
            parse_moment(text, 1e9)
    chance = random.Random(0)
    parts = ["today", "9999-12-31", "0001-01-01", "T", " ", "23:59", ":61", "Z", "+23:59", "9" * 9, "w", ".5"]
    outcomes = set()
    for _ in range(2000):
        try:
            outcomes.add(type(parse_moment("".join(chance.choices(parts, k=chance.randint(1, 4))), 1e9)))
        except InputError:
            outcomes.add(InputError)
    assert outcomes == {float, InputError}


def test_the_table_is_in_local_time_and_its_text_stays_text(events):
    IncidentStore("incidents").put(incident(1, start=75, end=80, description="\x1b[2Jtwo\nlines"))
    heading, visit, crossing, still_open, from_file = (" ".join(line.split()) for line in events().out.splitlines())
    assert heading == "Id Time In video Lasted Rule Camera Score Mark What"
    assert visit == f"{VISIT} 2026-10-01 14:00:00 4.5 s visitor door 0.97 right A man at the café."
    assert crossing.endswith("cars road 0.31 a car crossed down") and " open " in still_open
    assert from_file.endswith(r"0:01:15 5.0 s visitor door 0.90 \x1b[2Jtwo\nlines")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--since", "2026-10-01 15:00"], [CROSSING, STILL_OPEN]),
        (["--until", "2026-10-01 15:00"], [VISIT]),
        (["--camera", "road"], [CROSSING]),
        (["--rule", "visitor", "--limit", 1], [STILL_OPEN]),
        (["--limit", 2], [CROSSING, STILL_OPEN]),
        (["--rule", "cars", "--camera", "door"], []),
    ],
)
def test_filters(events, flags, expected):
    printed = events("--json", *flags)
    assert [record["id"] for record in records(printed.out)] == expected
    assert ("Nothing in" in printed.err) == (not expected)


def test_csv_holds_no_formula(events):
    texts = ["=1+1", " +1", "-1", "@SUM(A1)", '\t=1,"a"', "plain"]
    for number, text in enumerate(texts):
        IncidentStore("odd").put(incident(number, description=text, start=-1.5))
    rows = list(csv.DictReader(events("odd", "--csv").out.splitlines()))
    assert [row["description"] for row in rows] == ["'=1+1", "' +1", "'-1", "'@SUM(A1)", '\\t=1,"a"', "plain"]
    assert rows[0]["start"] == "-1.5" and seconds(rows[0]["date"]) == incident(0).date


def test_an_export_is_complete_in_itself_and_overwrites_nothing(events):
    Path(f"incidents/snapshots/{CROSSING}.jpg").unlink()
    assert "is missing" in events("--export", "out").err
    visit, crossing, _ = records(Path("out/records.jsonl").read_text())
    assert Path("out", visit["clip"]).read_bytes() == Path(f"incidents/clips/{VISIT}.mp4").read_bytes()
    assert (visit["snapshot"], crossing["snapshot"]) == (f"{VISIT}.jpg", None)
    assert "new or an empty folder" in events("--export", "out", status=2).err
    assert "is an export" in events("out", status=2).err


def test_marking(events):
    assert " wrong " in events("--mark", CROSSING, "Wrong").out
    events("--mark", VISIT, "none")
    assert [each.mark for each in IncidentStore("incidents").each()] == [None, "wrong", None]


def test_an_event_log_of_the_first_release_is_listed_and_exported(events):
    log = shutil.copytree(DATA / "release-0.1/events", Path("log"))
    old = [json.loads(path.read_text()) for path in sorted(log.glob("*.json"))]
    (log / "event-000000000003.json").write_bytes(bytes(10))
    table = events(log, "--camera", "photos/1.png")
    assert table.out.count("Is the café open?") == 1 and table.err.count("it is damaged") == 1
    events(log, "--export", "out", "--limit", 2)
    exported = records(Path("out/records.jsonl").read_text())
    assert [{key: record[key] for key in old[0]} for record in exported] == old[1:]
    assert Path("out", old[1]["snapshot"]).read_bytes() == (log / old[1]["snapshot"]).read_bytes()
    row = next(csv.DictReader(events(log, "--csv").out.splitlines()))
    assert (row["text"], json.loads(row["other"])["probabilities"]) == ("no", old[0]["probabilities"])
    assert events(log, "--until", "2026-01-01").out == ""


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["incidents/clips"], "but clips (1), whose records are kept in another folder. Did you mean"),
        (["."], "/incidents?"),
        (["nowhere"], "There is no folder nowhere"),
        (["incidents/incidents.sqlite"], "is a file"),
        (["--camera", "dor"], "Its cameras are: door, road."),
        (["--rule", "x"], "Its rules are: cars, visitor."),
        (["--since", "today", "--until", "today"], "A day means its start"),
        (["--limit", 0], "at least 1"),
        (["--mark", "x", "right"], "There is no incident 'x'"),
        (["--mark", VISIT, "good"], "none, right, wrong"),
        (["--mark", VISIT, "right", "--rule", "cars"], "does not go with --rule"),
        ([DATA / "release-0.1/events", "--mark", "x", "right"], "Only incidents can be marked"),
    ],
)
def test_a_mistake_says_what_there_is(events, flags, message):
    printed = events(*flags, status=2)
    assert message in printed.err and not printed.out


def test_nothing_stored_yet_is_no_error(events):
    shutil.rmtree("incidents")
    assert "Nothing is stored" in events().err and not Path("incidents").exists()


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([sys.executable, "-m", "nano", "events"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_a_question_is_answered_from_the_folder(events):
    assert VISIT in events("--ask", "What happened on 2026-10-01?").out
    assert STILL_OPEN not in events("--ask", "What happened on 2026-10-01?").out
    assert "no other flag" in events("--ask", "Who came?", "--rule", "visitor", status=2).err
