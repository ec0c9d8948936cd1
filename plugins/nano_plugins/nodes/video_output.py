"""Frames out of a graph, with captions."""

from dataclasses import replace
from typing import Any

from nano import Plugin
from nano.files import user_path
from nano_vision.frame import Frame
from nano_vision.output import VideoWriter, caption, check_new_video


class TextOverlay(Plugin):
    """Draws the latest text, or the latest answer to each prompt, on the frames that pass. One for each camera."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: dict[Any, str] = {}

    def process(self, input: Frame | str | dict[str, Any], **metadata: Any) -> Frame | None:
        if isinstance(input, Frame):
            return replace(input, pixels=caption(input.pixels, "\n".join(self._lines.values())))
        answer = {"text": input} if isinstance(input, str) else input
        self._lines[answer.get("prompt")] = answer["text"]
        return None


class VideoOutput(Plugin):
    """Records frames to a new .mp4 or .mkv file. After a failure it goes on in another, with a number in its name."""

    def __init__(self, video_output: str) -> None:
        super().__init__(outputs=0)
        self.path, self._parts = user_path(video_output), 0
        check_new_video(self.path)

    def open(self) -> None:
        self._parts += 1
        self._writer = VideoWriter(
            self.path.with_stem(f"{self.path.stem}-{self._parts}") if self._parts > 1 else self.path
        )

    def process(self, input: Frame, **metadata: Any) -> None:
        self._writer.write(input.pixels, input.arrival if input.live else input.time)  # since the date may jump

    def close(self) -> None:
        self._writer.close()
