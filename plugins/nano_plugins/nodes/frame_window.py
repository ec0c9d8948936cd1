"""A node that gathers a camera's latest frames, as several pictures or as a clip."""

import logging
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

from nano import Plugin, Video
from nano.arguments import check_integer, check_number
from nano.arrays import Array
from nano_vision.frame import Frame

logger = logging.getLogger(__name__)

_EARLY = 0.95
"""A frame may come at this share of the spacing, since a camera's frames never come exactly on time."""


class PromptList(list[Any]):
    """A list that edges treat as they would the input that caused it: a newer one replaces it if that was live."""

    def __init__(self, items: Iterable[Any], cause: Any) -> None:
        super().__init__(items)
        self.live = getattr(cause, "live", False)
        self.onset = getattr(cause, "onset", False)


class FrameClip(PromptList):
    """A list of frames that a model is to see as one clip, with their times."""

    def as_video(self, views: Iterable[Array] | None = None) -> Video:
        """`views` are the parts of the frames that are shown, if they are not shown whole."""
        return Video(self if views is None else views, [frame.time - self[0].time for frame in self])


class FrameWindow(Plugin, accepts=Frame, produces=list):
    """Puts out each camera's last `size` frames, oldest first, for questions about change.

    With `seconds`, they are spread over that much time, and a model sees them as one clip.
    """

    def __init__(self, size: int = 2, seconds: float | None = None) -> None:
        super().__init__(threaded=False)
        if seconds is not None:
            check_number("seconds", seconds, "number above 0", lambda value: value > 0)
        self._size = check_integer("size", size, 2)
        self._seconds = seconds
        self._has_warned = False
        self._claimed: dict[str, int] = {}
        """The bytes of each camera's full window."""
        self._windows: dict[Any, deque[Frame]] = defaultdict(lambda: deque(maxlen=self._size))

    def largest_frame_side(self) -> int:
        return 0

    def process(self, input: Frame, **metadata: Any) -> None:
        window = self._windows[input.camera]
        claimed = self._claimed | {input.camera: self._size * input.pixels.nbytes}
        self.claim_memory(sum(claimed.values()))
        self._claimed = claimed
        if self._seconds is not None:
            self._add_to_clip(window, input, self._seconds)
            return
        window.append(input)
        if len(window) == window.maxlen:
            self.output(PromptList(window, input))

    def _add_to_clip(self, window: deque[Frame], frame: Frame, seconds: float) -> None:
        """Keeps the frame if it is due, and puts out the clip once that reaches back about `seconds`."""
        spacing = seconds / (self._size - 1)
        if window and frame.time < window[-1].time:  # A file has started again, or the clock has been set.
            window.clear()
        if window and frame.time - window[-1].time < _EARLY * spacing:
            self.report_drop("between the clip's frames")
            return
        window.append(frame)
        reaches_back = len(window) == self._size or frame.time - window[0].time >= _EARLY * seconds
        while frame.time - window[0].time > seconds + spacing:
            window.popleft()
        if reaches_back and len(window) > 1:
            self.output(FrameClip(window, frame))
        elif reaches_back:
            self._report_gap(seconds + spacing)

    def _report_gap(self, longest: float) -> None:
        self.report_drop("too long after the frame before")
        if not self._has_warned:
            self._has_warned = True
            logger.warning("%s got frames over %.1f s apart, which make no clip. Raise seconds.", self.name, longest)
