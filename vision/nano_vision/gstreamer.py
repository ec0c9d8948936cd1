"""Reads any GStreamer pipeline through gst-launch, so that a camera's driver cannot crash this process."""

import os
import re
import select
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import av
import numpy as np

from nano.errors import InputError
from nano.media.pixels import check_size

PROGRAM = "gst-launch-1.0"
_POLL_SECONDS = 0.1


def csi_pipeline(sensor: int) -> str:
    return f"nvarguscamerasrc sensor-id={sensor} ! video/x-raw(memory:NVMM),width=1280,height=720 ! nvvidconv"


@dataclass(frozen=True)
class _Pipe:
    """Reads a pipe with a timeout. Its end, or a stop, raises EOFError."""

    descriptor: int
    timeout: float
    stopping: threading.Event

    def _wait(self) -> None:
        deadline = time.monotonic() + self.timeout
        while not select.select([self.descriptor], [], [], _POLL_SECONDS)[0]:
            if self.stopping.is_set():  # A silent pipeline would otherwise outlive this process, and keep the camera.
                raise EOFError
            if time.monotonic() > deadline:
                raise InputError(f"it was silent for {self.timeout:g} s")

    def read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            self._wait()
            piece = os.read(self.descriptor, size - len(data))
            if not piece:
                raise EOFError
            data += piece
        return bytes(data)

    def line(self) -> bytes:
        line = b""
        while not line.endswith(b"\n"):
            line += self.read(1)
        return line


def _y4m_frames(pipe: _Pipe) -> Generator[Any, None, None]:
    width, height = map(int, re.findall(rb" [WH](\d+)", pipe.line()))
    check_size(width, height, "its picture")
    if width % 8 or height % 2:  # For other sizes, GStreamer's releases differ in how they pad rows.
        raise InputError(f"its size is {width} x {height}. Scale it to a multiple of 8 by 2")
    while pipe.line():
        planes = np.frombuffer(pipe.read(width * height * 3 // 2), np.uint8)
        yield av.VideoFrame.from_ndarray(planes.reshape(-1, width), format="yuv420p")


def _end(process: subprocess.Popen[bytes]) -> None:
    """Ends the process, gently at first, so that a camera's driver can let go of the sensor."""
    process.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        process.wait(1)
    process.kill()
    process.wait()


def decode(pipeline: str, timeout: float, stopping: threading.Event) -> Generator[Any, None, None]:
    """Yields a pipeline's frames. They come by a pipe of their own, because NVIDIA's elements write to stdout."""
    ours, theirs = os.pipe()
    tail = f"! videoconvert ! video/x-raw,format=I420 ! y4menc ! fdsink fd={theirs} sync=false"
    command = [PROGRAM, "--quiet", *shlex.split(pipeline), *tail.split()]
    with os.fdopen(ours, "rb") as pipe, tempfile.TemporaryFile(buffering=0) as log:
        with os.fdopen(theirs, "wb"):
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[theirs])
        try:
            for frame in _y4m_frames(_Pipe(pipe.fileno(), timeout, stopping)):
                log.seek(0)
                log.truncate()  # The log could otherwise grow for weeks.
                yield frame
        except EOFError:
            log.seek(0)
            # Only the gist is shown, since the rest may quote the pipeline and a password in it.
            gist = re.search(
                rb'no (element|property) "[\w-]+"|could not link [\w-]+ to [\w-]+|syntax error', log.read(9999)
            )
            raise InputError(f"GStreamer says: {gist[0].decode()}" if gist else "the pipeline ended") from None
        finally:
            pipe.close()
            _end(process)
