"""The event log on disks that fill, vanish and hang."""

import errno
import json
import os
import resource
import shutil
import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from nano import Agent, NanoError, disk_room
from nano.files import write_atomically
from nano.graph.agent import allow_late_nodes
from nano.graph.graph import STOP_SECONDS
from nano_plugins import EventLog
from nano_plugins.nodes import event_backlog, event_folder, event_log
from nano_vision.frame import Frame
from tests.support.appliance import eventually

FRAME = Frame(np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8), "door", 0, 0)


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(event_backlog, "WAIT_SECONDS", 60)
    monkeypatch.setattr(event_backlog, "PATIENCE_SECONDS", 60)
    monkeypatch.setattr(event_backlog, "_RETRY_SECONDS", 0.02)


@contextmanager
def running(folder, **options):
    """Gives a log, a function that sends it numbered events, and the list of those that it has passed on."""
    log, passed = EventLog(str(folder), **options), []
    agent = Agent(log.add(passed.append)).start()

    def send(numbers, frame=FRAME, text=""):
        for number in numbers:
            log({"n": number, "text": text}, frame=frame)
            assert agent.wait(60) and passed[-1]["n"] == number

    try:
        yield log, send, passed
    finally:
        agent.stop()


def records(log):
    return [json.loads(path.read_text()) for path in sorted(log.folder.glob("*.json"))]


def stored(log):
    return [record["n"] for record in records(log)]


@pytest.mark.parametrize("what", ["blocks", "inodes"])
def test_a_full_disk_costs_only_the_oldest_events(disk, what, caplog):
    with running(disk.path / "events") as (log, send, passed):
        send(range(40))
        disk.fill(what)
        send(range(40, 50))
        assert log.runner.problem is None
    assert stored(log) == list(range(10, 50)) and records(log) == passed[10:]
    assert {path.name for path in log.folder.glob("*.jpg")} == {record["snapshot"] for record in records(log)}
    assert caplog.text.count("The disk is full, so the oldest events") == 1


@pytest.mark.parametrize("trouble", ["blocks", "inodes", "read-only"])
def test_events_wait_for_a_disk_that_takes_nothing_from_the_start(disk, trouble):
    disk.fill(trouble)
    with running(disk.path / "events") as (log, send, _):
        send(range(5))
        assert "wait in memory" in log.runner.problem and not stored(log)
        disk.free()
        eventually(lambda: log.runner.problem is None)
        assert stored(log) == list(range(5))


def test_the_backlog_gives_up_snapshots_before_events(disk, monkeypatch, caplog):
    monkeypatch.setattr(event_backlog, "MOST_BYTES", 3.5 * len(FRAME.jpeg()))
    monkeypatch.setattr(event_backlog, "MOST_EVENTS", 10)
    monkeypatch.setattr(event_backlog, "_RETRY_SECONDS", 60)
    with running(disk.path / "events") as (log, send, _):
        disk.fill("read-only")
        send(range(14))
        disk.free()
    assert stored(log) == list(range(4, 14))
    assert [record["n"] for record in records(log) if "snapshot" in record] == [11, 12, 13]
    assert log.runner.inbox.drops["not stored"] == 4
    assert caplog.text.count("Snapshots are being lost") == caplog.text.count("Events are being lost") == 1


def test_events_that_are_never_stored_are_reported_at_the_stop(disk):
    disk.fill()
    with running(disk.path / "events") as (log, send, _):
        send(range(3))
    assert "3 of the events could not be stored" in log.runner.problem


def test_what_could_never_fit_deletes_nothing_and_holds_up_nothing(disk):
    huge = Frame(np.random.default_rng(0).integers(0, 256, (1000, 1000, 3), np.uint8), "door", 0, 0)
    with running(disk.path / "events") as (log, send, passed):
        send(range(20))
        disk.fill()
        send([20], None, "x" * 3_000_000)
        assert stored(log) == list(range(20))
        send([21], huge)
        assert stored(log) == [*range(1, 20), 21] and "snapshot" not in passed[-1]


def test_deleting_stops_when_it_frees_nothing(disk, monkeypatch, caplog):
    monkeypatch.setattr(disk_room, "_FIRST_PAUSE", 0)
    with running(disk.path / "events") as (log, send, _):
        send(range(40))
        shutil.copytree(log.folder, disk.path / "backup", copy_function=os.link)
        disk.fill()
        send(range(40, 80))
        assert len(stored(log)) >= 24 and "made no room" in caplog.text
        disk.free()
        shutil.rmtree(disk.path / "backup")
        eventually(lambda: stored(log)[-40:] == list(range(40, 80)))


def test_a_limit_on_a_files_size_costs_the_snapshot_and_no_history(disk):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with running(disk.path / "events") as (log, send, _):
        send(range(3))
        log.report_problem = lambda *args, **keywords: None  # The limit applies to the test's own log file too.
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
        try:
            send([3])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ["snapshot" in record for record in records(log)] == [True, True, True, False]


@pytest.mark.parametrize("change", ["removed", "emptied", "mounted anew"])
def test_the_log_follows_its_folder(disk, change):
    with running(disk.path / "events") as (log, send, _):
        send(range(5))
        if change == "mounted anew":
            disk.unmount()
            disk.mount()
        else:
            shutil.rmtree(log.folder)
        if change == "emptied":
            log.folder.mkdir()
        send(range(5, 8))
        assert stored(log) == [event.number for event in log.stored] == [5, 6, 7]


@pytest.mark.parametrize("live", [True, False])
def test_a_disk_that_hangs_does_not_silence_the_alarm(tmp_path, monkeypatch, live):
    answers = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda descriptor: answers.wait())
    with running(tmp_path) as (log, send, _):
        monkeypatch.setattr(event_backlog, "WAIT_SECONDS" if live else "PATIENCE_SECONDS", 0.05)
        send(range(30), replace(FRAME, live=live))
        assert "not keeping up" in log.runner.problem
        answers.set()
        eventually(lambda: log.runner.problem is None)
        assert stored(log) == list(range(30))


def test_a_burst_of_live_events_does_not_wait_for_a_disk_that_hangs(tmp_path, monkeypatch):
    answers = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda descriptor: answers.wait())
    with running(tmp_path) as (log, _, passed):
        for number in range(25):
            log({"n": number}, frame=Frame(FRAME.pixels, "door", number, number, live=True), timestamp=number)
        answers.set()
        eventually(lambda: len(stored(log)) + log.runner.inbox.drops.total() == 25)
        assert stored(log) == list(range(25))
        eventually(lambda: len(passed) == 25)


def test_a_files_events_wait_for_a_disk_that_pauses(tmp_path, monkeypatch):
    monkeypatch.setattr(event_backlog, "WAIT_SECONDS", 0)
    monkeypatch.setattr(event_backlog, "MOST_BYTES", 1)
    monkeypatch.setattr(os, "fsync", lambda descriptor: time.sleep(0.01))
    with running(tmp_path) as (log, send, passed):
        send(range(4))
        assert records(log) == passed and all("snapshot" in event for event in passed)


def test_events_that_a_hung_disk_never_takes_are_reported_before_the_stop_returns(tmp_path, monkeypatch):
    assert event_log._CLOSING_SECONDS <= STOP_SECONDS - 1
    monkeypatch.setattr(event_log, "_CLOSING_SECONDS", 0.01)
    answers = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda descriptor: answers.wait())
    with running(tmp_path) as (log, _, _):
        log({"n": 0})
        eventually(lambda: list(tmp_path.iterdir()))
    assert "1 of the events could not be stored" in log.runner.problem
    answers.set()


def test_the_log_starts_on_a_disk_that_hangs(tmp_path, monkeypatch):
    monkeypatch.setattr(event_backlog, "PATIENCE_SECONDS", 0.05)
    answers = threading.Event()
    monkeypatch.setattr(event_folder, "remove_partials", lambda folder: answers.wait())
    with running(tmp_path) as (log, send, _):
        assert "not keeping up" in log.runner.problem
        send(range(3))
        answers.set()
        eventually(lambda: log.runner.problem is None)
        assert stored(log) == [0, 1, 2]


def test_the_log_starts_before_the_drive_that_its_link_leads_to_is_mounted(tmp_path):
    (tmp_path / "usb").symlink_to(tmp_path / "drive")
    with running(tmp_path / "usb" / "events") as (log, send, _):
        send(range(3))
        assert "leads nowhere" in log.runner.problem
        (tmp_path / "drive").mkdir()
        eventually(lambda: stored(log) == [0, 1, 2])


def test_only_a_live_graph_starts_without_permission_to_make_the_folder(tmp_path, monkeypatch):
    def refuse(folder):  # Root may write anywhere.
        raise OSError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(event_folder, "make_folder", refuse)
    with pytest.raises(NanoError, match="Permission denied"):
        Agent(EventLog(str(tmp_path))).start()
    log, passed = EventLog(str(tmp_path)), []
    allow_late_nodes(agent := Agent(log.add(passed.append)))
    agent.start()({"n": 0})
    assert agent.wait(60) and passed and "Permission denied" in log.runner.problem
    monkeypatch.setattr(event_folder, "make_folder", lambda folder: None)
    agent.stop()
    assert stored(log) == [0]


def test_two_logs_in_one_folder_overwrite_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: time.sleep(0.002))
    logs = [EventLog(str(tmp_path)), EventLog(str(tmp_path))]
    agent = Agent(logs).start()
    for number in range(20):
        logs[number % 2]({"n": number})
    assert agent.wait(60)
    agent.stop()
    assert sorted(stored(logs[0])) == list(range(20))


def test_an_event_that_is_not_json_still_goes_on(tmp_path):
    with running(tmp_path) as (log, send, _):
        send([0], text={(1, 2): 3})
        assert "cannot be stored" in log.runner.problem


def test_snapshots_are_shrunk(tmp_path):
    with running(tmp_path, snapshot_side=80) as (log, send, passed):
        send([0])
    with Image.open(tmp_path / passed[0]["snapshot"]) as snapshot:
        assert snapshot.size == (80, 60)
    assert log.largest_frame_side() == 80 and EventLog("events", snapshots=False).largest_frame_side() == 0


def test_a_file_in_place_of_the_folder_is_refused():
    with pytest.raises(NanoError, match="Cannot keep events"):
        Agent(EventLog(__file__)).start()


def test_an_atomic_write_flushes_the_file_and_then_its_folder(tmp_path, monkeypatch):
    flushed = []
    monkeypatch.setattr(os, "fsync", lambda file: flushed.append((os.fstat(file).st_ino, (tmp_path / "a").exists())))
    write_atomically(tmp_path / "a", b"new")
    assert flushed == [((tmp_path / "a").stat().st_ino, False), (tmp_path.stat().st_ino, True)]
