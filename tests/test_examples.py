import base64
import io
import json
import re
from pathlib import Path

import pytest
import skimage.data
from PIL import Image

from nano.graph.file import GraphFile
from tests.support.appliance import serving
from tests.support.checkpoints import SMOLVLM
from tests.support.commands import python
from tests.support.mosquitto import PASSWORD, Mosquitto
from tests.support.servers import serve
from tests.support.video import write_video

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="module")
def person():
    return Image.fromarray(skimage.data.astronaut())


def test_door_camera(smolvlm, person, tmp_path):
    clip = write_video(
        tmp_path / "door.mp4", [Image.fromarray(skimage.data.brick()).convert("RGB")] * 10 + [person] * 20
    )
    with serve(lambda path: (204, {}, b"")) as hook:
        env = {"DOOR_CAMERA": clip, "DOOR_WEBHOOK": hook.url}
        result = python("-m", "nano", "run", EXAMPLES / "door_camera.yaml", env=env, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    start, end = map(json.loads, hook.bodies)
    assert (start["event"], start["time"], end["event"]) == ("start", 1, "end")
    assert Image.open(io.BytesIO(base64.b64decode(start["picture"]))).size == (320, 240)
    assert re.search("woman|astronaut", end["description"]) and Path(end["clip"]).is_relative_to(tmp_path)


def test_driveway(monkeypatch):
    monkeypatch.setenv("CAMERA", "rtsp://127.0.0.1:1/driveway")
    monkeypatch.setenv("BROKER", "mqtt://127.0.0.1:1")
    nodes = GraphFile(EXAMPLES / "driveway.yaml", strict=True).nodes
    assert [rule.name for rule in nodes["alerts"].rules()] == ["parked", "traffic", "prowler"]


def test_safety_check(smolvlm, cat, person, tmp_path):
    env = {
        "FRONT_CAMERA": write_video(tmp_path / "a.mp4", [person] * 3),
        "REAR_CAMERA": write_video(tmp_path / "b.mp4", [cat] * 3),
    }
    answers = map(json.loads, python("-m", "nano", "run", EXAMPLES / "safety_check.yaml", env=env).stdout.splitlines())
    assert {answer["source"]: answer["data"] for answer in answers} == dict(
        zip(env.values(), ["person", "cat"], strict=True)
    )


def test_mqtt_board(smolvlm, person, tmp_path):
    """The board is sure that the coffee is nobody, so here every frame but a sure visitor's goes to the server."""
    graph = (EXAMPLES / "mqtt_board.yaml").read_text().replace("probabilities.yes: 0.5", "probabilities.yes: 0")
    (tmp_path / "board.yaml").write_text(graph)
    clip = write_video(tmp_path / "door.mp4", [Image.fromarray(skimage.data.coffee())] * 5 + [person] * 5)
    with (
        Mosquitto(tmp_path) as broker,
        broker.listener("door/#") as listener,
        serving("--embedding-model", "none") as server,
    ):
        env = {"DOOR_CAMERA": clip, "BROKER": broker.url, "BROKER_PASSWORD": PASSWORD}
        env |= {"SERVER": server.url, "SERVER_MODEL": SMOLVLM}
        result = python("-m", "nano", "run", tmp_path / "board.yaml", env=env)
        assert result.returncode == 0, result.stderr
        online, *events, offline = (listener.next().payload.decode() for _ in range(4))
        assert server.metric("nano_tokens_total", kind="output") > 0
    assert (online, offline) == ("online", "offline") and "s3cret" not in result.stderr + "".join(events)
    answers = {event["frame"]: event for event in map(json.loads, events)}
    assert "cup" in answers[0]["text"] and answers[5]["probabilities"]["yes"] > 0.9


def test_custom_plugin(cat, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", [cat] * 5 + [cat.point(lambda value: value // 8)] * 5)
    assert json.loads(python(EXAMPLES / "custom_plugin.py", clip).stdout)["frame"] == 5
