"""The Alerts node, with a server that stands in for the model."""

import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nano import Agent
from nano.errors import InputError
from nano.graph.stats import stats_of
from nano.graph.testing import run_plugin
from nano_plugins import FrameGate, VideoSource
from nano_plugins.incidents.record import Incident
from nano_plugins.incidents.store import IncidentStore
from nano_plugins.nodes.alerts import leftovers
from nano_plugins.nodes.alerts.models import Viewer
from nano_vision.frame import Frame
from tests.support.alert_graphs import QUICK, Door, RedFinder, count_silence_in_ticks, kinds, times, watch
from tests.support.alerts import LEFT, QUESTION, RIGHT, SENTENCE, SeeingServer, frames_of, is_red, scene, write_visits
from tests.support.footage import probe
from tests.support.graphs import until


def test_each_visit_is_one_incident_with_a_picture_and_a_sentence(alerts, server, tmp_path):
    events = watch(frames_of([(3, 9), (12, 14)], 30), alerts())
    assert times(events) == [("start", 3), ("end", 8.75), ("start", 12), ("end", 13.75)]
    start, end = events[:2]
    assert start["incident"] == end["incident"] != events[2]["incident"]
    assert (end["source"], end["rule"], end["duration"], end["reason"]) == ("door", "visitor", 5.75, "absent")
    assert end["description"] == SENTENCE and is_red(np.asarray(Image.open(end["snapshot"]))).any()
    stored = list(IncidentStore(tmp_path).each())
    assert [(each.start, each.end, each.description) for each in stored] == [(3, 8.75, SENTENCE), (12, 13.75, SENTENCE)]
    assert len(server.asked) <= 20  # of 60 frames, since the others were unchanged


@pytest.mark.parametrize("gate", [None, FrameGate], ids=["alone", "behind a gate"])
def test_one_wrong_answer_changes_nothing_although_the_scene_then_stays_still(alerts, monkeypatch, gate):
    frames, asked = frames_of([(5, 12)], 17), []

    def run(wrong):
        def probability(self, pixels, question):
            asked.append(question)
            return float(is_red(pixels).any() != (len(asked) - 1 == wrong))

        asked.clear()
        monkeypatch.setattr(Viewer, "probability", probability)
        return watch(frames, alerts(describe=False), gate and gate())

    run(None)
    assert len(asked) >= 8
    for wrong in range(len(asked)):
        events = run(wrong)
        assert kinds(events) == ["start", "end"], wrong
        assert (events[0]["time"], events[1]["time"]) == pytest.approx((5, 12), abs=2.5)


def test_an_incident_that_goes_on_costs_one_question_a_second(alerts, server):
    frames = [replace(frame, pixels=scene(LEFT if frame.number % 4 < 2 else RIGHT)) for frame in frames_of([], 20)]
    assert kinds(watch(frames, alerts(describe=False))) == ["start", "end"]
    assert 20 <= len(server.asked) <= 23


def test_an_incident_that_is_open_at_the_end_of_its_file_is_ended(alerts):
    events = watch(frames_of([(2, 99)], 6), alerts())
    assert times(events) == [("start", 2), ("end", 5.5)] and events[1]["reason"] == "input ended"


def test_a_rule_sees_only_its_region_and_its_snapshot_is_whole(alerts):
    regions = {"left": {"zone": "0,0,0.5,1"}, "right": {"zone": "0.5,0,1,1"}, "masked": {"masks": [list(LEFT)]}}
    rules = {name: region | {"question": QUESTION} for name, region in regions.items()}
    events = watch(frames_of([(2, 5)], 9), alerts(rules=rules))
    assert [event["rule"] for event in events] == ["left", "left"]
    assert Image.open(events[1]["snapshot"]).size == (320, 240)


def test_cameras_have_their_own_incidents_and_a_rule_may_name_one(alerts):
    frames = sorted(frames_of([(1, 4)], 9) + frames_of([(3, 6)], 9, source="yard"), key=lambda frame: frame.time)
    events = watch(frames, alerts(rules={"any": QUESTION, "yard": {"question": QUESTION, "camera": "yard"}}))
    starts = sorted((event["rule"], event["source"], event["time"]) for event in events if event["event"] == "start")
    assert starts == [("any", "door", 1), ("any", "yard", 3), ("yard", "yard", 3)] and len(events) == 6


def test_a_second_model_keeps_back_what_it_rejects_and_is_asked_again_while_that_lasts(alerts):
    frames = frames_of([(1, 3), (7, 30)], 20)
    frames[30:] = [replace(frame, pixels=scene(LEFT, RIGHT)) for frame in frames[30:]]
    with SeeingServer(mistakes=[0, 1]) as second:
        node = alerts(confirm="owner/model", confirm_load={"base_url": second.url})
        events = watch(frames, node)
    assert times(events) == [("start", 15), ("end", 19.5)] and events[0]["confirmed"] is True
    assert stats_of(node).dropped["not confirmed"] == 2 and len(list(node.store.each())) == 1


def test_an_alert_goes_out_unconfirmed_when_the_second_model_is_away(alerts, running, caplog):
    with SeeingServer() as second:
        second.is_up = False
        events = running(Door(scene(LEFT), 10), alerts(confirm="owner/model", confirm_load={"base_url": second.url}))
        until(lambda: events)
    assert kinds(events) == ["start"] and "confirmed" not in events[0] and "goes out unconfirmed" in caplog.text


def test_detections_make_incidents_and_crossings_from_one_run_of_the_detector(alerts):
    steps = [0.02 + 0.04 * step for step in range(20)]
    pictures = [scene()] * 5 + [scene((x, 0.4, x + 0.15, 0.8)) for x in steps] + [scene()] * 15
    frames = [Frame(pixels, "door", number, number / 5) for number, pixels in enumerate(pictures)]
    rules = {"squares": {"detect": "a square"}, "cats": {"detect": "a cat"}}
    rules["gate"] = {"detect": "a square", "line": "0.5,0,0.5,1"}
    finder = RedFinder()
    start, crossing, end = sorted(watch(frames, alerts(rules=rules, detector=finder)), key=lambda event: event["time"])
    assert (start["time"], start["label"], end["count"], end["description"]) == (1, "a square", 1, SENTENCE)
    assert (crossing["rule"], crossing["direction"], crossing["label"]) == ("gate", "right", "a square")
    assert 3 <= crossing["time"] <= 3.6 and Path(crossing["snapshot"]).exists()
    assert finder.runs <= len(frames)


def test_a_detection_wakes_a_question_about_its_crop(alerts, server):
    events = watch(frames_of([(5, 8)], 15), alerts({"detect": "a square", "question": QUESTION}, detector=RedFinder()))
    assert times(events) == [("start", 5), ("end", 7.75)]
    assert 0 < len(server.asked) <= 6 and all(is_red(pixels).mean() > 0.5 for pixels in server.asked)


def test_a_visit_that_fits_between_two_slow_answers_is_not_missed(alerts, server, running):
    door, is_asked, may_answer, answer = Door(scene(), 10), threading.Event(), threading.Event(), server.answer
    server.answer = lambda body: is_asked.set() or (may_answer.wait(30) and answer(body))
    events = running(door, alerts())
    assert is_asked.wait(30)
    for pixels, frames in [(scene(), 5), (scene(LEFT), 25), (scene(), 10)]:
        door.pixels, sent = pixels, stats_of(door).sent
        until(lambda sent=sent, frames=frames: stats_of(door).sent >= sent + frames)
    may_answer.set()
    until(lambda: len(events) == 2)
    assert kinds(events) == ["start", "end"]


def test_a_lost_camera_is_told_from_a_quiet_one(alerts, running, monkeypatch):
    door, gate, node = Door(scene(LEFT), 10), FrameGate(), alerts()
    count_silence_in_ticks(door, monkeypatch)
    events = []
    node.connect(lambda event: events.append(event))
    agent = Agent(door.connect(gate.connect(node))).start()
    until(lambda: events and stats_of(gate).dropped.get("unchanged", 0) > 40)
    assert kinds(events) == ["start"] and node.status()[0].cameras[0].is_watched
    door.pixels = None
    until(lambda: len(events) == 3)
    assert {event.get("reason") or event["event"] for event in events[1:]} == {"camera_lost", "camera lost"}
    assert not node.status()[0].cameras[0].is_watched
    door.pixels = scene(LEFT)
    until(lambda: len(events) == 5)
    agent.stop()
    assert kinds(events[3:]) == ["camera_back", "start"]


def test_a_camera_that_never_answers_is_lost(alerts, running, monkeypatch):
    monkeypatch.setattr(VideoSource, "silence_limit", lambda self: 0.2)
    with SeeingServer() as no_camera:
        no_camera.is_up = False
        events = running(VideoSource(no_camera.url), alerts())
        until(lambda: events)
    assert kinds(events) == ["camera_lost"]


def test_a_model_that_fails_is_reported_and_the_watch_goes_on_afterwards(alerts, server, running):
    server.is_up = False
    node = alerts()
    events = running(Door(scene(LEFT), 10), node)
    until(lambda: "is not being watched" in (stats_of(node).problem or ""))
    assert not node.status()[0].cameras[0].is_watched
    server.is_up = True
    until(lambda: events and not stats_of(node).problem)
    assert kinds(events) == ["start"]


@pytest.mark.parametrize("case", ["still there", "gone", "long after"])
def test_an_incident_survives_a_restart(alerts, running, monkeypatch, case):
    door = Door(scene(LEFT), 10)
    first = running(door, alerts(QUICK))
    until(lambda: first)
    door.stop()
    if case == "long after":
        monkeypatch.setattr(leftovers, "RESUME_SECONDS", 0)
    door, node = Door(scene(LEFT) if case == "still there" else scene(), 10), alerts(QUICK)
    second = running(door, node)
    if case == "still there":
        until(lambda: node.status()[0].cameras and node.status()[0].cameras[0].score == 1)
        assert node.status()[0].cameras[0].incident.id == first[0]["incident"]
        door.pixels = scene()
    until(lambda: second)
    assert kinds(first + second) == ["start", "end"] and second[0]["incident"] == first[0]["incident"]
    assert second[0]["reason"] == ("absent" if case == "still there" else "restart")
    assert second[0]["description"] == SENTENCE and not node.store.open_incidents()


def test_rules_are_disarmed_changed_and_kept_to_their_hours_while_it_runs(alerts, running):
    node = alerts()
    events = running(Door(scene(LEFT), 10), node)
    hour = time.localtime().tm_hour
    later = {"question": QUESTION, "hours": f"{(hour + 2) % 24}-{(hour + 3) % 24}"}
    steps = [lambda: node.arm("visitor", False), lambda: node.arm("visitor"), lambda: node.tune({"visitor": later})]
    for number, step in enumerate(steps, 1):
        until(lambda number=number: len(events) == number)
        step()
    until(lambda: len(events) == 4 and node.status()[0].cameras[0].score is None)
    assert [event.get("reason") for event in events] == [None, "disarmed", None, "rule changed"]
    assert not node.status()[0].is_within_hours


def test_a_rule_stays_disarmed_after_a_restart(alerts):
    alerts().arm("visitor", False)
    assert watch(frames_of([(1, 4)], 8), alerts()) == []


def test_setting_the_date_does_not_stretch_an_incident(alerts, running):
    door = Door(scene(LEFT), 10)
    door.date_error = -1e9
    events = running(door, alerts())
    until(lambda: events)
    door.date_error, door.pixels = 0, scene()
    until(lambda: len(events) == 2)
    assert events[1]["duration"] < 600 and events[1]["time"] == pytest.approx(time.time(), abs=600)


def test_a_disk_that_fails_silences_no_alert(alerts, tmp_path):
    node = alerts(folder=str(tmp_path / "store"))
    node.open()
    (tmp_path / "store").rmdir()
    (tmp_path / "store").touch()
    events = []
    node.connect(lambda event: events.append(event))
    for frame in frames_of([(1, 4)], 8):
        node.process(frame)
    until(lambda: len(events) == 2)
    assert events[1]["snapshot"] is None and events[1]["description"] == SENTENCE
    assert "store" in stats_of(node).problem
    node.stop()


def test_on_a_full_disk_the_oldest_incidents_make_room_for_a_clip(alerts, disk, tmp_path):
    store = IncidentStore(disk.path)
    for number in range(40):
        store.put(Incident(f"20260101-000000-{number:06}", "old", "door", 1, 1, 2, 2), bytes(4000))
    disk.fill()
    video = write_visits(tmp_path / "door.mp4", [(6, 30)], 35)
    events, node = [], alerts(folder=str(disk.path), clips=True)
    Agent(VideoSource(video, 1).connect(node.connect(lambda event: events.append(event)))).run()
    assert kinds(events) == ["start", "end"] and float(probe(events[1]["clip"])["duration"]) > 30
    assert store.get("20260101-000000-000000") is None and store.get("20260101-000000-000039")


def test_it_works_in_the_test_harness(alerts):
    assert kinds(run_plugin(alerts(), frames_of([(1, 4)], 8))) == ["start", "end"]


def test_mistakes_are_refused_before_any_frame(alerts, tmp_path, cat_file):
    with pytest.raises(InputError, match="gives no probabilities"):
        alerts({"question": QUESTION, "threshold": 0.9})
    with pytest.raises(InputError, match="separate photos"):
        VideoSource(str(cat_file)).connect(alerts()).start()
    with pytest.raises(InputError, match="Unknown camera 'dor'"):
        VideoSource("rtsp://127.0.0.1:1/door").connect(alerts({"question": QUESTION, "camera": "dor"})).start()
    with pytest.raises(InputError, match="keep incidents in"):
        alerts(folder=str(cat_file)).start()
