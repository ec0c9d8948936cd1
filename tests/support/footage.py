"""Videos whose pictures show their own numbers, a camera that sends them without a wait, and what a clip holds."""

import json
import subprocess
from types import SimpleNamespace

import av
import numpy as np

from nano.media.video.decoding import open_video
from nano_vision.clips.camera_footage import CameraFootage
from nano_vision.frame import Frame
from tests.support.cameras import number_in, numbered_picture

RATE = 25
SIZE = (256, 64)
WALL = 1_700_000_000.0
"""The `Frame.time` at which a PlayedCamera starts."""
_ENCODERS = {
    "libx264": {"preset": "veryfast", "sc_threshold": "0", "x264-params": "b-adapt=0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none:scenecut=0:open-gop=0"},
}


def numbered_video(path, numbers=range(100), codec="libx264", size=SIZE, **options):
    """Writes RATE pictures a second, with a keyframe every 10. H.264 and H.265 have B-frames unless `bf` is "0"."""
    with av.open(str(path), "w") as file:
        options = {"g": "10"} | _ENCODERS.get(codec, {}) | options
        stream = file.add_stream(codec, RATE, options, width=size[0], height=size[1])
        stream.thread_count = 1
        for number in numbers:
            file.mux(stream.encode(av.VideoFrame.from_image(numbered_picture(number, size))))
        file.mux(stream.encode())
    return path


def numbered_frame(number, time, size=SIZE, **fields):
    return Frame(np.asarray(numbered_picture(number, size)), "door", number, time, **fields)


def contents(path):
    """Decodes a clip, and returns the `numbers`, `times` and `sizes` of its pictures, and its `duration`."""
    with av.open(str(path)) as video:
        frames = list(video.decode(video=0))
        duration = video.duration / av.time_base
    assert not any(frame.is_corrupt for frame in frames)
    numbers = [number_in(SimpleNamespace(pixels=frame.to_ndarray(format="rgb24"))) for frame in frames]
    sizes = [(frame.width, frame.height) for frame in frames]
    return SimpleNamespace(numbers=numbers, times=[frame.time for frame in frames], sizes=sizes, duration=duration)


def probe(path):
    """Returns what the ffprobe program says of a clip's stream. It must decode every picture without a complaint."""
    command = ["ffprobe", "-v", "error", "-count_frames", "-show_streams", "-of", "json", path]
    result = subprocess.run(command, capture_output=True, check=True)
    assert not result.stderr
    (stream,) = json.loads(result.stdout)["streams"]
    return stream


def has_index_first(path):
    data = path.read_bytes()
    return data.index(b"moov") < data.index(b"mdat") and b"moof" not in data


class PlayedCamera:
    """Hands the packets of files to a camera's footage as its reader would, on a clock that is only counted."""

    def __init__(self, seconds_kept=35):
        self.footage = CameraFootage(lambda: "door")
        self.footage.keep(seconds_kept)
        self.steady = 500.0
        self.wall_offset = WALL - self.steady

    @property
    def now(self):
        return self.steady + self.wall_offset

    def connection(self, path, change=lambda number, packet: packet):
        """Sends one packet at each step. `change` may alter it, or return None to lose it."""
        with open_video(str(path)) as (video, stream):
            listener = self.footage.tap(stream)
            for number, packet in enumerate(packet for packet in video.demux(stream) if packet.size):
                if packet := change(number, packet):
                    listener(packet, self.steady, False)
                    packet.pts = number  # as the decoder does
                self.footage.add(Frame(np.zeros((2, 2, 3), np.uint8), "door", number, self.now, self.steady, True))
                self.steady += 1 / RATE
                yield

    def play(self, path, change=lambda number, packet: packet):
        for _ in self.connection(path, change):
            pass
