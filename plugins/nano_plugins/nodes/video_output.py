"""Nodes that caption frames and record them."""

from dataclasses import replace
from typing import Any

from nano import Plugin
from nano.files import user_path
from nano_plugins.nodes.captions import Captions
from nano_vision.frame import Frame
from nano_vision.output import VideoWriter, caption, check_new_video


class TextOverlay(Plugin, accepts=Frame | str | dict, produces=Frame, delivery="queued"):
    """Draws the latest text, and the latest answer to each prompt that is still asked, on the frames that pass."""

    def __init__(self) -> None:
        super().__init__()
        self._captions = Captions()

    def process(self, input: Frame | str | dict[str, Any], **metadata: Any) -> Frame | None:
        if isinstance(input, Frame):
            return replace(input, pixels=caption(input.pixels, self._captions.texts_for(input.camera)))
        self._captions.add({"text": input} if isinstance(input, str) else input, metadata)
        return None


class VideoOutput(Plugin, accepts=Frame):
    """Records frames to a new .mp4 or .mkv file. After a failure it goes on in another, with a number in its name."""

    def __init__(self, video_output: str) -> None:
        super().__init__(outputs=0)
        self.path = user_path(video_output)
        self._files_opened = 0
        check_new_video(self.path)

    def open(self) -> None:
        self._files_opened += 1
        path = self.path
        if self._files_opened > 1:
            path = path.with_stem(f"{path.stem}-{self._files_opened}")
        self._writer = VideoWriter(path)

    def process(self, input: Frame, **metadata: Any) -> None:
        # A live frame is timed by the monotonic clock, since the date may jump.
        self._writer.write(input.pixels, input.arrival if input.live else input.time)

    def close(self) -> None:
        self._writer.close()
