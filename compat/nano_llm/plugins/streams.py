"""nano's cameras and video files, with the methods of jetson-utils' streams, for machines that lack it."""

import itertools
import threading
import time
from collections.abc import Iterator

import numpy as np
from PIL import Image

from nano.errors import InputError
from nano_llm.options import logger
from nano_llm.utils.images import Pixels
from nano_vision.address import Address
from nano_vision.cameras import live_frames
from nano_vision.capture import MAX_WAIT_SECONDS
from nano_vision.frame import Frame
from nano_vision.photos import photo_frames
from nano_vision.video_files import video_frames

_SILENCE_SECONDS = 10


class _Input:
    """The methods that cameras and files share with jetson-utils' videoSource."""

    def __init__(self, address: Address, size: tuple[int | None, int | None]) -> None:
        self._address = address
        self._size = size
        self._closed = threading.Event()
        self._count = 0

    def _deliver(self, frame: Frame) -> Pixels:
        image = Image.fromarray(frame.pixels)
        width, height = self._size
        self._count += 1
        return np.array(image.resize((width or image.width, height or image.height))).view(Pixels)

    def GetFrameCount(self) -> int:
        return self._count

    def IsStreaming(self) -> bool:
        return not self._closed.is_set()

    def Close(self) -> None:
        self._closed.set()


class Camera(_Input):
    """Reads on a thread of its own, so that a slow caller gets the newest frame. It reconnects by itself."""

    def __init__(self, address: Address, size: tuple[int | None, int | None]) -> None:
        super().__init__(address, size)
        self._newest: Frame | None = None
        self._arrived = threading.Condition()
        threading.Thread(target=self._read, name=address.name, daemon=True).start()

    def _read(self) -> None:
        for frame in live_frames(self._address, self._closed, _SILENCE_SECONDS, 0):
            with self._arrived:
                self._newest = frame
                self._arrived.notify()

    def Capture(self, format: str = "rgb8", timeout: int = 1000) -> Pixels | None:
        with self._arrived:
            if self._newest and time.monotonic() - self._newest.arrival > MAX_WAIT_SECONDS:
                self._newest = None  # The camera has stopped since.
            self._arrived.wait_for(lambda: self._newest, timeout / 1000 if timeout >= 0 else None)
            frame = self._newest
            self._newest = None
        return self._deliver(frame) if frame else None


class Files(_Input):
    """Reads one frame ahead, because programs expect the stream to have ended as they get its last."""

    drops_late = True
    """Whether a video goes on while nobody captures, as it does in jetson-utils."""

    def __init__(self, address: Address, size: tuple[int | None, int | None], loops: int) -> None:
        super().__init__(address, size)
        self._frames = self._read(loops)
        self._origin = 0.0
        first = next(self._frames, None)
        if first is None:
            raise InputError(f"{address.name} holds no picture that can be read.")
        self._next = first

    def _read(self, loops: int) -> Iterator[Frame]:
        for _ in itertools.count() if loops < 0 else range(loops + 1):
            frames: Iterator[Frame]
            if self._address.kind == "video":
                frames = video_frames(self._address, self._closed, interval=0)
            else:
                frames = photo_frames(self._address, self._closed, lambda error: logger.warning("%s", error))
            first = next(frames, None)
            if first is None:
                return
            yield from itertools.chain([first], frames)

    def _advance(self) -> Frame:
        frame = self._next
        following = None
        try:
            following = next(self._frames, None)
        finally:  # A broken file has ended too.
            if following is None:
                self.Close()
        self._next = following or frame
        return frame

    def Capture(self, format: str = "rgb8", timeout: int = 1000) -> Pixels | None:
        if not self.IsStreaming():
            return None
        if self._address.kind != "video":
            return self._deliver(self._advance())
        if self._next.number == 0:
            self._origin = time.monotonic()
        self._closed.wait(self._origin + self._next.time - time.monotonic())
        frame = self._advance()
        position = time.monotonic() - self._origin
        while self.drops_late and self.IsStreaming() and frame.time < self._next.time <= position:
            frame = self._advance()
        return self._deliver(frame)
