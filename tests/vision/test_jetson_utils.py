"""Cameras through a stand-in for jetson-utils."""

import itertools
import sys
import threading
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

import nano_llm.plugins
from nano import NanoError
from nano_vision import jetson
from nano_vision.address import parse_address
from nano_vision.cameras import live_frames
from tests.support.cameras import first_problem, reading


def test_only_frames_that_are_due_are_converted_and_the_models_stream_is_not_waited_for(monkeypatch):
    calls = []

    def capture(format, timeout):
        calls.append(format)
        return np.zeros((48, 64, 3), np.uint8)

    def video_source(uri, options):
        calls.append(options)
        return SimpleNamespace(Capture=capture, Close=lambda: None)

    utils = SimpleNamespace(
        videoSource=video_source, cudaToNumpy=lambda image: image, cudaStreamSynchronize=calls.append
    )
    monkeypatch.setitem(sys.modules, "jetson_utils", utils)
    monkeypatch.setattr(jetson, "_PAUSE_SECONDS", 0.05)
    with reading("csi://0", interval=0.1, size=(64, 48), rate=15, max_side=lambda: 32) as source:
        first, second = itertools.islice(source.frames, 2)
    assert calls == [{"zeroCopy": True, "width": 64, "height": 48, "framerate": 15}, "rgb8", 0, "raw", "rgb8", 0]
    assert second.arrival - first.arrival >= 0.1 and second.pixels.shape == (24, 32, 3)


def test_its_pipeline_gets_a_password_with_no_character_that_gstreamer_would_read(monkeypatch):
    def video_source(uri, options):
        uris.append(uri)
        raise Exception("failed")

    uris, utils = [], SimpleNamespace(videoSource=video_source, Log=SimpleNamespace(SetLevel=lambda level: None))
    monkeypatch.setitem(sys.modules, "jetson_utils", utils)
    first_problem('rtsp://me:a! "é#:%41@127.0.0.1:1/door')
    login = "rtsp://me:a%21%20%22%C3%A9%23%3A"
    assert uris == [f"{login}A@127.0.0.1:1/door", f"{login}%2541@127.0.0.1:1/door"]
    with pytest.raises(NanoError, match="cannot open"):
        nano_llm.plugins.VideoSource("rtsp://me:a#b@127.0.0.1:1/door")
    assert uris[-1] == "rtsp://me:a%23b@127.0.0.1:1/door"


def test_a_csi_camera_through_a_stand_in_for_jetson_utils(monkeypatch):
    """As in the real one, a frame is lent, is ready only after a synchronize, and a timeout gives None."""
    buffer, script, closed = np.zeros((4, 4, 3), np.uint8), iter([1, 2, None, 3, Exception("failed"), 4]), []
    utils = SimpleNamespace(cudaToNumpy=lambda image: image)

    def capture(format, timeout):
        if isinstance(level := next(script), Exception):
            raise level
        utils.cudaDeviceSynchronize = lambda: buffer.fill(level)
        return level and buffer

    utils.videoSource = lambda uri, options: SimpleNamespace(Capture=capture, Close=lambda: closed.append(uri))
    monkeypatch.setitem(sys.modules, "jetson_utils", utils)
    with closing(live_frames(parse_address("csi://1"), threading.Event(), 1, 0)) as frames:
        assert [frame.pixels.mean() for frame in list(itertools.islice(frames, 4))] == [1, 2, 3, 4]
    assert closed == ["csi://1"] * 3


def test_rtsp_goes_to_jetson_utils_only_once_its_log_is_silenced(monkeypatch, caplog):
    url, calls, stopping = "rtsp://user:s3cret@127.0.0.1:1/door", [], threading.Event()

    def video_source(uri, options):
        calls.append(uri)
        raise Exception(f"failed to create {uri}")

    utils = SimpleNamespace(videoSource=video_source, Log=SimpleNamespace(SetLevel=calls.append))
    monkeypatch.setitem(sys.modules, "jetson_utils", utils)
    monkeypatch.setattr(stopping, "wait", lambda pause: stopping.set())
    assert not list(live_frames(parse_address(url), stopping, 1, 0))
    assert calls == ["silent", url] and "failed to create" in caplog.text and "s3cret" not in caplog.text
