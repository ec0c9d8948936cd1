"""Where `talk` gets its sound from, and where its replies go: devices, files or nowhere."""

import argparse
import logging
import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TypeVar

from nano.errors import InputError, NanoError
from nano.files import user_path
from nano.media.sound import Sound
from nano.media.sound_encoding import format_of, save_sound
from nano.media.sound_files import read_sound
from nano.speech.devices import SoundDevice, SoundDeviceError, SoundInput, list_devices
from nano.speech.output import SoundOutput
from nano.speech.synthesis import Voice

logger = logging.getLogger(__name__)

Device = TypeVar("Device", SoundInput, SoundDevice)
_BLOCK_BYTES = 1 << 18


def print_devices() -> None:
    devices = list_devices()
    for device in devices:
        roles = []
        if device.inputs:
            roles.append("default microphone" if device.is_default_input else "microphone")
        if device.outputs:
            roles.append("default speaker" if device.is_default_output else "speaker")
        print(f"{device.number:3}  {device.name}  ({', '.join(roles)})")
    if not devices:
        logger.warning("There is no sound device. `nano-edge doctor` may say why.")


def _names_file(name: str | None) -> bool:
    return name is not None and ("/" in name or re.search(r"\.[a-z]\w{1,3}$", name, re.IGNORECASE) is not None)


def _is_none(name: str | None) -> bool:
    return name is not None and name.lower() == "none"


class FileOutput:
    """A `SoundOutput` that plays everything at once, into a temporary file. `save` encodes that."""

    queued = 0.0

    def __init__(self, path: str) -> None:
        format_of(path)
        self._path = user_path(path)
        try:
            self._spool = tempfile.TemporaryFile(dir=self._path.parent)  # noqa: SIM115
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None
        self._lock = threading.Lock()
        self._rate: int | None = None
        self.position = 0.0

    def play(self, sound: Sound) -> float:
        with self._lock:
            self._rate = self._rate or sound.rate
            self._spool.write(sound.resampled(self._rate).pcm16().tobytes())
            start = self.position
            self.position += sound.duration
            return start

    def stop(self) -> None:
        """Does nothing, as nothing is ever queued."""

    def save(self) -> None:
        """Writes the file, unless nothing was said."""
        with self._lock, self._spool:
            if self._rate:
                save_sound(self._sounds(self._rate), self._path)

    def _sounds(self, rate: int) -> Iterator[Sound]:
        self._spool.seek(0)
        while block := self._spool.read(_BLOCK_BYTES):
            yield Sound.from_pcm16(block, rate)


class SoundEnds:
    """The input and the output that the flags name. Making it checks both."""

    def __init__(self, args: argparse.Namespace, stack: ExitStack) -> None:
        self.recording: str | None = None
        self.microphone: SoundInput | None = None
        self.output: SoundOutput | None = None
        if _names_file(args.audio_input):
            self.recording = args.audio_input
            if os.path.isfile(args.audio_input) or not os.path.exists(args.audio_input):  # A pipe is read only once.
                next(read_sound(args.audio_input))
        if not _is_none(args.audio_output):
            self._open_output(args, stack)
        if not (self.recording or _is_none(args.audio_input) or args.prompt):
            microphone = SoundInput(args.audio_input, echo=args.echo)
            self.microphone = _opened(microphone, args.audio_input, "Only typed lines are answered.")
            microphone.close()  # Nobody would read it while the models load.

    def _open_output(self, args: argparse.Namespace, stack: ExitStack) -> None:
        try:
            Voice.check(args.voice)
        except InputError:
            raise
        except NanoError as error:
            raise NanoError(f"{error} For replies in text alone, add --audio-output none.") from None
        if _names_file(args.audio_output):
            if self.recording and user_path(self.recording).resolve() == user_path(args.audio_output).resolve():
                raise InputError("--audio-output would replace the file of --audio-input. Give it another name.")
            self.output = file = FileOutput(args.audio_output)
            stack.callback(file.save)
        else:
            speaker = SoundDevice(args.audio_output)
            stack.callback(speaker.close)
            self.output = _opened(speaker, args.audio_output, "Replies are only printed.")


def _opened(device: Device, name: str | None, consequence: str) -> Device | None:
    """Opens a device. One that was asked for by name must be there, and the default may be absent."""
    try:
        device.open()
    except SoundDeviceError as error:
        if name is not None:
            raise
        logger.warning("%s %s", error, consequence)
        return None
    return device
