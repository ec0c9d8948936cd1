import itertools
import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

from nano import Agent, NanoError
from nano_plugins import VideoSource
from nano_vision.address import parse_address
from nano_vision.cameras import live_frames
from nano_vision.photos import photo_frames
from nano_vision.video_files import video_frames
from tests.support.appliance import eventually
from tests.support.tools import require_program
from tests.support.video import MjpegCamera, write_video


def grey(level):
    return Image.new("RGB", (64, 48), (level,) * 3)


@pytest.mark.parametrize(("interval", "numbers"), [(0, range(12)), (0.3, [0, 3, 6, 9]), (0.25, [0, 3, 5, 8, 10])])
def test_a_file_goes_by_its_own_clock(tmp_path, interval, numbers):
    address = parse_address(write_video(tmp_path / "a clip.MP4", [grey(20 * n) for n in range(12)]))
    frames = list(video_frames(address, threading.Event(), interval))
    assert [(f.number, f.time, round(f.pixels.mean() / 20)) for f in frames] == [(n, n / 10, n) for n in numbers]


def test_photos_come_in_natural_order_and_a_broken_one_is_reported(tmp_path):
    for name in ("f10.png", "f9.JPG", "._f9.JPG"):
        grey(0).save(tmp_path / name, "PNG")
    (tmp_path / "f11.png").write_text("broken")
    (tmp_path / "notes.txt").touch()
    for name in (tmp_path, tmp_path / "f*", f"file://{tmp_path}"):
        frames = list(photo_frames(parse_address(str(name)), threading.Event(), (skipped := []).append))
        assert [os.path.basename(frame.source) for frame in frames] == ["f9.JPG", "f10.png"]  # noqa: PTH119
        assert len(skipped) == 1 and "f11.png" in str(skipped[0])


@pytest.mark.parametrize(("name", "message"), [("gone.mp4", "There is no"), ("ftp://me:secret@host/a", "ftp://host/a")])
def test_bad_addresses(name, message):
    with pytest.raises(NanoError, match=message):
        parse_address(name)


def test_a_camera_that_keeps_dropping_is_followed_without_leaks_or_its_password(caplog):
    with closing(MjpegCamera(grey(0))) as camera, caplog.at_level("DEBUG"):
        address = parse_address(f"HTTP://me:s3cret@{camera.address}/video?token=s3cret")
        with closing(live_frames(address, threading.Event(), 5, 0)) as frames:
            descriptors, numbers = [], []
            for level in range(10, 210, 10):
                camera.hang_up()
                camera.picture = grey(level)
                frame = next(frame for frame in frames if abs(frame.pixels.mean() - level) < 3)
                descriptors.append(len(os.listdir("/proc/self/fd")))  # noqa: PTH208
                numbers.append(frame.number)
    assert len(camera.requests) >= 15 and numbers == sorted(set(numbers))
    assert min(descriptors[-5:]) <= max(descriptors[:5])
    assert frame.source == f"http://{camera.address}/video"
    assert "is back" in caplog.text and "s3cret" not in caplog.text + repr(address)


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_a_server_that_stays_silent_times_out(caplog, monkeypatch, scheme):
    stopping = threading.Event()
    monkeypatch.setattr(stopping, "wait", lambda pause: stopping.set())
    with closing(MjpegCamera(None)) as camera:
        assert not list(live_frames(parse_address(f"{scheme}://{camera.address}/"), stopping, 0.3, 0))
    assert "silent for 0.3 s" in caplog.text


def rtsp_server(port, level):
    script = Path(__file__).parents[1] / "support" / "rtsp_server.py"
    process = subprocess.Popen(["/usr/bin/python3", script, str(port), str(level)], stdout=subprocess.PIPE)
    with process.stdout:
        port = process.stdout.readline() or pytest.skip("needs: apt install gir1.2-gst-rtsp-server-1.0 python3-gi")
    return process, int(port)


def test_a_real_rtsp_server_is_restarted_20_times():
    require_program("gst-launch-1.0")
    (server, port), stopping, usage = rtsp_server(0, 0), threading.Event(), []
    (give_up := threading.Timer(120, stopping.set)).start()
    try:
        with closing(live_frames(parse_address(f"rtsp://127.0.0.1:{port}/door"), stopping, 5, 0)) as frames:
            for level in range(0, 210, 10):
                shown = 16 + level * 219 / 255  # the server puts video levels in JPEG, which has the full range
                assert any(abs(frame.pixels.mean() - shown) < 3 for frame in frames)
                usage.append([len(list(Path("/proc/self", kind).iterdir())) for kind in ("fd", "task")])
                server.kill(), server.wait()
                server, _ = rtsp_server(port, level + 10)
    finally:
        server.kill(), server.wait(), give_up.cancel()
    assert (np.min(usage[-3:], 0) <= np.max(usage[:3], 0)).all()


def test_a_gstreamer_pipeline(caplog, monkeypatch):
    require_program("gst-launch-1.0")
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


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("rtsp://me:s3/c@r#et@cam/1", "rtsp://cam/1"),
        ("rtsp://nvr/cam/realmonitor?channel=2&subtype=0", r"rtsp://nvr/cam/realmonitor\?channel=2&subtype=0"),
        ("rtsp://cam:554/user=admin&password=s3cret&channel=1", r"rtsp://cam:554\?channel=1"),
        ("rtsp://cam/user=admin_password=s3cret_channel=3_stream=0.sdp", r"rtsp://cam\?channel=3#\w{4}"),
        ("http://cam/v.cgi?src=porch&p=s3cret", r"http://cam/v.cgi#\w{4}"),
        ("http://cam/v.cgi?user=me@site.com&pwd=s3cret", r"http://camera#\w{4}"),
        ("rtsp://cam/user=admin&password=P@s3cret", r"rtsp://camera#\w{4}"),
    ],
)
def test_a_name_hides_the_password_wherever_it_is(url, name):
    assert re.fullmatch(name, parse_address(url).name)


def test_cameras_that_differ_only_in_their_query_have_different_names():
    assert len({parse_address(f"http://nvr/stream?src={name}").name for name in ("porch", "yard", "shed")}) == 3


def test_sound_that_goes_on_does_not_hide_that_pictures_have_stopped():
    def broadcast(listener):
        with listener.accept()[0] as client, suppress(OSError, av.FFmpegError), client.makefile("wb", 0) as file:
            client.recv(4096)
            file.write(b"HTTP/1.0 200 OK\r\n\r\n")
            with av.open(file, "w", "mpegts", options={"flush_packets": "1", "max_interleave_delta": "1"}) as out:
                video, audio = out.add_stream("mpeg2video", 25, width=64, height=48), out.add_stream("mp2", 48000)
                for number in range(1000):
                    if number < 25:
                        out.mux(video.encode(av.VideoFrame(64, 48, "yuv420p")))
                    sound = av.AudioFrame.from_ndarray(np.zeros((1, 2304), np.int16), "s16", "stereo")
                    sound.sample_rate, sound.pts = 48000, 1152 * number
                    out.mux(audio.encode(sound))
                    time.sleep(0.02)

    stopping, reasons = threading.Event(), []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=broadcast, args=[listener], daemon=True).start()
        address = parse_address(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        assert list(live_frames(address, stopping, 2, 0, lost=lambda why: reasons.append(why) or stopping.set()))
    assert "no picture for 2 s" in reasons[0]


def test_a_silent_pipeline_ends_with_its_graph():
    require_program("gst-launch-1.0")
    agent = Agent(VideoSource("gst:videotestsrc is-live=true ! valve drop=true", timeout=600)).start()
    children = Path(f"/proc/self/task/{agent.plugins[0].runner.inbox.reader.native_id}/children")
    (child,) = eventually(lambda: children.read_text().split())
    agent.stop(30)
    assert not Path("/proc", child).exists()
