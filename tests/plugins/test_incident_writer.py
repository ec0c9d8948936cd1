import threading

import pytest

from nano_plugins.incidents import writer as writer_module
from nano_plugins.incidents.store import IncidentStore
from nano_plugins.incidents.writer import IncidentWriter
from tests.support.appliance import eventually
from tests.support.incidents import incident


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(writer_module, "_RETRY_SECONDS", 0.02)
    return IncidentStore(tmp_path / "store")


@pytest.fixture
def problems():
    return []


@pytest.fixture
def writer(store, problems):
    writer = IncidentWriter(store, problems.append)
    yield writer
    writer.close(0)


def test_it_returns_the_stored_incident_and_works_again_after_closing(writer, problems):
    for number in range(2):
        assert writer.put(incident(number), b"jpeg", wait=60).snapshot.read_bytes() == b"jpeg"
        assert writer.close(60) == 0
    assert problems == []


def test_incidents_wait_for_a_disk_that_fails_and_keep_their_order(store, writer, problems):
    store.folder.write_text("in the way")
    assert writer.put(incident(1, end=None), b"jpeg", wait=60) == incident(1, end=None)
    writer.put(incident(2), wait=60)
    writer.put(incident(1), wait=60)
    assert "wait in memory" in problems[-1] and str(store.folder) in problems[-1]
    store.folder.unlink()
    eventually(lambda: problems[-1] is None)
    first, second = store.each()
    assert (first.id, first.duration, first.snapshot.read_bytes(), second.id) == ("i1", 3, b"jpeg", "i2")


def test_a_record_does_not_wait_for_its_snapshot(store, writer, problems):
    store.put(incident(0))
    (store.folder / "snapshots").write_text("in the way")
    assert writer.put(incident(1), b"jpeg", wait=60).snapshot is None
    assert store.get("i1") and "without their snapshots" in problems[-1]
    (store.folder / "snapshots").unlink()
    eventually(lambda: problems[-1] is None)
    assert store.get("i1").snapshot.read_bytes() == b"jpeg"


def test_a_disk_that_hangs_holds_up_no_alert_and_the_queue_is_bounded(store, writer, problems, monkeypatch, caplog):
    monkeypatch.setattr(writer_module, "MOST_INCIDENTS", 4)
    monkeypatch.setattr(writer_module, "MOST_BYTES", 10)
    monkeypatch.setattr(writer_module, "_SLOW_SECONDS", 0.01)
    has_begun, may_go_on, put = threading.Event(), threading.Event(), store.put

    def hang(*arguments):
        has_begun.set()
        may_go_on.wait()
        return put(*arguments)

    monkeypatch.setattr(store, "put", hang)
    writer.put(incident(0), wait=0)
    assert has_begun.wait(60)
    for number in range(1, 8):
        assert writer.put(incident(number), b"jpeg", wait=0.02) == incident(number)
    assert "not keeping up" in problems[-1] and "snapshots are lost" in caplog.text
    may_go_on.set()
    eventually(lambda: problems[-1] is None)
    stored = {each.id: bool(each.snapshot) for each in store.each()}
    assert stored == {"i0": False, "i5": False, "i6": True, "i7": True}
    assert writer.close(60) == 4


def test_closing_counts_what_could_not_be_stored(store, writer):
    store.folder.write_text("in the way")
    for number in range(3):
        writer.put(incident(number), wait=0)
    assert writer.close(60) == 3


@pytest.mark.parametrize("fields", [{"score": float("nan")}, {"settings": {"odd": object()}}, {"rule": None}])
def test_a_bad_incident_does_not_block_the_next(store, writer, fields, caplog):
    writer.put(incident(1, **fields), wait=60)
    writer.put(incident(2), wait=60)
    assert [each.id for each in store.each()] == ["i2"] and writer.close(60) == 1 and "i1" in caplog.text
