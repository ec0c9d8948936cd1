"""What waits on an edge, what is replaced and what is dropped."""

import gc
import time
import weakref
from collections import Counter

import numpy as np
import pytest

from nano import Agent, Pipeline, Plugin
from nano.device import plan, shares
from nano.graph import edge as rules
from nano.graph.edge import CAPACITY
from nano.graph.messages import Message
from nano_plugins import EventFilter, EventLog, RateLimit
from nano_vision.frame import Frame
from tests.support.graphs import Pass, Sends, Stalled, about, drops, frame, until

SIDE = 100
FRAME_BYTES = SIDE * SIDE * 3


class Ask(Plugin):
    """Gives some answers about each frame at once, on its sender's thread."""

    def __init__(self, answers=1):
        super().__init__(threaded=False)
        self.answers = answers

    def process(self, input):
        for prompt in range(self.answers):
            self.output({"text": "yes", "id": (input.source, input.number, prompt)})


@pytest.fixture
def small_edges(monkeypatch):
    monkeypatch.setattr(rules, "CAPACITY_BYTES", int(3.5 * FRAME_BYTES))


@pytest.fixture
def impatient(monkeypatch):
    for name in ("STALE_SECONDS", "BEHIND_SECONDS", "STALLED_SECONDS"):
        monkeypatch.setattr(rules, name, 0.01)


def while_stalled(first, stalled, frames, between=lambda: None):
    """Sends frames, the first of which stalls the last node, and then lets that one go on."""
    agent = Agent(first).start()
    for each in frames:
        first(each, **about(each))
        assert stalled.entered.wait(30)
    until(lambda: all(node.runner.inbox.idle for node in agent.plugins if node is not stalled))
    between()
    stalled.release.set()
    assert agent.wait(30)
    agent.stop()
    return [each["id"] if isinstance(each, dict) else each for each in stalled.seen]


def grow_stale():
    time.sleep(rules.STALE_SECONDS)


def test_the_envelope_survives_through_answers():
    def record(answer, source, timestamp, live):
        seen.append((source, timestamp, live))

    seen = []
    source = Sends([frame(7, "door", live=True), frame(8, "album")])
    Agent(Pipeline([source, Ask(), EventFilter("yes"), RateLimit(1), lambda answer: answer["text"], record])).run()
    assert seen == [("door", 7.0, True), ("album", 8.0, False)]


class StalledOnFrames(Stalled):
    def process(self, input, frame):
        super().process(input, frame=frame)


@pytest.mark.parametrize("make_model", [StalledOnFrames, lambda: Stalled().connect(Pass())])
def test_a_slow_model_skips_to_each_cameras_newest_frame_with_all_its_answers(make_model):
    model = make_model()
    first = Ask(answers=2).connect(EventFilter("yes").connect(model))
    seen = while_stalled(first, model, [frame(n, "ab"[n % 2], live=True) for n in range(60)], grow_stale)
    assert seen == [(source, n, prompt) for source, n in [("a", 0), ("a", 58), ("b", 59)] for prompt in (0, 1)]
    assert drops(model) == {"replaced by a newer one": 114}


def test_an_answer_about_an_onset_keeps_its_place():
    model = StalledOnFrames()
    frames = [frame(n, live=True, onset=n == 1) for n in range(40)]
    assert [n for _, n, _ in while_stalled(Ask().connect(model), model, frames, grow_stale)] == [0, 1, 39]


@pytest.mark.parametrize("outputs", [0, 1])
def test_a_burst_of_answers_about_one_frame_is_delivered_whole(outputs):
    receiver = Stalled(outputs=outputs)
    seen = while_stalled(Ask(answers=200).connect(receiver), receiver, [frame(0, live=True)], grow_stale)
    assert [prompt for _, _, prompt in seen] == list(range(200))


@pytest.mark.parametrize("outputs", [0, 1])
def test_a_last_node_that_is_briefly_busy_gets_every_event(outputs):
    sink = Stalled(outputs=outputs)
    seen = while_stalled(Ask().connect(sink), sink, [frame(n, live=True) for n in range(CAPACITY)], grow_stale)
    assert [n for _, n, _ in seen] == list(range(CAPACITY))


def test_a_stalled_sink_stops_neither_the_camera_nor_the_log_and_holds_few_frames(
    small_edges, impatient, tmp_path, caplog
):
    def camera():
        for number in range(60):
            alive.add(each := frame(number, side=SIDE, live=True))
            yield each
            until(lambda number=number: log.runner.outputs == number + 1)

    def count_frames():
        gc.collect()
        assert len(alive) <= 6

    alive, sink, log = weakref.WeakSet(), Stalled(outputs=0), EventLog(str(tmp_path))
    seen = while_stalled(Ask().connect(log.connect(sink)), sink, camera(), count_frames)
    assert len(list(tmp_path.glob("*.json"))) == len(list(tmp_path.glob("*.jpg"))) == 60
    assert [n for _, n, _ in seen] == [0, *range(60 - CAPACITY, 60)]
    assert [each.number for each in sink.frames if each] == [0, 57, 58, 59]
    assert drops(sink) == {"too far behind": 59 - CAPACITY} and caplog.text.count("cannot keep up") == 1


@pytest.mark.parametrize("outputs", [0, 1])
def test_photos_wait_for_a_slow_model_within_the_bytes_and_none_is_lost(small_edges, impatient, monkeypatch, outputs):
    monkeypatch.setattr(rules, "STUCK_SECONDS", 0.01)
    source = Sends(frame(n, f"{n}.jpg", SIDE, folder="album") for n in range(40))
    model = Stalled(outputs=outputs)
    agent = Agent(source.connect(model)).start()
    until(lambda: source.runner.outputs == 5)  # One is being processed, three wait, and one is held up.
    assert not agent.wait(0.3) and source.runner.outputs == 5
    model.release.set()
    agent.run()
    assert [each.number for each in model.seen] == list(range(40))


def test_a_camera_never_waits_for_a_receiver_that_has_stalled():
    edge = rules.Edge("auto", drops := Counter())
    stalled = rules.ReceiverState(is_sink=True, busy_seconds=rules.BEHIND_SECONDS)
    assert all(edge.offer(Message(n, {"live": True, "timestamp": n}), stalled) for n in range(CAPACITY + 5))
    assert drops == {"too far behind": 5}


def test_waiting_frames_are_in_the_memory_plan_and_fewer_wait_when_that_is_full(monkeypatch):
    def planned():
        return sum(share.size for share in plan.committed_shares())

    def fill():
        while edge.offer(Message(frame(0, side=1000), {}), rules.ReceiverState()):
            pass
        return len(edge.queue)

    monkeypatch.setattr(plan, "_shares", {})
    edge = rules.Edge("auto", Counter())
    monkeypatch.setattr(
        shares, "_work_room", lambda wanted=0: (shares._KEPT_FOR_WORK + 10_000_000 - planned(), "the limit")
    )
    assert fill() == 3 and planned() == 9_000_000
    monkeypatch.setattr(shares, "_work_room", lambda wanted=0: (10**9, "the limit"))
    assert fill() == CAPACITY and planned() == CAPACITY * 3_000_000
    while edge.queue:
        edge.take()
    assert planned() == 0


def test_a_message_larger_than_an_edge_still_passes(small_edges):
    sink = Pass()
    Agent(Sends([np.zeros(10 * FRAME_BYTES, np.uint8)] * 2 + [b"x" * 10 * FRAME_BYTES]).connect(sink)).run()
    assert len(sink.seen) == 3


def test_a_stalled_sink_gets_a_backlog_and_loses_it_only_once_stuck(impatient, monkeypatch):
    monkeypatch.setattr(rules, "BACKLOG", 50)
    source, sink = Sends(range(200)), Stalled(outputs=0)
    agent = Agent(source.connect(sink)).start()
    until(lambda: source.runner.outputs == 52)
    assert not agent.wait(0.2) and not drops(sink)
    monkeypatch.setattr(rules, "STUCK_SECONDS", 0.01)
    until(lambda: source.runner.finished)
    sink.release.set()
    assert agent.run().failed and sink.seen == [0, *range(150, 200)] and drops(sink) == {"stalled": 149}


class Lossless(Stalled, delivery="lossless"):
    pass


@pytest.mark.parametrize(
    ("kind", "outputs", "policy"), [(Stalled, 1, None), (Stalled, 0, "block"), (Lossless, 0, None)]
)
def test_what_may_stall_without_loss(impatient, monkeypatch, kind, outputs, policy):
    monkeypatch.setattr(rules, "STUCK_SECONDS", 0.01)
    source, receiver = Sends(range(100)), kind(outputs=outputs)
    agent = Agent(source.connect(receiver, policy=policy)).start()
    until(lambda: source.runner.outputs == CAPACITY + 2)
    assert not agent.wait(0.3) and source.runner.outputs == CAPACITY + 2
    receiver.release.set()
    assert not agent.run().failed and receiver.seen == list(range(100))


def test_latest_keeps_one_message_for_each_source():
    model = Stalled()
    frames = [frame(n, "abc"[n % 3]) for n in range(9)] + [frame(n, f"{n}.jpg", folder="album") for n in range(3)]
    seen = while_stalled(Ask().connect(model, policy="latest"), model, frames)
    assert [(source, n) for source, n, _ in seen] == [("a", 0), ("b", 7), ("c", 8), ("a", 6), ("2.jpg", 2)]


def test_a_source_can_mark_its_own_readings_live():
    sensor, receiver = Pass(threaded=False), Stalled()
    agent = Agent(sensor.connect(receiver)).start()
    for reading in range(100):
        sensor.output(reading, live=True)
        assert receiver.entered.wait(30)
    receiver.release.set()
    assert agent.wait(30) and receiver.seen == [0, 99]
    agent.stop()


def test_a_frame_is_read_only_and_needs_only_its_documented_fields():
    pixels, before = np.zeros((4, 4, 3), np.uint8), time.monotonic()
    made = Frame(pixels=pixels, source="camera", number=0, time=1.5, header=None)
    with pytest.raises(ValueError, match="read-only"):
        made.pixels[0] = 1
    assert before <= made.arrival <= time.monotonic() and pixels.flags.writeable
