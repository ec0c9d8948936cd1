"""Starts the program in worker.py, and exchanges messages with it."""

import socket
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from nano.errors import NanoError

START_SECONDS = 30.0
"""How long PortAudio may take to probe the devices. A Jetson has dozens."""
_EXIT_SECONDS = 1.0
_MISSING = {
    "package": "Sound devices need the voice extra. From nano's checkout, run: pip install '.[voice]'",
    "library": "Sound devices need PortAudio. Run: sudo apt install libportaudio2",
}


class SoundDeviceError(NanoError):
    """A microphone or speaker that is absent, busy or failing."""


class DeviceProcess:
    """One run of the worker. One thread may send while another receives, and any may call `hang_up`."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, str(Path(__file__).with_name("worker.py"))]
            self._child = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
        self._connection = Connection(self._socket.dup().detach())

    def send(self, *message: object) -> None:
        """Sends a message. If the worker has ended, `receive` says so."""
        with suppress(OSError):
            self._connection.send(message)

    def receive(self, timeout: float) -> list[Any]:
        """Returns the next message without its first word, or raises what went wrong."""
        try:
            if not self._connection.poll(timeout):
                raise SoundDeviceError(f"the driver gave no answer for {timeout:g} s")
            word, *fields = self._connection.recv()
        except (EOFError, OSError):
            raise SoundDeviceError("PortAudio's process ended") from None
        if word == "failed":
            cause, message = fields
            raise NanoError(_MISSING[cause]) if cause in _MISSING else SoundDeviceError(message)
        return list(fields)

    def hang_up(self) -> None:
        """Tells the worker to end, and wakes the threads that wait to send or receive."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.hang_up()
        try:
            self._child.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._child.kill()
            with suppress(subprocess.TimeoutExpired):  # A process that is stuck in a driver cannot even be killed.
                self._child.wait(_EXIT_SECONDS)
        self._connection.close()
        self._socket.close()
