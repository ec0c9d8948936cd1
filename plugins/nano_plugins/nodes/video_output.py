"""Nodes that caption frames and record them."""

import logging
import os
from dataclasses import replace
from typing import Any

from nano import Plugin
from nano.arguments import check_integer, check_number
from nano.device.memory import parse_size
from nano.errors import InputError, NanoError
from nano.files import user_path
from nano_plugins.nodes.captions import Captions
from nano_vision.drawing import draw_boxes
from nano_vision.frame import Frame
from nano_vision.output import caption
from nano_vision.recorder import Recorder
from nano_vision.video_writer import encoder_bytes

logger = logging.getLogger(__name__)

_USUAL_SIZE = (1280, 720)
"""The size of frame that memory is claimed for until the first one comes."""


class TextOverlay(Plugin, accepts=Frame | str | dict, produces=Frame, delivery="queued"):
    """Draws the latest text, boxes and answer to each prompt that is still asked, on the frames that pass."""

    def __init__(self) -> None:
        super().__init__()
        self._captions = Captions()

    def largest_frame_side(self) -> int:
        return 0

    def process(self, input: Frame | str | dict[str, Any], **metadata: Any) -> Frame | None:
        if isinstance(input, Frame):
            pixels = draw_boxes(input.pixels, self._captions.detections_for(input.camera))
            return replace(input, pixels=caption(pixels, self._captions.texts_for(input.camera)))
        self._captions.add({"text": input} if isinstance(input, str) else input, metadata)
        return None


class VideoOutput(Plugin, accepts=Frame):
    """Records frames to an .mp4 or .mkv file, and goes on in numbered ones. A camera's are kept within a quota."""

    def __init__(
        self,
        video_output: str,
        quota: str | None = None,
        segment_seconds: float | None = None,
        max_side: int | None = None,
    ) -> None:
        super().__init__(outputs=0)
        if "://" in str(video_output):
            raise InputError("VideoOutput records to a file, and cannot send a stream. Name an .mp4 or .mkv file.")
        self.path = user_path(video_output)
        if segment_seconds is not None:
            check_number("segment_seconds", segment_seconds, "number of at least 1", lambda seconds: seconds >= 1)
        self._max_side = None if max_side is None else check_integer("max_side", max_side, 16)
        self._recorder = Recorder(self.path, None if quota is None else parse_size(quota, "quota"), segment_seconds)
        for folder in self.path.parents:
            if os.path.isfile(folder):
                raise InputError(f"Cannot record in {self.path.parent}, because {folder} is a file.")
        self._claimed = 0
        self._claim(encoder_bytes(*self._video_size(*_USUAL_SIZE)))
        self._camera: str | None = None
        self._has_warned = False
        self._arrival = 0.0
        self._is_failing = False

    def largest_frame_side(self) -> int | None:
        return self._max_side

    def _video_size(self, width: int, height: int) -> tuple[int, int]:
        scale = min((self._max_side or max(width, height)) / max(width, height), 1)
        return max(round(width * scale), 1), max(round(height * scale), 1)

    def _claim(self, size: int) -> None:
        if size != self._claimed:
            self.claim_memory(size)
            self._claimed = size

    def _time_of(self, frame: Frame) -> float:
        """Returns a frame's time. A live one goes by the monotonic clock, since the date may jump."""
        if not frame.live:
            return frame.time
        if self._camera not in (None, frame.camera) and not self._has_warned:
            self._has_warned = True
            logger.warning("%s records several cameras' frames in turn. Give each camera a VideoOutput.", self.name)
        self._camera = frame.camera
        self._arrival = max(self._arrival, frame.arrival)
        return self._arrival

    def process(self, input: Frame, **metadata: Any) -> None:
        size = self._video_size(input.pixels.shape[1], input.pixels.shape[0])
        endless = input.live and not os.path.isfile(input.source)  # A file that plays at its own pace is live too.
        try:
            self._claim(max(encoder_bytes(*size), encoder_bytes(*(self._recorder.size or size))))
            self._recorder.write(input.pixels, self._time_of(input), endless, size)
        except NanoError as error:
            self.report_drop("not recorded")
            if not endless and not self._is_failing:  # The clip lacks frames for good, so the run has failed.
                self.report_problem(error)
            self._is_failing = True
            self.report_problem(f"{error} Frames are lost until it works again.", lasting=True)
        else:
            if self._is_failing:
                self._is_failing = False
                self.clear_problem()

    def close(self) -> None:
        self._recorder.close()
