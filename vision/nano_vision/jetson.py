"""Reads CSI cameras, and decodes RTSP in hardware, through jetson-utils."""

import importlib
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from nano.errors import InputError
from nano_vision.backlog import Received
from nano_vision.camera_options import CameraOptions
from nano_vision.capture import Capture
from nano_vision.frame import Frame

_PAUSE_SECONDS = 1.0
"""After this long without a capture, the frame that the library holds may be old."""
_BYTES_A_PIXEL = 30
"""The library keeps four frames as NV12 and four as RGB, and the decoder about eight more as NV12."""


def find_jetson_utils() -> Any:
    """Returns the jetson_utils module, or None. The packages of that name on PyPI have no video, and do not count."""
    try:
        module = importlib.import_module("jetson_utils")
    except ImportError:
        return None
    return module if hasattr(module, "videoSource") else None


def decodes(utils: Any, location: str) -> bool:
    """Returns whether jetson-utils can read a stream. A release whose log cannot be silenced would print the URL."""
    return location.startswith("rtsp://") and hasattr(utils, "Log")


@contextmanager
def _as_input_errors(uri: str) -> Iterator[None]:
    try:
        yield
    except Exception as cause:  # The library raises nothing more specific.
        raise InputError(str(cause).replace(uri, "the camera")) from None


def _wait_for_conversion(utils: Any) -> None:
    """Waits for CUDA's default stream. A model runs on a non-blocking one, which only old releases wait for too."""
    if hasattr(utils, "cudaStreamSynchronize"):
        utils.cudaStreamSynchronize(0)
    else:
        utils.cudaDeviceSynchronize()


def _source_options(options: CameraOptions) -> dict[str, Any]:
    chosen: dict[str, Any] = {"zeroCopy": True}
    if options.size:
        chosen["width"], chosen["height"] = options.size
    if options.rate:
        chosen["framerate"] = float(options.rate)
    return chosen


def jetson_frames(capture: Capture, utils: Any, uri: str, options: CameraOptions) -> Generator[Frame, None, None]:
    """Yields the frames of one connection. The library keeps only the newest, and converts it when it is asked for."""
    with _as_input_errors(uri):
        if hasattr(utils, "Log"):  # Its log goes to stdout, and quotes URLs with their passwords.
            utils.Log.SetLevel("silent")
        source = utils.videoSource(uri, options=_source_options(options))
    try:
        captured = None
        while not capture.stopping.is_set():
            with _as_input_errors(uri):
                if captured and time.monotonic() - captured > _PAUSE_SECONDS:
                    source.Capture(format="raw", timeout=0)  # This discards the frame without converting it.
                image = source.Capture(format="rgb8", timeout=int(capture.timeout * 1000))
                captured = time.monotonic()
                if image is not None:
                    _wait_for_conversion(utils)
                    lent = utils.cudaToNumpy(image)
            if image is None:
                raise capture.silence()
            height, width = lent.shape[:2]
            capture.claim(width, height, _BYTES_A_PIXEL * width * height)
            max_side = capture.consumer.max_side()
            is_shrunk = max_side and max(width, height) > max_side  # which copies it
            yield capture.frame(lent if is_shrunk else np.array(lent), next(capture.numbers), captured)
            _count_missed_seconds(capture, max(captured, capture.due))
            if capture.interval:
                capture.stopping.wait(capture.due - time.monotonic())
    finally:
        source.Close()


def _count_missed_seconds(capture: Capture, since: float) -> None:
    """Counts a skipped frame for each second in which none was taken. The library does not say how many there were."""
    for second in range(1, int(time.monotonic() - since) + 1):
        capture.count_skip(Received(None, 0, 0, since + second))
