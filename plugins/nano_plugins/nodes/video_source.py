"""A node that reads frames from a camera, a video file or photos."""

from collections.abc import Iterator

from nano import Plugin
from nano.arguments import check_number
from nano.errors import InputError
from nano_vision.address import parse_address
from nano_vision.cameras import live_frames
from nano_vision.frame import Frame
from nano_vision.photos import photo_frames
from nano_vision.video_files import video_frames


class VideoSource(Plugin, produces=Frame):
    """Puts out the frames of a video input.

    They replace each other while the receiver is busy, except photos, and a file's with `interval` or `every_frame`.
    """

    def __init__(
        self,
        video_input: str,
        interval: float | None = None,
        every_frame: bool = False,
        timeout: float = 10.0,
        jetson_utils: bool = True,
    ) -> None:
        self.address = parse_address(video_input)
        super().__init__(self.address.name, inputs=0)
        check_number("timeout", timeout, "number of seconds above 0", lambda seconds: seconds > 0)
        if interval is not None:
            check_number("interval", interval, "number of seconds above 0", lambda seconds: seconds > 0)
        if every_frame and (interval or self.address.is_live):
            raise InputError(f"every_frame is for files, and does not go with {'interval' if interval else self.name}.")
        self.interval = 0.0 if every_frame else interval
        self.timeout = timeout
        self.jetson_utils = jetson_utils
        self.drops_frames = self.address.is_live or (self.address.kind == "video" and self.interval is None)

    def _on_outage(self, problem: str | None) -> None:
        if problem:
            self.report_problem(problem, lasting=True)
        else:
            self.clear_problem()

    def _frames(self) -> Iterator[Frame]:
        if self.address.is_live:
            return live_frames(
                self.address, self.stopping, self.timeout, self.interval or 0, self.jetson_utils, self._on_outage
            )
        if self.address.kind == "video":
            return video_frames(self.address, self.stopping, self.interval)
        return photo_frames(self.address, self.stopping, self.report_problem)

    def run(self) -> None:
        try:
            for frame in self._frames():
                self.output(frame, source=frame.source, timestamp=frame.time, frame=frame)
        except InputError as error:  # The file is broken, and a restart would only read it again from the start.
            self.report_problem(error)
