"""The Alerts node while models fail or freeze, and while its rules and its graph change."""

import itertools
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from nano import Agent, Plugin
from nano.errors import InputError
from nano.graph.stats import stats_of
from nano_plugins import FrameGate, VideoSource
from nano_plugins.nodes.alerts import failures, feed, reporter
from nano_plugins.nodes.alerts.models import Viewer
from nano_plugins.nodes.browser_camera import BrowserCamera
from nano_vision.clips import Recording
from nano_vision.frame import Frame
from tests.support.alert_graphs import QUICK, Door, Recorded, RedFinder, count_silence_in_ticks, kinds, times, watch
from tests.support.alerts import LEFT, MODEL, QUESTION, RIGHT, SeeingServer, frames_of, scene
from tests.support.graphs import until

SQUARES = {"detect": "a square", "start_after": 0.1, "end_after": 0.1}


@pytest.fixture
def freeze():
    """Makes a server hold back its answers, and returns events for `is_asked` and `may_answer`."""
    is_asked, may_answer = threading.Event(), threading.Event()

    def freeze(server):
        answer = server.answer
        server.answer = lambda body: is_asked.set() or (may_answer.wait(60) and answer(body))
        return is_asked, may_answer

    yield freeze
    may_answer.set()


def send(door, frames):
    sent = stats_of(door).sent
    until(lambda: stats_of(door).sent >= sent + frames)


def test_a_rule_that_keeps_failing_leaves_the_others_alone(alerts, running, monkeypatch, caplog):
    monkeypatch.setattr(failures, "_LONGEST_BLINDNESS", 0)
    probability = Viewer.probability

    def fail_for_long_questions(self, pixels, question):
        if len(question) > 100:
            raise InputError("It does not fit the context.")
        return probability(self, pixels, question)

    monkeypatch.setattr(Viewer, "probability", fail_for_long_questions)
    door, node = Door(scene(LEFT), 30), alerts(rules={"long": "Well? " * 50, "visitor": QUICK})
    events = running(door, node)
    until(lambda: events and stats_of(node).dropped.get("failed", 0) > 1)
    assert [status.cameras[0].is_watched for status in node.status()] == [False, True]
    assert kinds(events) == ["start"] and caplog.text.count("does not fit") == 1 and "long" in stats_of(node).problem
    node.tune({"visitor": QUICK})
    until(lambda: not stats_of(node).problem)


def test_an_incident_ends_when_its_model_has_failed_for_long(alerts, running, server, monkeypatch):
    monkeypatch.setattr(failures, "_LONGEST_BLINDNESS", 0)
    door = Door(scene(LEFT), 30)
    events = running(door, alerts(QUICK, describe=False, load={"base_url": server.url, "max_retries": 0}))
    until(lambda: events)
    server.is_up, door.pixels = False, scene(RIGHT)
    until(lambda: len(events) == 2)
    assert events[1]["reason"] == "no answers"


def test_a_file_does_not_wait_at_each_frame_for_a_model_that_has_failed_for_long(alerts, monkeypatch):
    monkeypatch.setattr(failures, "_LONGEST_BLINDNESS", 0)
    monkeypatch.setattr(Viewer, "probability", lambda *args: 1 / 0)
    node = alerts()
    assert watch(frames_of([], 20), node) == []
    assert stats_of(node).dropped["failed"] < 20 and stats_of(node).errors == 1


@pytest.mark.parametrize("changed", [SQUARES | {"threshold": 0.3}, SQUARES | {"question": QUESTION}])
def test_a_changed_rule_ends_its_incident_before_it_starts_the_next(alerts, running, monkeypatch, changed):
    may_describe = threading.Event()
    monkeypatch.setattr(Viewer, "sentence", lambda *args: may_describe.wait(60) and "A square.")
    node = alerts(SQUARES, detector=RedFinder())
    door = Door(scene(LEFT), 30)
    events = running(door, node)
    until(lambda: events)
    node.tune({"visitor": changed})
    send(door, 15)
    may_describe.set()
    until(lambda: len(events) == 3)
    assert kinds(events) == ["start", "end", "start"]


@pytest.mark.parametrize("obstacle", ["a frozen model", "a long clip"])
def test_an_end_does_not_hold_up_the_next_start(alerts, running, server, freeze, monkeypatch, obstacle):
    monkeypatch.setattr(reporter, "_LONGEST_HOLDUP", 0)
    options = {"clips": True, "after": 60, "describe": False} if obstacle == "a long clip" else {}
    door, node = Door(scene(LEFT)), alerts(SQUARES | {"start_after": 0}, detector=RedFinder(), **options)
    freeze(server)
    events = running(door, node)
    until(lambda: events)
    node.arm("visitor", False)
    until(lambda: not node.status()[0].cameras[0].incident)
    node.arm("visitor")
    until(lambda: len(events) == 3)
    assert kinds(events) == ["start", "end", "start"] and bool(events[1]["clip"]) == (obstacle == "a long clip")


def test_an_end_that_a_stop_cuts_off_is_announced_by_the_next_run(alerts, running, monkeypatch):
    door, finish = Door(scene(LEFT), 30), Recording.finish
    node = alerts(QUICK, clips=True, after=0, describe=False)
    monkeypatch.setattr(Recording, "finish", lambda *args: (finish(*args), node.stopping.set())[0])
    first = running(door, node)
    until(lambda: first)
    door.pixels = scene()
    until(lambda: any(each.clip for each in node.store.each()))
    door.stop()
    second = running(Door(scene(), 30), alerts(QUICK, describe=False))
    until(lambda: second)
    assert kinds(first + second) == ["start", "end"] and second[0]["clip"]


@pytest.mark.parametrize("step", ["sentence", "probability"])
def test_an_unforeseen_failure_of_a_second_step_loses_no_event(alerts, server, monkeypatch, step):
    monkeypatch.setattr(Viewer, step, lambda *args: 1 / 0)
    node = alerts(SQUARES, detector=RedFinder(), confirm=MODEL, confirm_load={"base_url": server.url})
    assert kinds(watch(frames_of([(1, 3)], 6), node)) == ["start", "end"] and stats_of(node).errors == 1


def test_what_joins_a_rejected_thing_is_confirmed_although_it_then_stands_still(alerts):
    frames = frames_of([(1, 99)], 12)
    frames[8:] = [replace(frame, pixels=scene(LEFT, RIGHT)) for frame in frames[8:]]
    with SeeingServer(mistakes=[0]) as second:
        events = watch(frames, alerts(confirm=MODEL, confirm_load={"base_url": second.url}, describe=False))
    assert times(events) == [("start", 7.5), ("end", 11.5)]


def test_a_line_goes_on_counting_while_a_second_model_thinks(alerts, running, server, freeze):
    rules = {"squares": SQUARES, "gate": {"detect": "a square", "line": "0.5,0,0.5,1"}}
    node = alerts(rules=rules, detector=RedFinder(), confirm=MODEL, confirm_load={"base_url": server.url})
    is_asked, _ = freeze(server)
    door = Door(scene(LEFT), 30)
    running(door, node)
    assert is_asked.wait(30)
    door.pixels = scene()
    until(lambda: node.status()[1].cameras[0].score == 0, 20)  # It waits 30 s.


def test_a_file_has_not_ended_while_its_frames_wait_in_another_node(alerts):
    class Slow(Plugin, accepts=Frame, produces=Frame):
        def process(self, input, **metadata):
            time.sleep(0.1 if input.number == 6 else 0)
            return input

    assert times(watch(frames_of([(1, 99)], 6), alerts(describe=False), Slow())) == [("start", 1), ("end", 5.5)]


def test_the_incidents_of_several_recordings_all_end(alerts):
    events, node = [], alerts(describe=False).connect(lambda event: events.append(event))
    sources = [Recorded(frames_of([(1, 99)], 4, source=name)).connect(node) for name in ("door", "yard")]
    assert Agent(sources).run(timeout=30)._ended
    assert sorted(kinds(events)) == ["end", "end", "start", "start"]


def test_each_of_several_cameras_behind_gates_is_quiet_and_not_lost(alerts, monkeypatch):
    events, node = [], alerts(SQUARES, detector=RedFinder(), describe=False)
    doors = [Door(scene(), 30, name).connect(FrameGate(max_age=1e6).connect(node)) for name in ("door", "yard")]
    count_silence_in_ticks(doors[0], monkeypatch)
    agent = Agent(doors).start()
    node.connect(lambda event: events.append(event))
    send(doors[0], 35)
    agent.stop()
    assert "door" not in [event["source"] for event in events]


def test_one_of_the_cameras_of_a_source_can_be_lost(alerts, running, monkeypatch):
    door = Door(scene())
    count_silence_in_ticks(door, monkeypatch)
    events = running(door, alerts(SQUARES, detector=RedFinder(), describe=False))
    door.output(Frame(scene(), "yard", 0, time.time(), live=True))
    until(lambda: events)
    assert (events[0]["event"], events[0]["source"]) == ("camera_lost", "yard")


def test_a_source_that_waits_for_a_slow_model_is_not_lost(alerts, running, server, freeze, monkeypatch):
    monkeypatch.setattr(feed, "time", SimpleNamespace(monotonic=itertools.count(step=60).__next__))
    is_asked, _ = freeze(server)
    source = Recorded(frames_of([], 1))
    source.is_finite = False
    events = running(source, alerts())
    assert is_asked.wait(30)
    time.sleep(0.1)
    assert events == []


def test_the_last_frames_of_a_removed_camera_do_not_bring_it_back(alerts):
    node, gate = alerts(SQUARES, detector=RedFinder(), describe=False), FrameGate()
    door, yard = BrowserCamera(), BrowserCamera()
    door.name, yard.name = "door", "yard"
    agent = Agent([door.connect(gate.connect(node)), yard.connect(gate)]).start()
    yard.disconnect(gate)
    gate.output(Frame(scene(), "yard", 0, time.time(), live=True))
    until(lambda: [camera.source for camera in node.status()[0].cameras] == ["door"])
    agent.stop()


def test_a_camera_keeps_its_name_when_a_twin_joins_the_graph(alerts):
    first, second = (VideoSource(f"rtsp://me:{secret}@127.0.0.1:1/door?token={secret}") for secret in "ab")
    node, name = alerts(SQUARES, detector=RedFinder()), first.name
    first.run = second.run = lambda: node.stopping.wait()
    agent = Agent(first.connect(node)).start()
    try:
        first.output(Frame(scene(), name, 0, time.time(), live=True))
        second.connect(node).start()
        first.output(Frame(scene(), name, 1, time.time(), live=True))
        until(lambda: len(node.status()[0].cameras) > 1)
        assert [camera.source for camera in node.status()[0].cameras] == [name, second.name] != [name, name]
    finally:
        second.stop()
        agent.stop()


def test_one_input_is_refused_twice(alerts):
    node = alerts()
    with pytest.raises(InputError, match="twice"):
        Agent([VideoSource("rtsp://127.0.0.1:1/door").connect(node) for _ in range(2)]).start().stop()
