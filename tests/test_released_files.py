"""Files that users stored with the first release open whole. data/release-0.1/README.md says how they were made."""

import json
import platform
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nano import ChatHistory, NanoLLM
from nano.cli import main
from nano.graph.file import load_graph
from nano_vision.frame import Frame
from nano_vision.index import ImageIndex
from tests.support.appliance import serving

CHATS = Path("chats", platform.machine())
TARGET = "arm-portable" if platform.machine() == "aarch64" else "x86-portable"
KV_DTYPES = {"text": "float16", "picture": "float16", "int8": "int8"}


@pytest.fixture(autouse=True)
def released_files(tmp_path, monkeypatch, empty_home):
    """Runs each test in a copy of the files, on the CPU target that wrote them."""
    shutil.copytree(Path(__file__).parent / "data" / "release-0.1", tmp_path / "files")
    empty_home.mkdir()
    monkeypatch.chdir(tmp_path / "files")
    monkeypatch.setenv("NANO_CPU", TARGET)
    monkeypatch.setenv("PHOTOS", "photos")
    monkeypatch.setenv("MODEL", "./vlm")


def read_json(path):
    return json.loads(Path(path).read_bytes())


def logged_events():
    return [read_json(path) for path in sorted(Path("events").glob("*.json"))]


def continue_chat(name):
    """Loads a saved chat into a new model, and returns the next reply with what the release gave for it."""
    with NanoLLM.from_pretrained("./vlm", kv_dtype=KV_DTYPES[name]) as model:
        history = ChatHistory(model)
        history.load(CHATS / f"{name}.json")
        history.append("user", text="and the red door?")
        reply = history.generate(min_new_tokens=12, max_new_tokens=12, logprobs=0).wait()
    return reply, read_json(CHATS / "expected.json")[name]


def test_a_bundle_runs_its_own_kernels_and_gives_the_same_reply(empty_home):
    (CHATS / "picture.json.kv").unlink()
    reply, expected = continue_chat("picture")
    assert reply.stats["cached_tokens"] == 0
    assert list(reply.tokens) == expected["tokens"]
    assert [score.logprob for score in reply.scores] == pytest.approx(expected["logprobs"], abs=1e-4)
    assert not list(empty_home.rglob("*.so"))


def test_a_saved_chat_has_all_its_messages():
    with NanoLLM.from_pretrained("./vlm") as model:
        history = ChatHistory(model)
        history.load(CHATS / "picture.json")
    system, picture, question, answer = history.messages
    assert (system.role, system.content) == ("system", "the robot sees")
    assert (question.role, question.content) == ("user", "Où est the small cat? 🐈")
    assert (answer.role, answer.content) == ("bot", "by the open window")
    assert (picture.role, picture.type) == ("user", "image")
    with Image.open("photos/0.png") as photo:
        np.testing.assert_array_equal(picture.content, photo)


@pytest.mark.parametrize("name", KV_DTYPES)
def test_a_saved_cache_is_reused(name, caplog):
    """The bundle has no kernels for an int8 cache, so that case also compiles new ones for the old weights."""
    reply, expected = continue_chat(name)
    assert ".kv" not in caplog.text
    assert reply.stats["cached_tokens"] == expected["cached_tokens"] > 50
    assert list(reply.tokens) == expected["tokens"]
    assert [score.logprob for score in reply.scores] == pytest.approx(expected["logprobs"], abs=1e-4)


@pytest.mark.parametrize("new_kernels", [False, True])
def test_a_gemma_3_without_its_tower_whose_sliding_windows_kept_every_row(new_kernels, tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "data" / "release-0.1-windows", tmp_path / "windows")
    bundle = folder / "gemma3"
    if new_kernels:
        bundle = tmp_path / "rebuilt"
        assert not main(["build", str(folder / "gemma3"), "--target", TARGET, "-o", str(bundle)])
    with NanoLLM.from_pretrained(bundle) as model:
        assert not model.has_vision
        history = ChatHistory(model)
        history.load(folder / "chat.json")
        history.append("user", text="and the red door?")
        reply = history.generate(min_new_tokens=12, max_new_tokens=12, logprobs=0).wait()
    expected = read_json(folder / "expected.json")
    assert list(reply.tokens) == expected["tokens"]
    is_x86 = TARGET == "x86-portable"  # The cache file and the scores are from there.
    assert [score.logprob for score in reply.scores] == pytest.approx(
        expected["logprobs"], abs=1e-4 if is_x86 else 0.05
    )
    assert reply.stats["cached_tokens"] == (expected["cached_tokens"] if is_x86 else 0)


def test_a_graph_file_gives_the_same_events_and_adds_them_to_the_old_log():
    old_files = {path: path.read_bytes() for path in Path("events").iterdir()}
    old_events = logged_events()
    load_graph("graph.yaml").run(timeout=120)
    assert {path: path.read_bytes() for path in old_files} == old_files

    new_events = logged_events()[len(old_events) :]
    assert [event["snapshot"] for event in new_events] == [f"event-{number:012}.jpg" for number in (3, 4, 5)]
    for old, new in zip(old_events, new_events, strict=True):
        assert new.keys() >= old.keys()
        for key in ("source", "frame", "prompt", "text", "data", "finish_reason"):
            assert new[key] == old[key]
        # The old events are from x86, and Arm rounds differently.
        assert new["probabilities"] == pytest.approx(old["probabilities"], abs=0.02)


def test_the_server_shows_an_event_log():
    old_events = logged_events()
    Path("graph.yaml").write_text(
        "version: 1\nnodes: {camera: {type: BrowserCamera}, log: {type: EventLog, folder: events}}\n"
        "edges: [camera -> log]\n"
    )
    with serving("--graph", "graph.yaml", "--model", "./vlm") as server, server.socket() as websocket:
        shown = {event["record"]["snapshot"]: event for event in websocket.ask("live.events")["events"]}
        assert len(shown) == len(old_events) == 3
        for old in old_events:
            event = shown[old["snapshot"]]
            assert event["record"] == old
            assert server.request(event["snapshot"]) == (200, Path("events", old["snapshot"]).read_bytes())


@pytest.mark.parametrize("query", [{"text": "a red door"}, {"image": "photos/1.png"}], ids=["text", "image"])
def test_an_image_index_finds_the_same(query):
    (kind,) = query
    expected = {Path(match["path"]).name: match for match in read_json("found.json")[kind]}
    with ImageIndex("index", model="./clip", create=False) as index:
        found = {Path(match["path"]).name: match for match in index.search(**query)}
    assert found.keys() == expected.keys()
    for name, match in expected.items():
        if "source" in match:  # a frame's copy moves with the index
            match["path"] = str(Path("index/frames", name).resolve())
            assert Path(match["path"]).is_file()
        assert found[name] == match | {"score": pytest.approx(match["score"], abs=0.01)}


def test_an_image_index_takes_more_frames():
    with ImageIndex("index", model="./clip", create=False) as index:
        index.add_frame(Frame(np.zeros((60, 60, 3), np.uint8), "gate", 0, 5.0, 0.0))
        sources = [match.get("source") for match in index.search("a red door")]
    assert sorted(sources, key=str) == ["/dev/video0", None, None, None, "gate"]
