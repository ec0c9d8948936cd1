"""`DeviceStream`, which keeps a microphone or a speaker open through unplugging."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from nano.device.shares import MemoryClaim
from nano.errors import NanoError
from nano.media.sound import Sound
from nano.speech.devices.choice import (
    BUSY_ADVICE,
    NOUNS,
    DeviceInfo,
    Direction,
    check_device,
    choose_device,
    find_again,
    receive_devices,
)
from nano.speech.devices.process import START_SECONDS, DeviceProcess, SoundDeviceError

STALL_SECONDS = 4.0
"""A device that moves no sound for this long is taken as lost. An idle PulseAudio may take 2 s to start."""
RETRY_SECONDS = (0.5, 1.0, 2.0, 5.0)
"""The pauses between tries to open a lost device. The last one repeats."""
_WORKER_BYTES = 20_000_000

_log = logging.getLogger(__name__)
_probing = threading.Lock()
"""PortAudio opens every device to list it, so two workers that start together would find each other's busy."""

Stream = TypeVar("Stream", bound="DeviceStream")


@dataclass(frozen=True)
class Block:
    """About 20 ms of a stream, at the device's rate. See worker.py for the fields."""

    time: float
    sound: Sound
    glitched: bool
    serial: int
    queued_samples: int


class DeviceStream(ABC):
    """Reads a worker's blocks on a thread of its own, and starts another worker if that one fails."""

    _direction: Direction

    def __init__(self, device: str | int | None, on_problem: Callable[[str | None], None] | None) -> None:
        self._wanted = check_device(device)
        self._on_problem = on_problem
        self._noun = NOUNS[self._direction]
        self._device: DeviceInfo | None = None
        self._process: DeviceProcess | None = None
        self._thread: threading.Thread | None = None
        self._closing = threading.Event()
        self._closing.set()
        self._memory = MemoryClaim(f"The {self._noun}")
        self.problem: str | None = None
        """Why the device is not working at present, or None."""

    @property
    def name(self) -> str | None:
        """The name of the device, once it has been opened."""
        return self._device.name if self._device else None

    def open(self) -> None:
        """Opens the device, or raises an error that says why it cannot be opened."""
        if self._thread:
            return
        self._closing.clear()
        self._device = None
        self.problem = None
        self._memory.resize(_WORKER_BYTES)
        try:
            process, rate = self._connect()
        except BaseException:
            self.close()
            raise
        self._thread = threading.Thread(target=self._run, args=(process, rate), name=self._noun, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        if self._process:
            self._process.hang_up()
        thread, self._thread = self._thread, None
        if thread and thread is not threading.current_thread():
            thread.join(START_SECONDS)
        self._memory.release()

    def __enter__(self: Stream) -> Stream:
        self.open()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @abstractmethod
    def _begin(self, process: DeviceProcess, rate: int) -> None:
        """Prepares for the blocks of a worker that has opened the device."""

    @abstractmethod
    def _take(self, block: Block) -> None: ...

    @abstractmethod
    def _end(self) -> None:
        """Lets go of a worker that has ended."""

    def _connect(self) -> tuple[DeviceProcess, int]:
        with _probing:
            process = self._process = DeviceProcess()
            try:
                if self._closing.is_set():
                    process.hang_up()
                rate = self._open_in(process)
            except BaseException:
                process.close()
                raise
        self._begin(process, rate)
        return process, rate

    def _open_in(self, process: DeviceProcess) -> int:
        """Has a new worker open the device, and returns its rate."""
        devices = receive_devices(process)
        if self._device:
            device = find_again(devices, self._device, self._direction)
        else:
            device = choose_device(devices, self._wanted, self._direction)
        process.send("open", self._direction, device.number)
        try:
            [rate] = process.receive(START_SECONDS)
        except SoundDeviceError as error:
            raise SoundDeviceError(
                f"The {self._noun} {device.name!r} cannot be opened: {error}. {BUSY_ADVICE}"
            ) from None
        self._device = device
        return int(rate)

    def _run(self, process: DeviceProcess, rate: int) -> None:
        self._follow(process, rate)
        tries = 0
        while not self._closing.wait(RETRY_SECONDS[min(tries, len(RETRY_SECONDS) - 1)]):
            tries += 1
            with suppress(NanoError, OSError):  # The problem has been reported, and stands.
                if self._follow(*self._connect()):
                    tries = 0

    def _follow(self, process: DeviceProcess, rate: int) -> bool:
        """Handles a worker's blocks until it fails or is closed. Returns whether there were any."""
        worked = False
        try:
            while not self._closing.is_set():
                time, samples, *fields = process.receive(STALL_SECONDS)
                self._take(Block(time, Sound.from_pcm16(samples, rate), *fields))
                worked = True
                self._report(None)
        except Exception as error:
            if not isinstance(error, NanoError):
                _log.exception("The %s's thread failed", self._noun)
            if not self._closing.is_set() and not self.problem:
                self._report(f"The {self._noun} {self.name!r} is lost ({error}). It is used again once it is back.")
        finally:
            process.hang_up()
            self._end()
            process.close()
        return worked

    def _report(self, problem: str | None) -> None:
        if problem == self.problem:
            return
        self.problem = problem
        if self._on_problem is None:
            _log.warning("%s", problem or f"The {self._noun} {self.name!r} is back.")
            return
        try:
            self._on_problem(problem)
        except Exception:
            _log.exception("The %s's on_problem failed", self._noun)
