"""Pipelines and hardware decoding, with the real gst-launch. Software elements stand in for NVIDIA's."""

import itertools
import os
import select
import signal
import subprocess
import sys
import threading
import time
from argparse import Namespace
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from nano import Agent
from nano_plugins import VideoSource
from nano_plugins.commands import checks
from nano_vision import gstreamer, nvdec
from nano_vision.address import parse_address
from nano_vision.cameras import live_frames
from tests.support.appliance import eventually
from tests.support.cameras import NumberedCamera, first_frame, number_in, reading, tcp_server
from tests.support.footage import contents
from tests.support.tools import require_program

LAUNCH = """#!/bin/bash
echo "$@" >> {folder}/pipelines
words=()
for word in "$@"; do
    case $word in
        nvv4l2decoder) words+=({decoder});;
        nvvidconv) words+=(videoconvert ! videoscale);;
        nvarguscamerasrc) words+=(videotestsrc is-live=true);;
        sensor-id=*) ;;
        *) words+=("${{word/(memory:NVMM)/}}");;
    esac
done
exec {real} "${{words[@]}}"
"""
INSPECT = '#!/bin/bash\n[[ $2 == nv* ]] || exec {real} "$@"\n'


@pytest.fixture(autouse=True)
def needs_gstreamer():
    require_program("gst-launch-1.0")


@pytest.fixture
def board(tmp_path, monkeypatch):
    """Gives GStreamer NVIDIA's elements, with `decoder` as the decoder. Returns the file that lists what was run."""

    def install(decoder="openh264dec"):
        if not all(map(gstreamer.has_element, ["openh264dec", "libde265dec", "gdppay"])):
            pytest.skip("needs: apt install gstreamer1.0-plugins-bad")
        for name, script in {"gst-launch-1.0": LAUNCH, "gst-inspect-1.0": INSPECT}.items():
            real = Path(require_program("gst-launch-1.0")).with_name(name)
            (tmp_path / name).write_text(script.format(folder=tmp_path, decoder=decoder, real=real))
            (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        nvdec.has_decoder.cache_clear()
        return tmp_path / "pipelines"

    yield install
    nvdec.has_decoder.cache_clear()


@pytest.mark.parametrize(
    ("codec", "container", "decoder"),
    [("libx264", "mpegts", "openh264dec"), ("libx264", "flv", "openh264dec"), ("libx265", "mpegts", "libde265dec")],
)
def test_hardware_decodes_and_shrinks_and_each_frame_keeps_its_packets_time(board, caplog, codec, container, decoder):
    pipelines = board(decoder)
    camera = NumberedCamera(codec, container, size=(640, 360), **{"x265-params": "log-level=none:pools=none"})
    caplog.set_level("INFO")
    with tcp_server(camera) as host, reading(f"http://me:s3cret@{host}/", max_side=lambda: 300) as source:
        frames = list(itertools.islice(source.frames, 12))
    assert len(frames) == 12 and not source.problems
    for frame in frames:
        assert number_in(frame) == frame.number and abs(frame.arrival - camera.taken[frame.number]) < 1
        assert np.abs(np.subtract(frame.pixels.shape, (169, 300, 3))).max() <= 1
    assert "Decoding in hardware" in caplog.text and "software" not in caplog.text
    assert "width=304,height=168" in pipelines.read_text() and "s3cret" not in pipelines.read_text()


@pytest.mark.parametrize(
    ("decoder", "reason"),
    [
        ("nosuchdec", 'no element "nosuchdec"'),
        ("openh264dec ! identity error-after=4", "the pipeline ended"),
        ("openh264dec ! identity drop-probability=1", "no fresh picture"),
    ],
    ids=["absent", "fails", "silent"],
)
def test_a_failing_decoder_is_replaced_by_software_with_a_warning(board, caplog, monkeypatch, decoder, reason):
    board(decoder)
    monkeypatch.setattr(nvdec, "MAX_WAIT_SECONDS", 0)
    camera = NumberedCamera("libx264")
    with tcp_server(camera) as host, reading(f"http://{host}/", timeout=1 if "fresh" in reason else 30) as source:
        frame = next(frame for frame in source.frames if "Decoding in software" in caplog.text)
    assert reason in caplog.text and number_in(frame) >= frame.number > 0


def test_a_clip_has_the_cameras_own_packets_while_hardware_decodes(board, caplog, tmp_path):
    board()
    caplog.set_level("INFO")
    with tcp_server(NumberedCamera("libx264", size=(640, 360))) as host:
        source = VideoSource(f"http://{host}/", max_side=300)
        source.footage.keep(35)
        frames = []
        agent = Agent([source.connect(frames.append)]).start()
        try:
            first = eventually(lambda: frames)[0]
            found = contents(source.footage.record(tmp_path / "a.mp4", first.time).finish(first.time + 0.2, 30).path)
        finally:
            agent.stop()
    assert "Decoding in hardware" in caplog.text and set(found.sizes) == {(640, 360)}
    assert number_in(first) in found.numbers and set(np.diff(found.numbers)) == {1}


def test_hardware_decoding_can_be_turned_off_and_the_doctor_names_it(board):
    assert checks.video(Namespace()).details["decoder"] in ("software", "nvv4l2decoder")
    pipelines = board()
    with tcp_server(NumberedCamera("libx264")) as host:
        assert first_frame(f"http://{host}/", hardware_decoding=False) and not pipelines.exists()
    assert "in hardware, by nvv4l2decoder" in checks.video(Namespace()).summary


def test_a_csi_camera_gets_its_mode_and_is_shrunk_by_the_hardware(board):
    pipelines = board()
    assert first_frame("csi://1", size=(640, 480), rate=29.97, max_side=lambda: 320).pixels.shape == (240, 320, 3)
    expected = "sensor-id=1 ! video/x-raw(memory:NVMM),width=640,height=480,framerate=2997/100 ! nvvidconv"
    assert f"{expected} ! video/x-raw,format=I420,width=320,height=240" in pipelines.read_text()


@pytest.mark.parametrize(
    ("size", "max_side", "shape"),
    [((70, 51), None, (51, 70)), ((640, 360), 320, (180, 320)), ((362, 646), 100, (100, 56))],
)
def test_a_pipeline_of_any_size_keeps_its_shape(size, max_side, shape):
    pipeline = "gst:videotestsrc pattern=red ! video/x-raw,width={},height={}".format(*size)
    pixels = first_frame(pipeline, max_side=lambda: max_side).pixels
    assert np.abs(np.subtract(pixels.shape[:2], shape)).max() <= 2 and np.abs(pixels - [255, 0, 0]).max() < 30


def test_a_blocked_reader_gets_a_pipelines_newest_frame():
    with reading("gst:videotestsrc is-live=true ! video/x-raw,width=64,height=48,framerate=50/1") as source:
        before = next(source.frames)
        time.sleep(1)
        after = next(source.frames)
    assert after.arrival - before.arrival > 0.5
    assert source.drops == {"skipped to keep up": after.number - before.number - 1}


def test_a_pipeline_ends_gently_with_a_frame_in_flight():
    words = ["videotestsrc", "!", "video/x-raw,width=1280,height=720"]
    with gstreamer.launch(words, in_real_time=False) as pipeline:
        pipeline.read(1000, threading.Event(), 60)
    assert pipeline._process.returncode == 0


def test_a_pipeline_that_hangs_is_killed(monkeypatch):
    monkeypatch.setattr(gstreamer, "_GENTLE_END_SECONDS", 0.2)
    with gstreamer.launch(["videotestsrc"], in_real_time=False) as pipeline:
        pipeline.read(1000, threading.Event(), 60)
        pipeline._process.send_signal(signal.SIGSTOP)
    assert pipeline._process.returncode == -signal.SIGKILL


def test_a_silent_pipeline_does_not_outlive_a_killed_program():
    require_program("unshare")  # which comes with setpriv
    program = """
import threading, time
from nano_vision import gstreamer
with gstreamer.launch("videotestsrc is-live=true ! video/x-raw,width=8,height=2,framerate=1/600".split(), False) as p:
    p.read(24, threading.Event(), 60)
    print(p._process.pid, flush=True)
    time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        child = os.pidfd_open(int(process.stdout.readline()))
        process.kill()
    try:
        assert select.select([child], [], [], 60)[0]
    finally:
        os.close(child)


def test_a_gstreamer_pipeline(caplog, monkeypatch):
    address, stopping = (
        parse_address("gst:videotestsrc pattern=red num-buffers=2 ! video/x-raw,width=64,height=48"),
        threading.Event(),
    )
    with closing(live_frames(address, stopping, 30, 0)) as frames:
        for frame in itertools.islice(frames, 3):  # the last comes from a second run
            assert frame.pixels.shape == (48, 64, 3) and np.abs(frame.pixels.mean((0, 1)) - [255, 0, 0]).max() < 30
    monkeypatch.setattr(stopping, "wait", lambda pause: stopping.set())
    assert not list(live_frames(parse_address("gst:nosuchsrc password=s3cret"), stopping, 30, 0))
    assert 'no element "nosuchsrc"' in caplog.text and "s3cret" not in caplog.text


def test_a_silent_pipeline_ends_with_its_graph():
    agent = Agent(VideoSource("gst:videotestsrc is-live=true ! valve drop=true", timeout=600)).start()
    children = Path(f"/proc/self/task/{agent.plugins[0].runner.inbox.reader.native_id}/children")
    (child,) = eventually(lambda: children.read_text().split())
    agent.stop(30)
    assert not Path("/proc", child).exists()
