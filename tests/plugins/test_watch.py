import json
import signal
import subprocess
import sys
import time
from contextlib import closing

import av
import numpy as np
import pytest
import skimage.data
from PIL import Image

from nano_plugins import FrameQuery
from nano_vision.frame import Frame
from tests.support.commands import error_of, python
from tests.support.video import MjpegCamera, write_video

WATCH = ["-m", "nano", "watch"]
SCHEMA = {
    "properties": {"object": {"enum": ["cat", "coffee"]}},
    "type": "object",
    "required": ["object"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def coffee():
    return Image.fromarray(skimage.data.coffee())


def test_a_clip_gives_a_typed_answer_for_each_scene(smolvlm, cat, coffee, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", [cat] * 10 + [coffee] * 10)
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    result = python(
        *WATCH,
        "--video-input",
        clip,
        "--every-frame",
        "--prompt",
        "What is this?",
        "--schema",
        tmp_path / "schema.json",
    )
    answers = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.returncode == 0, result.stderr
    assert [(a["source"], a["frame"], a["time"], a["data"]["object"]) for a in answers] == [
        (clip, 0, 0, "cat"),
        (clip, 10, 1, "coffee"),
    ]
    assert all(
        a["prompt"] == "What is this?" and a["latency"] > 0 and json.loads(a["text"]) == a["data"] for a in answers
    )


def test_several_questions_share_one_encoding_and_prefill(tiny_vlm, cat, monkeypatch):
    engine, encoded, prefilled, answers = tiny_vlm.backend.scheduler.engine, [], [], []
    encode, step = engine.encode_tile, engine.step
    monkeypatch.setattr(engine, "encode_tile", lambda pixels: encoded.append(1) or encode(pixels))
    monkeypatch.setattr(
        engine, "step", lambda chunks: prefilled.extend(k for c in chunks for k in c.keys if k < 0) or step(chunks)
    )
    query = FrameQuery(["Who?", "Where?", "Why?"], tiny_vlm, regex="[a-z]{40}", max_new_tokens=2).add(answers.append)
    query.open()
    query.process(Frame(np.asarray(cat), "camera", 0, 0.0, time.monotonic()))
    assert (len(encoded), len(prefilled)) == (1, 25)
    assert [(a["prompt"], a["data"], a["finish_reason"]) for a in answers] == [
        (p, None, "length") for p in query.prompts
    ]


def test_two_live_cameras_share_the_model_until_sigterm(tiny_vlm, tiny_vlm_folder, cat, coffee):
    with closing(MjpegCamera(cat)) as first, closing(MjpegCamera(coffee)) as second:
        inputs = [f"--video-input=http://me:s3cret@{camera.address}/" for camera in (first, second)]
        command = [
            sys.executable,
            *WATCH,
            *inputs,
            "--model",
            tiny_vlm_folder,
            "--gate",
            "off",
            "--max-new-tokens",
            "4",
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            sources = [json.loads(process.stdout.readline())["source"] for _ in range(80)]
            process.send_signal(signal.SIGTERM)
            assert process.wait(5) == 0 and "s3cret" not in process.stderr.read()
    assert set(sources) == {f"http://{camera.address}/" for camera in (first, second)}


def test_a_broken_file_fails_the_command(tiny_vlm, tiny_vlm_folder, tmp_path):
    (tmp_path / "clip.mp4").write_text("not a video")
    result = python(*WATCH, "--video-input", tmp_path / "clip.mp4", "--model", tiny_vlm_folder)
    assert result.returncode == 1 and "Cannot read" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gone.mp4", "There is no"),
        ("/dev/video9 --every-frame", "is for files"),
        ("/dev/video9 --interval 0", "above 0"),
    ],
)
def test_mistakes_show_before_the_model_loads(arguments, message, empty_home):
    assert message in error_of(python(*WATCH, "--video-input", *arguments.split()))
    assert not empty_home.exists()


def test_a_captioned_video_has_every_frame(tiny_vlm, tiny_vlm_folder, tmp_path):
    clip, output = write_video(tmp_path / "in.mp4", [Image.new("RGB", (8, 8), "silver")] * 10), tmp_path / "out.mp4"
    command = [*WATCH, "--video-input", clip, "--every-frame", "--model", tiny_vlm_folder, "--choices", "a door"]
    assert python(*command, "--video-output", output).returncode == 0
    with av.open(output) as video:
        frames = [(frame.time, frame.to_ndarray(format="gray")) for frame in video.decode()]
    assert [time for time, _ in frames] == pytest.approx(np.arange(10) / 10)
    assert all(grey[:16].mean() < 100 < grey[120:].mean() and grey[:16].max() > 150 for _, grey in frames)
    assert "exists" in error_of(python(*command, "--video-output", output))


@pytest.mark.parametrize("command", ["watch --video-input /dev/video9", "chat", "completion"])
def test_a_schema_that_means_nothing_is_refused_before_the_model_loads(command, empty_home, tmp_path):
    (schema := tmp_path / "schema.json").write_text('{"animal": "boolean"}')
    error = error_of(python("-m", "nano", *command.split(), "--prompt", "Hi", "--schema", schema))
    assert '{"type": "object", "properties": {"animal": {"type": "boolean"}}}' in error
    assert not empty_home.exists()


def test_a_video_that_gives_no_frame_is_refused_before_the_model_loads(cat, empty_home, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", [cat] * 10)
    (tmp_path / "notes.mp4").write_text("This is no video.")
    watch = [*WATCH, "--model", "absent/model", "--prompt", "Who?", "--video-input"]
    assert "start is 540 s, but its video ends at 1 s" in error_of(python(*watch, clip, "--start", "9:00"))
    assert "it is not a video" in error_of(python(*watch, tmp_path / "notes.mp4"))


def test_what_a_folder_leaves_out_is_said_once(cat, tiny_vlm_folder, tmp_path):
    cat.save(tmp_path / "cat.jpg")
    (tmp_path / "raw.CR3").touch()
    asking = ["--model", tiny_vlm_folder, "--prompt", "Who?", "--max-new-tokens", 1]
    result = python(*WATCH, "--video-input", tmp_path, *asking)
    assert result.stderr.count("raw.CR3") == len(result.stdout.splitlines()) == 1
