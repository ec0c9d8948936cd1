"""Cameras on loopback, and ways to read them in tests."""

import io
import json
import os
import socket
import subprocess
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

from nano_vision.address import parse_address
from nano_vision.camera_options import CameraOptions
from nano_vision.cameras import live_frames
from nano_vision.capture import Consumer
from tests.support.tools import require_program

MULTIPART = b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n"


def grey(level, size=(64, 48)):
    return Image.new("RGB", size, (level,) * 3)


def encoded(image, format="JPEG"):
    image.save(file := io.BytesIO(), format)
    return file.getvalue()


def part(jpeg):
    return b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)


@contextmanager
def reading(text, interval=0, timeout=30, max_side=lambda: None, claim=None, until_lost=False, **options):
    """Yields a camera's `frames`, with the `problems`, `drops` and `claims` so far. It stops after a minute."""
    camera = SimpleNamespace(problems=[], drops=Counter(), claims=[], stopping=threading.Event())

    def lost(problem):
        camera.problems.append(problem)
        if until_lost:
            camera.stopping.set()

    consumer = Consumer(max_side, claim or camera.claims.append, lambda reason: camera.drops.update([reason]))
    arguments = (timeout, interval, True, lost, CameraOptions(**options), consumer)
    camera.frames = live_frames(parse_address(text), camera.stopping, *arguments)
    (give_up := threading.Timer(60, camera.stopping.set)).start()
    try:
        with closing(camera.frames):
            yield camera
    finally:
        give_up.cancel()


def first_frame(text, **options):
    """Returns the first frame, which must come before any problem."""
    with reading(text, until_lost=True, **options) as camera:
        frame = next(camera.frames, None)
    assert frame and not camera.problems, camera.problems
    return frame


def first_problem(text, **options):
    with reading(text, until_lost=True, **options) as camera:
        assert not next(camera.frames, None)
    return camera.problems[0]


@contextmanager
def tcp_server(talk):
    """Calls `talk(client)` on a thread for each connection, and yields HOST:PORT."""

    def serve(client):
        with client, suppress(OSError, av.FFmpegError):
            talk(client)

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def start_rtsp_server(port=0, level=128, logins=None, pipelines=None):
    """Returns the process and its ports. `pipelines` maps further paths to what they serve."""
    require_program("gst-launch-1.0")
    arguments = [str(port), str(level), *([json.dumps(logins)] if logins else [])]
    script = Path(__file__).with_name("rtsp_server.py")
    environment = os.environ | {"RTSP_PIPELINES": json.dumps(pipelines or {})}
    process = subprocess.Popen(["/usr/bin/python3", script, *arguments], stdout=subprocess.PIPE, env=environment)
    with process.stdout:
        ports = process.stdout.readline() or pytest.skip("needs: apt install gir1.2-gst-rtsp-server-1.0 python3-gi")
    return process, [int(port) for port in ports.split()]


@contextmanager
def rtsp_server(logins=None, pipelines=None):
    process, ports = start_rtsp_server(logins=logins, pipelines=pipelines)
    try:
        yield [f"127.0.0.1:{port}" for port in ports]
    finally:
        process.kill(), process.wait()


def numbered_picture(number, size):
    """Shows a number's bits as 16 bars, which survive coding and scaling."""
    bars = np.array([[255 * (number >> bit & 1) for bit in range(16)]], np.uint8)
    return Image.fromarray(bars).resize(size, Image.Resampling.NEAREST).convert("RGB")


def number_in(frame):
    bars = Image.fromarray(frame.pixels).convert("L").resize((16, 1), Image.Resampling.BOX)
    return sum(1 << bit for bit, level in enumerate(np.asarray(bars)[0]) if level > 127)


class NumberedCamera:
    """Sends 25 numbered pictures a second over HTTP, as MJPEG or in a container, and notes when each was `taken`.

    While `link` is clear they queue, as they do behind a network that has stalled.
    """

    def __init__(self, codec="mjpeg", container="mpegts", size=(256, 64), **encoder_options):
        self._codec, self._container, self._size = codec, container, size
        self._options = {"g": "10", "tune": "zerolatency", "preset": "ultrafast"} | encoder_options
        self.taken, self.connections, self.link = [], 0, threading.Event()
        self.link.set()
        self.seconds_to_send = 0

    def _pictures(self):
        self.connections += 1
        started, first = time.monotonic(), len(self.taken)
        while True:
            number = len(self.taken)
            self.taken.append(started + (number - first) / 25)
            time.sleep(max(self.taken[number] - time.monotonic(), self.seconds_to_send))
            self.link.wait()
            yield numbered_picture(number, self._size)

    def __call__(self, client):
        client.recv(4096)
        if self._codec == "mjpeg":
            client.sendall(MULTIPART)
            for picture in self._pictures():
                client.sendall(part(encoded(picture)))
        client.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
        options = {"flush_packets": "1", "omit_video_pes_length": "0", "movflags": "frag_every_frame+empty_moov"}
        with client.makefile("wb", 0) as file, av.open(file, "w", self._container, options=options) as out:
            stream = out.add_stream(self._codec, 25, self._options, width=self._size[0], height=self._size[1])
            stream.thread_count = 1
            for picture in self._pictures():
                out.mux(stream.encode(av.VideoFrame.from_image(picture)))
