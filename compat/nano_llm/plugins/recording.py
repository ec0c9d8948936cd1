"""Stands in for jetson-utils' videoOutput, with a file."""

import atexit
import logging
import threading
import time
from typing import Any

from nano.errors import NanoError
from nano.files import user_path
from nano_llm.utils.images import to_pixels
from nano_vision.recorder import Recorder

logger = logging.getLogger(__name__)


class Recording:
    """Records as a camera's VideoOutput does, or with no name discards the frames.

    It closes at exit, since programs seldom do. A disk that fails costs frames, and does not stop the program.
    """

    def __init__(self, name: str) -> None:
        self._recorder = Recorder(user_path(name)) if name else None
        self._lock = threading.Lock()
        self._is_failing = False
        if self._recorder:
            atexit.register(self.Close)

    def Render(self, image: Any) -> None:
        with self._lock:
            if not self._recorder:
                return
            pixels = to_pixels(image)
            try:
                self._recorder.write(pixels, time.monotonic())
            except NanoError as error:
                if not self._is_failing:
                    logger.warning("%s Frames are lost until it works again.", error)
                self._is_failing = True
            else:
                if self._is_failing:
                    logger.info("The recording works again.")
                self._is_failing = False

    def Close(self) -> None:
        with self._lock:
            recorder = self._recorder
            self._recorder = None
            try:
                if recorder:
                    recorder.close()
            except NanoError as error:
                logger.warning("%s The recording lacks its end.", error)
        atexit.unregister(self.Close)
