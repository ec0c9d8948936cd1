import json
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nano.errors import InputError, NanoError
from nano_plugins.incidents import database, retention
from nano_plugins.incidents.record import as_json
from nano_plugins.incidents.store import IncidentStore, Query
from tests.support.disks import small_disk
from tests.support.incidents import FIRST_DATE, add_many, incident

JPEG = bytes(20_000)


@pytest.fixture
def store(tmp_path):
    return IncidentStore(tmp_path / "store")


@pytest.fixture
def unflushed(monkeypatch):
    """Spares a test that commits hundreds of times the wait for the disk."""
    connect = sqlite3.connect

    def connect_without_flushes(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA synchronous = OFF")
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_without_flushes)


def ids(incidents):
    return [each.id for each in incidents]


def size_of(*folders):
    return sum(512 * path.stat().st_blocks for folder in folders for path in folder.rglob("*") if path.is_file())


def with_clip(made, folder, size=30_000):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{made.id}.mp4").write_bytes(bytes(size))
    return replace(made, clip=folder / f"{made.id}.mp4")


def edit(store, statement, *values):
    with closing(sqlite3.connect(store.folder / "incidents.sqlite")) as connection, connection:
        return connection.execute(statement, values).fetchall()


def test_reading_a_missing_folder_makes_nothing(store):
    assert store.page() == list(store.each()) == store.totals() == store.open_incidents() == store.rules() == []
    assert (store.get("i1"), store.delete("i1"), store.disarmed()) == (None, False, set())
    with pytest.raises(InputError, match="no incident 'i1'"):
        store.mark("i1", "right")
    assert not store.folder.exists()


def test_an_update_keeps_the_mark_and_the_snapshot(store):
    opened = incident(1, end=None, score=np.float32(0.5), count=np.int64(2), label="a cat", source="bad\udcff.mp4")
    assert store.put(opened, b"first").snapshot.read_bytes() == b"first"
    assert ids(store.open_incidents()) == ids(store.page(Query(source="bad\udcff.mp4"))) == ["i1"]
    store.mark("i1", "wrong")
    store.put(opened, b"better")
    ended = store.put(replace(opened, end=opened.start + 9, description="Un café."))
    assert (ended.mark, ended.snapshot.read_bytes(), store.open_incidents()) == ("wrong", b"better", [])
    record = json.loads(json.dumps(as_json(IncidentStore(store.folder).get("i1"))))
    assert [record[key] for key in ("duration", "count", "description", "clip")] == [9, 2, "Un café.", None]


@pytest.mark.parametrize(
    "fields", [{"id": "../x"}, {"clip": Path("holiday.mp4")}, {"score": float("nan")}, {"mark": "maybe"}]
)
def test_a_bad_incident_is_refused_before_anything_is_written(store, fields):
    with pytest.raises(InputError):
        store.put(replace(incident(1), **fields), JPEG)
    assert not store.folder.exists()


def matches(each, query):
    lasts = query.overlapping and (each.end is None or each.end > (query.since or 0))
    return (
        (query.since is None or each.date >= query.since or lasts)
        and (query.until is None or each.date < query.until)
        and all(getattr(query, name) in (None, getattr(each, name)) for name in ("rule", "source", "kind", "mark"))
    )


def test_queries_agree_with_a_list_whatever_the_clock_did(store, unflushed):
    chance = random.Random(0)
    kept, dates, date = {}, [], FIRST_DATE
    for number in range(120):
        date = chance.choices([date + chance.randrange(10 ** chance.randrange(1, 8)), 30, FIRST_DATE], [20, 1, 1])[0]
        dates.append(date)
        names = {"rule": chance.choice("ab"), "source": chance.choice("xyz")}
        end = chance.choice([None, date, date + 5, date + 5, date + 5000])
        kept[number] = store.put(
            incident(number, date=date, end=end, kind="crossing" if end == date else "incident", **names)
        )
        other = chance.choice(list(kept))
        if chance.random() < 0.3:
            kept[other] = store.mark(f"i{other}", chance.choice(["right", "wrong", None]))
        elif chance.random() < 0.2:
            assert store.delete(kept.pop(other).id)
    sizes = []
    for _ in range(200):
        span = sorted(chance.choice(dates) + chance.choice([0, 1, -70, 4000]) for _ in range(2))
        values = [*span, chance.choice("xyz"), chance.choice("ab"), "incident", "wrong", True]
        query = Query(*(value if chance.random() < 0.4 else None for value in values))
        expected = {number: each for number, each in kept.items() if matches(each, query)}
        cursor = chance.randrange(120)
        assert list(store.each(query)) == list(expected.values())
        assert store.page(query, f"i{cursor}", limit=5) == [e for n, e in expected.items() if n < cursor][::-1][:5]
        assert store.page(query, None, f"i{cursor}", 5) == [e for n, e in expected.items() if n > cursor][:5][::-1]
        sums = {}
        for each in expected.values():
            seconds = (each.end or each.last_seen) - each.start
            sums.setdefault((each.rule, each.source, each.kind), Counter()).update(
                incidents=1, seconds=seconds, wrong=int(each.mark == "wrong")
            )
        assert sums == {
            (total.rule, total.source, total.kind): Counter(
                incidents=total.incidents, seconds=total.seconds, wrong=total.wrong
            )
            for total in store.totals(query)
        }
        sizes.append(len(expected))
    assert np.median(sizes) > 5
    for each in kept.values():
        store.delete(each.id)
    assert store.rules() == store.sources() == edit(store, "SELECT * FROM periods") == []


def test_totals_have_the_newest_settings(store):
    for number, direction in enumerate(["up", "down", "up"]):
        store.put(incident(number, kind="crossing", direction=direction, label="a car", settings={"n": number}))
    totals = [(total.direction, total.incidents, total.settings) for total in store.totals()]
    assert totals == [("down", 1, {"n": 1}), ("up", 2, {"n": 2})]


def test_the_quota_covers_everything_and_spares_open_and_marked_incidents(tmp_path, unflushed):
    clips = tmp_path / "clips"
    store = IncidentStore(tmp_path / "store", 500_000)
    store.put(incident(0, end=None), JPEG)
    store.put(incident(1, mark="right"), JPEG)
    for number in range(2, 20):  # The clock runs backwards, and a restart comes before each.
        made = with_clip(incident(number, date=FIRST_DATE - number), clips)
        IncidentStore(store.folder, store.quota).put(made, JPEG)
        assert size_of(store.folder, clips) <= store.quota
    left = ids(store.each())
    assert left == ["i0", "i1", *(f"i{number}" for number in range(22 - len(left), 20))]
    assert size_of(store.folder, clips) > store.quota - 60_000
    assert {path.stem for path in tmp_path.rglob("*.jpg")} == set(left)
    assert {path.stem for path in clips.iterdir()} == set(left[2:])


def test_marked_incidents_cannot_crowd_out_new_ones(tmp_path, unflushed):
    store = IncidentStore(tmp_path, 400_000)
    for number in range(40):
        store.put(incident(number, mark="right" if number < 20 else None), JPEG)
    marks = Counter(each.mark for each in store.each())
    assert marks[None] >= marks["right"] - 1 >= 4


def test_a_lowered_quota_shrinks_the_database_and_an_old_cursor_still_works(store, monkeypatch):
    monkeypatch.setattr(retention, "REMEMBERED_DELETIONS", 10)
    add_many(store, 0, 1000)
    IncidentStore(store.folder, 300_000).put(incident(1001))
    left = ids(store.each())
    assert size_of(store.folder) <= 300_000 and 200 < len(left) < 800
    assert store.page(before="i5") == [] and ids(store.page(after="i5", limit=1)) == left[:1]
    assert len(edit(store, "SELECT * FROM deleted")) == 10


def test_an_open_incident_that_is_deleted_stays_deleted(store, monkeypatch):
    monkeypatch.setattr(retention, "REMEMBERED_DELETIONS", 1)
    for number in range(4):
        store.put(incident(number, end=None if number == 0 else FIRST_DATE * 2), JPEG)
        assert store.delete(f"i{number}")
    ended = IncidentStore(store.folder).put(with_clip(incident(0), store.folder / "clips"), JPEG)
    assert (ended.snapshot, ended.clip, store.page()) == (None, None, [])
    assert not [*store.folder.rglob("*.jpg"), *store.folder.rglob("*.mp4")]


def test_a_copy_has_its_own_files(store, tmp_path):
    store.put(with_clip(incident(1), store.folder / "clips"), JPEG)
    copy = IncidentStore(shutil.copytree(store.folder, tmp_path / "a copy?#%"))
    copied = copy.get("i1")
    assert (copied.snapshot, copied.clip) == (copy.folder / "snapshots/i1.jpg", copy.folder / "clips/i1.mp4")
    copy.delete("i1")
    assert not copied.clip.exists() and store.get("i1").clip.exists() and store.get("i1").snapshot.exists()


def test_no_other_file_is_named_or_deleted(store, tmp_path):
    holiday = tmp_path / "holiday.jpg"
    holiday.write_bytes(b"mine")
    snapshot = store.put(incident(1), JPEG).snapshot
    snapshot.unlink()
    snapshot.symlink_to(holiday)
    store.put(incident(2), JPEG)
    edit(store, "UPDATE incidents SET id = '../../holiday' WHERE id = 'i2'")
    assert [each.snapshot for each in store.each()] == [None, None]
    assert store.delete("i1") and store.delete("../../holiday") and holiday.read_bytes() == b"mine"


def test_a_removed_folder_is_made_again(store):
    store.put(incident(1, end=None), JPEG)
    shutil.rmtree(store.folder)
    assert store.page() == []
    assert store.put(incident(1)).snapshot is None and ids(store.page()) == ["i1"]


def test_a_newer_format_is_refused_and_left_alone(store):
    store.put(incident(1))
    edit(store, "PRAGMA user_version = 2")
    before = (store.folder / "incidents.sqlite").read_bytes()
    for use in (store.page, lambda: store.put(incident(2), JPEG)):
        with pytest.raises(InputError, match=r"format 2.*Upgrade nano"):
            use()
    assert (store.folder / "incidents.sqlite").read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: bytes(len(data)),
        lambda data: data[:5000],
        lambda data: data[:4096] + bytes(len(data) - 4096),
        lambda data: data.replace(b'"score"', b"\xff" * 7),
    ],
)
def test_a_damaged_database_is_set_aside_and_nothing_is_deleted(store, damage, caplog):
    store.put(with_clip(incident(1), store.folder / "clips"), JPEG)
    path = store.folder / "incidents.sqlite"
    damaged = damage(path.read_bytes())
    path.write_bytes(damaged)
    with pytest.raises(NanoError, match="is damaged"):
        store.page()
    assert path.read_bytes() == damaged
    store.put(incident(2), b"new")
    assert ids(store.page()) == ["i2"] and "incidents.sqlite.damaged" in caplog.text
    assert (store.folder / "incidents.sqlite.damaged").read_bytes() == damaged
    assert (store.folder / "snapshots.damaged/i1.jpg").exists() and (store.folder / "clips/i1.mp4").exists()


def test_a_full_disk_costs_the_oldest_and_a_read_only_one_can_be_read(tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        store = IncidentStore(disk.path / "store")
        for number in range(30):
            store.put(incident(number), JPEG)
        disk.fill()
        assert len(IncidentStore(store.folder).page()) == 30
        for number in range(30, 70):
            assert IncidentStore(store.folder).put(incident(number), JPEG).snapshot.read_bytes() == JPEG
        left = ids(store.each())
        assert left == [f"i{number}" for number in range(70 - len(left), 70)] and len(left) > 20
        with pytest.raises(NanoError, match="No space left"):
            store.put(incident(70), bytes(1_000_000))
        disk.fill("read-only")
        with pytest.raises(NanoError, match="Read-only"):
            store.put(incident(71), JPEG)
        assert ids(store.each()) == left
        assert {path.stem for path in store.folder.rglob("*.jpg")} == set(left)


def test_clips_on_another_disk_are_not_deleted_in_vain(tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        store = IncidentStore(disk.path / "store")
        for number in range(30):
            store.put(with_clip(incident(number), tmp_path / "clips", 300_000), JPEG)
        disk.fill()
        assert store.put(incident(30), JPEG * 4).snapshot and len(store.page()) > 20


WRITERS = """
import os, signal, sys
from nano_plugins.incidents import store as module
from tests.support.incidents import incident

store = module.IncidentStore(sys.argv[1], 300_000)
for first in (0, 100, 200):
    if not os.fork():
        for number in range(first, first + 10):
            store.put(incident(number), bytes(20_000))
        os._exit(0)
assert [os.wait()[1] for _ in range(3)] == [0, 0, 0]
module.write_row = lambda *arguments: os.kill(os.getpid(), signal.SIGKILL)
store.put(incident(999), bytes(20_000))
"""


def test_processes_share_a_folder_and_a_kill_leaves_no_orphan(store):
    assert subprocess.run([sys.executable, "-c", WRITERS, store.folder]).returncode == -signal.SIGKILL
    assert (store.folder / "snapshots/i999.jpg").exists() and not store.get("i999")
    store.set_armed("visitor", False)
    assert edit(store, "SELECT seq FROM sqlite_sequence") == [(30,)]
    assert {path.name for path in (store.folder / "snapshots").rglob("i*")} == {f"{id}.jpg" for id in ids(store.each())}
    assert 200_000 < size_of(store.folder) <= 300_000 and IncidentStore(store.folder).disarmed() == {"visitor"}


def test_a_store_that_another_process_holds_is_an_error_and_not_damage(store, monkeypatch):
    monkeypatch.setattr(database, "_BUSY_SECONDS", 0.01)
    store.put(incident(1))
    with closing(sqlite3.connect(store.folder / "incidents.sqlite")) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(NanoError, match="locked"):
            store.put(incident(2))
    store.put(incident(2))
    assert ids(store.each()) == ["i1", "i2"]


def test_threads_that_meet_the_same_damage_set_it_aside_once(store):
    store.folder.mkdir()
    (store.folder / "incidents.sqlite").write_bytes(b"rubbish" * 1000)
    threads = [threading.Thread(target=IncidentStore(store.folder).put, args=[incident(n), JPEG]) for n in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(store.page()) == 6
    assert [path.name for path in store.folder.glob("*.damaged*")] == ["incidents.sqlite.damaged"]


def count_steps(store, count, monkeypatch):
    """Returns how many of SQLite's instructions each use takes, together with opening the store."""
    steps = Counter()
    connect = sqlite3.connect

    def counting_connect(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(lambda: steps.update([name]), 1)
        return connection

    middle = FIRST_DATE + 30 * count
    queries = [
        Query(),
        *(Query(source=source) for source in ("camera1", "attic")),
        *(Query(rule=rule) for rule in ("rule1", "rare")),
        Query(kind="crossing"),
        Query(mark="wrong"),
        Query(rule="rule1", source="attic"),
        Query(until=middle),
        Query(since=FIRST_DATE),
        Query(since=middle - 3600, until=middle - 3000, overlapping=True),
        Query(since=FIRST_DATE, until=middle, rule="rare"),
    ]
    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", counting_connect)
        for query in queries:
            for depth, cursor in (("first", None), ("deep", f"i{count // 2}")):
                name = f"the {depth} page of query {queries.index(query)}"
                assert len(IncidentStore(store.folder).page(query, cursor)) >= 10
        for name in ("rules", "sources", "open_incidents"):
            assert getattr(IncidentStore(store.folder), name)()
        name = "put"
        IncidentStore(store.folder, 10**9).put(incident(count), JPEG)
    return steps


def test_ten_times_the_incidents_take_at_most_twice_the_steps(store, monkeypatch):
    store.put(incident(0, end=None, date=FIRST_DATE + 10**8))
    add_many(store, 1, 9_999)
    few = count_steps(store, 10_000, monkeypatch)
    add_many(store, 10_001, 99_999)
    many = count_steps(store, 100_000, monkeypatch)
    assert len(few) == 28
    assert {name: (few[name], many[name]) for name in few if many[name] > 2 * few[name]} == {}


def test_a_folder_of_version_1_still_opens(tmp_path):
    store = IncidentStore(shutil.copytree(Path(__file__).parents[1] / "data/incidents-1", tmp_path / "old"), 10**6)
    visit, crossing, still_open = store.each()
    assert (visit.rule, visit.duration, visit.mark, visit.description) == (
        "visitor",
        4.5,
        "right",
        "A man at the café.",
    )
    assert visit.settings["zone"] == [[0, 0], [0.5, 0], [0.5, 1], [0, 1]] and visit.clip.read_bytes()[4:8] == b"ftyp"
    with Image.open(visit.snapshot) as snapshot:
        assert snapshot.size == (32, 24)
    assert (crossing.direction, crossing.track) == ("down", 7) and store.disarmed() == {"cars"}
    assert store.open_incidents() == store.page(Query(since=still_open.date)) == [still_open]
    store.put(incident(1), JPEG)
    assert store.delete(visit.id) and not visit.clip.exists() and len(store.page()) == 3
