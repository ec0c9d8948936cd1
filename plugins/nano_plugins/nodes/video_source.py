"""A node that reads frames from a camera, a video file or photos."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from nano import Plugin
from nano.arguments import check_integer, check_number
from nano.errors import InputError, TooLarge
from nano.graph.edge import CAPACITY, CAPACITY_BYTES
from nano.graph.lock import graph_lock
from nano_vision.address import Address, parse_address
from nano_vision.camera_options import parse_options
from nano_vision.cameras import SNAPSHOT_SECONDS, live_frames
from nano_vision.capture import Consumer, frames_bytes
from nano_vision.clips.camera_footage import CameraFootage
from nano_vision.clips.file_footage import FileFootage
from nano_vision.frame import Frame
from nano_vision.photos import photo_frames
from nano_vision.url_names import twin_name
from nano_vision.video_files import check_span, check_video, video_frames

INPUTS_OF_OPTION = {
    "start": "a video file",
    "end": "a video file",
    "size": "a V4L2 or CSI camera",
    "rate": "a V4L2 or CSI camera",
    "format": "a V4L2 camera",
    "transport": "an rtsp:// camera",
}
"""The options that only some inputs take."""
_FIRST_CLAIM = 40_000_000
"""The bytes that a video is taken to need until its size is known. That is about enough for H.264 at 1080p."""
_SMALLEST_SIDE = 16
_serial_numbers = itertools.count()
_TIME = re.compile(
    r"(?:(?:(?P<hours>\d{1,6}):(?=\d\d?:))?(?P<minutes>\d{1,6}):(?=[0-5]?\d(?!\d)))?(?P<seconds>\d+\.?\d*|\.\d+)"
)


def takes_option(address: Address, option: str) -> bool:
    """Returns whether one of INPUTS_OF_OPTION means anything for an input."""
    if option == "transport":
        return address.kind == "stream" and address.location.startswith("rtsp:")
    kinds = {"size": ("device", "csi"), "rate": ("device", "csi"), "format": ("device",)}
    return address.kind in kinds.get(option, ("video",))


def _seconds(name: str, value: float | str | None) -> float | None:
    if not isinstance(value, str):
        return value
    time = _TIME.fullmatch(value.strip())
    if not time or (time["hours"] and int(time["minutes"]) > 59):
        raise InputError(f"{name} is written as seconds, m:ss or h:mm:ss, not {value[:40]!r}.")
    return int(time["hours"] or 0) * 3600 + int(time["minutes"] or 0) * 60 + float(time["seconds"])


class VideoSource(Plugin, produces=Frame):
    """Puts out the frames of a video input.

    They replace each other while the receiver is busy, except photos, and a file's with `interval` or `every_frame`.
    """

    def __init__(
        self,
        video_input: str | Address,
        interval: float | None = None,
        every_frame: bool = False,
        timeout: float = 10.0,
        jetson_utils: bool = True,
        *,
        start: float | str | None = None,
        end: float | str | None = None,
        max_side: int | None = None,
        size: str | None = None,
        rate: float | None = None,
        format: str | None = None,
        transport: str = "auto",
        hardware_decoding: bool = True,
    ) -> None:
        self.address = video_input if isinstance(video_input, Address) else parse_address(video_input)
        super().__init__(self.address.name, inputs=0)
        self._serial_number = next(_serial_numbers)
        self._shared_name = self.address.name
        check_number("timeout", timeout, "number of seconds above 0", lambda seconds: seconds > 0)
        if interval is not None:
            check_number("interval", interval, "number of seconds above 0", lambda seconds: seconds > 0)
        if every_frame and (interval or self.address.is_live):
            raise InputError(f"every_frame is for files, and does not go with {'interval' if interval else self.name}.")
        self._options = parse_options(transport, size, rate, format, hardware_decoding)
        given = {"start": start, "end": end, "size": size, "rate": rate, "format": format}
        for option, value in (given | {"transport": self._options.transport}).items():
            if value not in (None, "auto") and not takes_option(self.address, option):
                raise InputError(f"{option} is for {INPUTS_OF_OPTION[option]}, and does not go with {self.name}.")
        self._start = _seconds("start", start)
        self._end = _seconds("end", end)
        check_span(self._start, self._end)
        self._max_side = None if max_side is None else check_integer("max_side", max_side, _SMALLEST_SIDE)
        self.interval = 0.0 if every_frame else interval
        self.timeout = timeout
        self.jetson_utils = jetson_utils
        self.drops_frames = self.address.is_live or (self.address.kind == "video" and self.interval is None)
        self.is_finite = not self.address.is_live
        if self.address.kind != "photos":  # A photo borrows its memory while it is decoded.
            self.runner.memory.estimate = _FIRST_CLAIM
        self.footage = self._make_footage()
        """What clips are cut from. It costs nothing until it is asked to keep the past. Photos have none."""

    def _make_footage(self) -> CameraFootage | FileFootage | None:
        if self.address.is_live:
            return CameraFootage(lambda: self.name)
        if self.address.kind == "video":
            return FileFootage(self.address, self._start, self._end)
        return None

    def silence_limit(self) -> float:
        """Returns the seconds without a frame after which a camera counts as lost. For files that is infinite."""
        if not self.address.is_live:
            return math.inf
        return self.timeout + (self.interval or SNAPSHOT_SECONDS)

    def check_file(self) -> None:
        """Raises InputError if the input is a video file that would give no frame."""
        if self.address.kind == "video":
            check_video(self.address, self._start, self._end)

    def open(self) -> None:
        if self.address.kind == "stream":
            with graph_lock:
                self._number_twins()

    def _number_twins(self) -> None:
        """Numbers the graph's cameras that have this one's name but another URL, in the order of their making."""
        sources = [node for node in self._topology.connections if isinstance(node, VideoSource)]
        twins = [source for source in sources if source._shared_name == self._shared_name]
        if len({twin.address.location for twin in twins}) < 2:
            return
        names = {twin.address.location: twin.address.name for twin in twins if twin.address.name != self._shared_name}
        numbered = (twin_name(self._shared_name, number) for number in itertools.count(1))
        for twin in sorted(twins, key=lambda twin: twin._serial_number):
            if twin.address.location not in names:
                names[twin.address.location] = next(name for name in numbered if name not in names.values())
            twin.address = replace(twin.address, name=names[twin.address.location])
            if twin.name == self._shared_name:
                twin.name = twin.address.name

    def _frame_side(self) -> int | None:
        return self._max_side or self.frame_side_wanted()

    def _on_outage(self, problem: str | None) -> None:
        if problem:
            self.report_problem(problem, lasting=True)
        else:
            self.clear_problem()

    def _claim_for_file(self, decoder_bytes: int, frame_size: tuple[int, int]) -> None:
        # Unless they replace each other, a file's frames also fill the first edge.
        queued = 0 if self.drops_frames else min(CAPACITY * frame_size[0] * frame_size[1] * 3, CAPACITY_BYTES)
        self.claim_memory(decoder_bytes + frames_bytes(*frame_size) + queued)

    def _claim_for_camera(self, footage: CameraFootage, size: int) -> None:
        """Claims the memory for decoding, at the expense of the footage if there is no room for both."""
        try:
            self.claim_memory(size)
        except TooLarge:
            if not footage.free_memory():
                raise
            self.claim_memory(size)

    def _frames(self) -> Iterator[Frame]:
        if isinstance(self.footage, CameraFootage):
            claim = partial(self._claim_for_camera, self.footage)
            return live_frames(
                self.address,
                self.stopping,
                self.timeout,
                self.interval or 0,
                self.jetson_utils,
                self._on_outage,
                self._options,
                Consumer(self._frame_side, claim, self.report_drop, self.footage.tap),
            )
        if self.address.kind == "video":
            return video_frames(
                self.address,
                self.stopping,
                self.interval,
                start=self._start,
                end=self._end,
                max_side=self._frame_side,
                on_early_end=self.report_problem,
                count_drop=self.report_drop,
                claim=self._claim_for_file,
            )
        return photo_frames(self.address, self.stopping, self.report_problem, self._frame_side)

    def run(self) -> None:
        try:
            for frame in self._frames():
                if self.footage:
                    self.footage.add(frame)
                self.output(frame, source=frame.source, timestamp=frame.time, frame=frame)
        except InputError as error:  # The file is broken, and a restart would only read it again from the start.
            self.report_problem(error)
        finally:
            if self.footage:
                self.footage.close()
        self.claim_memory(0)  # The rest of the graph may run on for weeks.
