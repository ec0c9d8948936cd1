"""Network cameras on loopback, which show a cat at planned times."""

import io
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle

import av
import numpy as np
import skimage.data
from PIL import Image

RATE = 10
CAT_SECONDS = 30
_CAT_PERIOD = 150
_FAULT_SECONDS = 15
_FAULTS = ("damaged", "silent", "hangs up", "refuses")
_ENCODERS = {
    "h264": ("libx264", {"preset": "veryfast", "x264-params": "bframes=0:ref=2:repeat-headers=1"}),
    "hevc": ("libx265", {"preset": "ultrafast", "x265-params": "bframes=0:repeat-headers=1:log-level=none"}),
}


def _pictures(photo: np.ndarray, size: tuple[int, int], pans: bool) -> Iterator[np.ndarray]:
    """Yields two seconds of a photo, with a sensor's noise."""
    pixels = np.asarray(Image.fromarray(photo).resize(size, Image.Resampling.BICUBIC))
    noise = np.random.default_rng(0).integers(0, 4, pixels.shape, np.uint8)
    for number in range(2 * RATE):
        shift = number * size[0] // 200 if pans else 0
        yield np.roll(np.minimum(pixels, 251), shift, 1) + np.roll(noise, 17 * number, 0)


def _encode(pictures: Iterator[np.ndarray], size: tuple[int, int], codec: str) -> list[bytes]:
    """Returns a packet for each picture. The first is a keyframe, so that any such list can follow another."""
    if codec == "mjpeg":
        return [_mjpeg_part(pixels) for pixels in pictures]
    name, options = _ENCODERS[codec]
    encoder = av.CodecContext.create(name, "w")
    encoder.width, encoder.height = size
    encoder.pix_fmt = "yuv420p"
    encoder.framerate = Fraction(RATE)
    encoder.time_base = Fraction(1, RATE)
    encoder.options = options
    packets = []
    for number, pixels in enumerate(pictures):
        frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
        frame.pts = number
        packets += encoder.encode(frame)
    return [bytes(packet) for packet in [*packets, *encoder.encode(None)]]


def _mjpeg_part(pixels: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=80)
    return b"--f\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (file.tell(), file.getvalue())


@dataclass
class Camera:
    """A camera's scenes and its schedule. One that `fails` has four kinds of fault in turn, between its cats."""

    name: str
    codec: str
    size: tuple[int, int]
    photo: np.ndarray
    first_cat: float
    pans: bool = False
    fails: bool = False
    cats: list[float] = field(default_factory=list)
    """When each cat comes, in seconds since 1970."""

    def __post_init__(self) -> None:
        self._empty = _encode(_pictures(self.photo, self.size, self.pans), self.size, self.codec)
        self._cat = _encode(_pictures(skimage.data.chelsea(), self.size, self.pans), self.size, self.codec)

    def plant_cats(self, start: float, seconds: float) -> None:
        self.cats = [start + float(at) for at in np.arange(self.first_cat, seconds - CAT_SECONDS, _CAT_PERIOD)]

    def _since_cat(self) -> float:
        return min((time.time() - at for at in self.cats if at <= time.time()), default=np.inf)

    def fault(self) -> str | None:
        elapsed = self._since_cat() - CAT_SECONDS - _FAULT_SECONDS
        is_failing = self.fails and 0 <= elapsed < len(_FAULTS) * _FAULT_SECONDS
        return _FAULTS[int(elapsed // _FAULT_SECONDS)] if is_failing else None

    def packets(self) -> Iterator[bytes]:
        """Yields the stream of one connection, in real time."""
        due = time.monotonic()
        for number in cycle(range(2 * RATE)):
            if number == 0:
                scene = self._cat if self._since_cat() < CAT_SECONDS else self._empty
            due += 1 / RATE
            time.sleep(max(due - time.monotonic(), 0))
            fault = self.fault()
            if fault in ("hangs up", "refuses"):
                return
            if fault == "damaged" and number % 3 == 0:
                yield scene[number][:8] + np.random.bytes(len(scene[number]) // 2)
            elif fault != "silent":
                yield scene[number]

    def serve(self) -> str:
        """Starts the camera's server, and returns its URL."""
        camera = self

        class Handler(BaseHTTPRequestHandler):
            def log_message(self, *arguments: object) -> None:
                pass

            def do_GET(self) -> None:
                with suppress(OSError):
                    self.send_response(503 if camera.fault() == "refuses" else 200)
                    if camera.codec == "mjpeg":
                        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=f")
                    self.end_headers()
                    for packet in camera.packets():
                        self.wfile.write(packet)

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}/{self.name}.{self.codec}"


def four_cameras() -> list[Camera]:
    return [
        Camera("yard", "h264", (3840, 2160), skimage.data.stereo_motorcycle()[0], first_cat=20),
        Camera("drive", "hevc", (1920, 1080), skimage.data.rocket(), first_cat=55, pans=True),
        Camera("kitchen", "mjpeg", (1280, 720), skimage.data.coffee(), first_cat=90),
        Camera("shed", "h264", (1280, 720), skimage.data.astronaut(), first_cat=30, fails=True),
    ]
