"""Runs a GStreamer pipeline through gst-launch, so that a camera's driver cannot crash this process."""

import os
import re
import select
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from nano.errors import InputError
from nano_vision.backlog import POLL_SECONDS

PROGRAM = "gst-launch-1.0"
PROCESS_BYTES = 20_000_000
"""The memory that gst-launch takes apart from its pictures."""
_INSPECT = "gst-inspect-1.0"
_INSPECT_SECONDS = 60
"""The first run after an installation loads every plugin."""
_GENTLE_END_SECONDS = 5
_MOST_LOG_BYTES = 65536
_LONGEST_LINE = 1000
# Only these parts of gst-launch's output are shown, since the rest may quote the pipeline and a password in it.
_GIST = re.compile(
    rb'no (element|property) "[a-z][a-z0-9_-]{0,30}"|could not link [\w-]+ to [\w-]+|syntax error|not-negotiated'
    rb"|Unauthorized|Not Found|Failed to connect|No cameras available|Failed to create CaptureSession"
)


def has_element(name: str) -> bool:
    try:
        command = [_INSPECT, "--exists", name]
        return subprocess.run(command, capture_output=True, timeout=_INSPECT_SECONDS, check=False).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


class Pipeline:
    """A running gst-launch. Its output comes by a pipe of its own, because NVIDIA's elements write to stdout."""

    def __init__(self, process: "subprocess.Popen[bytes]", output: int, log: int) -> None:
        self._process = process
        self._output = output
        self._log = log

    def read(self, size: int, done: threading.Event, timeout: float) -> bytearray:
        """Reads exactly `size` bytes. Raises EOFError once `done` is set, and InputError at an end or a silence."""
        data = bytearray(size)
        missing = memoryview(data)
        deadline = time.monotonic() + timeout
        while missing:
            if done.is_set():
                raise EOFError
            if os.lseek(self._log, 0, os.SEEK_CUR) > _MOST_LOG_BYTES:  # It could otherwise grow for weeks.
                os.lseek(self._log, 0, os.SEEK_SET)
                os.ftruncate(self._log, 0)
            if select.select([self._output], [], [], POLL_SECONDS)[0]:
                count = os.readv(self._output, [missing])
                if not count:
                    raise self._failure()
                missing = missing[count:]
            elif time.monotonic() > deadline:
                raise InputError(f"it was silent for {timeout:g} s")
        return data

    def read_line(self, done: threading.Event, timeout: float) -> bytes:
        line = b""
        while not line.endswith(b"\n") and len(line) < _LONGEST_LINE:
            line += self.read(1, done, timeout)
        return line

    def write(self, data: bytes, done: threading.Event) -> None:
        """Writes to the pipeline's standard input. Raises EOFError once `done` is set, or if the pipeline has ended."""
        assert self._process.stdin
        descriptor = self._process.stdin.fileno()
        os.set_blocking(descriptor, False)
        unwritten = memoryview(data)
        while unwritten:
            if done.is_set():
                raise EOFError
            if select.select([], [descriptor], [], POLL_SECONDS)[1]:
                try:
                    unwritten = unwritten[os.write(descriptor, unwritten) :]
                except BrokenPipeError:
                    raise EOFError from None

    def _failure(self) -> InputError:
        gist = _GIST.search(os.pread(self._log, 2 * _MOST_LOG_BYTES, 0))
        return InputError(f"GStreamer says: {gist[0].decode()}" if gist else "the pipeline ended")

    def end(self) -> None:
        """Ends the process gently, so that a camera's driver lets go of the sensor. It is killed only if that fails."""
        deadline = time.monotonic() + _GENTLE_END_SECONDS
        self._process.send_signal(signal.SIGINT)
        # A frame that is being written must be read, or the pipeline cannot stop.
        while (left := deadline - time.monotonic()) > 0:
            if select.select([self._output], [], [], left)[0] and not os.read(self._output, 1 << 20):
                break
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(max(deadline - time.monotonic(), 0))
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()


@contextmanager
def launch(words: Sequence[str], in_real_time: bool) -> Iterator[Pipeline]:
    """Runs a pipeline that lacks its sink. With `in_real_time`, even a source that is not live goes by the clock."""
    ours, theirs = os.pipe()
    # If this process is killed, the kernel sends SIGINT to the pipeline.
    guard = ["setpriv", "--pdeathsig", "INT"] if shutil.which("setpriv") else []
    command = [*guard, PROGRAM, "--quiet", *words, "!", "fdsink", f"fd={theirs}", f"sync={str(in_real_time).lower()}"]
    with os.fdopen(ours, "rb"), os.fdopen(os.memfd_create("gst-launch"), "rb") as log:
        with os.fdopen(theirs, "wb"):
            try:
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    pass_fds=[theirs],
                    start_new_session=True,  # Ctrl+C would otherwise be a second SIGINT, which kills it at once.
                    restore_signals=False,  # With SIGPIPE ignored, it cleans up after a closed pipe.
                )
            except OSError as error:
                raise InputError(f"{PROGRAM} does not start: {error.strerror}") from None
        pipeline = Pipeline(process, ours, log.fileno())
        try:
            yield pipeline
        finally:
            pipeline.end()
