"""The Detector node, with a model that finds patches of colour, so that each picture's truth is known."""

import json
from dataclasses import replace

import numpy as np
import pytest

from nano import Agent, NanoLLM, Plugin
from nano.errors import InputError
from nano.graph.file import GraphFile
from nano.graph.testing import run_plugin
from nano.model.detector import Detection, DetectorModel
from nano.server.models import ModelChoice
from nano_plugins import EventFilter, FrameGate, FrameQuery, TextOverlay
from nano_plugins.nodes.detector import Detector
from nano_plugins.nodes.event_fields import fields_of
from nano_vision.frame import Frame
from nano_vision.output import caption
from tests.support.graphs import about, drops, until
from tests.support.remote import PretendServer, says

LINE = [0, 0.5, 1, 0.5]
CHANNELS = {"red": 0, "green": 1}


class ColourFinder(DetectorModel):
    max_side = 1500

    def __init__(self):
        self.looks = 0

    def check_labels(self, labels):
        if not set(labels) <= set(CHANNELS):
            raise InputError("It is no colour.")

    def detect(self, picture, labels, threshold):
        self.looks += 1
        found = []
        for label in labels:
            rows, columns = np.nonzero(picture[..., CHANNELS[label]])
            score = float(picture[..., CHANNELS[label]].max() / 250)
            if score >= threshold:
                box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) / picture.shape[0]
                found.append(Detection(label, score, tuple(box.tolist())))
        return found


def picture(number, red=None, green=None, source="road", value=200, **fields):
    """Returns a frame of 200 pixels a side, with a patch of 40 at each given top. Frames are 0.2 s apart."""
    pixels = np.zeros((200, 200, 3), np.uint8)
    for channel, top in enumerate((red, green)):
        if top is not None:
            pixels[top : top + 40, 20 + 100 * channel : 60 + 100 * channel, channel] = value
    return Frame(pixels, source, number, number / 5, **fields)


def passing(first=0, **fields):
    """Returns the frames in which red goes down while green goes up, and then some empty ones."""
    tops = [(top, 160 - top) for top in range(10, 160, 20)] + [(None, None)] * 4
    return [picture(first + number, *each, **fields) for number, each in enumerate(tops)]


class Held(Plugin, delivery="newest"):
    """Takes no input beyond its first until it is released."""

    def __init__(self):
        super().__init__()
        self.is_released = False
        self.got = []

    def process(self, input, **metadata):
        until(lambda: self.is_released)
        self.got.append(input)


def feed(agent, node, frames):
    for frame in frames:
        node.input(frame, **about(frame))
        assert agent.wait(30)


def test_it_reports_boxes_counts_and_crossings_for_each_camera():
    detector = Detector(["red", "green"], ColourFinder(), line=LINE)
    crossings = []
    detector.connect(crossings.append, "crossings")
    frames = [*passing(), *passing(source="yard"), *passing(12)]
    events = run_plugin(detector, frames)
    assert [event["text"] for event in events[:2]] == ["nothing", "1 x red, 1 x green"]
    assert events[2]["detections"][0] == {
        "label": "red",
        "score": 0.8,
        "box": [0.1, 0.25, 0.3, 0.45],
        "track": 1,
        "seconds": 0.4,
    }
    assert events[-1]["counts"] == {"red": 0, "green": 0}
    assert [(each["source"], each["text"], each["track"], each["totals"]) for each in crossings] == [
        ("road", "red went down", 1, {"down": 1, "up": 0}),
        ("road", "green went up", 2, {"down": 1, "up": 1}),
        ("yard", "red went down", 3, {"down": 1, "up": 0}),
        ("yard", "green went up", 4, {"down": 1, "up": 1}),
        ("road", "red went down", 5, {"down": 2, "up": 1}),
        ("road", "green went up", 6, {"down": 2, "up": 2}),
    ]
    for output, event in (("detections", events[2]), ("crossings", crossings[0])):
        assert set(json.loads(json.dumps(event))) == set(fields_of(detector, output)) - {"header"}


def test_a_busy_receiver_gets_every_crossing_and_crop_of_a_live_camera(monkeypatch):
    monkeypatch.setattr("nano.graph.edge.Message.waited", 10)
    detector = Detector(["red", "green"], ColourFinder(), line=LINE)
    detector.threaded = False
    receivers = {output: Held() for output in detector.output_names}
    for output, receiver in receivers.items():
        detector.connect(receiver, output)
    agent = Agent(detector).start()
    for frame in [*passing(live=True), *passing(12, live=True), *passing(24, live=True)]:
        detector.input(frame, **about(frame))
    for receiver in receivers.values():
        receiver.is_released = True
    assert agent.wait(30)
    agent.stop()
    assert len(receivers["detections"].got) <= 2
    assert [event["track"] for event in receivers["crossings"].got] == [1, 2, 3, 4, 5, 6]
    assert [crop.cutout.detection["track"] for crop in receivers["crops"].got] == [1, 2, 3, 4, 5, 6]


def test_an_answer_about_a_crop_names_its_track_and_goes_on_with_the_whole_frame():
    frames = [picture(number, red=80, live=True) for number in range(4)]
    crops, answers = [], []
    with PretendServer() as server:
        server.answers.append(says("Red."))
        query = FrameQuery("What colour?", "model", load={"base_url": server.url})
        only_red = EventFilter(fields={"detection.label": "red"})
        only_red.check_senders([(query, "0")])
        query.connect(only_red.connect(lambda answer, frame, source: answers.append((answer, frame, source))))
        run_plugin(Detector("red", ColourFinder()).connect(query, "crops").connect(crops.append, "crops"), frames)
    [(answer, frame, source)] = answers
    assert (answer["text"], answer["source"], answer["frame"], source) == ("Red.", "road", 1, "road")
    assert answer["detection"] == {
        "label": "red",
        "score": 0.8,
        "box": [0.1, 0.4, 0.3, 0.6],
        "track": 1,
        "seconds": 0.2,
    }
    assert frame is frames[1]
    assert np.array_equal(crops[0].pixels, frame.pixels[74:126, 14:66])


@pytest.mark.parametrize("behind_a_gate", [False, True])
def test_a_still_scene_is_looked_at_only_until_its_count_is_right(behind_a_gate):
    detector = Detector("red", ColourFinder(), gate=not behind_a_gate)
    events = []
    detector.connect(events.append)
    first = FrameGate().connect(detector) if behind_a_gate else detector
    agent = Agent(first).start()
    feed(agent, first, [picture(number, red=80) for number in range(20)])
    assert [event["counts"]["red"] for event in events] == [0, 1]
    assert drops(first) == {"unchanged": 18}

    detector.tune(["red"], 0.5)
    feed(agent, first, [picture(20, red=80)])
    assert [(seen["track"], seen["seconds"]) for seen in events[2]["detections"]] == [(1, 4)]

    feed(agent, first, [picture(number) for number in range(21, 60)])
    agent.stop()
    assert events[-1]["counts"] == {"red": 0} and events[-1]["frame"] < 40


def test_without_the_gate_every_frame_is_looked_at():
    assert len(run_plugin(Detector("red", ColourFinder(), gate=False), [picture(number) for number in range(5)])) == 5


def test_a_weak_detection_continues_a_track_but_is_not_an_object_by_itself():
    values = [40, 40, 200, 200, 40, 40]
    frames = [picture(number, red=80, value=value) for number, value in enumerate(values)]
    events = run_plugin(Detector("red", ColourFinder(), gate=False), frames)
    assert [len(event["detections"]) for event in events] == [0, 0, 1, 1, 1, 1]


def test_photos_are_counted_at_once_and_have_no_tracks():
    tops = [(10, 10), (10, 10), (130, 130), (None, None)]
    photos = [picture(n, *each, source=f"{n}.jpg", folder="photos") for n, each in enumerate(tops)]
    detector = Detector(["red", "green"], ColourFinder(), zone=[0, 0, 1, 0.5], masks=[[0.5, 0, 1, 1]], line=LINE)
    others = []
    events = run_plugin(detector.connect(others.append, "crossings").connect(others.append, "crops"), photos)
    assert [event["text"] for event in events] == ["1 x red", "1 x red", "nothing", "nothing"]
    assert events[0]["detections"][0]["track"] is None
    assert [crop.source for crop in others] == ["0.jpg", "1.jpg"]


def test_new_labels_start_new_tracks_and_a_refused_change_changes_nothing():
    detector = Detector("red", ColourFinder())
    events = []
    agent = Agent(detector.connect(events.append)).start()
    feed(agent, detector, [picture(number, 80, 80) for number in range(3)])
    with pytest.raises(InputError, match="no colour"):
        detector.tune(["a car"], 0.3)
    assert detector.settings() == {"labels": ["red"], "threshold": 0.2}
    detector.tune("green", 0.2)
    feed(agent, detector, [picture(number, 80, 80) for number in range(3, 6)])
    agent.stop()
    assert events[-1]["counts"] == {"green": 1} and events[-1]["detections"][0]["track"] == 2
    assert detector.largest_frame_side() == 1500


def test_an_overlay_draws_the_latest_boxes_and_totals_of_its_own_camera():
    overlay = TextOverlay()
    detector = Detector("red", ColourFinder(), line=LINE).connect(overlay).connect(overlay, "crossings")
    agent = Agent(detector).start()
    blank = picture(0)
    feed(agent, detector, passing()[:7])
    drawn = overlay.process(blank).pixels
    rows, columns = np.nonzero((drawn != caption(blank.pixels, ["1 x red", "1 down, 0 up"])).any(axis=2))
    assert (columns.min(), rows.min(), rows.max()) == (20, 129, 169)
    assert not overlay.process(replace(blank, source="yard")).pixels[100:].any()
    feed(agent, detector, passing()[7:])
    assert not overlay.process(blank).pixels[100:].any()
    agent.stop()


def graph_file(folder, node, edges=("camera -> find -> print",)):
    nodes = {"camera": {"type": "BrowserCamera"}, "find": node, "print": {"type": "PrintStream"}}
    (folder / "graph.json").write_text(json.dumps({"version": 1, "nodes": nodes, "edges": edges}))
    return folder / "graph.json"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": []}, "labels must be"),
        ({"labels": ["a car", " "]}, "labels must be"),
        ({"threshold": 0}, "threshold"),
        ({"line": [0, 240, 640, 240]}, "not pixels"),
        ({"zone": "0,0"}, "encloses nothing"),
        ({"load": {"base_url": "http://localhost/v1"}}, "base_url"),
        ({}, "has no line"),
    ],
)
def test_a_mistake_is_found_before_the_model_loads(tmp_path, changes, message):
    edges = ["camera -> find", "find.crossings -> print"]
    with pytest.raises(InputError, match=message):
        GraphFile(graph_file(tmp_path, {"type": "Detector", "labels": "a car"} | changes, edges), strict=True)


class Several(Plugin):
    def __init__(
        self,
        detector: str | DetectorModel = "some/detector",
        detector_load: dict | None = None,
        confirm: str | NanoLLM | None = None,
        confirm_load: dict | None = None,
    ):
        super().__init__()
        self.loads = (detector_load, confirm_load)

    def process(self, input):
        return input


def test_a_server_gives_the_machines_options_to_every_local_model_of_a_node(tmp_path):
    def opened(**node):
        choice = ModelChoice.make("some/model", {"threads": 3, "max_context_len": 512}, None, "")
        return choice.open_graph(graph_file(tmp_path, node)).nodes["find"]

    machine = {"threads": 3}
    own = {"quantization": "q8f16_0"}
    remote = {"base_url": "http://localhost/v1"}
    several = f"{__name__}:Several"
    assert opened(type="Detector", labels="a car", load=own)._detector._load == machine | own
    assert opened(type=several).loads == (machine, None)
    assert opened(type=several, confirm="larger/model").loads == (machine, machine)
    assert opened(type=several, confirm="larger/model", confirm_load=remote).loads == (machine, remote)
