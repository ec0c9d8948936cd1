import base64
import json
import signal
from contextlib import closing

import numpy as np
import pytest
import skimage.data
from PIL import Image

from nano import ChatHistory
from nano.server.http import picture_to_url
from tests.support.appliance import eventually, home_with_bundles, serving
from tests.support.checkpoints import SMOLLM
from tests.support.video import MjpegCamera

GRAPH = """
version: 1
nodes:
  porch: {type: VideoSource, video_input: "${CAMERA}"}
  slow: {type: RateLimit, rate: 4}
  ask: {type: FrameQuery, prompts: "Who?", max_new_tokens: 2, model: "${MODEL}", load: {threads: 1}}
  log: {type: EventLog, folder: "${STATE}/log"}
  index: {type: ClipIndex, index: "${STATE}/index", model: "${CLIP}"}
edges: [porch -> slow -> ask -> log -> index]
"""


class Static:
    """A picture that is new, and as large as can be, each time that it is saved."""

    def __init__(self):
        self._random = np.random.default_rng(0)

    def save(self, *arguments):
        Image.fromarray(self._random.integers(0, 256, (640, 640, 3), np.uint8)).save(*arguments, quality=90)


@pytest.fixture(scope="module")
def server(tiny_vlm_folder, tiny_clip_folder):
    with serving("--model", tiny_vlm_folder, "--embedding-model", tiny_clip_folder, "--threads", 1) as server:
        yield server


@pytest.fixture
def websocket(server):
    with server.socket() as websocket:
        yield websocket


def test_a_chat_is_what_python_gives_and_reuses_its_cache(websocket, tiny_vlm, cat):
    url, history = picture_to_url(cat, 640), ChatHistory(tiny_vlm)
    history.append("user", image=base64.b64decode(url.partition(",")[2]), text="/etc/cat.jpg")
    expected = history.generate(streaming=False, max_new_tokens=tiny_vlm.config.max_length // 4)
    first = websocket.ask("chat.send", text="/etc/cat.jpg", images=[url])
    deltas = [push["text"] for push in websocket.pushes if push["type"] == "chat.delta"]
    assert first["text"] == "".join(deltas) == expected and deltas[0] == ""
    second = websocket.ask("chat.send", text="And?", chat=first["chat"])
    assert second["stats"]["cached_tokens"] >= first["stats"]["input_tokens"]

    for _ in range(6):  # far past the context
        websocket.ask("chat.send", text="And then?", chat=first["chat"])
    picture, *texts = websocket.ask("chat.open", chat=first["chat"])["messages"]
    assert picture["image"].startswith("data:image/jpeg") and texts[1] == {"role": "bot", "text": expected}
    assert [message["role"] for message in texts] == ["user", "bot"] * 8
    assert websocket.ask("chat.list")["chats"][0]["title"] == "/etc/cat.jpg"
    websocket.ask("chat.delete", chat=first["chat"])
    assert "no such chat" in websocket.refusal("chat.send", text="Hello?", chat=first["chat"])


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("chat.sned", {}, "Did you mean 'chat.send'"),
        ("chat.send", {"text": 1}, "text"),
        ("chat.send", {"text": " "}, "needs some text"),
        ("chat.send", {"text": "word " * 5000}, "context"),
        ("chat.send", {"text": "\ud800"}, "Unicode"),
        ("chat.send", {"text": "a", "images": ["/etc/cat.jpg"]}, "opens no URL or file"),
        ("chat.send", {"text": "a", "images": ["data:image/png;base64,AAAA"]}, "not a picture"),
        ("chat.open", {"chat": "../token"}, "no such chat"),
        ("chat.delete", {"chat": "../chats/x"}, "no such chat"),
        ("subscribe", {"topics": ["all"]}, "Unknown topic"),
        ("live.frame", {"camera": "gate", "image": ""}, "Unknown browser camera"),
        ("graph.set", {"node": "ask", "parameters": {"model": "/tmp"}}, "only in the graph file"),
    ],
)
def test_a_bad_request_gets_its_reason_and_saves_nothing(websocket, kind, keys, message):
    before = websocket.ask("chat.list")["chats"]
    websocket.send(kind, **keys)
    assert message in websocket.expect("error")["message"]
    assert websocket.ask("chat.list")["chats"] == before


def test_a_browsers_webcam_is_answered_logged_and_searched(server, websocket, cat):
    websocket.ask("subscribe", topics=["live", "graph"])
    webcam = {"name": "webcam", "state": "off", "problem": None, "browser": True, "asked": True}
    assert websocket.expect("cameras")["cameras"] == [webcam]
    for picture, word in ((cat, "one"), (Image.fromarray(skimage.data.coffee()), "two")):
        websocket.ask("graph.set", node="ask", parameters={"prompts": ["Which?"], "choices": [word]})
        websocket.ask("live.frame", camera="webcam", image=picture_to_url(picture, 640))
        assert (
            websocket.expect("answer")["answer"]["data"] == websocket.expect("event")["event"]["record"]["data"] == word
        )
    with server.socket() as other:
        websocket.ask("live.frame", camera="webcam", image=picture_to_url(picture, 640))
        assert "Another browser" in other.refusal("live.frame", camera="webcam", image=picture_to_url(cat, 64))
    assert websocket.expect("graph", lambda graph: graph["edges"][0]["rate"] > 0)["unsaved"]

    newer, older = websocket.ask("live.events")["events"]
    assert websocket.ask("live.events", before=newer["id"])["events"] == [older]
    assert server.request(older["snapshot"])[1].startswith(b"\xff\xd8")
    found = websocket.ask("live.search", text="a cat")
    assert {each["snapshot"] for each in found["results"]} == {newer["snapshot"], older["snapshot"]}
    assert found["pending"] == 0


def test_a_stopped_or_abandoned_reply_is_saved_as_far_as_it_got():
    with serving("--model", SMOLLM) as server:
        question = "Write a very long story about a robot."
        with server.socket() as websocket, server.socket() as other:
            number = websocket.send("chat.send", text=question)
            chat = websocket.expect("chat.delta", lambda delta: delta["text"])["chat"]
            assert "being written" in other.refusal("chat.delete", chat=chat)
            websocket.ask("chat.stop")
            reply = websocket.outcome(number)
            assert reply["finish_reason"] == "cancelled"
            assert other.ask("chat.open", chat=chat)["messages"][-1]["text"] == reply["text"]

            websocket.send("chat.send", text=question)
            chat = websocket.expect("chat.delta", lambda delta: delta["text"] and delta["chat"] != chat)["chat"]
            websocket.connection.close()
            eventually(lambda: other.ask("chat.open", chat=chat)["messages"][-1]["role"] == "bot")
        assert server.metric("nano_tokens_total", kind="output") < 200
        assert server.metric("nano_cache_pages", state="used") == 0


def test_all_is_whole_after_kill_9_and_a_deaf_browser_holds_up_nobody(tiny_vlm_folder, tiny_clip_folder, tmp_path):
    (graph := tmp_path / "graph.yaml").write_text(GRAPH)
    with closing(MjpegCamera(Static())) as camera:
        env = {"CAMERA": f"http://{camera.address}/", "MODEL": tiny_vlm_folder, "CLIP": tiny_clip_folder}
        env |= {"STATE": tmp_path, "NANO_HOME": home_with_bundles(tmp_path / "home")}
        with serving("--graph", graph, env=env) as server, server.socket() as websocket:
            assert len(websocket.ask("device.info")["plans"]) == 2, "the graph and the server share their model"
            with server.socket(max_queue=1, close_timeout=0) as deaf:
                deaf.send("subscribe", topics=["live"])
                websocket.ask("subscribe", topics=["live"])
                assert sum(len(websocket.expect("frame")["image"]) for _ in range(30)) > 8e6, "more than sockets hold"
            chat = websocket.ask("chat.send", text="Hello")
            websocket.ask("graph.set", node="ask", parameters={"prompts": ["What?"]})
            websocket.ask("graph.save")
            events = websocket.ask("live.events")["events"]
            server.process.send_signal(signal.SIGKILL)

        with serving("--graph", graph, env=env) as server, server.socket() as websocket:
            assert websocket.ask("chat.open", chat=chat["chat"])["messages"][-1]["text"] == chat["text"]
            websocket.ask("subscribe", topics=["live"])
            assert websocket.expect("answer")["answer"]["prompt"] == "What?"
            assert websocket.ask("live.events", before=events[0]["id"])["events"][: len(events) - 1] == events[1:]
            results = websocket.ask("live.search", text="static")["results"]
            assert results and all(server.request(each["snapshot"])[0] == 200 for each in results)
    for path in (tmp_path / "log").glob("*.json"):
        Image.open(path.with_name(json.loads(path.read_text())["snapshot"])).load()
