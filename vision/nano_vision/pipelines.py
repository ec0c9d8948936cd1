"""Frames from a user's GStreamer pipeline, or from a CSI camera through NVIDIA's elements."""

import re
import threading
import time
from collections.abc import Generator
from contextlib import suppress
from fractions import Fraction
from typing import Any

import av
import numpy as np

from nano.errors import InputError
from nano.media.limits import check_size
from nano.media.video.decoding import DecodedFrame
from nano.media.video.display import fitted_size
from nano_vision import gstreamer
from nano_vision.backlog import Backlog, Received, backlog_bytes, filling
from nano_vision.camera_options import CameraOptions
from nano_vision.capture import Capture, Reconnect
from nano_vision.frame import Frame

_CSI_SIZE = (1280, 720)
_LARGEST_SIDE = 16384
_BUFFERS_IN_PIPELINE = 4


def unpadded_size(width: int, height: int) -> tuple[int, int]:
    """Returns the nearest size at which I420 has no padding. GStreamer's releases differ in how they pad."""
    return max(round(width / 8), 1) * 8, max(round(height / 2), 1) * 2


def i420_frame(planes: bytearray, width: int) -> Any:
    return av.VideoFrame.from_ndarray(np.frombuffer(planes, np.uint8).reshape(-1, width), format="yuv420p")


def csi_pipeline(sensor: str, options: CameraOptions, max_side: int | None) -> list[str]:
    width, height = options.size or _CSI_SIZE
    mode = f"video/x-raw(memory:NVMM),width={width},height={height}"
    if options.rate:
        rate = Fraction(options.rate).limit_denominator(1001)
        mode += f",framerate={rate.numerator}/{rate.denominator}"
    width, height = unpadded_size(*fitted_size(width, height, max_side))
    scaled = f"video/x-raw,format=I420,width={width},height={height}"
    return f"nvarguscamerasrc sensor-id={sensor} ! {mode} ! nvvidconv ! {scaled}".split()


def _conversion(max_side: int | None) -> list[str]:
    """Returns the elements that shrink pictures and write them as Y4M. The pixels' aspect keeps their shape."""
    side = max(-(-(max_side or _LARGEST_SIDE) // 8) * 8, 16)
    caps = f"video/x-raw,format=I420,width=[8,{side},8],height=[2,{side},2]"
    return f"! videoconvert ! videoscale method=bilinear2 ! {caps} ! y4menc".split()


def _parse_header(line: bytes) -> tuple[int, int, Fraction]:
    """Returns the width, the height and the pixels' aspect."""
    size = re.search(rb" W(\d+) H(\d+)", line)
    if not line.startswith(b"YUV4MPEG2") or not size:
        raise InputError("its output is not a picture. Leave the sink out of the pipeline")
    check_size(int(size[1]), int(size[2]), "its picture")
    aspect = re.search(rb" A([1-9]\d*):([1-9]\d*)", line)
    return int(size[1]), int(size[2]), Fraction(int(aspect[1]), int(aspect[2])) if aspect else Fraction(1)


def pipeline_frames(capture: Capture, words: list[str], max_side: int | None) -> Generator[Frame, None, None]:
    """Yields the frames of one run of a pipeline, which are timed as they leave it."""
    backlog = Backlog(capture.count_skip)

    def read(done: threading.Event) -> Generator[Received, None, None]:
        with suppress(EOFError):
            line = pipeline.read_line(done, capture.timeout)
            while True:
                width, height, aspect = _parse_header(line)
                size = width * height * 3 // 2
                capture.claim(
                    width, height, gstreamer.PROCESS_BYTES + _BUFFERS_IN_PIPELINE * size + backlog_bytes(size)
                )
                while (line := pipeline.read_line(done, capture.timeout)).startswith(b"FRAME"):
                    captured = time.monotonic()
                    backlog.note_arrival()
                    planes = pipeline.read(size, done, capture.timeout)
                    number = next(capture.numbers)
                    if captured >= capture.due:
                        yield Received((planes, width, aspect), size, number, captured)

    with gstreamer.launch([*words, *_conversion(max_side)], in_real_time=True) as pipeline, filling(backlog, read):
        while not capture.stopping.is_set():
            item = backlog.take()
            if item and capture.wants(item):
                planes, width, aspect = item.payload
                yield capture.frame(DecodedFrame(i420_frame(planes, width), aspect), item.number, item.captured)
                if capture.consumer.max_side() != max_side:
                    raise Reconnect
