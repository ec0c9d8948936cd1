"""RTSP and HTTP cameras, on loopback."""

import base64
import hashlib
import itertools
import os
import re
import socket
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote
from urllib.request import parse_http_list, parse_keqv_list

import av
import numpy as np
import pytest

from nano_vision.address import parse_address
from nano_vision.cameras import live_frames
from tests.support.cameras import (
    MULTIPART,
    encoded,
    first_frame,
    first_problem,
    grey,
    part,
    reading,
    rtsp_server,
    start_rtsp_server,
    tcp_server,
)
from tests.support.servers import serve
from tests.support.video import MjpegCamera, write_video

LOGINS = {"odd": "a#b?c/d@e:f g+!'\"", "wide": "pä密码", "percent": "100%41%"}
LOGINS["literal"] = "a%41"


@pytest.fixture(scope="module")
def guarded_rtsp():
    with rtsp_server(LOGINS) as hosts:
        yield dict(zip(["Basic", "Digest"], hosts, strict=True))


@pytest.fixture(scope="module")
def open_rtsp():
    with rtsp_server() as (host,):
        yield host


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("nano.backoff.Backoff.next_pause", lambda self: 0.02)


def md5(*parts):
    return hashlib.md5(":".join(parts).encode()).hexdigest()


def is_authorized(header):
    """Checks a login as RFC 7617 and RFC 7616 say."""
    method, _, proof = header.partition(" ")
    if method == "Basic":
        return base64.b64decode(proof).decode() in [f"{user}:{password}" for user, password in LOGINS.items()]
    if not proof:
        return False
    given = parse_keqv_list(parse_http_list(proof))
    secret = md5(given["username"], "cam", LOGINS[given["username"]])
    return given["response"] == md5(secret, "abc", given["nc"], given["cnonce"], "auth", md5("GET", given["uri"]))


@contextmanager
def guarded_snapshots(method):
    def answer(path):
        if is_authorized(server.requests[-1][1].get("Authorization", "")):
            return 200, {"Content-Type": "image/jpeg"}, encoded(grey(128))
        return 401, {"WWW-Authenticate": f'{method} realm="cam", nonce="abc", qop="auth"'}, b""

    with serve(answer) as server:
        yield server.url.removeprefix("http://")


@pytest.mark.parametrize("method", ["Basic", "Digest"])
def test_any_password_logs_in_whether_it_is_encoded_or_not(method, guarded_rtsp):
    logins = [f"{user}:{password}" for user, password in LOGINS.items()] + [f"odd:{quote(LOGINS['odd'], safe='')}"]
    with guarded_snapshots(method) as http_host:
        for url in (f"rtsp://{{}}@{guarded_rtsp[method]}/door", f"http://{{}}@{http_host}/snap.jpg"):
            for login in logins:
                assert first_frame(url.format(login)).source == url.replace("{}@", "")
            assert "Check the user and password" in first_problem(url.format("odd:wrong%41"))


@pytest.mark.parametrize("method", ["Basic", "Digest"])
def test_any_password_logs_in_from_a_pipeline(method, guarded_rtsp):
    for login in ("odd:a#b?c/d@e:f g+!'%22", f"wide:{LOGINS['wide']}"):
        source = f'rtspsrc latency=0 protocols=tcp location="rtsp://{login}@{guarded_rtsp[method]}/door"'
        assert first_frame(f"gst:{source} ! rtpjpegdepay ! jpegdec").pixels.shape == (120, 160, 3)


def test_ffmpegs_own_log_does_not_show_a_secret(caplog, guarded_rtsp):
    av.logging.set_level(av.logging.TRACE)
    try:
        with caplog.at_level(1):
            first_frame(f"rtsp://literal:a%2541@{guarded_rtsp['Basic']}/door?token=s3cret")
            first_problem(f"rtsp://odd:s3cret@{guarded_rtsp['Basic']}/door")
    finally:
        av.logging.set_level(None)
    assert "s3cret" not in caplog.text and "Authorization" not in caplog.text


@pytest.mark.parametrize(("offered", "other"), [("udp", "tcp"), ("tcp", "udp")])
def test_a_server_with_one_transport(open_rtsp, offered, other):
    url = f"rtsp://{open_rtsp}/{offered}"
    assert first_frame(url) and first_frame(url, transport=offered)
    assert f"it offers no {other.upper()}" in first_problem(url, transport=other)


@contextmanager
def rewriting(host, old, new, hang_ups=0):
    """Relays to an RTSP server, and changes some bytes of what it says. Yields its own host, and what clients sent."""
    sent = []
    connections = itertools.count()

    def relay(client):
        if next(connections) < hang_ups:
            return

        def upward():
            with suppress(OSError):
                while data := client.recv(65536):
                    sent.append(data)
                    server.sendall(data)
                server.shutdown(socket.SHUT_RDWR)

        with socket.create_connection(("127.0.0.1", int(host.split(":")[1]))) as server:
            threading.Thread(target=upward, daemon=True).start()
            while data := server.recv(65536):
                client.sendall(data.replace(old, new))

    with tcp_server(relay) as address:
        yield address, sent


def test_tcp_is_preferred_and_a_title_need_not_be_utf8(open_rtsp):
    with rewriting(open_rtsp, b"s=Sess", "s=大门".encode("gbk")) as (host, sent):
        assert first_frame(f"rtsp://{host}/door")
    assert re.findall(rb"Transport: ([\w/]+)", b"".join(sent)) == [b"RTP/AVP/TCP"]


def test_udp_is_tried_however_tcp_is_refused(open_rtsp):
    with rewriting(open_rtsp, b"RTSP/1.0 461", b"RTSP/1.0 500") as (host, _), reading(f"rtsp://{host}/udp") as camera:
        assert len(list(itertools.islice(camera.frames, 3))) == 3
    assert len(camera.problems) == 2 and camera.problems[-1] is None


def test_a_camera_that_was_only_starting_is_not_left_on_udp(open_rtsp):
    with (
        rewriting(open_rtsp, b"", b"", hang_ups=1) as (host, sent),
        reading(f"rtsp://{host}/door") as camera,
    ):
        assert len(list(itertools.islice(camera.frames, 3))) == 3
    assert re.findall(rb"Transport: ([\w/]+)", b"".join(sent)) == [b"RTP/AVP/UDP", b"RTP/AVP/TCP"]


@pytest.mark.parametrize(("path", "format"), [("snapshot.cgi", "JPEG"), ("a%20door.jpg", "JPEG"), ("now.png", "PNG")])
def test_a_snapshot_is_asked_for_once_in_each_interval(path, format):
    asked = []

    def answer(_):
        asked.append(time.monotonic())
        return 200, {"Content-Type": f"image/{format.lower()}"}, encoded(grey(40 * len(asked)), format)

    started = time.monotonic()
    with serve(answer) as server, reading(f"{server.url}/{path}", interval=0.2) as camera:
        frames = list(itertools.islice(camera.frames, 3))
    assert [(frame.number, round(frame.pixels.mean() / 40)) for frame in frames] == [(0, 1), (1, 2), (2, 3)]
    assert len(asked) == 3 and asked[2] - started >= 0.4 and not camera.problems and not camera.drops


@pytest.mark.parametrize("body", [b"<html>Please log in</html>", encoded(grey(0))[:100], b""], ids=len)
def test_a_snapshot_that_is_no_picture_is_a_problem(body):
    with serve(lambda _: (200, {}, body)) as server:
        assert first_problem(f"{server.url}/snap.jpg").startswith(f"Cannot read {server.url}/snap.jpg")


@pytest.mark.parametrize("kept", [slice(100), slice(200, None), slice(0)], ids=["head", "tail", "nothing"])
def test_mjpeg_whose_first_frame_is_cut_short(kept):
    def talk(client):
        client.recv(4096)
        client.sendall(MULTIPART + part(encoded(grey(200))[kept]))
        while True:
            client.sendall(part(encoded(grey(200))))
            time.sleep(0.02)

    with tcp_server(talk) as host:
        assert abs(first_frame(f"http://{host}/").pixels.mean() - 200) < 2


def test_mjpeg_goes_on_after_a_part_that_is_shorter_than_it_says():
    def talk(client):
        client.recv(4096)
        client.sendall(MULTIPART + part(encoded(grey(0)))[:300])
        while True:
            client.sendall(part(encoded(grey(200))))
            time.sleep(0.02)

    with tcp_server(talk) as host, reading(f"http://{host}/", until_lost=True) as camera:
        assert any(frame.number >= 3 and frame.pixels.mean() > 190 for frame in camera.frames)


def test_a_snapshot_need_not_state_its_length():
    def talk(client):
        client.recv(4096)
        client.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + encoded(grey(200)))

    with tcp_server(talk) as host, reading(f"http://{host}/snap.cgi", interval=0.05) as camera:
        assert len(list(itertools.islice(camera.frames, 3))) == 3 and not camera.problems


def test_a_file_on_a_web_server_plays_by_its_own_clock(tmp_path):
    clip = Path(write_video(tmp_path / "clip.mkv", [grey(20 * n) for n in range(5)])).read_bytes()
    with serve(lambda _: (200, {}, clip)) as server, reading(f"{server.url}/clip.mkv") as camera:
        started = time.monotonic()
        last = next(frame for frame in camera.frames if frame.pixels.mean() > 70)
    assert last.arrival - started >= 0.4


@pytest.mark.usefixtures("quick_retries")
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


@pytest.mark.usefixtures("quick_retries")
def test_a_real_rtsp_server_is_restarted_20_times():
    (server, (port,)), stopping, usage = start_rtsp_server(0, 0), threading.Event(), []
    (give_up := threading.Timer(120, stopping.set)).start()
    try:
        with closing(live_frames(parse_address(f"rtsp://127.0.0.1:{port}/door"), stopping, 5, 0)) as frames:
            for level in range(0, 210, 10):
                shown = 16 + level * 219 / 255  # the server puts video levels in JPEG, which has the full range
                assert any(abs(frame.pixels.mean() - shown) < 3 for frame in frames)
                usage.append([len(list(Path("/proc/self", kind).iterdir())) for kind in ("fd", "task")])
                server.kill(), server.wait()
                server, _ = start_rtsp_server(port, level + 10)
    finally:
        server.kill(), server.wait(), give_up.cancel()
    assert (np.min(usage[-3:], 0) <= np.max(usage[:3], 0)).all()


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
