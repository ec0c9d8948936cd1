"""Paging through event logs, and deleting from them, whatever their length and their dates."""

import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nano import NanoError
from nano_plugins.live import event_pages
from nano_plugins.live.event_pages import EventPages
from nano_plugins.nodes import event_folder
from nano_plugins.nodes.event_folder import EventFolder
from tests.support.events import write_event


def opened(folder, quota=10**9):
    (files := EventFolder(folder, quota)).refresh()
    return files


def store(files):
    with files.numbering:
        files.store(files.free_number(), b"{}", b"jpeg")


def ids(events):
    return [event["id"] for event in events]


def walk(pages, side, start=None, key="cursor"):
    """Returns all the events on one side of a cursor, newest first."""
    found, more = [], True
    while more:
        events, more = pages.page(**{side: start})
        found = found + events if side == "before" else events + found
        start = events and events[-1 if side == "before" else 0][key]
    return found


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 5)), min_size=1, max_size=14), st.data())
def test_no_event_is_skipped_or_repeated_when_the_clock_has_jumped(tmp_path_factory, written, data):
    folder = tmp_path_factory.mktemp("logs")
    for number, (log, date) in enumerate(written):
        write_event(folder / log, number, {}, date=date)
    logs = {log: opened(folder / log) for log in "abc"}
    pages = EventPages(logs)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(event_pages, "PAGE", 3)
        everything = walk(pages, "before")
        assert sorted(ids(everything)) == sorted(f"{log}/{number}" for number, (log, _) in enumerate(written))

        place = data.draw(st.integers(0, len(everything) - 1))
        log, number = everything[place]["id"].split("/")
        logs[log].delete(int(number))
        assert ids(walk(pages, "before", everything[place]["cursor"])) == ids(everything[place + 1 :])
        assert sorted(ids(walk(pages, "after", everything[place]["cursor"]))) == sorted(ids(everything[:place]))


def test_a_plain_id_pages_through_several_logs_in_the_order_of_their_dates(tmp_path, monkeypatch):
    monkeypatch.setattr(event_pages, "PAGE", 2)
    expected = [f"{log}/{number}" for number, log in enumerate("aababbbaab")][::-1]
    for name in expected:
        write_event(tmp_path / name[0], int(name[2]), {}, date=100 + int(name[2]))
    pages = EventPages({log: opened(tmp_path / log) for log in "ab"})
    assert ids(walk(pages, "before", key="id")) == expected
    assert ids(walk(pages, "after", expected[-1], key="id")) == expected[:-1]
    with pytest.raises(NanoError, match="not the id of an event"):
        pages.page(before="yesterday")


def test_the_start_and_a_page_touch_as_many_files_in_a_long_log_as_in_a_short_one(tmp_path, monkeypatch):
    def files_touched(length):
        for number in range(length):
            write_event(tmp_path / str(length), number, {})
        touched = []
        with monkeypatch.context() as patch:
            path = EventFolder.path
            patch.setattr(EventFolder, "path", lambda *arguments: touched.append(arguments) or path(*arguments))
            events, more = EventPages({"log": opened(tmp_path / str(length))}).page(before="log/40")
        assert ids(events) == [f"log/{number}" for number in range(39, 9, -1)] and more
        return len(touched)

    monkeypatch.setattr(event_folder, "_MEASURED_AT_ONCE", 20)
    assert files_touched(50) == files_touched(500)


def test_a_log_that_is_measured_in_parts_comes_within_its_quota(tmp_path, monkeypatch):
    monkeypatch.setattr(event_folder, "_MEASURED_AT_ONCE", 5)
    for number in range(40):
        size = max(write_event(tmp_path, number, {}).stat().st_blocks * 512, 2)
    files = opened(tmp_path, quota=25 * size)
    files.delete(3)
    files.delete(38)
    for _ in range(8):
        files.store(files.free_number(), b"{}", None)
    kept = [number for number in range(22, 48) if number != 38]
    assert [event.number for event in files.stored] == kept
    assert sorted(tmp_path.iterdir()) == [files.path(number, ".json") for number in kept]


def test_events_are_deleted_beside_the_writer(tmp_path):
    files = opened(tmp_path)
    writer = threading.Thread(target=lambda: [store(files) for _ in range(30)])
    writer.start()
    deleted = set()
    while writer.is_alive() or not deleted:
        for number in files.numbers_below(30, 2):
            if number % 2:
                files.delete(number)
                deleted.add(number)
    writer.join()
    kept = [number for number in range(30) if number not in deleted]
    assert [event.number for event in files.stored] == kept
    assert sorted(tmp_path.iterdir()) == [files.path(number, suffix) for number in kept for suffix in (".jpg", ".json")]
    assert files.deletable_bytes() == opened(tmp_path).deletable_bytes()


def test_a_deletion_gives_up_on_a_disk_that_hangs(tmp_path, monkeypatch):
    monkeypatch.setattr(event_folder, "_DELETION_SECONDS", 0)
    store(files := opened(tmp_path))
    with files.numbering, pytest.raises(NanoError, match="nothing was deleted"):
        files.delete(0)
    assert files.path(0, ".jpg").exists()
